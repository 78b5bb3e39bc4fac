"""Vectors of 16 floats for numba kernels. LLVM maps them onto whatever registers the CPU has.

numba vectorises loops by itself, but then keeps their running sums in memory. Small matrix products
need the sums in registers.

Each `@intrinsic` runs when a kernel is compiled. It receives the types of its arguments, and
returns its signature and a function, `generate`, that writes its LLVM instructions.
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
"""The number of floats in a vector."""
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_BFLOAT16 = types.uint16
"""numba has no bfloat16, so an array of them is passed as its bits: the top half of a float32's."""
_FUSED = ("contract",)  # lets a * b + c be one instruction

# A float32 keeps its exponent, plus a bias, above the bits of its mantissa.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_TAYLOR_DEGREE = 6
_SMALLEST_EXPONENT = -60


class _Vector(types.Type):
    """numba's type for a vector."""


_VECTOR = _Vector("Vector")


@register_model(_Vector)
def _vector_model(manager: Any, vector_type: Any) -> Any:
    """Tell numba that LLVM holds a `_Vector` as 16 floats."""
    return models.PrimitiveModel(manager, vector_type, _FLOATS)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    """Make a Python operator work on two vectors, lane by lane, as one LLVM instruction."""

    def result_type(a: Any, b: Any) -> Any:
        return _VECTOR if a == b == _VECTOR else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=_FUSED)

    type_callable(function)(lambda typing_context: result_type)
    lower_builtin(function, _VECTOR, _VECTOR)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `array[row, column]`, from the first three `args`. Nothing checks bounds."""
    array_type = signature.args[0]
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    column = context.cast(builder, args[2], signature.args[2], types.intp)
    array = context.make_array(array_type)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, array_type, array, [row, column])


def _spread(builder: Any, value: Any) -> Any:
    """A vector with `value`, which is known only at run time, in every lane."""
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


def _constant(value: float) -> Any:
    """A vector with `value`, which is known at compile time, in every lane."""
    return _FLOATS([value] * LANES)


def _integers(value: int) -> Any:
    return _INTEGERS([value] * LANES)


def _from_bfloat16(builder: Any, halves: Any) -> Any:
    bits = builder.shl(builder.zext(halves, _INTEGERS), _integers(16))
    return builder.bitcast(bits, _FLOATS)


def _to_bfloat16(builder: Any, floats: Any) -> Any:
    """Round to the nearest bfloat16, and a tie to the even one, as torch does."""
    bits = builder.bitcast(floats, _INTEGERS)
    is_odd = builder.and_(builder.lshr(bits, _integers(16)), _integers(1))
    rounded = builder.add(bits, builder.add(is_odd, _integers(0x7FFF)))
    return builder.trunc(builder.lshr(rounded, _integers(16)), _HALVES)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + 16]`, from an array of float32 or bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        if array.dtype == _BFLOAT16:
            halves = builder.load(builder.bitcast(address, _HALVES.as_pointer()), align=2)
            return _from_bfloat16(builder, halves)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, row, column), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """`array[row, column : column + 16] = vector`, in an array of float32 or bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        if array.dtype == _BFLOAT16:
            halves = _to_bfloat16(builder, args[3])
            builder.store(halves, builder.bitcast(address, _HALVES.as_pointer()), align=2)
        else:
            builder.store(args[3], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, row, column, vector), generate


@intrinsic
def broadcast(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return _spread(builder, builder.load(address))

    return _VECTOR(array, row, column), generate


@intrinsic
def full(_: Any, value: Any) -> Any:
    """A number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, args[0])

    return _VECTOR(types.float32), generate


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b`, in each lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = args
        left_is_greater = builder.fcmp_ordered(">", left, right)
        return builder.select(left_is_greater, left, right)

    return _VECTOR(a, b), generate


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the 16 x 16 block at `source[row, column]`, transposed, to `out[column, row]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first_row = context.cast(builder, args[1], row, types.intp)
        first_column = context.cast(builder, args[2], column, types.intp)

        def vector_at(argument: int, top: Any, left: Any, line: int) -> Any:
            array_type = signature.args[argument]
            array = context.make_array(array_type)(context, builder, args[argument])
            index = [builder.add(top, top.type(line)), left]
            address = cgutils.get_item_pointer(context, builder, array_type, array, index)
            return builder.bitcast(address, _FLOATS.as_pointer())

        lines = range(LANES)
        vectors = [builder.load(vector_at(0, first_row, first_column, i), align=4) for i in lines]
        for _round in range(4):  # four perfect shuffles of 16 x 16 numbers make a transpose
            vectors = _interleave(builder, vectors)
        for i in lines:
            builder.store(vectors[i], vector_at(3, first_column, first_row, i), align=4)

    return types.void(source, row, column, out), generate


def _interleave(builder: Any, vectors: list[Any]) -> list[Any]:
    """Riffle the first half of the vectors' numbers with the second half, as with cards."""
    half = LANES // 2
    low = [index for lane in range(half) for index in (lane, LANES + lane)]
    high = [index + half for index in low]
    return [
        builder.shuffle_vector(first, second, _INTEGERS(lanes))
        for first, second in zip(vectors[:half], vectors[half:], strict=True)
        for lanes in (low, high)
    ]


@intrinsic
def exp2(_: Any, x: Any) -> Any:
    """2**x for x < 127, to about 2e-7. Below 2**-60 it is 0, since denormal numbers are slow."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = args[0]

        # Split the exponent into a whole number and a fraction. Adding `rounder` rounds it, and
        # leaves `whole + 127` in the lowest bits of the sum.
        rounder = _constant(1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS)
        shifted = builder.fadd(exponent, rounder)
        whole = builder.fsub(shifted, rounder)
        fraction = builder.fsub(exponent, whole)

        # 2**fraction, by its Taylor series.
        series = _constant(0)
        for k in range(_TAYLOR_DEGREE, -1, -1):
            coefficient = _constant(math.log(2) ** k / math.factorial(k))
            product = builder.fmul(series, fraction, flags=_FUSED)
            series = builder.fadd(product, coefficient, flags=_FUSED)

        # 2**whole, by moving `whole + 127` into the exponent bits of a float.
        bits = builder.bitcast(shifted, _INTEGERS)
        bits = builder.shl(bits, _integers(_MANTISSA_BITS))
        power = builder.fmul(series, builder.bitcast(bits, _FLOATS))

        is_tiny = builder.fcmp_ordered("<", exponent, _constant(_SMALLEST_EXPONENT))
        return builder.select(is_tiny, _constant(0), power)

    return _VECTOR(x), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        # Each round adds pairs of lanes. After four rounds, every lane holds the sum of all 16.
        for shift in (8, 4, 2, 1):
            partners = _INTEGERS([lane ^ shift for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_VECTOR), generate
