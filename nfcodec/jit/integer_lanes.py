"""Operations on 16-bit integers. An int32 lane holds a pair of them, which most CPUs multiply and add in one step.

Sums wrap, so their order never matters.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from nfcodec.jit.vectors import (
    CPU_FEATURES,
    INT,
    INTEGER_LANES,
    INTS,
    LANES,
    as_bits,
    call,
    operation,
    pointer,
    repeat,
    shuffle,
)

IntegerLanes = Any
MAX_SHORT = 2**15 - 1
COMPARED_BYTES = 32
SEARCHED_VALUES = 32  # One cache line.
_SHORT = ir.IntType(16)
_LONG = ir.IntType(64)
_SIXTEEN = INTS([16] * LANES)
# LLVM does not find these x86 instructions in the portable forms. Each takes half of the lanes.
_FEATURE, _MULTIPLY, _PACK = {
    32: ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.packssdw.512"),
    16: ("+avx2", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.packssdw"),
}[LANES]
# AVX2 narrows flags in this order, and sorting them would change no count.
_COUNTED_ORDER = np.arange(SEARCHED_VALUES).reshape(4, -1)[[0, 2, 1, 3] if LANES == 16 else ...].ravel().tolist()
_DEALT_LANES = 8  # One permutation serves them, from a table with a row for each set of their flags.
_RANKS = np.array([(bits % (1 << lane)).bit_count() for bits in range(256) for lane in range(_DEALT_LANES)], np.uint8)
_RANKS_TYPE = numba.typeof(_RANKS)
_HALF_INTS = ir.VectorType(INT, LANES // 2)
_HALF_SHORTS = ir.VectorType(_SHORT, LANES)


def _by_halves(builder: Any, emit: Callable[..., Any], left: Any, right: Any) -> Any:
    halves = [
        emit(shuffle(builder, left, left, lanes), shuffle(builder, right, right, lanes))
        for lanes in (range(LANES // 2), range(LANES // 2, LANES))
    ]
    return shuffle(builder, halves[0], halves[1], range(LANES))


def _emit_pair_products(builder: Any, left: Any, right: Any) -> Any:
    def multiply(*halves: Any) -> Any:
        return call(builder, _MULTIPLY, _HALF_INTS, *(builder.bitcast(half, _HALF_SHORTS) for half in halves))

    if _FEATURE in CPU_FEATURES:
        return _by_halves(builder, multiply, left, right)
    lows = [builder.ashr(builder.shl(pairs, _SIXTEEN), _SIXTEEN) for pairs in (left, right)]
    highs = [builder.ashr(pairs, _SIXTEEN) for pairs in (left, right)]
    return builder.add(builder.mul(*lows), builder.mul(*highs))


def _emit_pairs(builder: Any, low: Any, high: Any) -> Any:
    return builder.or_(builder.and_(low, INTS([0xFFFF] * LANES)), builder.shl(high, _SIXTEEN))


def _emit_limited(builder: Any, value: Any, comparison: str, limit: int) -> Any:
    limits = value.type([limit] * value.type.count)
    return builder.select(builder.icmp_signed(comparison, value, limits), limits, value)


def _emit_rectified_pairs(builder: Any, low: Any, high: Any) -> Any:
    def pack(*halves: Any) -> Any:
        # It saturates, and gives four values from each operand in turn.
        packed = _emit_limited(builder, call(builder, _PACK, _HALF_SHORTS, *halves), "<", 0)
        order = [at // 8 * 8 + at % 8 // 2 + at % 2 * 4 for at in range(LANES)]
        return builder.bitcast(shuffle(builder, packed, packed, order), _HALF_INTS)

    if _FEATURE in CPU_FEATURES:
        return _by_halves(builder, pack, low, high)
    positive = [_emit_limited(builder, value, "<", 0) for value in (low, high)]
    return _emit_pairs(builder, *(_emit_limited(builder, value, ">", MAX_SHORT) for value in positive))


def _emit_sum_of_products(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.add(total, _emit_pair_products(builder, left, right))


float_bits = operation(1, lambda builder, value: builder.bitcast(value, INTS), INTEGER_LANES)
# From the low 16 bits of each operand.
pairs_of = operation(2, _emit_pairs)
# From each operand, clamped to 0 to MAX_SHORT.
rectified_pairs = operation(2, _emit_rectified_pairs)


def _load_each(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    """`count` values from args[0][args[1]] on, each in every lane."""
    first = builder.bitcast(pointer(context, builder, signature, args, ir.VectorType(INT, count)), INT.as_pointer())
    return [repeat(builder, builder.load(builder.gep(first, [INT(at)]), typ=INT), LANES) for at in range(count)]


@intrinsic(prefer_literal=True)
def start_sums(_typing: Any, array: Any, index: Any, count: Any) -> Any:
    """A tuple of `count` sums, which start as the values from array[index] on. They stay in registers."""
    sums = UniTuple(INTEGER_LANES, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, sums, _load_each(context, builder, signature, args, len(sums)))

    return sums(array, index, count), generate


def _with_each_sum(emit: Callable[..., Any], sums: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _load_each(context, builder, signature, args, len(sums))
        results = [
            emit(builder, builder.extract_value(args[2], at), value, *args[3:]) for at, value in enumerate(values)
        ]
        return context.make_tuple(builder, sums, results)

    return generate


@intrinsic
def add_to_sums(_typing: Any, weights: Any, index: Any, sums: Any, pairs: Any) -> Any:
    """Each sum gets the products of `pairs` with its own pair of weights, from weights[index] on."""
    return sums(weights, index, sums, pairs), _with_each_sum(_emit_sum_of_products, sums)


@intrinsic
def shift_sums(_typing: Any, shifts: Any, index: Any, sums: Any) -> Any:
    """Each sum is shifted right by its own count, from shifts[index] on."""
    return sums(shifts, index, sums), _with_each_sum(ir.IRBuilder.ashr, sums)


@intrinsic
def load_pair(_typing: Any, array: Any, index: Any) -> Any:
    """Two 16-bit values from array[index] on, as one int32 whose low half is the first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair_type = ir.VectorType(_SHORT, 2)
        pair = builder.load(pointer(context, builder, signature, args, pair_type), align=2, typ=pair_type)
        return builder.bitcast(pair, INT)

    return types.int32(array, index), generate


def _compare_each(context: Any, builder: Any, signature: Any, args: Any, comparison: str, count: int) -> Any:
    """Compares `count` values from args[0][args[1]] on with args[2]."""
    dtype = signature.args[0].dtype
    vector = ir.VectorType(context.get_value_type(dtype), count)
    values = builder.load(pointer(context, builder, signature, args, vector), align=1, typ=vector)
    others = repeat(builder, context.cast(builder, args[2], signature.args[2], dtype), count)
    return builder.icmp_signed(comparison, values, others)


@intrinsic
def count_below(_typing: Any, array: Any, index: Any, limit: Any) -> Any:
    """How many of SEARCHED_VALUES int16 values from array[index] on are below `limit`'s low 16 bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = _compare_each(context, builder, signature, args, "<", SEARCHED_VALUES)
        return builder.ctpop(as_bits(builder, shuffle(builder, flags, flags, _COUNTED_ORDER)))

    return types.int64(array, index, limit), generate


@intrinsic
def count_bits(_typing: Any, flags: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def bytes_unequal(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """A bit for each of COMPARED_BYTES bytes from array[index] on, set where it is not `value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_bits(builder, _compare_each(context, builder, signature, args, "!=", COMPARED_BYTES))

    return types.int64(array, index, value), generate


def _load_widened(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    vector = ir.VectorType(context.get_value_type(array_type.dtype), _DEALT_LANES)
    address = pointer(context, builder, types.void(array_type, types.int64), (array, index), vector)
    return builder.zext(builder.load(address, align=1, typ=vector), ir.VectorType(INT, _DEALT_LANES))


def _emit_permutation(builder: Any, values: Any, positions: Any) -> Any:
    if "+avx2" in CPU_FEATURES:
        return call(builder, "llvm.x86.avx2.permd", values.type, values, positions)
    permuted = values
    for lane in map(INT, range(_DEALT_LANES)):
        value = builder.extract_element(values, builder.extract_element(positions, lane))
        permuted = builder.insert_element(permuted, value, lane)
    return permuted


@intrinsic
def deal_out(_typing: Any, array: Any, index: Any, flags: Any) -> Any:
    """The uint16 values from array[index] on, one to each lane whose bit is set. The other lanes hold any of them.

    It reads up to LANES values.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_constant_array(builder, _RANKS_TYPE, _RANKS)
        parts = []
        at = args[1]
        for first in range(0, LANES, _DEALT_LANES):
            bits = builder.and_(builder.lshr(args[2], _LONG(first)), _LONG(2**_DEALT_LANES - 1))
            values = _load_widened(context, builder, signature.args[0], args[0], at)
            ranks = _load_widened(context, builder, _RANKS_TYPE, table, builder.mul(bits, _LONG(_DEALT_LANES)))
            parts.append(_emit_permutation(builder, values, ranks))
            at = builder.add(at, builder.ctpop(bits))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return INTEGER_LANES(array, types.int64, types.int64), generate
