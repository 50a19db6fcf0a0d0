"""Building a k-d tree of the training rows.

A leaf holds at most `LEAF` rows, unless they all coincide: a *duplicate leaf*. Only
the leaves are kept, with a box around each and around each *branch* of them.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.neighbors.points import Points, term, value32
from sdsel.engines.neighbors.voting import Poll
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import greatest, least, load

#: Rows in a leaf, and leaves in a branch.
LEAF, BRANCH = 64, 32
#: The rows that choose a node's column, unless they all coincide.
_SAMPLE = 16
_LOW_HALF = np.uint64(2**32 - 1)


class Tree(NamedTuple):
    """A split's training rows and queries, ordered by the leaf that they fall in."""

    columns: Array
    #: The leading columns that bound every lane's distance, and that boxes cover.
    n_shared: int
    #: How many of those are numeric. The one-hot ones come last.
    n_numeric: int
    rows: Array
    starts: Array
    queries: Array
    #: Float32 values, (leaf, column, row).
    leaves: Array
    #: (block, column, low or high, box): a block for each branch's leaves, and then
    #: those for the branches.
    boxes: Array


def build_tree(poll: Poll, columns: Array, n_shared: int) -> Tree:
    """Build the tree of some columns, and sort the queries by it."""
    points, queries, rows = poll.points, poll.queries, poll.rows.copy()
    # Each query's position rides above its row, to find its record afterwards.
    asked = queries["row"] | np.arange(len(queries), dtype=np.uint64) << 32
    starts, stack = np.empty(len(rows) + 1, np.intp), np.empty((len(rows), 2), np.intp)
    keys, columns = np.empty(max(len(rows), len(queries))), columns.astype(np.intp)
    columns[:n_shared].sort()
    n_leaves = _split(points, columns, rows, asked, (starts, stack, keys))
    n_branches = count_blocks(n_leaves, BRANCH)
    n_blocks = n_branches + count_blocks(n_branches, BRANCH)
    n_numeric = int(np.count_nonzero(columns[:n_shared] < points.n_numeric))
    order = rows, starts[: n_leaves + 1], queries.take((asked >> 32).view(np.intp))
    leaves = aligned((n_leaves, n_shared, LEAF))
    boxes = np.zeros((n_blocks, n_shared, 2, BRANCH), np.float32)
    tree = Tree(columns, n_shared, n_numeric, *order, leaves, boxes)
    _fill_leaves(points.train32, tree, n_branches)
    return tree


@inlined
def _widest(points: Points, columns: Array, rows: Array, step: int) -> int:
    """Return the column in which every `step`-th row varies most, or -1 if in none."""
    best, widest = 0.0, -1
    for column in columns:
        origin, total, squares, count = points.train[rows[0], column], 0.0, 0.0, 0
        for i in range(0, len(rows), step):
            offset = points.train[rows[i], column] - origin
            if column >= points.n_numeric:
                offset = np.sqrt(term(origin, points.train[rows[i], column], True))
            total, squares, count = total + offset, squares + offset * offset, count + 1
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


@inlined
def _halve(keys: Array, rows: Array, start: int, stop: int) -> tuple[int, float, bool]:
    """Return a cut that leaves full leaves, its key, and whether that goes left."""
    unit = LEAF * BRANCH if stop - start > LEAF * BRANCH else LEAF
    target = start + (stop - start + unit - 1) // unit // 2 * unit
    low, high = start, stop
    while True:  # quickselect
        pivot = keys[target]
        below = _partition(keys, rows, low, high, pivot, False)
        if target < below:
            high = below
            continue
        above = low = _partition(keys, rows, below, high, pivot, True)
        if target < above:
            break
    # Equal keys stay together, or duplicate leaves would never form.
    inclusive = below == start or (above < stop and above - target < target - below)
    return above if inclusive else below, pivot, inclusive


@kernel
def _split(
    points: Points, columns: Array, rows: Array, asked: Array, room: tuple[Array, ...]
) -> int:
    """Reorder rows and queries leaf by leaf, and return the number of leaves."""
    (starts, stack, keys), n_leaves, depth = room, 0, 0
    start, stop, first, last = 0, len(rows), 0, len(asked)
    while True:
        size, column = stop - start, -1
        for step in (size // _SAMPLE, 1):
            if size > LEAF and column < 0:
                column = _widest(points, columns, rows[start:stop], step)
        if column < 0:
            starts[n_leaves], starts[n_leaves + 1] = start, stop
            n_leaves, depth = n_leaves + 1, depth - 1
            if depth < 0:
                return n_leaves
            start, stop, first, last = stop, stack[depth, 0], last, stack[depth, 1]
            continue
        for i in range(start, stop):
            keys[i] = points.train[rows[i], column]
        cut, pivot, inclusive = _halve(keys, rows, start, stop)
        for i in range(first, last):
            keys[i] = points.queries[asked[i] & _LOW_HALF, column]
        stack[depth, 0], stack[depth, 1] = stop, last
        stop, last = cut, _partition(keys, asked, first, last, pivot, inclusive)
        depth += 1


@kernel
def _fill_leaves(table: Array, tree: Tree, n_branches: int) -> None:
    """Write the leaves' float32 values and their boxes."""
    leaves, boxes = tree.leaves, tree.boxes
    for leaf in range(len(leaves)):
        start, last = tree.starts[leaf], tree.starts[leaf + 1] - 1
        for i in range(LEAF):  # a short leaf repeats its last row
            row = tree.rows[np.uintp(min(start + i, last))]
            for j in range(tree.n_shared):
                leaves[leaf, j, i] = value32(table, row, tree.columns[j])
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
