"""`Lanes`: a numba value that holds one number for each of LANES cells. Unless said otherwise, it is a float32.

Every operation is one IEEE or wrapping operation on each lane, so no result depends on LANES or on the CPU. A number
beside a Lanes is rounded to its type and repeated. Explicit vectors keep sums in registers, which the
auto-vectorizer does not do for loops as short as a small network's.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.types.abstract import Number
from numba.core.types.misc import unliteral
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from nfcodec.jit.scratch import CACHE_LINE
from nfcodec.jit.vectors import (
    FLOATS,
    INT,
    INTS,
    LANES,
    LanesType,
    all_as_lanes,
    as_bits,
    as_lanes,
    call,
    operation,
    pointer,
    repeat,
    shuffle,
)

Lanes = Any


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The lanes have the array's type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(pointer(context, builder, signature, args, vector), align=4, typ=vector)

    return LanesType(array.dtype)(array, index), generate


@intrinsic
def load_one(_typing: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane, without numba's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.get_value_type(array.dtype)
        return repeat(builder, builder.load(pointer(context, builder, signature, args, scalar), typ=scalar), LANES)

    return LanesType(array.dtype)(array, index), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = as_lanes(context, builder, args[2], signature.args[2], array.dtype)
        builder.store(lanes, pointer(context, builder, signature, args, lanes.type), align=4)

    return types.void(array, index, value), generate


def _load_span(context: Any, builder: Any, signature: Any, args: Any) -> tuple[list[Any], Any, Any]:
    """The addresses and values of two vectors that cover 2 LANES - 1 values. They share the middle one."""
    vector = context.get_value_type(LanesType(signature.args[0].dtype))
    middle = builder.add(args[1], args[1].type(LANES - 1))
    addresses = [pointer(context, builder, signature, (args[0], at), vector) for at in (args[1], middle)]
    first, second = (builder.load(address, align=1, typ=vector) for address in addresses)
    return addresses, first, second


@intrinsic
def store_interleaved(_typing: Any, array: Any, index: Any, even: Any, odd: Any) -> Any:
    """Twice LANES values, from `even` and `odd` in turn."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        both = shuffle(builder, args[2], args[3], [at // 2 + at % 2 * LANES for at in range(2 * LANES)])
        builder.store(both, pointer(context, builder, signature, args, both.type), align=4)

    return types.void(array, index, even, odd), generate


@intrinsic
def load_every_second(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, first, second = _load_span(context, builder, signature, args)
        return shuffle(builder, first, second, [*range(0, LANES, 2), *range(LANES + 1, 2 * LANES, 2)])

    return LanesType(array.dtype)(array, index), generate


@intrinsic
def store_every_second(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """It leaves the values in between as they are."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        addresses, first, second = _load_span(context, builder, signature, args)
        merged = [
            shuffle(builder, first, args[2], [at if at % 2 else LANES + at // 2 for at in range(LANES)]),
            shuffle(builder, second, args[2], [LANES + (LANES + at) // 2 if at % 2 else at for at in range(LANES)]),
        ]
        for address, vector in zip(addresses, merged, strict=True):
            builder.store(vector, address, align=4)

    return types.void(array, index, value), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start to bring 4 LANES bytes into the cache. The index may be past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        start = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        for line in range(0, 4 * LANES, CACHE_LINE):
            # To be read, into every level of the cache for data.
            call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(start, [INT(line)]), INT(0), INT(3), INT(1))

    return types.void(array, types.intp), generate


def _is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _compare(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(left) else builder.icmp_signed)(comparison, left, right)


def _emit_choice(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(_compare(builder, "<", left, right), if_less, otherwise)


def _emit_clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    raised = _emit_choice(builder, low, value, value, low)
    return _emit_choice(builder, raised, high, raised, high)


def _emit_flags(builder: Any, left: Any, right: Any, comparison: str = "<") -> Any:
    return as_bits(builder, _compare(builder, comparison, left, right))


def _any(comparison: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.icmp_unsigned("!=", _emit_flags(builder, left, right, comparison), ir.IntType(64)(0))

    return operation(2, emit, types.boolean)


def _conversion(dtype: Any, element: Any, from_other_kind: str, from_same_kind: str) -> Any:
    """The last two are LLVM's instructions. The kinds are floats and integers."""

    def emit(builder: Any, value: Any) -> Any:
        is_same_kind = _is_float(value) == isinstance(dtype, types.Float)
        convert = getattr(builder, from_same_kind if is_same_kind else from_other_kind)
        return convert(value, ir.VectorType(element, LANES))

    return operation(1, emit, LanesType(dtype))


def _elementwise(name: str, operands: int = 1) -> Any:
    """One of LLVM's functions."""

    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        return call(builder, f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}", vector, *values)

    return operation(operands, emit)


def _emit_rough_log2(builder: Any, value: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(value, INTS), FLOATS)
    return builder.fsub(builder.fmul(bits, FLOATS([math.ldexp(1, -23)] * LANES)), FLOATS([127.0] * LANES))


def _emit_rough_exp2(builder: Any, value: Any) -> Any:
    bits = builder.fmul(builder.fadd(value, FLOATS([127.0] * LANES)), FLOATS([math.ldexp(1, 23)] * LANES))
    return builder.bitcast(builder.fptosi(bits, INTS), FLOATS)


where_less = operation(4, _emit_choice)
any_less = _any("<")
any_equal = _any("==")
repeated = operation(1, lambda builder, value: value)
flags_less = operation(2, _emit_flags, types.int64)  # A bit for each lane.
to_floats = _conversion(types.float32, ir.FloatType(), "sitofp", "fptrunc")
to_doubles = _conversion(types.float64, ir.DoubleType(), "sitofp", "fpext")
to_integers = _conversion(types.int32, INT, "fptosi", "trunc")
to_longs = _conversion(types.int64, ir.IntType(64), "fptosi", "sext")
magnitude = _elementwise("fabs")
nearest = _elementwise("rint")
rounded_down = _elementwise("floor")
rounded_up = _elementwise("ceil")
with_sign_of = _elementwise("copysign", 2)
# Exact at powers of two and linear between them.
rough_log2 = operation(1, _emit_rough_log2)
rough_exp2 = operation(1, _emit_rough_exp2)
# A NaN gives the limit.
at_least = operation(2, lambda builder, value, limit: _emit_choice(builder, limit, value, value, limit))
at_most = operation(2, lambda builder, value, limit: _emit_choice(builder, value, limit, value, limit))
clamp = operation(3, _emit_clamp)


def _define_operator(for_floats: str, for_integers: str, *operators: Any) -> None:
    """With numba's `overload`, every mix of operands would be compiled as a function."""

    class Typer(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            lanes = [kind for kind in kinds if isinstance(kind, LanesType)]
            return lanes[0](*map(unliteral, kinds)) if lanes else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = all_as_lanes(context, builder, signature, args, signature.return_type.dtype)
        return getattr(builder, for_floats if _is_float(left) else for_integers)(left, right)

    for python_operator in operators:
        infer_global(python_operator)(Typer)
        for operands in ((LanesType, LanesType), (LanesType, Number), (Number, LanesType)):
            lower_builtin(python_operator, *operands)(generate)


_define_operator("fadd", "add", operator.add, operator.iadd)
_define_operator("fsub", "sub", operator.sub, operator.isub)
_define_operator("fmul", "mul", operator.mul, operator.imul)
_define_operator("fdiv", "", operator.truediv)
_define_operator("", "and_", operator.and_)
_define_operator("", "shl", operator.lshift)
_define_operator("", "ashr", operator.rshift)
