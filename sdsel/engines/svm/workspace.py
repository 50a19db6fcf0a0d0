"""The memory that a thread writes to as it solves a task."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from sdsel.core.limits import MEMORY_BUDGET, aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.svm.arrays import (
    LARGEST,
    TILE,
    WIDTH,
    WORTH_KEEPING,
    Data,
    PairRows,
    Task,
    WorkingSet,
)

#: The most bytes that all threads, counted as at least two, spend on kept distances.
_KEPT_BYTES = MEMORY_BUDGET * 5 // 8
_ALIGNMENT = 64
_FLOAT, _INDEX, _COUNT = map(np.dtype, (float, np.uintp, np.intp))

_Shapes: TypeAlias = list[tuple[tuple[int, ...], np.dtype[Any]]]


class Workspaces:
    """Lends the same memory to task after task, since new pages are slow to come."""

    def __init__(self) -> None:
        self._spare: list[Array] = []

    @contextmanager
    def lend(
        self, data: Data, task: Task, n_threads: int
    ) -> Iterator[tuple[PairRows, WorkingSet]]:
        """Make room for a task, while that many threads may be at work."""
        shapes = _shapes(data, task, _KEPT_BYTES // max(n_threads, 2))
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in shapes]
        *starts, end = 0, *accumulate(size + -size % _ALIGNMENT for size in sizes)
        # What does not hold distances grows with the next steps' subsets.
        room = self._take(end, spare=end - sizes[0])
        arrays = [
            np.ndarray(shape, dtype, room, start)
            for (shape, dtype), start in zip(shapes, starts, strict=True)
        ]
        n_fields = len(PairRows._fields)
        yield PairRows._make(arrays[:n_fields]), WorkingSet._make(arrays[n_fields:])
        self._spare.append(room)

    def _take(self, size: int, spare: int) -> Array:
        with suppress(IndexError):  # another thread may take the last one at any time
            while len(room := self._spare.pop()) < size:
                del room
            return room
        return aligned((size + spare,), np.uint8)


def _shapes(data: Data, task: Task, kept_bytes: int) -> _Shapes:
    """Describe the fields of `PairRows`, and then those of `WorkingSet`."""
    (n_subsets, n_columns), dtype = task.subsets.shape, data.columns.dtype
    sizes = sorted((data.starts[1:] - data.starts[:-1]).tolist())
    n_rows = WIDTH * count_blocks(sum(sizes[-2:]), WIDTH)
    n_blocks = count_blocks(n_rows + task.votes.shape[2], WIDTH)
    n_slots = min(n_rows, kept_bytes // (n_blocks * WIDTH * dtype.itemsize))
    if n_subsets == 1 or n_columns <= WORTH_KEEPING or n_slots < n_rows / 4:
        n_slots = 0  # too few distances would be used again
    n_members = min(n_rows, LARGEST)
    return [
        ((n_slots, n_blocks, WIDTH), dtype),  # distances
        ((n_rows,), _COUNT),  # slots
        ((n_blocks, n_columns, WIDTH), dtype),  # points
        ((len(data.columns),), _COUNT),  # counts
        ((2, n_rows), _FLOAT),  # limits
        ((n_rows,), _FLOAT),  # coefficients
        ((n_rows,), _FLOAT),  # applied
        ((n_rows + TILE,), _INDEX),  # changed
        ((n_blocks * WIDTH,), _FLOAT),  # residuals
        ((3, n_rows), _FLOAT),  # urgencies
        ((n_members,), _INDEX),  # members
        ((n_members // WIDTH, n_columns, WIDTH), dtype),  # points
        ((n_members * n_members,), dtype),  # matrix
        ((n_members,), dtype),  # residuals
        ((2, n_members), dtype),  # barriers
    ]
