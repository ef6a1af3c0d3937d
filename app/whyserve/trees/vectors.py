"""Eight floats as one value in a kernel. LLVM maps it to the registers that the processor has.

Left to find such vectors itself, LLVM gives up on loops that read and write one array.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from whyserve.core.arrays import Floats

WIDTH = 8

_IR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _IR)


def vectors(count: int) -> Floats:
    """Zeros of shape (count, WIDTH), with each row in one cache line."""
    spare = np.zeros((count + 1) * WIDTH)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + count * WIDTH].reshape(count, WIDTH)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _IR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _VECTOR(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, _VECTOR), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_IR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _VECTOR(types.float64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch one float of a flat array, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_reading, into_second_level, as_data = map(cgutils.int32_t, (0, 2, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, into_second_level, as_data])

    return types.void(array, types.int64), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typing(context: Any) -> Any:
        return lambda left, right: _VECTOR if left == right == _VECTOR else None

    @lower_builtin(operation, _Vector, _Vector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
