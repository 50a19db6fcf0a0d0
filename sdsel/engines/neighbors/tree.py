"""Grouping training rows into the boxed leaves of a k-d tree.

A leaf holds at most `LEAF` rows, unless it is a pile. Only the leaves are kept, in
tree order, with a box around each leaf and around each run of `BRANCH` leaves.
"""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.core.vectors import greatest, least, load
from sdsel.engines.neighbors.layout import (
    BRANCH,
    LEAF,
    Points,
    Tree,
)
from sdsel.engines.neighbors.points import rough

#: The rows that choose a node's column, unless they all coincide.
_SAMPLE = 16
_LOW_HALF = np.uint64(2**32 - 1)


def grow(
    points: Points, rows: Array, queries: Array, columns: Array, n_shared: int
) -> Tree:
    """Build the tree of some training rows in some columns, and sort the queries."""
    rows, n_rows = rows.copy(), len(rows)
    # Each query's position rides above its row, to find its record afterwards.
    asked = queries["row"] | np.arange(len(queries), dtype=np.uint64) << 32
    starts, pending = np.empty(n_rows + 1, np.intp), np.empty((n_rows, 4), np.intp)
    keys = np.empty(max(n_rows, len(queries)))
    n_leaves = _split(
        points.train, points.queries, columns, rows, asked, starts, pending, keys
    )
    n_branches = count_blocks(n_leaves, BRANCH)
    n_blocks = n_branches + count_blocks(n_branches, BRANCH)
    tree = Tree(
        columns,
        n_shared,
        rows,
        starts[: n_leaves + 1],
        queries.take((asked >> 32).view(np.intp)),
        leaves=aligned((n_leaves, n_shared, LEAF)),
        boxes=np.zeros((n_blocks, n_shared, 2, BRANCH), np.float32),
    )
    _fill_leaves(points.rough_train, tree, n_branches)
    return tree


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
    asked: Array,
    starts: Array,
    pending: Array,
    keys: Array,
) -> int:
    """Reorder rows and queries leaf by leaf, and return the number of leaves."""
    n_leaves, n_pending = 0, 0
    start, stop, first, last = 0, len(order), 0, len(asked)
    while True:
        size, column = stop - start, -1
        for step in (size // _SAMPLE, 1):
            if size > LEAF and column < 0:
                column = _widest(train, columns, order, start, stop, step)
        if column < 0:
            # A tree with no columns has few rows, quicker to read than to sort.
            for edge in range(start, stop, size if len(columns) else LEAF):
                starts[n_leaves] = edge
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
        unit = LEAF * BRANCH if size > LEAF * BRANCH else LEAF
        target = start + (size + unit - 1) // unit // 2 * unit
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
            keys[i] = queries[asked[i] & _LOW_HALF, column]
        middle = _partition(keys, asked, first, last, pivot, inclusive)
        pending[n_pending, 0], pending[n_pending, 1] = cut, stop
        pending[n_pending, 2], pending[n_pending, 3] = middle, last
        n_pending += 1
        stop, last = cut, middle


@kernel
def _fill_leaves(table: Array, tree: Tree, n_branches: int) -> None:
    """Write the leaves' rough copies and their boxes."""
    leaves, boxes = tree.leaves, tree.boxes
    for leaf in range(len(leaves)):
        start, last = tree.starts[leaf], tree.starts[leaf + 1] - 1
        for i in range(LEAF):  # a short leaf repeats its last row
            row = tree.rows[np.uintp(min(start + i, last))]
            for j in range(tree.n_shared):
                leaves[leaf, j, i] = rough(table, row, tree.columns[j])
        branch, slot = leaf // BRANCH, leaf % BRANCH
        block, place = n_branches + branch // BRANCH, branch % BRANCH
        for j in range(tree.n_shared):
            values = load(leaves, (leaf, j), LEAF)
            low, high = least(values), greatest(values)
            boxes[branch, j, 0, slot], boxes[branch, j, 1, slot] = low, high
            if slot:
                low = min(low, boxes[block, j, 0, place])
                high = max(high, boxes[block, j, 1, place])
            boxes[block, j, 0, place], boxes[block, j, 1, place] = low, high
