"""Vectors of 16 floats for numba kernels. LLVM maps them onto whatever registers the CPU has.

numba vectorises loops by itself, but then keeps their sums in memory. Small matrix products need
them in registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)  # lets a * b + c be one instruction


class _Vector(types.Type):
    pass


_VECTOR = _Vector("Vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _define(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _VECTOR if a == b == _VECTOR else None)
    lower_builtin(function, _VECTOR, _VECTOR)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=_FUSED)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of `array[row, column]`, the first three arguments. Nothing checks the bounds."""
    kind = signature.args[0]
    index = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
    array = context.make_array(kind)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


def _constant(value: float) -> Any:
    return _FLOATS([value] * LANES)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + 16]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, row, column), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """`array[row, column : column + 16] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, row, column, vector), generate


@intrinsic
def broadcast(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, args)))

    return _VECTOR(array, row, column), generate


@intrinsic
def full(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _VECTOR(types.float32), lambda _, builder, __, args: _spread(builder, args[0])


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _VECTOR(a, b), generate


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2**x for x < 127, to about 2e-7. Below 2**-60 it is 0, since denormal numbers are slow."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rounder = _constant(1.5 * 2**23 + 127)  # leaves round(x) + 127 in a sum's lowest bits
        shifted = builder.fadd(args[0], rounder)
        part, series = builder.fsub(args[0], builder.fsub(shifted, rounder)), _constant(0)
        for k in range(6, -1, -1):
            term = _constant(math.log(2) ** k / math.factorial(k))
            series = builder.fadd(builder.fmul(series, part, flags=_FUSED), term, flags=_FUSED)
        exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([23] * LANES))
        power = builder.fmul(series, builder.bitcast(exponent, _FLOATS))
        is_tiny = builder.fcmp_ordered("<", args[0], _constant(-60))
        return builder.select(is_tiny, _constant(0), power)

    return _VECTOR(x), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for shift in (8, 4, 2, 1):
            partners = _INTEGERS([lane ^ shift for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_VECTOR), generate
