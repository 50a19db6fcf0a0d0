"""The vector instructions that trees need beyond `sdsel.kernels.vectors`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, do_boundscheck
from numba.extending import intrinsic

from sdsel.engines.forest.arrays import WIDTH

_INT = ir.IntType(32)
_LANES = ir.VectorType(_INT, WIDTH)
#: ``load(LANES, (0,), WIDTH)`` numbers the lanes.
LANES = np.arange(WIDTH, dtype=np.int32)


def _instruction(function: Any) -> Any:
    return intrinsic(function)


def _has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Call an x86 instruction that returns the type of its first argument."""
    kind = ir.FunctionType(arguments[0].type, [each.type for each in arguments])
    function = builder.module.declare_intrinsic(f"llvm.x86.avx512.{name}", fnty=kind)
    return builder.call(function, arguments)


def _element(context: Any, builder: Any, array: Any, index: Any) -> Any:
    """Point at an element of a contiguous array, with a check if numba is to check."""
    if context.enable_boundscheck:
        do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [index])


@_instruction
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """Read ``array.flat[indices]``."""
    vector = type(indices)(array.dtype, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        result = context.get_value_type(vector)(None)
        # Reading the indices back from memory beats both extracting them, which LLVM
        # would do but for the atomic loads, and the processor's own gather.
        spilled = alloca_once(builder, _LANES)
        builder.store(values[1], spilled)
        spilled = builder.bitcast(spilled, _INT.as_pointer())
        for lane in map(_INT, range(WIDTH)):
            index = builder.load_atomic(builder.gep(spilled, [lane]), "monotonic", 4)
            index = builder.zext(index, source.nitems.type)
            value = builder.load(_element(context, builder, source, index))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(array, indices), emit


@_instruction
def compress(typing: Any, array: Any, start: Any, vector: Any, flags: Any) -> Any:
    """Write the flagged 32-bit integers from `start` on, and return where they end.

    Up to a whole vector is overwritten.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.make_array(array)(context, builder, values[0])
        data, (end, lanes, chosen) = target.data, values[1:]
        _element(context, builder, target, builder.add(end, end.type(WIDTH - 1)))
        if _has_avx512(context):
            packed = _call(builder, "mask.compress.v16i32", lanes, lanes, chosen)
            address = builder.bitcast(builder.gep(data, [end]), _LANES.as_pointer())
            builder.store(packed, address, align=4)
            count = builder.ctpop(builder.bitcast(chosen, ir.IntType(WIDTH)))
            return builder.add(end, builder.zext(count, end.type))
        # LLVM's own fallback would branch on every flag.
        for lane in map(_INT, range(WIDTH)):
            value = builder.extract_element(lanes, lane)
            builder.store(value, builder.gep(data, [end]))
            flag = builder.extract_element(chosen, lane)
            end = builder.add(end, builder.zext(flag, end.type))
        return end

    return types.int64(array, types.int64, vector, flags), emit


@_instruction
def prefetch(typing: Any, array: Any) -> Any:
    """Start to bring an array's first element into the cache, to be written."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(data, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _INT(1), _INT(2), _INT(1)])

    return types.none(array), emit


def _shift(name: str) -> Any:
    def shift(typing: Any, vector: Any, places: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            by = values[1]
            if places != vector:
                by = context.cast(builder, by, places, types.int32)
                by = builder.insert_element(_LANES(None), by, _INT(0))
                by = builder.shuffle_vector(by, by, _LANES(None))
            return getattr(builder, name)(values[0], by)

        return vector(vector, places), emit

    return _instruction(shift)


#: Shift 32-bit integers by a number of places, or by a vector of them. Zeros come in.
shift_left, shift_right = _shift("shl"), _shift("lshr")


@_instruction
def to_float(typing: Any, vector: Any, like: Any) -> Any:
    """Change integers to the type of another vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], values[1].type)

    return like(vector, like), emit


@_instruction
def suffix_sums(typing: Any, vector: Any) -> Any:
    """Add to each float all those after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for step in (1, 2, 4, 8):
            later = _LANES(list(range(step, step + WIDTH)))
            moved = builder.shuffle_vector(sums, sums.type(None), later)
            sums = builder.fadd(sums, moved)
        return sums

    return vector(vector), emit


@_instruction
def first_lane(typing: Any, vector: Any) -> Any:
    """Return the first element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], _INT(0))

    return vector.dtype(vector), emit


@_instruction
def split_exponent(typing: Any, vector: Any) -> Any:
    """Write positive floats as ``m * 2**e`` with ``1 <= 2 * m**2 < 4``: return m, e."""
    floats = np.finfo(str(vector.dtype))
    whole = ir.VectorType(ir.IntType(floats.bits), WIDTH)
    lowest = int(np.sqrt(floats.dtype.type(0.5)).view(f"i{floats.bits // 8}"))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pattern, shift = builder.bitcast(values[0], whole), whole(floats.nmant)
        exponent = builder.ashr(builder.sub(pattern, whole(lowest)), shift)
        mantissa = builder.sub(pattern, builder.shl(exponent, shift))
        real = values[0].type
        parts = builder.bitcast(mantissa, real), builder.sitofp(exponent, real)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit
