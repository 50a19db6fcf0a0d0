"""The memory budget, cutting work into blocks that respect it, and work arrays."""

import ctypes
import math
from typing import Any

import numpy as np

from sdsel.core.types import Array

#: The most bytes that one work array may take beyond copies of the data.
MEMORY_BUDGET = 256 * 2**20
_CACHE_LINE = 64


def count_blocks(count: int, size: int) -> int:
    """Return how many blocks of some size hold `count` elements."""
    return -(-count // size)


def blocks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into near-equal slices of at most `size` (at least 1)."""
    if 0 < count <= size:
        return [slice(0, count)]
    n_blocks = count_blocks(count, max(size, 1))
    return [
        slice(count * i // n_blocks, count * (i + 1) // n_blocks)
        for i in range(n_blocks)
    ]


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """Return an empty array that starts on a cache line, so no vector straddles two."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    # ``room.ctypes`` would take longer than all the rest.
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % _CACHE_LINE)


def record_type(**fields: Any) -> np.dtype[np.void]:
    """Define a structure whose fields a kernel reads and writes by name."""
    return np.dtype(list(fields.items()), align=True)
