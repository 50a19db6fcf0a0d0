"""Finding each query's nearest rows in every lane, and counting their votes.

Every lane's distance is at least a *shared* distance: that in the tree's columns for
additions, that in the shortest prefix, or for removals the total less its largest
term. So a box or a row whose shared distance exceeds the k-th best of the worst lane
can be skipped. The rest are measured in all lanes at once, in float32. Wherever that
leaves more than k rows within its rounding error of the k-th, float64 sums of squared
differences decide.
"""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    ADD,
    BRANCH,
    GROUP,
    LEAF,
    PREFIX,
    REMOVE,
    Ballot,
    Lanes,
    Piles,
    Points,
    Sieve,
    Tree,
)

#: Squared distances that differ by at most this share are equal.
TIE = 1e-10
#: Rough values move a distance by under 2.5 * 2**-24 of the query's length, and
#: (distance + error)**2 <= 1.0001 * distance**2 + 10001 * error**2. Both the k-th row
#: and its rival may be that far off. The last term covers underflow.
_STRETCH, _SLACK, _TINY = 1.0003, 5e-10, 1e-30
_FAR, _ZERO, _NO_KEY = np.float32(np.inf), np.float32(0), np.uint32(2**32 - 1)


@inlined
def _bits(value: np.float32) -> np.int32:
    """Positive floats sort as their bits do, and only integer extremes vectorise."""
    return np.float32(value).view(np.int32)


@inlined
def _lowest_bit(mask: np.uint64) -> np.uint64:
    power = np.float64(mask & (~mask + np.uint64(1)))
    return (power.view(np.uint64) >> np.uint64(52)) - np.uint64(1023)


@inlined
def _count_bits(mask: int) -> int:
    """Count the ones among 32 bits, in a form that compiles to one instruction."""
    mask -= mask >> 1 & 0x55555555
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333)
    return ((mask + (mask >> 4) & 0x0F0F0F0F) * 0x01010101 & 0xFFFFFFFF) >> 24


@inlined
def _rank_boxes(
    boxes: Array, block: int, count: int, removing: bool, sieve: Sieve, keys: Array
) -> None:
    """Give each of `count` boxes a key: a bound on its shared distance, then its index."""
    query, out, index_bits = sieve.query, sieve.boxes, np.uint32(len(keys) - 1)
    for i in range(len(keys)):
        out[0, i] = out[1, i] = 0
    for j in range(len(query)):
        value = query[j]
        for i in range(len(keys)):
            gap = max(boxes[block, 0, j, i] - value, value - boxes[block, 1, j, i])
            gap = max(gap, _ZERO)
            term = min(gap, out[1, i]) if removing else gap
            out[0, i] += term * term
            out[1, i] = max(gap, out[1, i])
    for i in range(len(keys)):
        key = np.uint32(_bits(out[0, i])) & ~index_bits | np.uint32(i)
        keys[i] = key if i < count else _NO_KEY


@inlined
def _next_box(keys: Array, floor: int, reach: np.float32) -> tuple[int, int]:
    """Return the box with the lowest key from `floor` up, or -1, and the next floor."""
    lowest = _NO_KEY
    for i in range(len(keys)):
        lowest = min(lowest, np.uint32(keys[i] - floor))  # lower keys wrap around
    key = np.int64(lowest) + floor
    index = key & (len(keys) - 1)
    return index if key - index <= _bits(reach) else -1, key + 1


@inlined
def _measure_leaf(
    leaves: Array, leaf: int, size: int, own: int, removing: bool, sieve: Sieve
) -> np.float32:
    """Find the shared distance to each row of a leaf but `own`, and return the least."""
    query, out = sieve.query, sieve.rows
    for i in range(LEAF):
        absent = (np.int32(i) >= np.int32(size)) | (np.int32(i) == np.int32(own))
        out[0, i], out[1, i] = _FAR if absent else _ZERO, _ZERO
    for block in range(len(query) // 4):
        j = 4 * block
        q0, q1, q2, q3 = query[j], query[j + 1], query[j + 2], query[j + 3]
        if removing:
            for i in range(LEAF):
                a, b = leaves[leaf, j, i] - q0, leaves[leaf, j + 1, i] - q1
                c, d = leaves[leaf, j + 2, i] - q2, leaves[leaf, j + 3, i] - q3
                total, top = out[0, i], out[1, i]
                for gap in (abs(a), abs(b), abs(c), abs(d)):
                    total, top = total + min(gap, top) ** 2, max(gap, top)
                out[0, i], out[1, i] = total, top
        else:
            for i in range(LEAF):
                a, b = leaves[leaf, j, i] - q0, leaves[leaf, j + 1, i] - q1
                c, d = leaves[leaf, j + 2, i] - q2, leaves[leaf, j + 3, i] - q3
                out[0, i] += a * a + b * b + c * c + d * d
    least = _bits(_FAR)
    for i in range(LEAF):
        least = min(least, _bits(out[0, i]))
    return np.int32(least).view(np.float32)


@inlined
def _pass_rows(
    sieve: Sieve, start: int, low: np.float32, high: np.float32, count: int
) -> int:
    """Add the leaf's rows in a range of distances to the `count` that have passed."""
    for half in range(LEAF // 64):
        mask = np.uint64(0)
        for i in range(64):
            distance = sieve.rows[0, 64 * half + i]
            mask |= np.uint64((low <= distance) & (distance < high)) << np.uint64(i)
        while mask:
            place = np.uint64(64 * half) + _lowest_bit(mask)
            mask &= mask - np.uint64(1)
            sieve.passed[np.uintp(count)] = np.uint64(start) + place
            sieve.shared[np.uintp(count)] = sieve.rows[0, place]
            sieve.spared[np.uintp(count)] = sieve.rows[1, place]
            count += 1
    return count


@inlined
def _drop_beyond(sieve: Sieve, reach: np.float32, count: int) -> int:
    """Drop the rows that passed only because they came early. Return how many stay."""
    kept = np.uintp(0)
    for s in range(count):
        shared = sieve.shared[s]
        sieve.passed[kept], sieve.spared[kept] = sieve.passed[s], sieve.spared[s]
        sieve.shared[kept], sieve.exact[kept, 2] = shared, 0
        kept += np.uintp(shared < reach)
    return int(np.intp(kept))


@inlined
def _extend_prefixes(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    query: int,
    sieve: Sieve,
    first: int,
    last: int,
) -> None:
    """Make each prefix look like the addition of one column, whose query value is 0."""
    for s in range(first, last):
        total, done = np.float32(0), 0
        for lane in range(sieve.extras.shape[1]):
            size = lanes.items[min(lane, len(lanes.items) - 1)] - tree.n_shared
            for j in range(done, size):
                value = points.rough_queries[query, tree.columns[tree.n_shared + j]]
                total += (lanes.rough[sieve.passed[s], j] - value) ** 2
            sieve.extras[s, lane], done = np.sqrt(total), size


@inlined
def _sweep(lanes: Lanes, sieve: Sieve, first: int, last: int, marking: bool) -> None:
    """Measure passed rows in every lane, four at a time to spread each loop's cost.

    Either merge them into the nearest, or mark those within the limits.
    """
    nearest, ranked, values = sieve.nearest, sieve.ranked, sieve.values
    last_rank = len(nearest) - 1
    source = sieve.extras if lanes.mode == PREFIX else lanes.rough
    sign = np.float32(-1 if lanes.mode == REMOVE else 1)
    for s in range(last, last + 3):
        sieve.shared[s], sieve.spared[s], sieve.passed[s] = _FAR, 0, 0
    for group in range((last - first + 3) // 4):
        s = np.uintp(first + 4 * group)
        s1, s2, s3 = s + np.uintp(1), s + np.uintp(2), s + np.uintp(3)
        rows = sieve.passed[s], sieve.passed[s1], sieve.passed[s2], sieve.passed[s3]
        if lanes.mode == PREFIX:
            top = np.uintp(last - 1)
            rows = (
                np.uint32(s),
                np.uint32(min(s1, top)),
                np.uint32(min(s2, top)),
                np.uint32(min(s3, top)),
            )
        shared = sieve.shared[s], sieve.shared[s1], sieve.shared[s2], sieve.shared[s3]
        spared = sieve.spared[s], sieve.spared[s1], sieve.spared[s2], sieve.spared[s3]
        if marking:
            word, shift = s // np.uintp(32), np.uint32(s % np.uintp(32))
            kept = np.uint32(0xFFFFFFFF if shift else 0)
            for lane in range(len(values)):
                a, b, c, d = _four(
                    source, rows, shared, spared, sign, values[lane], lane
                )
                limit = sieve.limits[lane]
                bits = np.uint32(
                    (a <= limit)
                    | (b <= limit) << 1
                    | (c <= limit) << 2
                    | (d <= limit) << 3
                )
                sieve.masks[word, lane] = sieve.masks[word, lane] & kept | bits << shift
        elif last_rank == GROUP:
            for lane in range(len(values)):
                a, b, c, d = _four(
                    source, rows, shared, spared, sign, values[lane], lane
                )
                nearest[GROUP, lane] = min(min(a, b), min(c, d), nearest[GROUP, lane])
        else:
            n_nearer = np.int32(0)
            for lane in range(len(values)):
                a, b, c, d = _four(
                    source, rows, shared, spared, sign, values[lane], lane
                )
                a, b, c, d = min(a, b), max(a, b), min(c, d), max(c, d)
                a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
                ranked[0, lane], ranked[1, lane], ranked[2, lane], ranked[3, lane] = (
                    a,
                    min(b, c),
                    max(b, c),
                    d,
                )
                n_nearer |= np.int32(a < nearest[last_rank, lane])
            # Merge two sorted lists from the end, until no lane has more to change.
            rank = np.uintp(last_rank)
            while n_nearer and rank >= GROUP:
                n_nearer, ahead = np.int32(0), rank - np.uintp(1)
                for lane in range(len(values)):
                    best = nearest[rank, lane]
                    for i in range(GROUP):
                        best = min(
                            best,
                            max(nearest[ahead - np.uintp(i), lane], ranked[i, lane]),
                        )
                    nearest[rank, lane] = best
                    n_nearer |= np.int32(ranked[0, lane] < nearest[ahead, lane])
                rank = ahead


@inlined
def _four(source, rows, shared, spared, sign, value, lane):
    """Add the lane's term, or for a removal swap it for the one that was spared."""
    a, b = source[rows[0], lane] - value, source[rows[1], lane] - value
    c, d = source[rows[2], lane] - value, source[rows[3], lane] - value
    return (
        shared[0] + sign * (a - spared[0]) * (a + spared[0]),
        shared[1] + sign * (b - spared[1]) * (b + spared[1]),
        shared[2] + sign * (c - spared[2]) * (c + spared[2]),
        shared[3] + sign * (d - spared[3]) * (d + spared[3]),
    )


@inlined
def _exact(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    row: int,
    query: int,
    lane: int,
    state: Array,
    s: int,
) -> float:
    """Return a row's exact distance in a lane, less an added column's term."""
    train, queries, item = points.train, points.queries, lanes.items[lane]
    size = item if lanes.mode == PREFIX else len(tree.columns)
    total, top = (state[s, 0], state[s, 1]) if state[s, 2] else (0.0, 0.0)
    for j in range(int(state[s, 2]), size):
        column = np.uintp(tree.columns[np.uintp(j)])
        gap = abs(train[row, column] - queries[query, column])
        if lanes.mode == REMOVE:  # leaving out the largest term, nothing can cancel
            gap, top = min(gap, top), max(gap, top)
        total += gap * gap
    state[s, 0], state[s, 1], state[s, 2] = total, top, size
    if lanes.mode == REMOVE:
        gap = train[row, item] - queries[query, item]
        total += (top - gap) * (top + gap)
    return float(total)


@inlined
def _search_pile(
    piles: Piles,
    source: int,
    start: int,
    stop: int,
    value: float,
    offset: float,
    own_label: int,
    limit: float,
    sieve: Sieve,
    lane: int,
) -> float:
    """Note a pile's entries near `value` in a lane, and return its k-th distance."""
    values, right, size = piles.values, start, stop - start
    while size > 1:
        half = size // 2
        right += half * (values[source, np.uintp(right + half - 1)] < value)
        size -= half
    left, missing, kth = right - 1, len(sieve.nearest) - GROUP, np.inf
    while left >= start or right < stop:
        below = value - values[source, np.uintp(left)] if left >= start else np.inf
        above = abs(values[source, np.uintp(right)] - value) if right < stop else np.inf
        entry, gap = np.uintp(left if below < above else right), min(below, above)
        left, right = left - (below < above), right + (below >= above)
        distance, label = offset + gap * gap, piles.labels[source, entry]
        if distance > limit:
            break
        weight = piles.weights[source, entry] - (gap == 0 and label == own_label)
        n = np.uintp(sieve.n_entries[lane])
        (
            sieve.entries[n, lane, 0],
            sieve.entries[n, lane, 1],
            sieve.entries[n, lane, 2],
        ) = distance, label, weight
        sieve.n_entries[lane] += 1
        if 0 < missing <= weight:
            kth, limit = distance, min(limit, distance * (1 + 2 * TIE))
        missing -= weight
    return kth


@inlined
def _vote(ballot: Ballot, count: int, slot: int, lane: int) -> None:
    """Add the voters' choice to the tally. Those tied with the k-th share what is left."""
    distances, voters, smallest, votes, k = (
        ballot.distances,
        ballot.voters,
        ballot.smallest,
        ballot.votes,
        ballot.k,
    )
    kth = np.inf
    if k == 1:
        for i in range(count):
            kth = min(kth, distances[i] if voters[1, i] else np.inf)
    else:
        size = 0
        for i in range(count):
            for _ in range(min(voters[1, i], k)):
                if distances[i] < kth:
                    rank = min(size, k - 1)
                    while rank and smallest[rank - 1] > distances[i]:
                        smallest[rank] = smallest[rank - 1]
                        rank -= 1
                    smallest[rank], size = distances[i], size + 1
                    kth = smallest[k - 1] if size >= k else np.inf

    low, high, left, tied, n_near = kth * (1 - TIE), kth * (1 + TIE), k, 0, 0
    for i in range(count):
        if distances[i] <= high:
            left -= voters[1, i] * (distances[i] < low)
            tied += voters[1, i] * (distances[i] >= low)
            voters[2, n_near] = i
            n_near += 1
    # In whole numbers out of k * tied, so that equal votes compare as equal.
    for near in range(n_near):
        i = np.uintp(voters[2, near])
        votes[np.uintp(voters[0, i])] += voters[1, i] * (
            tied if distances[i] < low else left
        )
    most, winner = 0, 0
    for near in range(n_near):
        label = voters[0, np.uintp(voters[2, near])]
        vote, votes[np.uintp(label)] = votes[np.uintp(label)], 0
        if not ballot.majority:
            if vote:
                ballot.tally[slot, label, lane] += np.int64(
                    vote / (k * tied) * ballot.unit
                )
        elif vote > most or (vote == most and label < winner):
            most, winner = vote, label
    if ballot.majority:
        ballot.tally[slot, winner, lane] += np.int64(ballot.unit)


@inlined
def _decide(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    ballot: Ballot,
    query: int,
    sieve: Sieve,
    n_passed: int,
) -> None:
    """Let the marked rows and the pile entries of each lane vote."""
    voters, distances, slot = (
        ballot.voters,
        ballot.distances,
        np.uintp(ballot.slots[query]),
    )
    # In most lanes, too few rows of other classes are marked to change the vote.
    likely, n_words, others = ballot.truth[query], (n_passed + 31) // 32, sieve.others
    for lane in range(len(others)):
        others[lane] = sieve.n_entries[lane] * ballot.k
    for word in range(n_words):
        unlike = 0
        for bit in range(min(32, n_passed - 32 * word)):
            unlike |= (
                ballot.labels[sieve.passed[np.uintp(32 * word + bit)]] != likely
            ) << bit
        for lane in range(len(others)):
            others[lane] += _count_bits(sieve.masks[word, lane] & unlike)
    n_open = np.uintp(0)
    for lane in range(len(lanes.items)):
        settled = 2 * others[lane] < (ballot.k if ballot.majority else 1)
        ballot.tally[slot, np.uintp(likely), lane] += settled * np.int64(ballot.unit)
        others[n_open] = lane
        n_open += np.uintp(not settled)

    for index in range(n_open):
        lane, count, mixed = np.intp(others[index]), 0, False
        for word in range(n_words):
            mask = np.uint64(sieve.masks[word, lane])
            while mask:
                s = np.uint64(32 * word) + _lowest_bit(mask)
                mask &= mask - np.uint64(1)
                label = ballot.labels[sieve.passed[s]]
                voters[0, np.uintp(count)], voters[2, np.uintp(count)] = label, s
                mixed |= label != voters[0, 0]
                count += 1
        n_entries = np.intp(sieve.n_entries[lane])
        if not mixed and not n_entries:
            ballot.tally[slot, np.uintp(voters[0, 0]), lane] += np.int64(ballot.unit)
            continue
        for i in range(count):
            distance = 0.0
            if n_entries or count > ballot.k:
                s = np.uintp(voters[2, i])
                row = np.uintp(tree.order[sieve.passed[s]])
                distance = _exact(points, tree, lanes, row, query, lane, sieve.exact, s)
                if lanes.mode == ADD:
                    column = np.uintp(lanes.items[lane])
                    distance += (
                        points.train[row, column] - points.queries[query, column]
                    ) ** 2
            distances[i], voters[1, i] = distance, 1
        for i in range(n_entries):
            distances[count] = sieve.entries[i, lane, 0]
            voters[0, count], voters[1, count] = (
                sieve.entries[i, lane, 1],
                sieve.entries[i, lane, 2],
            )
            count += 1
        _vote(ballot, count, slot, lane)


@inlined
def _begin(points: Points, tree: Tree, lanes: Lanes, query: int, sieve: Sieve) -> None:
    """Load a query, with no rows found yet."""
    slack, n_lanes = _TINY, len(lanes.items)
    for j in range(len(tree.columns)):
        value = points.rough_queries[query, np.uintp(tree.columns[j])]
        slack += _SLACK * value * value
        if j < tree.n_shared:
            sieve.query[j] = value
    for lane in range(n_lanes * (lanes.mode != PREFIX)):
        sieve.values[lane] = points.rough_queries[query, np.uintp(lanes.items[lane])]
    for lane in range(len(sieve.values)):
        sieve.slack[lane] = (
            np.float32(slack) + np.float32(_SLACK) * sieve.values[lane] ** 2
        )
        sieve.limits[lane], sieve.n_entries[lane] = _FAR, 0
    for rank in range(GROUP, len(sieve.nearest)):
        for lane in range(len(sieve.values)):
            sieve.nearest[rank, lane] = _FAR if lane < n_lanes else _ZERO


@inlined
def _tighten(sieve: Sieve, stretch: np.float32) -> np.float32:
    """Set each lane's limit from its k-th distance, and return the largest."""
    reach, last = np.int32(0), np.uintp(len(sieve.nearest) - 1)
    for lane in range(len(sieve.limits)):
        sieve.limits[lane] = sieve.nearest[last, lane] * stretch + sieve.slack[lane]
        reach = max(reach, _bits(sieve.limits[lane]))
    return np.int32(reach).view(np.float32)


@kernel
def vote_in_tree(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    ballot: Ballot,
    selves: Array,
    first: int,
    last: int,
    sieve: Sieve,
) -> None:
    """Tally some queries, in tree order. Each ignores its position in `selves`."""
    removing, adding, n_branches = (
        lanes.mode == REMOVE,
        lanes.mode == ADD,
        len(tree.boxes),
    )
    stretch = np.float32(_STRETCH + (len(tree.columns) + 8) * 2.0**-22)
    nearest, reach = sieve.nearest, _FAR
    for position in range(first, last):
        query, own = np.uintp(tree.query_order[position]), selves[position]
        _begin(points, tree, lanes, query, sieve)
        # The last query was nearby, so its reach tells which rows to try first.
        guess, reach, n_passed, branch, branch_floor = (
            reach * np.float32(0.7),
            _FAR,
            0,
            0,
            0,
        )
        if n_branches > 1:
            _rank_boxes(
                tree.branch_boxes, 0, n_branches, removing, sieve, sieve.branches
            )
        for _ in range(n_branches):
            if n_branches > 1:
                branch, branch_floor = _next_box(sieve.branches, branch_floor, reach)
                if branch < 0:
                    break
            n_leaves, floor = len(tree.leaves) - branch * BRANCH, 0
            _rank_boxes(tree.boxes, branch, n_leaves, removing, sieve, sieve.leaves)
            while True:
                slot, floor = _next_box(sieve.leaves, floor, reach)
                if slot < 0:
                    break
                leaf = np.uintp(branch * BRANCH + slot)
                start = tree.starts[leaf]
                size = tree.starts[leaf + np.uintp(1)] - start
                if size > LEAF:
                    row = np.uintp(tree.order[start])
                    label = ballot.labels[own] if 0 <= own - start < size else -1
                    sieve.exact[0, 2] = 0
                    for lane in range(len(lanes.items)):
                        offset = _exact(
                            points,
                            tree,
                            lanes,
                            row,
                            query,
                            lane,
                            sieve.exact,
                            np.uintp(0),
                        )
                        added = (
                            points.queries[query, lanes.items[lane]] if adding else 0.0
                        )
                        source, limit = lane * adding, sieve.limits[lane] / points.scale
                        kth = _search_pile(
                            piles,
                            source,
                            start,
                            piles.stops[source, leaf],
                            added,
                            offset,
                            label,
                            limit,
                            sieve,
                            lane,
                        )
                        nearest[-1, lane] = min(
                            nearest[-1, lane], np.float32(kth * points.scale)
                        )
                    reach = _tighten(sieve, stretch)
                    continue
                low = _measure_leaf(
                    tree.leaves, leaf, size, own - start, removing, sieve
                )
                while low < reach:
                    high = max(guess, low + low) if reach == _FAR and guess else reach
                    before, n_passed = (
                        n_passed,
                        _pass_rows(sieve, start, low, high, n_passed),
                    )
                    if lanes.mode == PREFIX:
                        _extend_prefixes(
                            points, tree, lanes, query, sieve, before, n_passed
                        )
                    _sweep(lanes, sieve, before, n_passed, False)
                    low, guess, reach = high, _ZERO, _tighten(sieve, stretch)

        n_passed = _drop_beyond(sieve, reach, n_passed)
        if lanes.mode == PREFIX:
            _extend_prefixes(points, tree, lanes, query, sieve, 0, n_passed)
        _sweep(lanes, sieve, 0, n_passed, True)
        _decide(points, tree, lanes, ballot, query, sieve, n_passed)


@kernel
def vote_on_distances(distances: Array, ballot: Ballot) -> None:
    """Tally every query, given all distances, (lane, query, row)."""
    n_lanes, n_queries, n_rows = distances.shape
    for lane in range(n_lanes):
        for query in range(n_queries):
            least = np.float64(np.inf).view(np.int64)
            for row in range(n_rows * (ballot.k == 1)):
                least = min(
                    least, np.float64(distances[lane, query, row]).view(np.int64)
                )
            limit = np.int64(least).view(np.float64) * (1 + 2 * TIE)
            count = last = 0
            for row in range(n_rows):
                near = distances[lane, query, row] <= limit
                count, last = count + near, max(last, near * row)
            slot = np.uintp(ballot.slots[query])
            if count == 1:
                ballot.tally[slot, ballot.labels[last], lane] += np.int64(ballot.unit)
                continue
            for row in range(n_rows):
                ballot.distances[row] = distances[lane, query, row]
                ballot.voters[0, row], ballot.voters[1, row] = ballot.labels[row], 1
            _vote(ballot, n_rows, slot, lane)
