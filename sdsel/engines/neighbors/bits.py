"""Bit operations that numba lacks, in forms that compile to an instruction or two."""

import numpy as np

from sdsel.core.compiled import inlined


@inlined
def as_bits(value: np.float32) -> np.int32:
    """Reinterpret a positive float. Order is kept, and integer minima vectorise."""
    return np.float32(value).view(np.int32)


@inlined
def lowest_bit(mask: np.uint64) -> np.uint64:
    """Return the position of the lowest one, which is the exponent of its value."""
    power = np.float64(mask & (~mask + np.uint64(1)))
    return (power.view(np.uint64) >> np.uint64(52)) - np.uint64(1023)


@inlined
def count_bits(mask: int) -> int:
    """Count the ones among 32 bits."""
    mask -= mask >> 1 & 0x55555555
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333)
    return ((mask + (mask >> 4) & 0x0F0F0F0F) * 0x01010101 & 0xFFFFFFFF) >> 24
