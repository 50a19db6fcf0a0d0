"""Vectors of a fixed width, as values in kernels.

A compiler vectorises a loop through memory, and only if it can prove that safe. These
values stay in registers, and LLVM fits them to whatever processor it runs on. They
take ``+ - * / & | << >> < <= > == !=``, and a scalar beside a vector is spread over it.
A shift brings in zeros, whatever the sign.

`load` and `store` check their bounds only under ``NUMBA_BOUNDSCHECK=1``.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, unpack_tuple
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

#: A vector exists only in compiled code, so there is no class to annotate it with.
Vector: TypeAlias = Any
#: What numba gives an intrinsic: the types of its arguments, and later their code.
_Type: TypeAlias = Any
_Code: TypeAlias = Any
_Builder: TypeAlias = Callable[[Any, _Code, _Code], _Code]

_INT = ir.IntType(32)
_FAST = ("contract", "nsz", "nnan")


class _VectorType(types.Type):
    def __init__(self, dtype: _Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        layout = ir.VectorType(element, vector.width)
        super().__init__(manager, vector, layout)  # type: ignore[no-untyped-call]


def instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of types, which says what code to emit, into one for kernels."""
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(function)
    return compiled


def _first_vector(*arguments: _Type) -> _VectorType | None:
    return next((each for each in arguments if isinstance(each, _VectorType)), None)


def _widen(context: Any, builder: Any, value: _Code, given: _Type, to: _Type) -> _Code:
    if given == to:
        return value
    blank = context.get_value_type(to)(ir.Undefined)
    scalar = context.cast(builder, value, given, to.dtype)
    everywhere = ir.VectorType(_INT, to.width)(None)
    first = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(first, blank, everywhere)


def _operands(context: Any, builder: Any, given: _Type, values: _Code) -> list[_Code]:
    vector = _first_vector(*given)
    pairs = zip(values, given, strict=True)
    return [_widen(context, builder, *pair, vector) for pair in pairs]


def _address(
    context: Any, builder: Any, given: _Type, values: _Code, vector: _Type
) -> _Code:
    """Point at the element of a C-contiguous array that a tuple of indices names.

    If the last index is left out, that axis must be as long as the vector.
    """
    array = context.make_array(given[0])(context, builder, values[0])
    shape = unpack_tuple(builder, array.shape)
    pairs = zip(unpack_tuple(builder, values[1], len(given[1])), given[1], strict=True)
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs]
    if context.enable_boundscheck:
        _check_bounds(context, builder, shape, indices, vector.width)
    offset = context.get_constant(types.intp, 0)
    for index, length in zip(indices, shape, strict=False):
        offset = builder.add(builder.mul(offset, length), index)
    if len(indices) < len(shape):
        offset = builder.mul(offset, offset.type(vector.width))
    pointer = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(array.data, [offset]), pointer)


def _check_bounds(
    context: Any, builder: Any, shape: list[_Code], indices: list[_Code], width: int
) -> None:
    """Raise ``IndexError`` unless a whole vector lies along an array's last axis."""
    number, whole_axis = shape[-1].type, 0 < len(indices) < len(shape)
    first = indices[-1] if len(indices) == len(shape) else number(0)
    checks = [*zip(indices, shape, strict=False)]
    checks.append((builder.add(first, number(width - 1)), shape[-1]))
    if whole_axis:
        checks.append((shape[-1], number(width + 1)))
    for index, length in checks:
        do_boundscheck(context, builder, index, length)


def _arithmetic(name: str, builder: Any, a: _Code, b: _Code) -> _Code:
    if isinstance(a.type.element, ir.IntType):
        return getattr(builder, name)(a, b)
    return getattr(builder, f"f{name}")(a, b, flags=_FAST)


def _compare(symbol: str, builder: Any, a: _Code, b: _Code) -> _Code:
    if isinstance(a.type.element, ir.IntType):
        return builder.icmp_signed(symbol, a, b)
    return builder.fcmp_ordered(symbol, a, b, flags=_FAST)


def _pick(symbol: str, builder: Any, a: _Code, b: _Code) -> _Code:
    return builder.select(_compare(symbol, builder, a, b), a, b)


@instruction
def load(typing: Any, array: _Type, index: _Type, width: _Type) -> Any:
    """Read `width` elements from ``array[index]`` on."""
    if array.layout != "C" or not isinstance(width, types.IntegerLiteral):
        return None
    vector = _VectorType(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        address = _address(context, builder, signature.args, values, vector)
        return builder.load(address, align=array.dtype.bitwidth // 8)

    return vector(array, index, width), emit


@instruction
def store(typing: Any, array: _Type, index: _Type, vector: _Type) -> Any:
    """Write a vector from ``array[index]`` on."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> None:
        address = _address(context, builder, signature.args, values, vector)
        builder.store(values[2], address, align=array.dtype.bitwidth // 8)

    fits = array.layout == "C" and array.dtype == vector.dtype
    return (types.none(array, index, vector), emit) if fits else None


@instruction
def spread(typing: Any, scalar: _Type, width: _Type) -> Any:
    """Repeat a scalar."""
    vector = _VectorType(types.unliteral(scalar), width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        return _widen(context, builder, values[0], scalar, vector)

    return vector(scalar, width), emit


@instruction
def where(typing: Any, flags: _Type, a: _Type, b: _Type) -> Any:
    """Take `a` where the flags are set, and `b` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        choices = _operands(context, builder, (a, b), values[1:])
        return builder.select(values[0], *choices)

    vector: _Type = _first_vector(a, b)
    return vector(flags, a, b), emit


@instruction
def absolute(typing: Any, vector: _Type) -> Any:
    """Clear the signs of floats."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        size = vector.dtype.bitwidth
        whole = ir.VectorType(ir.IntType(size), vector.width)
        unsigned = builder.and_(
            builder.bitcast(values[0], whole), whole(2 ** (size - 1) - 1)
        )
        return builder.bitcast(unsigned, values[0].type)

    return vector(vector), emit


@instruction
def bits(typing: Any, flags: _Type) -> Any:
    """Pack up to 64 flags into an integer, the first one lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        packed = builder.bitcast(values[0], ir.IntType(flags.width))
        return builder.zext(packed, ir.IntType(64))

    return types.int64(flags), emit


@instruction
def lowest_bit(typing: Any, mask: _Type) -> Any:
    """Return the position of the lowest one in an integer that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.uint64(types.int64), emit


@instruction
def count_bits(typing: Any, mask: _Type) -> Any:
    """Count the ones in an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        return builder.ctpop(values[0])

    return types.int64(types.int64), emit


def _between(combine: _Builder) -> Callable[..., Any]:
    """Make a function that combines two vectors, element by element."""

    def between(typing: Any, a: _Type, b: _Type) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
            return combine(builder, *_operands(context, builder, (a, b), values))

        vector: _Type = _first_vector(a, b)
        return vector(a, b), emit

    return instruction(between)


def _within(combine: _Builder) -> Callable[..., Any]:
    """Make a function that reduces a vector to a scalar, by halving it."""

    def within(typing: Any, vector: _Type) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
            (rest,) = values
            while half := rest.type.count // 2:
                part = ir.VectorType(_INT, half)
                low, high = (
                    builder.shuffle_vector(rest, rest, part(list(range(i, i + half))))
                    for i in (0, half)
                )
                rest = combine(builder, low, high)
            return builder.extract_element(rest, _INT(0))

        return vector.dtype(vector), emit

    return instruction(within)


def _define(function: Any, build: _Builder, *, flags: bool = False) -> None:
    """Teach numba an operator on two vectors, or on a vector and a scalar."""

    def typer(a: _Type, b: _Type) -> _Type:
        vector = _first_vector(a, b)
        return _VectorType(types.boolean, vector.width) if vector and flags else vector

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        return build(builder, *_operands(context, builder, signature.args, values))

    type_callable(function)(lambda context: typer)
    for other in (_VectorType, types.Number):
        lower_builtin(function, _VectorType, other)(emit)
    lower_builtin(function, types.Number, _VectorType)(emit)


minimum, least = _between(partial(_pick, "<")), _within(partial(_pick, "<"))
maximum, greatest = _between(partial(_pick, ">")), _within(partial(_pick, ">"))
add_up = _within(partial(_arithmetic, "add"))
first_lane = _within(lambda builder, low, high: low)

for _name in ("add", "sub", "mul", "and_", "or_"):
    _define(getattr(operator, _name), partial(_arithmetic, _name))
    _define(getattr(operator, f"i{_name.rstrip('_')}"), partial(_arithmetic, _name))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), partial(_compare, _sign), flags=True)
_define(operator.truediv, partial(_arithmetic, "div"))
_define(operator.lshift, partial(_arithmetic, "shl"))
_define(operator.rshift, partial(_arithmetic, "lshr"))


@instruction
def convert(typing: Any, vector: _Type, dtype: _Type) -> Any:
    """Change numbers to ``np.float32``, ``np.float64`` or a vector's type."""
    like = isinstance(dtype, _VectorType)
    result = dtype if like else _VectorType(dtype.instance_type, vector.width)

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        wider = result.dtype.bitwidth > vector.dtype.bitwidth
        change = builder.fpext if wider else builder.fptrunc
        if isinstance(vector.dtype, types.Integer):
            change = builder.sitofp
        return change(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


def _expm1_series(degree: int) -> list[float]:
    """Fit ``expm1(r) / r`` for ``|r| <= log(2) / 2``, with the highest power first."""
    taylor = np.polynomial.Polynomial([1 / math.factorial(k + 1) for k in range(20)])
    reach = math.log(2) / 2
    series = taylor.convert([-reach, reach], np.polynomial.Chebyshev).cutdeg(degree)
    return list(series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


@instruction
def expm1(typing: Any, vector: _Type) -> Any:
    """Return ``exp(x) - 1`` to within two units in the last place, for ``x <= 0``."""
    floats = np.finfo(str(vector.dtype))
    whole = ir.VectorType(ir.IntType(floats.bits), vector.width)
    # Adding this rounds to a whole k, and leaves the exponent of 2**k in the low bits.
    rounder = 1.5 * 2.0**floats.nmant + floats.maxexp - 1

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        each = values[0].type
        add, mul = (partial(_arithmetic, name, builder) for name in ("add", "mul"))
        x = _pick(">", builder, values[0], each(-40.0))
        rounded = add(mul(x, each(1 / math.log(2))), each(rounder))
        r = add(x, mul(add(rounded, each(-rounder)), each(-math.log(2))))
        series, *rest = map(each, _expm1_series(5 if floats.bits == 32 else 11))
        for coefficient in rest:
            series = add(mul(series, r), coefficient)
        exponent = builder.shl(builder.bitcast(rounded, whole), whole(floats.nmant))
        power = builder.bitcast(exponent, each)
        return add(mul(mul(r, power), series), add(power, each(-1.0)))

    return vector(vector), emit


@instruction
def reinterpret(typing: Any, vector: _Type, dtype: _Type) -> Any:
    """Read the same bits as another type of the same size."""
    result = _VectorType(dtype.instance_type, vector.width)

    def emit(context: Any, builder: Any, signature: Any, values: _Code) -> _Code:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit
