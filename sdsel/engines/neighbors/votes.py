"""Deciding who the neighbours are, and counting their votes.

The sieve marks every row that may be among a lane's nearest. If the vote could depend
on which of them are, float64 sums of squared differences decide.
"""

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array
from sdsel.engines.neighbors.bits import count_bits, lowest_bit
from sdsel.engines.neighbors.layout import (
    ADD,
    PREFIX,
    REMOVE,
    Ballot,
    Index,
    Lanes,
    Piles,
    Points,
    Sieve,
    Tree,
)

#: Squared distances that differ by at most this share are equal.
TIE = 1e-10


@inlined
def _exact(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    row: Index,
    query: Index,
    lane: Index,
    state: Array,
    s: Index,
) -> float:
    """Return a row's exact distance in a lane, less the term of an added column.

    ``state[s]`` keeps the work that the next lane can use.
    """
    train, queries, item = points.train, points.queries, lanes.items[lane]
    size = item if lanes.mode == PREFIX else len(tree.columns)
    total, top = (state[s, 0], state[s, 1]) if state[s, 2] else (0.0, 0.0)
    for j in range(np.intp(state[s, 2]), size):
        column = np.uintp(tree.columns[np.uintp(j)])
        gap = abs(train[row, column] - queries[query, column])
        if lanes.mode == REMOVE:  # with the largest term spared, nothing can cancel
            gap, top = min(gap, top), max(gap, top)
        total += gap * gap
    state[s, 0], state[s, 1], state[s, 2] = total, top, size
    if lanes.mode == REMOVE:
        gap = train[row, item] - queries[query, item]
        total += (top - gap) * (top + gap)
    distance: float = total
    return distance


@inlined
def search_pile(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    k: int,
    query: Index,
    leaf: Index,
    own_label: int,
    sieve: Sieve,
) -> None:
    """Note the entries of a pile that may be among each lane's nearest.

    Its rows differ only in the added value, so walk outward from the query's.
    """
    start, values, entries = tree.starts[leaf], piles.values, sieve.entries
    row, sieve.exact[0, 2] = np.uintp(tree.order[start]), 0
    for lane in range(len(lanes.items)):
        offset = _exact(points, tree, lanes, row, query, lane, sieve.exact, np.uintp(0))
        value = points.queries[query, lanes.items[lane]] if lanes.mode == ADD else 0.0
        source = np.uintp(lane * (lanes.mode == ADD))
        stop, limit = piles.stops[source, leaf], sieve.limits[lane] / points.scale
        right, size = start, stop - start
        while size > 1:
            half = size >> 1
            right += half * (values[source, np.uintp(right + half - 1)] < value)
            size -= half
        left, missing, n = right - 1, k, np.uintp(sieve.n_entries[lane])
        while left >= start or right < stop:
            below = value - values[source, np.uintp(left)] if left >= start else np.inf
            above = (
                abs(values[source, np.uintp(right)] - value) if right < stop else np.inf
            )
            entry, gap = np.uintp(left if below < above else right), min(below, above)
            left, right = left - (below < above), right + (below >= above)
            distance, label = offset + gap * gap, piles.labels[source, entry]
            if distance > limit:
                break
            weight = piles.weights[source, entry] - ((gap == 0) & (label == own_label))
            entries[n, lane, 0], entries[n, lane, 1], entries[n, lane, 2] = (
                distance,
                label,
                weight,
            )
            n += np.uintp(1)
            if 0 < missing <= weight:
                limit = min(limit, distance * (1 + 2 * TIE))
                kth = np.float32(distance * points.scale)
                sieve.nearest[-1, lane] = min(sieve.nearest[-1, lane], kth)
            missing -= weight
        sieve.n_entries[lane] = n


@inlined
def decide(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    ballot: Ballot,
    query: Index,
    sieve: Sieve,
    n_passed: int,
) -> None:
    """Let the marked rows and the pile entries of each lane vote."""
    voters, distances, slot = (
        ballot.voters,
        ballot.distances,
        np.uintp(ballot.slots[query]),
    )
    n_words, unit = (n_passed + 31) >> 5, np.int64(ballot.unit)
    for index in range(_settle_easy_lanes(ballot, query, sieve, n_passed)):
        lane, count, mixed = np.intp(sieve.others[index]), 0, False
        for word in range(n_words):
            mask = np.uint64(sieve.masks[word, lane])
            while mask:
                s = np.uint64(32 * word) + lowest_bit(mask)
                mask &= mask - np.uint64(1)
                label = ballot.labels[sieve.passed[s]]
                voters[0, np.uintp(count)], voters[2, np.uintp(count)] = label, s
                mixed |= label != voters[0, 0]
                count += 1
        n_entries = np.intp(sieve.n_entries[lane])
        if not mixed and not n_entries:
            ballot.tally[slot, np.uintp(voters[0, 0]), lane] += unit
            continue
        for i in range(count):
            distances[i], voters[1, i] = 0, 1
        for i in range(count * (n_entries > 0 or count > ballot.k)):
            s = np.uint64(voters[2, i])
            row = np.uintp(tree.order[sieve.passed[s]])
            distances[i] = _exact(points, tree, lanes, row, query, lane, sieve.exact, s)
            if lanes.mode == ADD:
                column = np.uintp(lanes.items[lane])
                gap = points.train[row, column] - points.queries[query, column]
                distances[i] += gap * gap
        for i in range(n_entries):
            s = np.uint64(count + i)
            distances[s] = sieve.entries[i, lane, 0]
            voters[0, s], voters[1, s] = (
                sieve.entries[i, lane, 1],
                sieve.entries[i, lane, 2],
            )
        vote(ballot, count + n_entries, slot, lane)


@inlined
def _settle_easy_lanes(
    ballot: Ballot, query: Index, sieve: Sieve, n_passed: int
) -> int:
    """Tally the lanes that mark too few rows of other classes to outvote the query's.

    List the remaining lanes in ``sieve.others``, and return their number.
    """
    likely, others, slot = (
        ballot.truth[query],
        sieve.others,
        np.uintp(ballot.slots[query]),
    )
    for lane in range(len(others)):
        others[lane] = ballot.k * (sieve.n_entries[lane] > 0)
    for word in range((n_passed + 31) >> 5):
        unlike = 0
        for bit in range(min(32, n_passed - 32 * word)):
            label = ballot.labels[sieve.passed[np.uintp(32 * word + bit)]]
            unlike |= (label != likely) << bit
        for lane in range(len(others)):
            others[lane] += count_bits(sieve.masks[word, lane] & unlike)
    n_open, enough = np.uintp(0), ballot.k if ballot.majority else 1
    for lane in range(ballot.tally.shape[2]):
        settled = 2 * others[lane] < enough
        ballot.tally[slot, np.uintp(likely), lane] += settled * np.int64(ballot.unit)
        others[n_open] = lane
        n_open += np.uintp(not settled)
    return int(np.intp(n_open))


@inlined
def vote(ballot: Ballot, count: Index, slot: Index, lane: Index) -> None:
    """Tally `count` voters' choice. Those tied with the k-th share what is left."""
    distances, voters, votes, k = (
        ballot.distances,
        ballot.voters,
        ballot.votes,
        ballot.k,
    )
    smallest, kth, size = ballot.smallest, np.inf, 0
    for i in range(count):
        copies = voters[1, i]
        while copies and distances[i] < kth:
            rank = min(size, k - 1)
            while rank and smallest[np.uintp(rank - 1)] > distances[i]:
                smallest[np.uintp(rank)] = smallest[np.uintp(rank - 1)]
                rank -= 1
            smallest[np.uintp(rank)], size, copies = distances[i], size + 1, copies - 1
            kth = smallest[np.uintp(k - 1)] if size >= k else np.inf

    low, high, left, tied, n_near = kth * (1 - TIE), kth * (1 + TIE), k, 0, np.uintp(0)
    for i in range(count):
        if distances[i] <= high:
            left -= voters[1, i] * (distances[i] < low)
            tied += voters[1, i] * (distances[i] >= low)
            voters[2, n_near] = i
            n_near += np.uintp(1)
    # In whole numbers out of k * tied, so that equal votes compare as equal.
    for near in range(n_near):
        s = np.uintp(voters[2, near])
        votes[np.uintp(voters[0, s])] += voters[1, s] * (
            tied if distances[s] < low else left
        )
    most, winner = 0, np.uintp(0)
    for near in range(n_near):
        label = np.uintp(voters[0, np.uintp(voters[2, near])])
        won, votes[label] = votes[label], 0
        if not ballot.majority:
            ballot.tally[slot, label, lane] += np.int64(won / (k * tied) * ballot.unit)
        elif (won > most) | ((won == most) & (label < winner)):
            most, winner = won, label
    if ballot.majority:
        ballot.tally[slot, winner, lane] += np.int64(ballot.unit)
