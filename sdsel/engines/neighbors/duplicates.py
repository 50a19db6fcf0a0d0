"""Searching rows that differ in one column at most, as sorted lists.

That is so for the rows of a duplicate leaf, and for all rows in a single column.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.types import Array, Index, Record
from sdsel.engines.neighbors import voting
from sdsel.engines.neighbors.exact import ADD
from sdsel.engines.neighbors.kd_tree import LEAF, Tree
from sdsel.engines.neighbors.lanes import Lanes
from sdsel.engines.neighbors.points import term
from sdsel.engines.neighbors.voting import TIE, VOTER, Poll, Votes
from sdsel.kernels.compiled import inlined, kernel


class SortedRows(NamedTuple):
    """Each duplicate leaf's rows as voters, (lane, voter), by their added value.

    A leaf's voters start where its rows do, and end at ``stops[lane, leaf]``. Lanes
    that add no column all use the first list.
    """

    voters: Array
    stops: Array


#: A query's value in the added column, whether that is one-hot, its distance in the
#: other columns, and its class if it is itself among the voters, or else -1.
Target = tuple[float, bool, float, Index]


def sort_duplicate_leaves(poll: Poll, tree: Tree, lanes: Lanes) -> SortedRows:
    """Sort a tree's duplicate leaves by each added column."""
    sizes = tree.starts[1:] - tree.starts[:-1]
    if sizes.max() <= LEAF:
        return SortedRows(np.empty((0, 0), VOTER), np.empty((0, 0), np.intp))
    inside = np.repeat(sizes > LEAF, sizes)
    rows, leaves = tree.rows[inside], np.repeat(np.arange(len(sizes)), sizes)[inside]
    values, labels = np.zeros((1, len(rows))), poll.labels[rows]
    if lanes.mode == ADD:
        values = _by_column(poll.points.train, rows, lanes.items)
    return _sort(values, labels, leaves, tree.starts)


def search_single_columns(poll: Poll, columns: Array) -> Array:
    """Return the totals of some subsets of one column."""
    points, rows, queries = poll[:3]
    values, starts = _by_column(points.train, rows, columns), np.array([0, len(rows)])
    lists = _sort(values, poll.labels[rows], np.zeros(len(rows), np.intp), starts)
    values = _by_column(points.queries, queries["row"], columns)
    votes = Votes.allocate(poll, poll.new_totals(len(columns)))
    _sweep(lists, values, np.argsort(values), columns >= points.n_numeric, votes)
    return votes.totals


@inlined
def bisect(voters: Array, value: float) -> int:
    """Return the first voter that is not below `value`, or else the last."""
    position, size = 0, len(voters)
    while size > 1:
        half = size >> 1
        position += half * (voters[np.uintp(position + half - 1)].value < value)
        size -= half
    return position


@inlined
def walk(
    voters: Array, right: int, target: Target, limit: float, k: int, found: Record
) -> tuple[Index, float]:
    """Write the nearest voters within `limit` to `found`. Return a count and limit.

    They lie outward from `right`. In a one-hot column those at `right` may have the
    query's level, and the others are nearest from the start of the list on.
    """
    value, one_hot, offset, own = target
    left, step = (0, 1) if one_hot else (right - 1, -1)
    count, missing = np.uintp(0), k
    while True:
        below, above = _term_at(voters, left, target), _term_at(voters, right, target)
        above = np.inf if one_hot & (above > 0) else above
        leftward, nearer = below < above, min(below, above)
        if (offset + nearer > limit) | (nearer == np.inf):
            return count, limit
        source = voters[np.uintp(left if leftward else right)]
        left, right = left + step * leftward, right + (not leftward)
        if one_hot & leftward & (nearer == 0):  # taken already
            continue
        voter, count = found[count], count + np.uintp(1)
        voter.value, voter.label = offset + nearer, source.label
        voter.weight = source.weight - ((source.value == value) & (source.label == own))
        if 0 < missing <= voter.weight:
            limit = min(limit, voter.value * (1 + 2 * TIE))
        missing -= voter.weight


@inlined
def _term_at(voters: Array, at: Index, target: Target) -> float:
    if np.uintp(at) >= np.uintp(len(voters)):  # also if it is negative
        return np.inf
    return term(voters[np.uintp(at)].value, target[0], target[1])


def _by_column(X: Array, rows: Array, columns: Array) -> Array:
    return np.asarray(X.take(columns[:, None] + rows.astype(np.intp) * X.shape[1]))


def _sort(values: Array, labels: Array, leaves: Array, starts: Array) -> SortedRows:
    """List the distinct values and classes in each leaf. `values` is (lane, row)."""
    voters = np.empty((len(values), starts[-1]), VOTER)
    lists = SortedRows(voters, np.tile(starts[:-1], (len(values), 1)))
    pairs = leaves * (labels.max() + 1) + labels
    if pairs.max() > len(pairs):
        pairs = np.unique(pairs, return_inverse=True)[1]
    latest = np.empty(pairs.max() + 1, np.intp)
    kinds = np.column_stack([labels, leaves, pairs])
    _merge_equals(values, np.argsort(values), kinds, latest, lists)
    return lists


@kernel
def _merge_equals(
    values: Array, ranked: Array, kinds: Array, latest: Array, lists: SortedRows
) -> None:
    """`latest` is room for the last voter of each pair of a class and a leaf."""
    for lane in range(len(ranked)):
        voters, stops = lists.voters[lane], lists.stops[lane]
        for pair in range(len(latest)):
            latest[pair] = -1
        for i in range(ranked.shape[1]):
            row = np.uintp(ranked[lane, i])
            label, leaf, pair = kinds[row, 0], kinds[row, 1], kinds[row, 2]
            at, value = latest[pair], values[lane, row]
            if at < 0 or voters[np.uintp(at)].value != value:
                at = latest[pair] = stops[leaf]
                stops[leaf], voter = at + 1, voters[np.uintp(at)]
                voter.value, voter.label, voter.weight = value, label, 0
            voters[np.uintp(at)].weight += 1


@kernel
def _sweep(
    lists: SortedRows, values: Array, ranked: Array, one_hot: Array, votes: Votes
) -> None:
    """Take the queries in ascending order, so that equal ones share a vote."""
    queries, k = votes.poll.queries, votes.poll.k
    for lane in range(len(values)):
        voters = lists.voters[lane, : lists.stops[lane, 0]]
        at, n_classes, last = 0, np.uintp(0), (np.inf, np.intp(-1))
        for i in range(values.shape[1]):
            index = np.uintp(ranked[lane, i])
            query, value = queries[index], values[lane, index]
            own_label = np.intp(query.truth if votes.poll.leave_one_out else -1)
            if value != last[0] or own_label != last[1]:
                while at < len(voters) and voters[np.uintp(at)].value < value:
                    at += 1
                target = value, one_hot[lane], 0.0, own_label
                count, _ = walk(voters, at, target, np.inf, k, votes.voters)
                n_classes, last = voting.vote(votes, count), (value, own_label)
            voting.record_shares(votes, query, lane, n_classes)
