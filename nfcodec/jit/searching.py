"""What the entropy coders do with several values at once: search them, compare them, and spread them over lanes."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from nfcodec.jit.vectors import CPU_FEATURES, INT, INTEGER_LANES, LANES, SHORT, as_bits, call, pointer, repeat, shuffle

COMPARED_BYTES = 32
SEARCHED_VALUES = 32  # One cache line.
_LONG = ir.IntType(64)
# AVX2 narrows flags in this order, and sorting them would change no count.
_NARROWED_ORDER = [*range(8), *range(16, 24), *range(8, 16), *range(24, 32)]
_COUNTED_ORDER = _NARROWED_ORDER if LANES == 16 else range(SEARCHED_VALUES)
_PERMUTED_LANES = 8
# For each set of flags of so many lanes, how many are set below each lane.
_RANKS = np.array([(bits % 2**lane).bit_count() for bits in range(256) for lane in range(_PERMUTED_LANES)], np.uint8)
_RANKS_TYPE = numba.typeof(_RANKS)


@intrinsic
def load_pair(_typing: Any, array: Any, index: Any) -> Any:
    """Two 16-bit values from array[index] on, as one int32 whose low half is the first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair_type = ir.VectorType(SHORT, 2)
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
    vector = ir.VectorType(context.get_value_type(array_type.dtype), _PERMUTED_LANES)
    address = pointer(context, builder, types.void(array_type, types.int64), (array, index), vector)
    return builder.zext(builder.load(address, align=1, typ=vector), ir.VectorType(INT, _PERMUTED_LANES))


def _emit_permutation(builder: Any, values: Any, positions: Any) -> Any:
    if "+avx2" in CPU_FEATURES:
        return call(builder, "llvm.x86.avx2.permd", values.type, values, positions)
    permuted = values
    for lane in map(INT, range(_PERMUTED_LANES)):
        value = builder.extract_element(values, builder.extract_element(positions, lane))
        permuted = builder.insert_element(permuted, value, lane)
    return permuted


@intrinsic
def expand_load(_typing: Any, array: Any, index: Any, flags: Any) -> Any:
    """The uint16 values from array[index] on, one to each lane whose bit is set. The other lanes hold any of them.

    It reads up to LANES values.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_constant_array(builder, _RANKS_TYPE, _RANKS)
        parts = []
        at = args[1]
        for first in range(0, LANES, _PERMUTED_LANES):
            bits = builder.and_(builder.lshr(args[2], _LONG(first)), _LONG(2**_PERMUTED_LANES - 1))
            values = _load_widened(context, builder, signature.args[0], args[0], at)
            ranks = _load_widened(context, builder, _RANKS_TYPE, table, builder.mul(bits, _LONG(_PERMUTED_LANES)))
            parts.append(_emit_permutation(builder, values, ranks))
            at = builder.add(at, builder.ctpop(bits))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return INTEGER_LANES(array, types.int64, types.int64), generate
