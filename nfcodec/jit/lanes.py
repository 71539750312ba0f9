"""`Lanes`: a numba value that holds one float32 for each of LANES cells.

Every operation is one IEEE operation on each lane, so no result depends on LANES or on the CPU. A number
beside a Lanes is rounded to float32 and repeated. Explicit vectors keep sums in registers, which the
auto-vectorizer does not do for loops as short as a small network's.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, models, overload, register_model

_CPU_FEATURES = numba.config.CPU_FEATURES
if _CPU_FEATURES is None:
    _CPU_FEATURES = codegen.get_host_cpu_features()
LANES = 32 if "+avx512f" in _CPU_FEATURES else 16

Lanes = Any
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def aligned_zeros(count: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    spare = np.zeros(count + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:count]


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, count), None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32), LANES)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    """The address of `target`, a vector or a scalar, at args[0][args[1]]."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if numba.config.BOUNDSCHECK:
        for reach in (0, getattr(target, "count", 1) - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(reach)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [index], inbounds=True), target.as_pointer())


def _call(builder: Any, name: str, value: Any) -> Any:
    function_type = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [value])


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, _FLOATS), align=4, typ=_FLOATS)

    return _LANES(array, index), generate


@intrinsic
def load_one(_typing: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane, without numba's test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, ir.FloatType())
        return _repeat(builder, builder.load(pointer, typ=ir.FloatType()), LANES)

    return _LANES(array, index), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = _as_lanes(context, builder, args[2], signature.args[2])
        builder.store(lanes, _pointer(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, index, value), generate


@intrinsic
def count_at_most(_typing: Any, array: Any, index: Any, limit: Any) -> Any:
    """How many of the 64 uint16 values from array[index] on are at most `limit`: a search with no branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_type = ir.VectorType(ir.IntType(16), 64)
        row = builder.load(_pointer(context, builder, signature, args, row_type), align=2, typ=row_type)
        limits = _repeat(builder, context.cast(builder, args[2], signature.args[2], types.uint16), 64)
        return builder.ctpop(builder.bitcast(builder.icmp_unsigned("<=", row, limits), ir.IntType(64)))

    return types.int64(array, index, limit), generate


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, value, kind) for value, kind in pairs))

    return generate


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _typing, value: (_LANES(value), _generator(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _typing, left, right: (_LANES(left, right), _generator(emit)))


def _emit_choice(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


@intrinsic
def where_less(_typing: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return _LANES(left, right, if_less, otherwise), _generator(_emit_choice)


def _emit_rough_log2(builder: Any, value: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(value, _INTS), _FLOATS)
    return builder.fsub(builder.fmul(bits, _FLOATS([math.ldexp(1, -23)] * LANES)), _FLOATS([127.0] * LANES))


def _emit_rough_exp2(builder: Any, value: Any) -> Any:
    bits = builder.fmul(builder.fadd(value, _FLOATS([127.0] * LANES)), _FLOATS([math.ldexp(1, 23)] * LANES))
    return builder.bitcast(builder.fptosi(bits, _INTS), _FLOATS)


repeated = _unary(lambda builder, value: value)
magnitude = _unary(lambda builder, value: _call(builder, f"llvm.fabs.v{LANES}f32", value))
nearest = _unary(lambda builder, value: _call(builder, f"llvm.rint.v{LANES}f32", value))
# Exact at powers of two and linear between them.
rough_log2 = _unary(_emit_rough_log2)
rough_exp2 = _unary(_emit_rough_exp2)
# A NaN gives the limit.
at_least = _binary(lambda builder, value, limit: _emit_choice(builder, limit, value, value, limit))
at_most = _binary(lambda builder, value, limit: _emit_choice(builder, value, limit, value, limit))


def _define_operator(instruction: str, *operators: Any) -> None:
    apply = _binary(lambda builder, left, right: getattr(builder, instruction)(left, right))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's signature.
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None

    for python_operator in operators:
        overload(python_operator, jit_options={"forceinline": True})(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
