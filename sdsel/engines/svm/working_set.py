"""Choosing the rows whose coefficients are optimised next.

They include the two rows that are furthest out of order, so every round makes progress.
Next come the rows with free coefficients, and then those that are out of order or
nearly so. Where there are too many of a kind, an even sample is taken: the very worst
tend to lie close together, and moving a few of them would satisfy the rest.
"""

import numpy as np

from sdsel.core.types import Array, Index, Record
from sdsel.engines.svm.arrays import (
    BLOCKED,
    FALL,
    FREE,
    RISE,
    WIDTH,
    PairRows,
    WorkingSet,
)
from sdsel.engines.svm.similarity import fill_matrix
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import (
    bits,
    count_bits,
    greatest,
    load,
    lowest_bit,
    maximum,
    minimum,
    spread,
    store,
    where,
)

_WIDTH = np.uintp(WIDTH)
#: Every row that can move is at least this urgent.
_ANY = -BLOCKED / 2
#: A working set has room for this many rows, and half as many again as are free.
_ROOM = 192
#: The kinds of row that fill it, in turn: whether they are the free ones, how far
#: behind the most urgent they may be, in gaps, and their share of the room left.
_KINDS = (
    (False, 0.15, 0.15),
    (True, 0.0, 0.9),
    (False, 0.5, 1.0),
    (False, 1.0, 1.0),
    (False, 3.0, 1.0),
)


@kernel
def measure_urgencies(rows: PairRows, n_blocks: Index) -> tuple[float, float]:
    """Return the largest residual that may rise, and the smallest that may fall."""
    top = bottom = spread(-BLOCKED, WIDTH)
    for start in range(0, n_blocks * _WIDTH, WIDTH):
        coefficients = load(rows.coefficients, (start,), WIDTH)
        residuals = load(rows.residuals, (start,), WIDTH)
        low = load(rows.limits, (FALL, start), WIDTH)
        high = load(rows.limits, (RISE, start), WIDTH)
        rising = where(coefficients < high, residuals, -BLOCKED)
        falling = where(coefficients > low, 0 - residuals, -BLOCKED)
        store(rows.urgencies, (RISE, start), rising)
        store(rows.urgencies, (FALL, start), falling)
        store(rows.urgencies, (FREE, start), minimum(rising, falling))
        top, bottom = maximum(top, rising), maximum(bottom, falling)
    return greatest(top), -greatest(bottom)


@inlined
def _count(urgencies: Array, way: int, least: float, at: Record) -> int:
    count = 0
    for start in range(0, at.n_rows, WIDTH):
        count += count_bits(bits(least <= load(urgencies, (way, start), WIDTH)))
    return count


@kernel
def _sample(
    members: Array, urgencies: Array, way: int, least: float, quota: int, at: Record
) -> None:
    """Add at most `quota` rows, evenly from those of some urgency to move one way."""
    total = _count(urgencies, way, least, at)
    if quota <= 0 or total == 0:
        return
    credit = at.n_steps * 7919 % total  # so that rounds take different samples
    for start in range(0, at.n_rows, WIDTH):
        mask = bits(least <= load(urgencies, (way, start), WIDTH))
        while mask:
            credit += quota
            if credit >= total:
                credit -= total
                members[at.n_members] = row = np.uintp(start) + lowest_bit(mask)
                urgencies[:, row] = -BLOCKED
                at.n_members += 1
            mask &= mask - 1


@inlined
def _choose(
    members: Array, urgencies: Array, top: float, bottom: float, at: Record
) -> None:
    size = min(_ROOM + _count(urgencies, FREE, _ANY, at) * 3 // 2, len(members))
    at.n_members = 0
    _sample(members, urgencies, RISE, top, 1, at)
    _sample(members, urgencies, FALL, -bottom, 1, at)
    for free, depth, share in _KINDS:
        quota, slack = int(share * (size - at.n_members)), depth * (top - bottom)
        if free:
            _sample(members, urgencies, FREE, _ANY, quota, at)
        else:
            _sample(members, urgencies, RISE, top - slack, quota // 2, at)
            _sample(members, urgencies, FALL, -bottom - slack, quota // 2, at)


@inlined
def _copy_points(
    working: WorkingSet, size: Index, rows: PairRows, n_columns: Index
) -> None:
    for member in range(size):
        row = working.members[member]
        for column in range(n_columns):
            value = rows.points[row // _WIDTH, column, row % _WIDTH]
            working.points[member // _WIDTH, column, member % _WIDTH] = value


@kernel
def gather(
    working: WorkingSet, rows: PairRows, top: float, bottom: float, at: Record
) -> Index:
    """Fill the working set, and return its size rounded up to full blocks.

    If it is the whole pair, its matrix must be there already.
    """
    if at.whole:
        at.n_members = at.n_rows
        for member in range(at.n_rows):
            working.members[member] = member
    else:
        _choose(working.members, rows.urgencies, top, bottom, at)
    count = at.n_members
    n_blocks = np.uintp((count + WIDTH - 1) // WIDTH)
    size = n_blocks * _WIDTH
    for member in range(np.uintp(count)):
        row = working.members[member]
        # Near zero, float32 resolves the differences that are left.
        working.residuals[member] = rows.residuals[row] - (top + bottom) / 2
        coefficient = rows.coefficients[row]
        for way in range(2):
            at_limit = coefficient == rows.limits[way, row]
            working.barriers[way, member] = BLOCKED if at_limit else 0
    for member in range(np.uintp(count), size):
        working.members[member] = working.residuals[member] = 0
        working.barriers[FALL, member] = working.barriers[RISE, member] = BLOCKED
    if not at.whole:
        _copy_points(working, size, rows, at.n_columns)
        fill_matrix(working.matrix, working.points, n_blocks, rows, at)
    return size
