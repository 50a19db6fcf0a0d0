"""Ruling training rows out, for one query in many subsets.

Every lane's distance is at least a *shared* distance: that in the tree's columns for
additions, that in the shortest prefix, or for removals the total less its largest
term. So a box or a row whose shared distance is beyond the *radius*, the widest limit
of any lane, can be skipped. The other rows wait in a buffer for the lanes.
"""

import numpy as np

from sdsel.core.limits import record_type
from sdsel.core.types import Array, Index, Record
from sdsel.engines.neighbors.kd_tree import BRANCH, LEAF, Tree
from sdsel.engines.neighbors.near_rows import RUN
from sdsel.engines.neighbors.points import FAR, POSITIONS, ZERO
from sdsel.kernels import vectors
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import Vector, bits, load, spread, store, where

BUFFER_ROWS, _KEYS_AT_ONCE = 256, 32
#: The shared distances and largest terms of a leaf's rows. Then the same for the
#: waiting rows, in the order in which they came, and nearest first.
BUFFER = record_type(
    leaf=("f4", (2, LEAF)),
    keys=("i4", (2, BUFFER_ROWS)),
    rows=("u4", (2, BUFFER_ROWS + RUN)),
    shared=("f4", (2, BUFFER_ROWS + RUN)),
    largest=("f4", (2, BUFFER_ROWS + RUN)),
)


@inlined
def _add_term(
    total: Vector, largest: Vector, term: Vector, removing: bool
) -> tuple[Vector, Vector]:
    """Extend a shared distance. For removals, the largest term is kept apart."""
    if removing:
        return total + vectors.minimum(term, largest), vectors.maximum(term, largest)
    return total + term, largest


@inlined
def next_leaf(
    tree: Tree, query: Array, removing: bool, radius: np.float32, gaps: Array, last: int
) -> int:
    """Return the nearest leaf in the radius, from the `last` one's branch or the next.

    A `last` of -1 starts a search, and a result of -1 ends it. `gaps` holds the shared
    distances to boxes: a block for one branch's leaves, and then those for branches.
    """
    n_leaves, branch = len(tree.leaves), last // BRANCH
    n_branches = (n_leaves + BRANCH - 1) // BRANCH
    for i in range(len(gaps) - 1 if last < 0 else 0):
        block, count = n_branches + i, n_branches - i * BRANCH
        store(gaps, (i + 1,), _measure_boxes(tree, block, count, query, removing))
    while True:
        slot = _pop_nearest(gaps, 0, 1, radius) if branch >= 0 else -1
        if slot >= 0:
            return branch * BRANCH + slot
        branch = _pop_nearest(gaps, 1, len(gaps), radius)
        if branch < 0:
            return -1
        count = n_leaves - branch * BRANCH
        store(gaps, (0,), _measure_boxes(tree, branch, count, query, removing))


@inlined
def _measure_boxes(
    tree: Tree, block: int, count: int, query: Array, removing: bool
) -> Vector:
    """Return the least shared distance to each of a block's first `count` boxes."""
    total = largest = spread(ZERO, BRANCH)
    for j in range(tree.n_shared if count > 1 else 0):
        low = load(tree.boxes, (block, j, 0), BRANCH)
        high = load(tree.boxes, (block, j, 1), BRANCH)
        gap = vectors.maximum(vectors.maximum(low - query[j], query[j] - high), 0)
        term = gap * gap if j < tree.n_numeric else where(gap > 0, low + query[j], 0)
        total, largest = _add_term(total, largest, term, removing)
    return where(load(POSITIONS, (), BRANCH) < count, total, FAR)


@inlined
def _pop_nearest(gaps: Array, first: int, stop: int, radius: np.float32) -> int:
    """Take the nearest box off some blocks, or return -1 if none is in the radius."""
    block = -1
    for each in range(first, stop):
        gap = vectors.least(load(gaps, (each,), BRANCH))
        if gap < radius:
            radius, block = gap, each
    if block < 0:
        return -1
    left = load(gaps, (block,), BRANCH)
    slot = np.intp(vectors.lowest_bit(bits(left == radius)))
    store(gaps, (block,), where(load(POSITIONS, (), BRANCH) == slot, FAR, left))
    return (block - first) * BRANCH + int(slot)


@inlined
def measure_leaf(
    tree: Tree, leaf: int, query: Array, removing: bool, buffer: Record
) -> Vector:
    """Return the shared distances to a leaf's rows."""
    total = largest = spread(ZERO, LEAF)
    # These are the hottest loops, so each mode has its own. Comparing the gaps, rather
    # than their squares, leaves a multiplication and an addition to be fused.
    for j in range(tree.n_numeric if removing else 0):
        gap = vectors.absolute(load(tree.leaves, (leaf, j), LEAF) - query[j])
        gap, largest = vectors.minimum(gap, largest), vectors.maximum(gap, largest)
        total += gap * gap
    largest *= largest
    for j in range(0 if removing else tree.n_numeric):
        gap = load(tree.leaves, (leaf, j), LEAF) - query[j]
        total += gap * gap
    for j in range(tree.n_numeric, tree.n_shared):
        values = load(tree.leaves, (leaf, np.uintp(j)), LEAF)
        term = where(values != query[np.uintp(j)], values + query[np.uintp(j)], 0)
        total, largest = _add_term(total, largest, term, removing)
    store(buffer.leaf, (0,), total)
    store(buffer.leaf, (1,), largest)
    return total


@inlined
def buffer_rows(
    rows: Array, start: int, mask: int, own: Index, buffer: Record, count: int
) -> int:
    """Add the leaf's rows in `mask`, except `own`, to the `count` that wait."""
    while mask:
        place, at = vectors.lowest_bit(mask), np.uintp(count)
        mask &= mask - 1
        row, shared = rows[np.uintp(start) + place], buffer.leaf[0, place]
        buffer.rows[0, at], buffer.shared[0, at] = row, shared
        buffer.largest[0, at] = buffer.leaf[1, place]
        # Positive floats sort as their bits do. The last eight make each key unique.
        buffer.keys[0, at] = np.float32(shared).view(np.int32) & -BUFFER_ROWS | count
        count += np.intp(row) != own
    return count


@inlined
def sort_rows(buffer: Record, count: int) -> None:
    """Order the waiting rows by counting the nearer ones, and fill the last run."""
    keys, rows, shared = buffer.keys, buffer.rows, buffer.shared
    for first in range(0, count, _KEYS_AT_ONCE):
        some = load(keys, (0, first), _KEYS_AT_ONCE)
        ranks = spread(np.int32(0), _KEYS_AT_ONCE)
        for i in range(count):
            ranks = where(some > keys[0, i], ranks + 1, ranks)
        store(keys, (1, first), ranks)
    store(rows, (1, count), spread(rows[0, 0], RUN))
    store(shared, (1, count), spread(FAR, RUN))
    store(buffer.largest, (1, count), spread(ZERO, RUN))
    for i in range(count):
        rank = np.uint32(keys[1, i])
        rows[1, rank], shared[1, rank] = rows[0, i], shared[0, i]
        buffer.largest[1, rank] = buffer.largest[0, i]
