"""Ruling training rows out, in float32.

Every lane's distance is at least a *shared* distance: that in the tree's columns for
additions, that in the shortest prefix, or for removals the total less its largest
term, which is *spared*. So a box or a row whose shared distance is beyond the *reach*,
the k-th best of the worst lane, can be skipped. Rows that pass are measured in all
lanes at once.
"""

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array
from sdsel.engines.neighbors.bits import as_bits, lowest_bit
from sdsel.engines.neighbors.layout import (
    GROUP,
    LEAF,
    PREFIX,
    REMOVE,
    Index,
    Lanes,
    Points,
    Sieve,
    Tree,
)

FAR, ZERO = np.float32(np.inf), np.float32(0)
#: Rough values move a distance by under 2.5 * 2**-24 of the query's length, and
#: (distance + error)**2 <= 1.0001 * distance**2 + 10001 * error**2. Both the k-th row
#: and its rival may be that far off. Each term rounds too, and may underflow.
_STRETCH, _SLACK, _PER_TERM, _TINY = 1.0003, np.float32(5e-10), 2.0**-22, 1e-30
_NO_KEY = np.uint32(2**32 - 1)

_Four = tuple[np.float32, np.float32, np.float32, np.float32]


@inlined
def load_query(
    points: Points, tree: Tree, lanes: Lanes, query: Index, sieve: Sieve
) -> None:
    """Start on a query, with no rows found yet."""
    length, n_lanes = ZERO, len(lanes.items)
    for j in range(len(tree.columns)):
        value = points.rough_queries[query, np.uintp(tree.columns[j])]
        length += value * value
        if j < tree.n_shared:
            sieve.query[j] = value
    for lane in range(n_lanes * (lanes.mode != PREFIX)):
        sieve.values[lane] = points.rough_queries[query, np.uintp(lanes.items[lane])]
    for lane in range(len(sieve.values)):
        value = sieve.values[lane]
        sieve.slack[lane] = _SLACK * (length + value * value) + np.float32(_TINY)
        sieve.limits[lane], sieve.n_entries[lane] = FAR, 0
    for rank in range(GROUP, len(sieve.nearest)):
        for lane in range(len(sieve.values)):
            sieve.nearest[rank, lane] = FAR if lane < n_lanes else ZERO


@inlined
def tighten(sieve: Sieve, n_terms: int) -> np.float32:
    """Set each lane's limit just beyond its k-th distance, and return the reach."""
    stretch = np.float32(_STRETCH + (n_terms + 8) * _PER_TERM)
    reach, kth = np.int32(0), np.uintp(len(sieve.nearest) - 1)
    for lane in range(len(sieve.limits)):
        sieve.limits[lane] = sieve.nearest[kth, lane] * stretch + sieve.slack[lane]
        reach = max(reach, as_bits(sieve.limits[lane]))
    return np.int32(reach).view(np.float32)


@inlined
def rank_boxes(
    boxes: Array, block: int, count: int, removing: bool, sieve: Sieve, keys: Array
) -> None:
    """Give each of `count` boxes a key: its least shared distance, then its index."""
    query, out, index_bits = sieve.query, sieve.boxes, np.uint32(len(keys) - 1)
    for i in range(len(keys)):
        out[0, i] = out[1, i] = 0
    for j in range(len(query) if count > 2 else 0):  # reading so few is no dearer
        value = query[j]
        for i in range(len(keys)):
            gap = max(boxes[block, 0, j, i] - value, value - boxes[block, 1, j, i])
            gap = max(gap, ZERO)
            term = min(gap, out[1, i]) if removing else gap
            out[0, i] += term * term
            out[1, i] = max(gap, out[1, i])
    for i in range(len(keys)):
        key = np.uint32(as_bits(out[0, i])) & ~index_bits | np.uint32(i)
        keys[i] = key if i < count else _NO_KEY


@inlined
def next_box(keys: Array, floor: int, reach: np.float32) -> tuple[int, int]:
    """Return the next box in reach from the key `floor`, or -1, and a new floor."""
    lowest = _NO_KEY
    for i in range(len(keys)):
        lowest = min(lowest, np.uint32(keys[i] - floor))  # lower keys wrap around
    key = int(np.int64(lowest)) + floor
    index = key & (len(keys) - 1)
    return index if key - index <= as_bits(reach) else -1, key + 1


@inlined
def measure_leaf(
    leaves: Array, leaf: Index, size: int, own: int, removing: bool, sieve: Sieve
) -> np.float32:
    """Find the shared distance to a leaf's rows but `own`, and return the least."""
    query, out = sieve.query, sieve.rows
    for i in range(LEAF):
        absent = (np.int32(i) >= np.int32(size)) | (np.int32(i) == np.int32(own))
        out[0, i], out[1, i] = FAR if absent else ZERO, ZERO
    for block in range(len(query) // 4):
        j = 4 * block
        q0, q1, q2, q3 = query[j], query[j + 1], query[j + 2], query[j + 3]
        for i in range(LEAF):
            a, b = leaves[leaf, j, i] - q0, leaves[leaf, j + 1, i] - q1
            c, d = leaves[leaf, j + 2, i] - q2, leaves[leaf, j + 3, i] - q3
            if removing:
                a, top = min(abs(a), out[1, i]), max(abs(a), out[1, i])
                b, top = min(abs(b), top), max(abs(b), top)
                c, top = min(abs(c), top), max(abs(c), top)
                d, out[1, i] = min(abs(d), top), max(abs(d), top)
            out[0, i] += a * a + b * b + c * c + d * d
    least = as_bits(FAR)
    for i in range(LEAF):
        least = min(least, as_bits(out[0, i]))
    return np.int32(least).view(np.float32)


@inlined
def pass_rows(
    sieve: Sieve, start: int, low: np.float32, high: np.float32, count: int
) -> int:
    """Add the leaf's rows in a range of distances to the `count` that have passed."""
    for part in range(LEAF // 64):
        mask = np.uint64(0)
        for i in range(64):
            distance = sieve.rows[0, 64 * part + i]
            mask |= np.uint64((low <= distance) & (distance < high)) << np.uint64(i)
        while mask:
            place, s = np.uint64(64 * part) + lowest_bit(mask), np.uintp(count)
            mask &= mask - np.uint64(1)
            sieve.passed[s] = np.uint64(start) + place
            sieve.shared[s], sieve.spared[s] = (
                sieve.rows[0, place],
                sieve.rows[1, place],
            )
            count += 1
    return count


@inlined
def drop_beyond(sieve: Sieve, reach: np.float32, count: int) -> int:
    """Drop the rows that passed only because they came early. Return how many stay."""
    kept = np.uintp(0)
    for s in range(count):
        shared = sieve.shared[s]
        sieve.passed[kept], sieve.spared[kept] = sieve.passed[s], sieve.spared[s]
        sieve.shared[kept], sieve.exact[kept, 2] = shared, 0
        kept += np.uintp(shared < reach)
    return int(np.intp(kept))


@inlined
def extend_prefixes(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    query: Index,
    sieve: Sieve,
    first: int,
    last: int,
) -> None:
    """Make each prefix look like the addition of one column whose query value is 0."""
    for s in range(first, last):
        total, done = ZERO, 0
        for lane in range(len(lanes.items)):
            size = lanes.items[lane] - tree.n_shared
            for j in range(done, size):
                value = points.rough_queries[query, tree.columns[tree.n_shared + j]]
                gap = lanes.rough[sieve.passed[s], j] - value
                total += gap * gap
            sieve.extras[s, lane], done = np.sqrt(total), size


@inlined
def sweep(lanes: Lanes, sieve: Sieve, first: int, last: int, marking: bool) -> None:
    """Measure passed rows in every lane, a group at a time to spread each loop's cost.

    Either merge them into the nearest, or mark those that are within the limits.
    """
    nearest, ranked, values = sieve.nearest, sieve.ranked, sieve.values
    source = sieve.extras if lanes.mode == PREFIX else lanes.rough
    sign, kth = np.float32(-1 if lanes.mode == REMOVE else 1), len(nearest) - 1
    for spare in range(last, last + GROUP - 1):
        sieve.shared[spare], sieve.spared[spare], sieve.passed[spare] = FAR, 0, 0
    for group in range((last - first + GROUP - 1) // GROUP):
        s = np.uintp(first + GROUP * group)
        t, u, v = s + np.uintp(1), s + np.uintp(2), s + np.uintp(3)
        rows = sieve.passed[s], sieve.passed[t], sieve.passed[u], sieve.passed[v]
        if lanes.mode == PREFIX:
            rows = np.uint32(s), np.uint32(t), np.uint32(u), np.uint32(v)
        shared = sieve.shared[s], sieve.shared[t], sieve.shared[u], sieve.shared[v]
        spared = sieve.spared[s], sieve.spared[t], sieve.spared[u], sieve.spared[v]
        if marking:
            word, shift = s // np.uintp(32), np.uint32(s % np.uintp(32))
            kept = np.uint32(0xFFFFFFFF if shift else 0)
            for lane in range(len(values)):
                a, b, c, d = _measure(source, rows, shared, spared, sign, values, lane)
                limit = sieve.limits[lane]
                marks = (
                    (a <= limit)
                    | (b <= limit) << 1
                    | (c <= limit) << 2
                    | (d <= limit) << 3
                )
                sieve.masks[word, lane] = (
                    sieve.masks[word, lane] & kept | np.uint32(marks) << shift
                )
        elif kth == GROUP:
            for lane in range(len(values)):
                a, b, c, d = _measure(source, rows, shared, spared, sign, values, lane)
                nearest[kth, lane] = min(min(min(a, b), min(c, d)), nearest[kth, lane])
        else:
            nearer = np.int32(0)
            for lane in range(len(values)):
                a, b, c, d = _measure(source, rows, shared, spared, sign, values, lane)
                a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
                a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
                ranked[0, lane], ranked[1, lane] = a, min(b, c)
                ranked[2, lane], ranked[3, lane] = max(b, c), d
                nearer |= np.int32(a < nearest[kth, lane])
            # Merge two sorted lists from the end, until no lane has more to change.
            rank = np.uintp(kth)
            while nearer and rank >= GROUP:
                nearer, ahead = np.int32(0), rank - np.uintp(1)
                for lane in range(len(values)):
                    best = nearest[rank, lane]
                    for i in range(GROUP):
                        best = min(
                            best,
                            max(nearest[ahead - np.uintp(i), lane], ranked[i, lane]),
                        )
                    nearest[rank, lane] = best
                    nearer |= np.int32(ranked[0, lane] < nearest[ahead, lane])
                rank = ahead


@inlined
def _measure(
    source: Array,
    rows: tuple[int, int, int, int],
    shared: _Four,
    spared: _Four,
    sign: np.float32,
    values: Array,
    lane: Index,
) -> _Four:
    """Add the lane's term to four rows, or for a removal swap it for the spared one."""
    a, b = source[rows[0], lane] - values[lane], source[rows[1], lane] - values[lane]
    c, d = source[rows[2], lane] - values[lane], source[rows[3], lane] - values[lane]
    return (
        shared[0] + sign * (a - spared[0]) * (a + spared[0]),
        shared[1] + sign * (b - spared[1]) * (b + spared[1]),
        shared[2] + sign * (c - spared[2]) * (c + spared[2]),
        shared[3] + sign * (d - spared[3]) * (d + spared[3]),
    )
