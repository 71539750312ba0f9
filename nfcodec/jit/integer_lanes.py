"""Operations on 16-bit integers. An int32 lane holds a pair of them, which most CPUs multiply and add in one step.

Sums wrap, so their order never matters.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from nfcodec.jit.vectors import (
    CPU_FEATURES,
    INT,
    INTEGER_LANES,
    INTS,
    LANES,
    SHORT,
    call,
    operation,
    pointer,
    repeat,
    shuffle,
)

IntegerLanes = Any
MAX_SHORT = 2**15 - 1
_SIXTEEN = INTS([16] * LANES)
# LLVM does not find these x86 instructions in the portable forms. Each takes half of the lanes.
_FEATURE, _MULTIPLY, _PACK = {
    32: ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.packssdw.512"),
    16: ("+avx2", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx2.packssdw"),
}[LANES]
_HALF_INTS = ir.VectorType(INT, LANES // 2)
_HALF_SHORTS = ir.VectorType(SHORT, LANES)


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
