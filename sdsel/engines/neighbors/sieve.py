"""Ruling training rows out, for one query in many subsets.

Every lane's distance is at least a *shared* distance: that in the tree's columns for
additions, that in the shortest prefix, or for removals the total less its largest
term, which is *spared*. So a box or a row whose shared distance is beyond the *reach*,
the widest limit of any lane, can be skipped. The rows that pass wait on a *tray*.
"""

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array
from sdsel.core.vectors import (
    Vector,
    absolute,
    bits,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from sdsel.engines.neighbors.layout import (
    BATCH,
    BRANCH,
    FAR,
    LEAF,
    POSITIONS,
    RUN,
    ZERO,
    Index,
    Record,
    Tree,
)

_KEYS_AT_ONCE = 32
#: Keys drop eight bits, so a sorted row may be this much nearer than an earlier one.
SORTED_WITHIN = np.float32(1 - 2.0**-14)


@inlined
def next_leaf(
    tree: Tree, query: Array, removing: bool, reach: np.float32, gaps: Array, last: int
) -> int:
    """Return the nearest leaf in reach, from the `last` one's branch or the next.

    A `last` of -1 starts a search, and a result of -1 ends it.
    """
    n_leaves, branch = len(tree.leaves), last // BRANCH
    n_branches = (n_leaves + BRANCH - 1) // BRANCH
    for block in range(1, len(gaps) if last < 0 else 0):
        count = n_branches - (block - 1) * BRANCH
        store(
            gaps,
            (block,),
            _measure_boxes(tree.boxes, n_branches + block - 1, count, query, removing),
        )
    while True:
        if branch >= 0:
            slot = _pop_nearest(gaps, 0, 1, reach)
            if slot >= 0:
                return branch * BRANCH + slot
        branch = _pop_nearest(gaps, 1, len(gaps), reach)
        if branch < 0:
            return -1
        store(
            gaps,
            (0,),
            _measure_boxes(
                tree.boxes, branch, n_leaves - branch * BRANCH, query, removing
            ),
        )


@inlined
def _measure_boxes(
    boxes: Array, block: int, count: int, query: Array, removing: bool
) -> Vector:
    """Return the least shared distance to each of a block's first `count` boxes."""
    total = top = spread(ZERO, BRANCH)
    for j in range(len(query) if count > 1 else 0):
        below = load(boxes, (block, j, 0), BRANCH) - query[j]
        above = query[j] - load(boxes, (block, j, 1), BRANCH)
        gap = maximum(maximum(below, above), 0)
        if removing:
            gap, top = minimum(gap, top), maximum(gap, top)
        total += gap * gap
    return where(load(POSITIONS, (0,), BRANCH) < count, total, FAR)


@inlined
def _pop_nearest(gaps: Array, first: int, stop: int, reach: np.float32) -> int:
    """Take the nearest box off some blocks, or return -1 if none is in reach."""
    block = -1
    for each in range(first, stop):
        gap = least(load(gaps, (each,), BRANCH))
        if gap < reach:
            reach, block = gap, each
    if block < 0:
        return -1
    left = load(gaps, (block,), BRANCH)
    slot = np.intp(lowest_bit(bits(left == reach)))
    store(gaps, (block,), where(load(POSITIONS, (0,), BRANCH) == slot, FAR, left))
    return (block - first) * BRANCH + int(slot)


@inlined
def measure_leaf(
    leaves: Array, leaf: int, query: Array, removing: bool, tray: Record
) -> Vector:
    """Return the shared distances to a leaf's rows."""
    total = top = spread(ZERO, LEAF)
    if removing:
        for j in range(len(query)):
            gap = absolute(load(leaves, (leaf, j), LEAF) - query[j])
            gap, top = minimum(gap, top), maximum(gap, top)
            total += gap * gap
        store(tray.leaf, (1,), top)
    else:
        for j in range(len(query)):
            gap = load(leaves, (leaf, j), LEAF) - query[j]
            total += gap * gap
    store(tray.leaf, (0,), total)
    return total


@inlined
def pass_rows(
    rows: Array, start: int, mask: int, own: Index, tray: Record, count: int
) -> int:
    """Add the leaf's rows in `mask`, but `own`, to the `count` that wait."""
    while mask:
        place, at = lowest_bit(mask), np.uintp(count)
        mask &= mask - 1
        row, shared = rows[np.uintp(start) + place], tray.leaf[0, place]
        tray.rows[0, at], tray.shared[0, at] = row, shared
        tray.spared[0, at] = tray.leaf[1, place]
        # Positive floats sort as their bits do. The last few make each key unique.
        tray.keys[0, at] = np.float32(shared).view(np.int32) & -BATCH | count
        count += np.intp(row) != own
    return count


@inlined
def sort_rows(tray: Record, count: int) -> None:
    """Order the waiting rows by counting the nearer ones, and fill the last run."""
    keys, rows, shared, spared = tray.keys, tray.rows, tray.shared, tray.spared
    for first in range(0, count, _KEYS_AT_ONCE):
        some = load(keys, (0, first), _KEYS_AT_ONCE)
        ranks = spread(np.int32(0), _KEYS_AT_ONCE)
        for i in range(count):
            ranks = where(some > keys[0, i], ranks + 1, ranks)
        store(keys, (1, first), ranks)
    store(rows, (1, count), spread(rows[0, 0], RUN))
    store(shared, (1, count), spread(FAR, RUN))
    store(spared, (1, count), spread(ZERO, RUN))
    for i in range(count):
        rank = np.uint32(keys[1, i])
        rows[1, rank], shared[1, rank] = rows[0, i], shared[0, i]
        spared[1, rank] = spared[0, i]
