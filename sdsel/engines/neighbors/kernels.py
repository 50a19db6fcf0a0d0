"""Finding each query's nearest rows in every lane, and counting their votes.

Every lane's distance is at least a *shared* distance: that in the tree's columns
for additions, that in the shortest prefix, or for removals the total less its largest
term. So a row or a box whose shared distance exceeds the k-th best of the worst lane
can be skipped. That filter runs in float32 with a margin for its rounding. Whatever
passes is decided in float64, on sums of squared differences.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    ADD,
    BRANCH,
    LEAF,
    REMOVE,
    Ballot,
    Lanes,
    Piles,
    Tree,
)

#: Squared distances that differ by at most this share are equal.
TIE = 1e-10


class Work(NamedTuple):
    """One thread's scratch arrays for the votes on one query."""

    #: The k smallest distances so far, (rank, lane).
    nearest: Array
    carried: Array
    #: The rows that were among the nearest in some lane when they were met.
    distances: Array
    labels: Array
    #: Likewise the pile entries: lane, class, weight and distance.
    entries: Array
    #: (nearer than or tied with the k-th, class, lane), with totals as a last class.
    votes: Array
    #: The classes that have votes, and a mark on each of them.
    voters: Array
    marked: Array
    #: (votes, class) of the leading class in each lane.
    leader: Array

    @classmethod
    def allocate(cls, ballot: Ballot, n_rows: int, n_entries: int) -> "Work":
        _, n_classes, n_lanes = ballot.tally.shape
        return cls(
            nearest=np.empty((ballot.k, n_lanes)),
            carried=np.empty(n_lanes),
            distances=np.empty((n_rows + 1, n_lanes)),
            labels=np.empty(n_rows + 1, dtype=np.intp),
            entries=np.empty((n_entries, 4)),
            votes=np.zeros((2, n_classes + 1, n_lanes)),
            voters=np.empty(n_classes + 1, dtype=np.intp),
            marked=np.zeros(n_classes, dtype=np.intp),
            leader=np.empty((2, n_lanes)),
        )


class Sieve(NamedTuple):
    """One thread's scratch arrays for the rough filter."""

    query: Array
    #: Shared distances to the branches, to a branch's leaves and to a leaf's rows.
    branches: Array
    leaves: Array
    rows: Array
    largest: Array
    passed: Array
    terms: Array

    @classmethod
    def allocate(cls, tree: Tree) -> "Sieve":
        n_branches = tree.branch_boxes.shape[-1]
        return cls(
            query=np.zeros(tree.leaves.shape[1], dtype=np.float32),
            branches=np.empty(n_branches, dtype=np.float32),
            leaves=np.empty(BRANCH, dtype=np.float32),
            rows=np.empty(LEAF, dtype=np.float32),
            largest=np.empty(max(LEAF, n_branches), dtype=np.float32),
            passed=np.empty(LEAF + 1, dtype=np.intp),
            terms=np.zeros(tree.rows.shape[1]),
        )


@inlined
def _box_distances(
    boxes: Array, block: int, lanes: Lanes, sieve: Sieve, out: Array
) -> None:
    """Bound the shared distance to whatever lies in each box of a block."""
    largest, zero = sieve.largest, np.float32(0)
    spare = np.float32(lanes.mode == REMOVE)
    for i in range(len(out)):
        out[i] = largest[i] = 0
    for j in range(len(sieve.query)):
        value = sieve.query[j]
        for i in range(len(out)):
            gap = max(
                boxes[block, 0, j, i] - value, value - boxes[block, 1, j, i], zero
            )
            term = gap * gap
            out[i] += min(term, largest[i]) if spare else term
            largest[i] = max(term, largest[i])


@inlined
def _sift_leaf(
    leaves: Array, leaf: int, size: int, lanes: Lanes, sieve: Sieve, limit: np.float32
) -> int:
    """List the rows of a leaf whose rough shared distance is within the limit."""
    out, largest, query = sieve.rows, sieve.largest, sieve.query
    for i in range(LEAF):
        out[i] = largest[i] = 0
    for block in range(len(query) // 4):
        j = 4 * block
        q0, q1, q2, q3 = query[j], query[j + 1], query[j + 2], query[j + 3]
        if lanes.mode == REMOVE:
            for i in range(LEAF):
                a, b = leaves[leaf, j, i] - q0, leaves[leaf, j + 1, i] - q1
                c, d = leaves[leaf, j + 2, i] - q2, leaves[leaf, j + 3, i] - q3
                rest, top = out[i], largest[i]
                for term in (a * a, b * b, c * c, d * d):
                    rest, top = rest + min(term, top), max(term, top)
                out[i], largest[i] = rest, top
        else:
            for i in range(LEAF):
                a, b = leaves[leaf, j, i] - q0, leaves[leaf, j + 1, i] - q1
                c, d = leaves[leaf, j + 2, i] - q2, leaves[leaf, j + 3, i] - q3
                out[i] += a * a + b * b + c * c + d * d
    closest = np.float32(np.inf)
    for i in range(LEAF):
        closest = min(closest, out[i])
    count = 0
    if closest <= limit:
        for i in range(size):
            sieve.passed[count] = i
            count += out[i] <= limit
    return count


@inlined
def _measure(
    tree: Tree, lanes: Lanes, row: int, query: int, terms: Array, out: Array, hit: int
) -> float:
    """Write a row's exact distance in each lane, and return the tree's own."""
    rows, queries = tree.rows, tree.queries
    total = 0.0
    for j in range(rows.shape[1]):
        difference = rows[row, j] - queries[query, j]
        terms[j] = difference * difference
        total += difference * difference
    if lanes.mode == ADD:
        for lane in range(out.shape[1]):
            difference = lanes.rows[row, lane] - lanes.queries[query, lane]
            out[hit, lane] = total + difference * difference
    elif lanes.mode == REMOVE:
        # Only a term above half the total can cancel: then add up the others.
        others = 0.0
        for j in range(rows.shape[1]):
            others += terms[j] if terms[j] <= total / 2 else 0.0
        for lane in range(out.shape[1]):
            term = terms[lane]
            out[hit, lane] = total - term if term <= total / 2 else others
    else:
        prefix, done = 0.0, 0
        for lane in range(out.shape[1]):
            for j in range(done, lanes.sizes[lane]):
                prefix += terms[np.uintp(j)]
            out[hit, lane], done = prefix, lanes.sizes[lane]
    return total


@inlined
def _admit(work: Work, distances: Array, row: int) -> bool:
    """Merge a row into the nearest, and tell whether it is among them in any lane."""
    nearest, carried, last = work.nearest, work.carried, len(work.nearest) - 1
    count = 0
    for lane in range(len(carried)):
        carried[lane] = distances[row, lane]
        count += carried[lane] <= nearest[last, lane] * (1 + TIE)
    if count:
        for rank in range(last + 1):
            for lane in range(len(carried)):
                old, new = nearest[rank, lane], carried[lane]
                nearest[rank, lane], carried[lane] = min(old, new), max(old, new)
    return count > 0


@inlined
def _search_pile(
    piles: Piles,
    leaf: int,
    start: int,
    lane: int,
    source: int,
    value: float,
    offset: float,
    own_label: int,
    work: Work,
    n_entries: int,
) -> int:
    """Walk outward from `value` in one lane of a pile, while it is near enough."""
    values, nearest, last = piles.values, work.nearest, len(work.nearest) - 1
    stop = piles.stops[source, leaf]
    right, size = start, stop - start
    while size > 1:
        half = size // 2
        right += half * (values[source, right + half - 1] < value)
        size -= half
    left = right - 1
    while left >= start or right < stop:
        below = value - values[source, left] if left >= start else np.inf
        above = abs(values[source, right] - value) if right < stop else np.inf
        entry, gap = (left, below) if below < above else (right, above)
        left, right = left - (below < above), right + (below >= above)
        distance, label = offset + gap * gap, piles.labels[source, entry]
        if distance > nearest[last, lane] * (1 + TIE):
            break
        weight = piles.weights[source, entry] - (gap == 0 and label == own_label)
        work.entries[n_entries, 0], work.entries[n_entries, 1] = lane, label
        work.entries[n_entries, 2], work.entries[n_entries, 3] = weight, distance
        n_entries += 1
        for rank in range(last, -1, -1):
            ahead = nearest[rank - weight, lane] if rank >= weight else 0.0
            nearest[rank, lane] = min(nearest[rank, lane], max(ahead, distance))
    return n_entries


@inlined
def _enrol(work: Work, label: int, n_voters: int) -> int:
    work.voters[n_voters] = label
    fresh: int = 1 - work.marked[label]
    work.marked[label] = 1
    return n_voters + fresh


@inlined
def _count_votes(
    ballot: Ballot,
    query: int,
    work: Work,
    distances: Array,
    labels: Array,
    n_rows: int,
    n_entries: int,
) -> None:
    """Add a query's vote to the tally. Rows tied with the k-th share what is left."""
    nearest, votes, leader, k = work.nearest, work.votes, work.leader, ballot.k
    n_lanes, total, n_voters = nearest.shape[1], votes.shape[1] - 1, 0
    for row in range(n_rows):
        label = labels[row]
        n_voters = _enrol(work, label, n_voters)
        for lane in range(n_lanes):
            distance, kth = distances[row, lane], nearest[k - 1, lane]
            votes[0, label, lane] += distance < kth * (1 - TIE)
            votes[1, label, lane] += distance <= kth * (1 + TIE)
    for entry in range(n_entries):
        lane, label = int(work.entries[entry, 0]), int(work.entries[entry, 1])
        weight, distance = work.entries[entry, 2], work.entries[entry, 3]
        n_voters = _enrol(work, label, n_voters)
        votes[0, label, lane] += weight * (distance < nearest[k - 1, lane] * (1 - TIE))
        votes[1, label, lane] += weight * (distance <= nearest[k - 1, lane] * (1 + TIE))

    for lane in range(n_lanes):
        votes[0, total, lane] = votes[1, total, lane] = leader[0, lane] = 0
    for voter in range(n_voters):
        label = work.voters[voter]
        for lane in range(n_lanes):
            votes[0, total, lane] += votes[0, label, lane]
            votes[1, total, lane] += votes[1, label, lane] - votes[0, label, lane]

    slot, tally = ballot.slots[query], ballot.tally
    for voter in range(n_voters):
        label = work.voters[voter]
        work.marked[label] = 0
        for lane in range(n_lanes):
            nearer, tied = votes[0, label, lane], votes[1, total, lane]
            # In whole numbers, so that equal votes compare as equal.
            left = k - votes[0, total, lane]
            vote = nearer * tied + (votes[1, label, lane] - nearer) * left
            votes[0, label, lane] = votes[1, label, lane] = 0
            if not ballot.majority:
                tally[slot, label, lane] += np.int64(vote / (k * tied) * ballot.unit)
            elif (vote, -label) > (leader[0, lane], -leader[1, lane]):
                leader[0, lane], leader[1, lane] = vote, label
    if ballot.majority:
        for lane in range(n_lanes):
            tally[slot, int(leader[1, lane]), lane] += np.int64(ballot.unit)


@inlined
def _forget(nearest: Array) -> None:
    for rank in range(nearest.shape[0]):
        for lane in range(nearest.shape[1]):
            nearest[rank, lane] = np.inf


@inlined
def _outward(centre: int, step: int, count: int) -> int:
    """Return the `step`-th of centre, centre - 1, centre + 1, ..., wrapped around."""
    index = centre + ((step >> 1) ^ -(step & 1))
    return index + count * ((index < 0) - (index >= count))


@kernel
def vote_in_tree(
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    ballot: Ballot,
    selves: Array,
    first: int,
    last: int,
    sieve: Sieve,
    work: Work,
) -> None:
    """Tally the queries from `first` to `last`, each ignoring its row in `selves`."""
    starts, nearest, k = tree.starts, work.nearest, ballot.k
    n_leaves, n_branches, n_lanes = len(tree.leaves), len(tree.boxes), len(lanes.sizes)
    # Rounding moves a rough distance by under 2.5 * 2**-24 of the query's length, and
    # (distance + error)**2 is at most 1.001 * distance**2 + 1001 * error**2.
    stretch = tree.scale**2 * (1.002 + len(tree.centre) * 2.0**-22)
    home = 0
    for query in range(first, last):
        while tree.query_starts[home + 1] <= query:
            home += 1
        slack = 1e-30
        for j in range(len(tree.centre)):
            value = (tree.queries[query, j] - tree.centre[j]) * tree.scale
            sieve.query[j] = value
            slack += 3e-11 * value * value
        _forget(nearest)
        limit, n_rows, n_entries, own = np.float32(np.inf), 0, 0, selves[query]

        if n_branches > 1:
            _box_distances(tree.branch_boxes, 0, lanes, sieve, sieve.branches)
        for branch_step in range(n_branches):
            branch = _outward(home // BRANCH, branch_step, n_branches)
            if branch_step and sieve.branches[branch] > limit:
                continue
            _box_distances(tree.boxes, branch, lanes, sieve, sieve.leaves)
            n_slots = min(BRANCH, n_leaves - branch * BRANCH)
            for step in range(n_slots):
                slot = step if branch_step else _outward(home % BRANCH, step, n_slots)
                if sieve.leaves[slot] > limit:
                    continue
                leaf = branch * BRANCH + slot
                start, size = starts[leaf], starts[leaf + 1] - starts[leaf]
                count = (
                    1
                    if size > LEAF
                    else _sift_leaf(tree.leaves, leaf, size, lanes, sieve, limit)
                )
                for i in range(count):
                    row = start if size > LEAF else start + sieve.passed[i]
                    if size <= LEAF and (row == own or sieve.rows[row - start] > limit):
                        continue
                    total = _measure(
                        tree, lanes, row, query, sieve.terms, work.distances, n_rows
                    )
                    if size > LEAF:
                        label = ballot.labels[own] if 0 <= own - start < size else -1
                        for lane in range(n_lanes):
                            adding = lanes.mode == ADD
                            source = lane if adding else 0
                            offset = total if adding else work.distances[n_rows, lane]
                            value = lanes.queries[query, source]
                            n_entries = _search_pile(
                                piles,
                                leaf,
                                start,
                                lane,
                                source,
                                value,
                                offset,
                                label,
                                work,
                                n_entries,
                            )
                    elif _admit(work, work.distances, n_rows):
                        work.labels[n_rows] = ballot.labels[row]
                        n_rows += 1
                    else:
                        continue
                    reach = 0.0
                    for lane in range(n_lanes):
                        reach = max(reach, nearest[k - 1, lane])
                    limit = np.float32(reach * stretch + slack)
        _count_votes(
            ballot, query, work, work.distances, work.labels, n_rows, n_entries
        )


@kernel
def vote_on_distances(distances: Array, ballot: Ballot, first: int, work: Work) -> None:
    """Tally the queries from `first` on, given all distances, (query, row, lane)."""
    for query in range(len(distances)):
        _forget(work.nearest)
        rows = distances[query]
        for row in range(len(rows)):
            _admit(work, rows, row)
        _count_votes(ballot, first + query, work, rows, ballot.labels, len(rows), 0)
