"""LLVM vectors as numba values: what `lanes` and `integer_lanes` are built from."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, models, register_model

_FEATURES = numba.config.CPU_FEATURES
CPU_FEATURES = (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES).split(",")
LANES = 32 if "+avx512f" in CPU_FEATURES else 16
SHORT = ir.IntType(16)
INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(INT, LANES)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(name=f"Lanes({dtype})")
        self.dtype = dtype


FLOAT_LANES = LanesType(types.float32)
INTEGER_LANES = LanesType(types.int32)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(manager.lookup(numba_type.dtype).get_value_type(), LANES))


def shuffle(builder: Any, first: Any, second: Any, positions: Any) -> Any:
    """A vector of the elements at these positions, which count through `first` and then `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(positions))(list(positions)))


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    return shuffle(builder, builder.insert_element(empty, scalar, INT(0)), empty, [0] * count)


def as_bits(builder: Any, flags: Any) -> Any:
    """An int64 with a bit for each flag of a vector."""
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def as_lanes(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if isinstance(kind, LanesType):
        return value
    return repeat(builder, context.cast(builder, value, kind, dtype), LANES)


def all_as_lanes(context: Any, builder: Any, signature: Any, args: Any, dtype: Any) -> list[Any]:
    return [as_lanes(context, builder, value, kind, dtype) for value, kind in zip(args, signature.args, strict=True)]


def pointer(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    """The address of `target`, a vector or a scalar, at args[0][args[1]]."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if numba.config.BOUNDSCHECK:
        for reach in (0, getattr(target, "count", 1) - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(reach)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [index], inbounds=True), target.as_pointer())


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def operation(operands: int, emit: Callable[..., Any], result: Any = None) -> Any:
    """An intrinsic that calls `emit` with the builder and its operands. A number among those is repeated.

    Its result is like its first vector operand, or else float32 lanes, unless `result` gives another type.
    """

    def typed(*kinds: Any) -> Any:
        lanes = next((kind for kind in kinds if isinstance(kind, LanesType)), FLOAT_LANES)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *all_as_lanes(context, builder, signature, args, lanes.dtype))

        return (lanes if result is None else result)(*kinds), generate

    # numba reads the number of operands from the function's signature.
    functions = (
        lambda _typing, a: typed(a),
        lambda _typing, a, b: typed(a, b),
        lambda _typing, a, b, c: typed(a, b, c),
        lambda _typing, a, b, c, d: typed(a, b, c, d),
    )
    return intrinsic(functions[operands - 1])
