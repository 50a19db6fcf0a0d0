"""Grouping training rows into the boxed leaves of a k-d tree.

A leaf holds at most `LEAF` rows, unless all its rows coincide: such a *pile* is never
split, and is searched by sorting instead. Only the leaves are kept, in tree order,
with a box around each leaf and around each run of `BRANCH` leaves.
"""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    BRANCH,
    LEAF,
    PREFIX,
    Lanes,
    Piles,
    Points,
    Tree,
    padded,
)

_SAMPLE = 16
#: The largest rough value is about 2**40, which leaves room for far smaller ones.
_ROUGH_EXPONENT = 40


def place(train: Array, queries: Array) -> Points:
    """Make the rough copies of a fold's rows."""
    exponent = int(
        np.frexp(max(train.max(), -train.min(), queries.max(), -queries.min()))[1]
    )
    if (
        abs(exponent) > 30
    ):  # a power of two changes no digit, and keeps squares in range
        train, queries, exponent = (
            np.ldexp(train, -exponent),
            np.ldexp(queries, -exponent),
            0,
        )
    # A median ignores the outliers that would cost all other rows their precision.
    sample = np.sort(train[:: len(train) // 15 + 1], axis=0)
    centre, factor = sample[len(sample) // 2], 2.0 ** (_ROUGH_EXPONENT - exponent)

    def roughen(rows: Array) -> Array:
        rough = np.empty(rows.shape, np.float32)
        np.subtract(rows, centre, out=rough, casting="same_kind")
        rough *= factor
        return rough

    return Points(train, queries, roughen(train), roughen(queries), factor**2)


def grow(points: Points, columns: Array, n_shared: int) -> Tree:
    """Build the tree of the training rows in some columns, and sort the queries."""
    n_rows, n_queries = len(points.train), len(points.queries)
    order, query_order = np.arange(n_rows), np.arange(n_queries)
    starts, pending = np.empty(n_rows + 1, np.intp), np.empty((n_rows, 4), np.intp)
    keys = np.empty(max(n_rows, n_queries))
    n_leaves = _split(
        points.train, points.queries, columns, order, query_order, starts, pending, keys
    )
    depth, n_branches = padded(n_shared, 4), -(-n_leaves // BRANCH)
    tree = Tree(
        columns,
        n_shared,
        order,
        starts[: n_leaves + 1],
        query_order,
        leaves=np.zeros((n_leaves, depth, LEAF), np.float32),
        boxes=np.zeros((n_branches, 2, depth, BRANCH), np.float32),
        branch_boxes=np.zeros(
            (1, 2, depth, 1 << (n_branches - 1).bit_length()), np.float32
        ),
    )
    _fill_leaves(points.rough_train, tree)
    return tree


def lay_lanes(points: Points, tree: Tree, mode: int, items: Array) -> Lanes:
    """Copy the rough values that some candidates need, in tree order."""
    columns = tree.columns[tree.n_shared :] if mode == PREFIX else items
    rough = np.zeros((len(tree.order), padded(len(columns), 16)), np.float32)
    _gather(points.rough_train, tree.order, columns, rough)
    return Lanes(mode, items, rough)


def sort_piles(tree: Tree, values: Array, labels: Array) -> Piles:
    """List the distinct values and classes of each pile. `values` is (lane, row)."""
    sizes = np.diff(tree.starts)
    pile_of = np.empty(len(tree.order), np.intp)
    pile_of[tree.order] = np.repeat(
        np.where(sizes > LEAF, np.arange(len(sizes)), -1), sizes
    )
    rows = np.flatnonzero(pile_of >= 0)
    values = values.take(rows, axis=1)
    shape = len(values), len(tree.order)
    piles = Piles(
        values=np.empty(shape),
        labels=np.empty(shape, np.int32),
        weights=np.empty(shape, np.int32),
        stops=np.tile(tree.starts[:-1], (len(values), 1)),
    )
    latest = np.empty((len(sizes), labels.max() + 1), np.intp)
    _merge_piles(values, np.argsort(values), labels[rows], pile_of[rows], latest, piles)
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
    cut = np.uintp(start)
    for i in range(np.uintp(start), np.uintp(stop)):
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[cut], order[cut]
        keys[cut], order[cut] = key, row
        cut += np.uintp((key < pivot) | (inclusive & (key == pivot)))
    return int(np.intp(cut))


@kernel
def _split(
    train: Array,
    queries: Array,
    columns: Array,
    order: Array,
    query_order: Array,
    starts: Array,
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
            starts[n_leaves] = start
            n_leaves += 1
            if n_pending == 0:
                starts[n_leaves] = stop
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
            target[i, j] = source[np.uintp(order[i]), np.uintp(columns[j])]


@kernel
def _fill_leaves(rough: Array, tree: Tree) -> None:
    """Write the leaves' rough float32 copies and their boxes."""
    leaves, boxes, outer = tree.leaves, tree.boxes, tree.branch_boxes
    for leaf in range(len(leaves)):
        start, last = tree.starts[leaf], tree.starts[leaf + 1] - 1
        branch, slot = leaf // BRANCH, leaf % BRANCH
        for j in range(tree.n_shared):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for i in range(LEAF):
                row = np.uintp(tree.order[np.uintp(min(start + i, last))])
                value = rough[row, np.uintp(tree.columns[j])]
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
    pile_of: Array,
    latest: Array,
    piles: Piles,
) -> None:
    for lane in range(len(ranked)):
        for leaf in range(latest.shape[0]):
            for label in range(latest.shape[1]):
                latest[leaf, label] = -1
        for i in range(ranked.shape[1]):
            row = np.uintp(ranked[lane, i])
            leaf, label, value = pile_of[row], labels[row], values[lane, row]
            entry = latest[leaf, label]
            if entry < 0 or piles.values[lane, entry] != value:
                entry = latest[leaf, label] = piles.stops[lane, leaf]
                piles.stops[lane, leaf] += 1
                piles.values[lane, entry] = value
                piles.labels[lane, entry] = label
                piles.weights[lane, entry] = 0
            piles.weights[lane, entry] += 1
