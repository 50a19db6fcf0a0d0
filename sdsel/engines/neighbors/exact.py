"""Float64 distances, for the lanes in which float32 leaves the vote in doubt."""

import numpy as np

from sdsel.core.limits import record_type
from sdsel.core.types import Array, Index
from sdsel.engines.neighbors.points import Points, term
from sdsel.kernels.compiled import inlined

#: How a lane's subset comes from some columns and an *item*: by adding that column,
#: by removing it, or by keeping that many.
ADD, REMOVE, PREFIX = range(3)
#: The columns, the mode, the item, the query's row, and a key that only lanes with
#: the same columns and query share.
Lane = tuple[Array, int, Index, Index, int]

#: A row's sum and largest term in the first `done` columns, kept for the next lane.
SUM = record_type(row="u8", key="i8", done="i8", total="f8", largest="f8")
N_SUMS = 512


@inlined
def _term_at(points: Points, row: Index, query: Index, column: Index) -> float:
    a: float = points.train[row, np.uintp(column)]
    b: float = points.queries[query, np.uintp(column)]
    return term(a, b, column >= points.n_numeric)


@inlined
def distance_before_adding(
    points: Points, lane: Lane, row: Index, sums: Array
) -> float:
    """Return a row's distance in a lane, less the term of an added column."""
    columns, mode, item, query, key = lane
    size, kept = item if mode == PREFIX else len(columns), sums[row % np.uintp(N_SUMS)]
    if (kept.row != row) | (kept.key != key) | (kept.done > size):
        kept.row, kept.key, kept.done, kept.total, kept.largest = row, key, 0, 0, 0
    total: float = kept.total
    largest = kept.largest
    while kept.done < size:
        new = _term_at(points, row, query, columns[np.uintp(kept.done)])
        if mode == REMOVE:  # with the largest term kept apart, nothing can cancel
            new, largest = min(new, largest), max(new, largest)
        total += new
        kept.done, kept.total, kept.largest = kept.done + 1, total, largest
    removed = _term_at(points, row, query, item) if mode == REMOVE else largest
    if removed < largest:
        total += largest - removed
    return total


@inlined
def distance(points: Points, lane: Lane, row: Index, sums: Array) -> float:
    """Return a row's distance in a lane."""
    _, mode, item, query, _ = lane
    added = _term_at(points, row, query, item) if mode == ADD else 0.0
    return distance_before_adding(points, lane, row, sums) + added
