"""Counting the votes in one lane, where rough distances leave them in doubt.

Float64 sums of squared differences then decide who the neighbours are.
"""

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    ADD,
    N_SUMS,
    PREFIX,
    REMOVE,
    Ballot,
    Index,
    Points,
    Record,
    Shortlists,
)

#: Squared distances that differ by at most this share are equal.
TIE = 1e-10

#: A lane: some columns, a mode, the item that the mode applies to them, the query, and
#: a number that only lanes with the same columns and query share.
Lane = tuple[Array, int, Index, Index, int]


@inlined
def exact_distance(points: Points, lane: Lane, row: Index, sums: Array) -> float:
    """Return a row's distance in a lane, less the term of an added column.

    `sums` keeps the work that the query's other lanes can use.
    """
    columns, mode, item, query, search = lane
    train, queries = points.train, points.queries
    size, kept = item if mode == PREFIX else len(columns), sums[row % np.uintp(N_SUMS)]
    if (kept.row != row) | (kept.search != search) | (kept.done > size):
        kept.row, kept.search, kept.done, kept.total, kept.top = row, search, 0, 0, 0
    total, top = kept.total, kept.top
    while kept.done < size:
        column = np.uintp(columns[np.uintp(kept.done)])
        gap = abs(train[row, column] - queries[query, column])
        if mode == REMOVE:  # with the largest term spared, nothing can cancel
            gap, top = min(gap, top), max(gap, top)
        total += gap * gap
        kept.done, kept.total, kept.top = kept.done + 1, total, top
    if mode == REMOVE:
        gap = train[row, np.uintp(item)] - queries[query, np.uintp(item)]
        total += (top - gap) * (top + gap)
    distance: float = total
    return distance


@inlined
def call_voters(
    points: Points,
    lane: Lane,
    lists: Shortlists,
    group: int,
    place: Index,
    n_marked: Index,
    ballot: Ballot,
    n_called: Index,
) -> Index:
    """Add a lane's marked rows to the voters called so far, and return their number."""
    voters: Record = ballot.voters
    mode, item, query, count = lane[1], lane[2], lane[3], n_called
    limit, added = lists.groups[group].limits[place], np.uintp(item)
    for at in range(n_marked):
        entry = lists.marks[at]
        voters[count].label = lists.rows[group, entry]  # for now
        count += np.uintp(lists.distances[group, entry, place] < limit)
    for i in range(n_called, count):
        voter, distance = voters[i], 0.0
        row = np.uintp(voter.label)
        if n_called or count > ballot.k:  # otherwise they all vote
            distance = exact_distance(points, lane, row, lists.sums)
            if mode == ADD:
                gap = points.train[row, added] - points.queries[query, added]
                distance += gap * gap
        voter.value, voter.label, voter.weight = distance, ballot.labels[row], 1
    return count


@inlined
def vote(ballot: Ballot, count: Index) -> Index:
    """Let `count` voters choose. Those tied with the k-th share what is left.

    Replace the first voters by the classes and their shares, and return how many.
    """
    voters, votes, k = ballot.voters, ballot.votes, ballot.k
    kth = _find_kth(voters, count, ballot.smallest)
    low, high, left, tied = kth * (1 - TIE), kth * (1 + TIE), k, 0
    for i in range(count):
        voter = voters[i]
        voter.weight *= voter.value <= high
        left -= voter.weight * (voter.value < low)
        tied += voter.weight * (voter.value >= low)
    # In whole numbers out of k * tied, so that equal votes compare as equal.
    n_classes = np.uintp(0)
    for i in range(count):
        voter = voters[i]
        label, won = voter.label, voter.weight * (tied if voter.value < low else left)
        voters[n_classes].label = label
        n_classes += np.uintp((votes[label] == 0) & (won > 0))
        votes[label] += won
    most, winner = 0, np.uint32(0)
    for i in range(n_classes):
        label = voters[i].label
        won, votes[label] = votes[label], 0
        voters[i].value = won / (k * tied)
        if (won > most) | ((won == most) & (label < winner)):
            most, winner = won, label
    if ballot.majority:
        voters[0].label, voters[0].value, n_classes = winner, 1, np.uintp(1)
    return n_classes


@inlined
def record(ballot: Ballot, n_classes: Index, query: Record, subset: Index) -> None:
    """Add the outcome of the last vote to the tally."""
    for i in range(n_classes):
        share = ballot.voters[i]
        slot = query.slot + (ballot.counting & (share.label == query.truth))
        ballot.tally[slot, share.label, subset] += np.int64(share.value * ballot.whole)


@inlined
def _find_kth(voters: Array, count: Index, smallest: Array) -> float:
    kth, size, k = np.inf, 0, len(smallest)
    for i in range(count):
        distance, copies = voters[i].value, np.intp(voters[i].weight)
        while copies and distance < kth:
            rank = min(size, k - 1)
            while rank and smallest[np.uintp(rank - 1)] > distance:
                smallest[np.uintp(rank)] = smallest[np.uintp(rank - 1)]
                rank -= 1
            smallest[np.uintp(rank)], size, copies = distance, size + 1, copies - 1
            kth = smallest[np.uintp(k - 1)] if size >= k else np.inf
    return kth
