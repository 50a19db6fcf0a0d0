"""Listing the rows that may be among the nearest, by their float32 distances.

A lane's *limit* lies beyond its k-th distance so far, by more than rounding could
hide: ``limit = factor * distance + margin``. So the true neighbours are within it.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import aligned, record_type
from sdsel.core.types import Array
from sdsel.engines.neighbors.points import FAR, WIDTH
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import (
    Vector,
    bits,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)

#: Rounding the values moves a row by e < 2.5 * 2**-24 of the query's length, and
#: (d + e)**2 <= 1.0001 * d**2 + 10001 * e**2. Both the k-th row and its rival may be
#: that far off. The factor also covers the 2**-15 by which `sort_rows` may misorder.
_FACTOR, _PER_LENGTH = 1.0003, 5e-10
#: Each term rounds too, and may underflow.
_PER_TERM, _UNDERFLOW = 2.0**-22, 1e-30
#: Clipping shortens distances, so a clipped row or query must set no limit. The
#: distance of the one and the margin of the other are both beyond this.
_UNCLIPPED = np.float32(2.0**70)

#: Rows are offered in runs of four, and a `Run` holds their distances.
RUN = 4
Run = tuple[Vector, Vector, Vector, Vector]

_STATE = record_type(
    limits=("f4", WIDTH),
    margins=("f4", WIDTH),
    # Each lane's winning class or -1, and its voters from duplicate leaves.
    winners=("i4", WIDTH),
    n_duplicates=("i4", WIDTH),
    n_listed="u8",
    n_within="u8",
    factor="f4",
    padding=("f4", 11),
)


class NearRows(NamedTuple):
    """For each vector, the rows that came within the limit of one of its lanes."""

    states: Array
    #: (vector, entry) and (vector, entry, lane).
    rows: Array
    distances: Array
    #: The k least distances, (vector, rank, lane).
    nearest: Array
    #: The entries still within a limit, for the vector that is being counted.
    within: Array

    @classmethod
    def allocate(cls, n_vectors: int, n_rows: int, k: int) -> Self:
        """Make room for every row. Only the part that is used takes memory."""
        room = n_rows + RUN - 1  # a run is written whole, even if it has one row
        return cls(
            states=aligned((n_vectors,), _STATE),
            rows=np.empty((n_vectors, room), np.uint32),
            distances=aligned((n_vectors, room, WIDTH)),
            nearest=aligned((n_vectors, k, WIDTH)),
            within=np.empty(n_rows, np.uint32),
        )


@inlined
def sum_rounding(n_terms: int) -> np.float32:
    """Return the share of their sums by which rounding may misorder two distances."""
    return np.float32((n_terms + 8) * _PER_TERM)


@inlined
def start_list(
    near: NearRows, vector: int, active: Vector, lengths: Vector, n_terms: int
) -> None:
    """Empty a list, for queries of these squared lengths. Idle lanes admit nothing."""
    state, start = near.states[vector], where(active, spread(FAR, WIDTH), -FAR)
    state.n_listed, state.factor = 0, _FACTOR + sum_rounding(n_terms)
    store(state.n_duplicates, (), spread(np.int32(0), WIDTH))
    store(state.limits, (), start)
    store(state.margins, (), lengths * _PER_LENGTH + _UNDERFLOW)
    for rank in range(near.nearest.shape[1]):
        store(near.nearest, (vector, rank), start)


@inlined
def offer(
    near: NearRows,
    vector: int,
    rows: Vector,
    n_rows: int,
    run: Run,
    limits: Vector,
    branchless: bool,
) -> Vector:
    """List the `n_rows` of a run if one is within the limits. Return the new limits.

    While that is hard to foresee, it is quicker to be `branchless` and do the work.
    """
    a, b, c, d = run
    kth = minimum(minimum(a, b), minimum(c, d))
    wanted = bits(kth < limits) != 0
    if not (wanted | branchless):
        return limits
    state = near.states[vector]
    entry = np.intp(state.n_listed)
    state.n_listed = entry + n_rows * wanted
    store(near.rows, (vector, entry), rows)
    for i in range(RUN):
        store(near.distances, (vector, entry + i), run[i])
    if near.nearest.shape[1] > 1:
        kth = _merge(near.nearest, vector, run)
    new = kth * state.factor + load(state.margins, (), WIDTH)
    return where(new < _UNCLIPPED, minimum(limits, new), limits)


@inlined
def _merge(nearest: Array, vector: int, run: Run) -> Vector:
    """Merge a run into the k least distances, and return the k-th."""
    a, b, c, d = run
    a, b, c, d = minimum(a, b), maximum(a, b), minimum(c, d), maximum(c, d)
    a, c, b, d = minimum(a, c), maximum(a, c), minimum(b, d), maximum(b, d)
    b, c = minimum(b, c), maximum(b, c)
    # The r-th of two sorted lists is the least, over the ways to take r from both, of
    # the largest one taken.
    one = new = spread(-FAR, WIDTH)
    two = three = four = spread(FAR, WIDTH)
    for rank in range(nearest.shape[1]):
        old = load(nearest, (vector, rank), WIDTH)
        few = minimum(maximum(one, a), maximum(two, b))
        many = minimum(maximum(three, c), maximum(four, d))
        new = minimum(minimum(old, few), many)
        store(nearest, (vector, rank), new)
        one, two, three, four = old, one, two, three
    return new
