"""Grouping training rows into the boxed leaves of a k-d tree.

A leaf holds at most `LEAF` rows, unless all its rows coincide: such a *pile* is never
split, and is searched by sorting instead. Only the leaves are kept, in tree order,
with a box around each leaf and around each run of `BRANCH` leaves.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import BRANCH, LEAF, Piles, Tree, padded

_SAMPLE = 16


class Points(NamedTuple):
    """A fold's rows, with each column's centre and its largest distance from it."""

    train: Array
    queries: Array
    centre: Array
    radius: Array


def grow(points: Points, columns: Array, n_shared: int) -> Tree:
    """Build the tree of the training rows in some columns, and sort the queries.

    The rough copies and the boxes cover the first `n_shared` columns.
    """
    train, queries, centre, radius = points
    order, query_order = np.arange(len(train)), np.arange(len(queries))
    starts, query_starts = np.empty((2, len(train) + 1), dtype=np.intp)
    pending = np.empty((len(train) + 1, 4), dtype=np.intp)
    n_leaves = _split(
        train,
        queries,
        columns,
        order,
        query_order,
        starts,
        query_starts,
        pending,
        np.empty(max(len(train), len(queries))),
    )
    shared, width, depth = columns[:n_shared], padded(len(columns)), padded(n_shared, 4)
    n_branches = -(-n_leaves // BRANCH)
    tree = Tree(
        order=order,
        starts=starts[: n_leaves + 1],
        query_order=query_order,
        query_starts=query_starts[: n_leaves + 1],
        rows=gather(train, order, columns, width),
        queries=gather(queries, query_order, columns, width),
        centre=centre[shared],
        scale=1 / (radius[shared].max(initial=0.0) or 1.0),
        leaves=np.zeros((n_leaves, depth, LEAF), dtype=np.float32),
        boxes=np.zeros((n_branches, 2, depth, BRANCH), dtype=np.float32),
        branch_boxes=np.zeros((1, 2, depth, padded(n_branches)), dtype=np.float32),
    )
    _fill_leaves(tree)
    return tree


def gather(source: Array, order: Array, columns: Array, width: int) -> Array:
    """Copy some rows and columns, padded with zeros to `width`."""
    target = np.zeros((len(order), width))
    _gather(source, order, columns, target)
    return target


def sort_piles(tree: Tree, values: Array, ranked: Array, labels: Array) -> Piles:
    """List the distinct values and classes of each pile, for each lane.

    `values` and `labels` are in tree order. `ranked` sorts the rows by each lane.
    """
    n_rows, sizes = len(tree.order), np.diff(tree.starts)
    pile_of = np.repeat(np.where(sizes > LEAF, np.arange(len(sizes)), -1), sizes)
    position = np.empty(n_rows, dtype=np.intp)
    position[tree.order] = np.arange(n_rows)
    piles = Piles(
        values=np.empty(ranked.shape),
        labels=np.empty(ranked.shape, dtype=np.int32),
        weights=np.empty(ranked.shape, dtype=np.int32),
        stops=np.tile(tree.starts[:-1], (len(ranked), 1)),
    )
    latest = np.empty((len(sizes), labels.max() + 1), dtype=np.intp)
    _merge_piles(values, ranked, labels, position, pile_of, latest, piles)
    return piles


@inlined
def _widest(
    rows: Array, columns: Array, order: Array, start: int, stop: int, step: int
) -> int:
    """Return the column in which every `step`-th row varies most, or -1 if in none."""
    best, widest = 0.0, -1
    for column in columns:
        origin = rows[order[start], column]
        total, squares, count = 0.0, 0.0, 0
        for i in range(start, stop, step):
            offset = rows[order[i], column] - origin
            total += offset
            squares += offset * offset
            count += 1
        if squares - total * total / count > best:
            best, widest = squares - total * total / count, column
    return widest


@inlined
def _partition(
    keys: Array, order: Array, start: int, stop: int, pivot: float, inclusive: bool
) -> int:
    """Move the keys below `pivot` to the front, without branching on them."""
    cut = start
    for i in range(start, stop):
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[cut], order[cut]
        keys[cut], order[cut] = key, row
        cut += (key < pivot) | (inclusive & (key == pivot))
    return cut


@kernel
def _split(
    train: Array,
    queries: Array,
    columns: Array,
    order: Array,
    query_order: Array,
    starts: Array,
    query_starts: Array,
    pending: Array,
    keys: Array,
) -> int:
    """Reorder rows and queries leaf by leaf, and return the number of leaves."""
    n_leaves, n_pending = 0, 0
    start, stop, first, last = 0, len(train), 0, len(queries)
    while True:
        size, column = stop - start, -1
        for step in (size // _SAMPLE, 1):
            if size > LEAF and column < 0:
                column = _widest(train, columns, order, start, stop, step)
        if column < 0:
            starts[n_leaves], query_starts[n_leaves] = start, first
            n_leaves += 1
            if n_pending == 0:
                starts[n_leaves], query_starts[n_leaves] = stop, last
                return n_leaves
            n_pending -= 1
            start, stop = pending[n_pending, 0], pending[n_pending, 1]
            first, last = pending[n_pending, 2], pending[n_pending, 3]
            continue

        # Quickselect the run of equal keys at a cut that leaves full leaves.
        for i in range(start, stop):
            keys[i] = train[order[i], column]
        target = start + (size + LEAF - 1) // LEAF // 2 * LEAF
        low, high, pivot = start, stop, 0.0
        while True:
            pivot = keys[target]
            below = _partition(keys, order, low, high, pivot, False)
            if target < below:
                high = below
                continue
            above = _partition(keys, order, below, high, pivot, True)
            if target < above:
                break
            low = above
        # Equal keys stay together, or piles would never form.
        inclusive = below == start or (above < stop and above - target < target - below)
        cut = above if inclusive else below

        for i in range(first, last):
            keys[i] = queries[query_order[i], column]
        middle = _partition(keys, query_order, first, last, pivot, inclusive)
        pending[n_pending, 0], pending[n_pending, 1] = cut, stop
        pending[n_pending, 2], pending[n_pending, 3] = middle, last
        n_pending += 1
        stop, last = cut, middle


@kernel
def _gather(source: Array, order: Array, columns: Array, target: Array) -> None:
    for i in range(len(order)):
        for j in range(len(columns)):
            target[i, j] = source[order[i], columns[j]]


@kernel
def _fill_leaves(tree: Tree) -> None:
    """Write the leaves' rough float32 copies and their boxes."""
    rows, leaves, boxes, outer = tree.rows, tree.leaves, tree.boxes, tree.branch_boxes
    for leaf in range(len(leaves)):
        start, last = tree.starts[leaf], tree.starts[leaf + 1] - 1
        branch, slot = leaf // BRANCH, leaf % BRANCH
        for j in range(len(tree.centre)):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for i in range(LEAF):
                exact = rows[min(start + i, last), j]
                value = np.float32((exact - tree.centre[j]) * tree.scale)
                leaves[leaf, j, i] = value
                low, high = min(low, value), max(high, value)
            boxes[branch, 0, j, slot], boxes[branch, 1, j, slot] = low, high
            if slot:
                low = min(low, outer[0, 0, j, branch])
                high = max(high, outer[0, 1, j, branch])
            outer[0, 0, j, branch], outer[0, 1, j, branch] = low, high


@kernel
def _merge_piles(
    values: Array,
    ranked: Array,
    labels: Array,
    position: Array,
    pile_of: Array,
    latest: Array,
    piles: Piles,
) -> None:
    for lane in range(len(ranked)):
        for leaf in range(latest.shape[0]):
            for label in range(latest.shape[1]):
                latest[leaf, label] = -1
        for i in range(ranked.shape[1]):
            row = position[ranked[lane, i]]
            leaf, label, value = pile_of[row], labels[row], values[row, lane]
            if leaf < 0:
                continue
            entry = latest[leaf, label]
            if entry < 0 or piles.values[lane, entry] != value:
                entry = latest[leaf, label] = piles.stops[lane, leaf]
                piles.stops[lane, leaf] += 1
                piles.values[lane, entry] = value
                piles.labels[lane, entry] = label
                piles.weights[lane, entry] = 0
            piles.weights[lane, entry] += 1
