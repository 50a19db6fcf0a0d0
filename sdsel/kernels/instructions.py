"""Instructions that go across a vector's lanes, or reach memory out of order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, do_boundscheck

from sdsel.kernels.vectors import instruction

_INT = ir.IntType(32)


def _has_avx512(context: Any) -> bool:
    """Ask numba, as the user may have it compile for less than this processor."""
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _element(context: Any, builder: Any, array: Any, index: Any) -> Any:
    """Point at an element of a contiguous array, with a check if numba is to check."""
    if context.enable_boundscheck:
        do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [index])


@instruction
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """Read ``array.flat[indices]``, for 32-bit indices."""
    vector = type(indices)(array.dtype, indices.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        result = context.get_value_type(vector)(None)
        # Reading the indices back from memory beats both extracting them, which LLVM
        # would do but for the atomic loads, and the processor's own gather.
        spilled = alloca_once(builder, values[1].type)
        builder.store(values[1], spilled)
        spilled = builder.bitcast(spilled, _INT.as_pointer())
        for lane in map(_INT, range(indices.width)):
            index = builder.load_atomic(builder.gep(spilled, [lane]), "monotonic", 4)
            index = builder.zext(index, source.nitems.type)
            value = builder.load(_element(context, builder, source, index))
            result = builder.insert_element(result, value, lane)
        return result

    return vector(array, indices), emit


@instruction
def compress(typing: Any, array: Any, start: Any, vector: Any, flags: Any) -> Any:
    """Write the flagged 32-bit integers from `start` on, and return where they end.

    Up to a whole vector is overwritten.
    """
    width = vector.width

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = context.make_array(array)(context, builder, values[0])
        data, (end, lanes, chosen) = target.data, values[1:]
        _element(context, builder, target, builder.add(end, end.type(width - 1)))
        if width == 16 and _has_avx512(context):
            kind = ir.FunctionType(lanes.type, [lanes.type, lanes.type, chosen.type])
            name = "llvm.x86.avx512.mask.compress.v16i32"
            function = builder.module.declare_intrinsic(name, fnty=kind)
            packed = builder.call(function, [lanes, lanes, chosen])
            address = builder.bitcast(builder.gep(data, [end]), lanes.type.as_pointer())
            builder.store(packed, address, align=4)
            count = builder.ctpop(builder.bitcast(chosen, ir.IntType(width)))
            return builder.add(end, builder.zext(count, end.type))
        # LLVM's own fallback would branch on every flag.
        for lane in map(_INT, range(width)):
            value = builder.extract_element(lanes, lane)
            builder.store(value, builder.gep(data, [end]))
            flag = builder.extract_element(chosen, lane)
            end = builder.add(end, builder.zext(flag, end.type))
        return end

    return types.int64(array, types.int64, vector, flags), emit


@instruction
def prefetch(typing: Any, array: Any) -> Any:
    """Start to bring an array's first element into the cache, to be written."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(data, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, _INT(1), _INT(2), _INT(1)])

    return types.none(array), emit


@instruction
def suffix_sums(typing: Any, vector: Any) -> Any:
    """Add to each float all those after it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,), width = values, vector.width
        for step in (2**power for power in range((width - 1).bit_length())):
            later = ir.VectorType(_INT, width)(list(range(step, step + width)))
            moved = builder.shuffle_vector(sums, sums.type(None), later)
            sums = builder.fadd(sums, moved)
        return sums

    return vector(vector), emit


@instruction
def split_exponent(typing: Any, vector: Any) -> Any:
    """Write positive floats as ``m * 2**e`` with ``1 <= 2 * m**2 < 4``: return m, e."""
    floats = np.finfo(str(vector.dtype))
    whole = ir.VectorType(ir.IntType(floats.bits), vector.width)
    lowest = int(np.sqrt(floats.dtype.type(0.5)).view(f"i{floats.bits // 8}"))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pattern, shift = builder.bitcast(values[0], whole), whole(floats.nmant)
        exponent = builder.ashr(builder.sub(pattern, whole(lowest)), shift)
        mantissa = builder.sub(pattern, builder.shl(exponent, shift))
        real = values[0].type
        parts = builder.bitcast(mantissa, real), builder.sitofp(exponent, real)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit
