"""Searching rows that differ in one column at most, as sorted lists.

That is so for the rows of a pile, and for all rows at the first step of a search.
"""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    ADD,
    LEAF,
    VOTER,
    Ballot,
    Index,
    Lanes,
    Piles,
    Points,
    Record,
    Tree,
)
from sdsel.engines.neighbors.votes import TIE, record, vote

_NO_PILES = Piles(np.empty((0, 0), VOTER), np.empty((0, 0), np.intp))

#: The voters of one pile in one lane: all lists, which one, and its start and stop.
Line = tuple[Array, Index, int, int]


def sort_piles(points: Points, tree: Tree, lanes: Lanes, labels: Array) -> Piles:
    """Sort a tree's piles by each added column."""
    sizes = tree.starts[1:] - tree.starts[:-1]
    if sizes.max() <= LEAF:
        return _NO_PILES
    piled = np.repeat(sizes > LEAF, sizes)
    rows, leaves = tree.rows[piled], np.repeat(np.arange(len(sizes)), sizes)[piled]
    values = np.zeros((1, len(rows)))
    if lanes.mode == ADD:
        values = _columns(points.train, rows, lanes.items)
    return _pile_up(values, labels[rows], leaves, tree.starts)


def vote_by_sorting(
    points: Points, rows: Array, queries: Array, columns: Array, ballot: Ballot
) -> None:
    """Tally every query in each of some single columns."""
    values, starts = _columns(points.train, rows, columns), np.array([0, len(rows)])
    piles = _pile_up(values, ballot.labels[rows], np.zeros(len(rows), np.intp), starts)
    values = _columns(points.queries, queries["row"], columns)
    _sweep(piles, queries, values, np.argsort(values), ballot)


@inlined
def bisect(line: Line, value: float) -> int:
    """Return the first voter that is not below `value`, or else the last."""
    voters, lane, position, stop = line
    size = stop - position
    while size > 1:
        half = size >> 1
        position += half * (voters[lane, np.uintp(position + half - 1)].value < value)
        size -= half
    return position


@inlined
def walk(
    line: Line,
    right: int,
    value: float,
    offset: float,
    limit: float,
    k: int,
    own_label: Index,
    found: Record,
    count: Index,
) -> tuple[Index, float]:
    """Walk outward from `value`, and add the nearest within `limit` to the `found`.

    All are `offset` away in the other columns, and one of `own_label` is the query
    itself. Return the new count and limit.
    """
    voters, lane, start, stop = line
    left, missing = right - 1, k
    while left >= start or right < stop:
        below = value - voters[lane, np.uintp(left)].value if left >= start else np.inf
        above = (
            abs(voters[lane, np.uintp(right)].value - value) if right < stop else np.inf
        )
        source = voters[lane, np.uintp(left if below < above else right)]
        gap = min(below, above)
        left, right = left - (below < above), right + (below >= above)
        distance, voter = offset + gap * gap, found[count]
        if distance > limit:
            break
        voter.value, voter.label = distance, source.label
        voter.weight = source.weight - ((gap == 0) & (source.label == own_label))
        count += np.uintp(1)
        if 0 < missing <= voter.weight:
            limit = min(limit, distance * (1 + 2 * TIE))
        missing -= voter.weight
    return count, limit


def _columns(X: Array, rows: Array, columns: Array) -> Array:
    """Return some values as (column, row)."""
    return np.ascontiguousarray(X.T[columns].take(rows.astype(np.intp), axis=1))


def _pile_up(values: Array, labels: Array, leaves: Array, starts: Array) -> Piles:
    """List the distinct values and classes in each leaf. `values` is (lane, row)."""
    piles = Piles(
        np.empty((len(values), starts[-1]), VOTER),
        np.tile(starts[:-1], (len(values), 1)),
    )
    latest = np.empty((len(starts) - 1, labels.max() + 1), np.intp)
    _merge_equals(values, np.argsort(values), labels, leaves, latest, piles)
    return piles


@kernel
def _merge_equals(
    values: Array,
    ranked: Array,
    labels: Array,
    leaves: Array,
    latest: Array,
    piles: Piles,
) -> None:
    for lane in range(len(ranked)):
        for leaf in range(latest.shape[0]):
            for label in range(latest.shape[1]):
                latest[leaf, label] = -1
        for i in range(ranked.shape[1]):
            row = np.uintp(ranked[lane, i])
            leaf, label, value = leaves[row], labels[row], values[lane, row]
            at = latest[leaf, label]
            if at < 0 or piles.voters[lane, np.uintp(at)].value != value:
                at = latest[leaf, label] = piles.stops[lane, leaf]
                piles.stops[lane, leaf] += 1
                voter = piles.voters[lane, np.uintp(at)]
                voter.value, voter.label, voter.weight = value, label, 0
            piles.voters[lane, np.uintp(at)].weight += 1


@kernel
def _sweep(
    piles: Piles, queries: Array, values: Array, ranked: Array, ballot: Ballot
) -> None:
    """Take the queries in ascending order, so that equal ones share a vote."""
    for lane in range(len(values)):
        stop, position, n_classes = piles.stops[lane, 0], 0, np.uintp(0)
        line, last = (piles.voters, np.uintp(lane), 0, stop), (np.inf, np.intp(-1))
        for i in range(values.shape[1]):
            index = np.uintp(ranked[lane, i])
            query, value = queries[index], values[lane, index]
            own_label = np.intp(query.truth if ballot.leave_one_out else -1)
            if value != last[0] or own_label != last[1]:
                while (
                    position < stop
                    and piles.voters[lane, np.uintp(position)].value < value
                ):
                    position += 1
                count, _ = walk(
                    line,
                    position,
                    value,
                    0.0,
                    np.inf,
                    ballot.k,
                    own_label,
                    ballot.voters,
                    np.uintp(0),
                )
                n_classes, last = vote(ballot, count), (value, own_label)
            record(ballot, n_classes, query, lane)
