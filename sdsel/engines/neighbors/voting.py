"""Letting a query's neighbours vote, and adding up the results."""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import record_type
from sdsel.core.types import Array, Index, Record
from sdsel.engines.neighbors.exact import N_SUMS, SUM, Lane, distance
from sdsel.engines.neighbors.near_rows import NearRows
from sdsel.engines.neighbors.points import WIDTH, Points
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import (
    Vector,
    bits,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)

#: Distances that differ by at most this share are equal.
TIE = 1e-10
#: Some rows of one class at one distance, or in a duplicate leaf at one value.
VOTER = record_type(value="f8", label="u4", weight="i4")
#: A query's row in `Points.queries`, its place in the split, and its class.
QUERY = record_type(row="u8", place="u4", truth="i4")
_NO_CLASS = np.int32(2**31 - 1)


class Poll(NamedTuple):
    """One split's voters and queries, and the rules by which votes are counted."""

    points: Points
    rows: Array
    queries: Array
    #: The class of each row of `Points.train`.
    labels: Array
    n_classes: int
    k: int
    #: Whether the queries are the training rows, and may not vote for themselves.
    leave_one_out: bool
    #: Whether a query's majority takes all, rather than each class its share.
    majority: bool
    #: Whether totals are kept for wrong and right predictions, or for each query.
    counting: bool
    #: One query's whole vote. Integers make a sum independent of its order.
    unit: int

    def new_totals(self, n_subsets: int) -> Array:
        """Return zeros as (wrong or right, or else query; class; subset)."""
        length = 2 if self.counting else len(self.queries)
        return np.zeros((length, self.n_classes, n_subsets), np.int64)

    def seconds(self, n_subsets: int) -> float:
        """Guess how long some subsets take at least."""
        return 3e-8 * len(self.queries) * (n_subsets + 8)


class Votes(NamedTuple):
    """A poll's totals, and one thread's room to count."""

    poll: Poll
    totals: Array
    #: One lane's voters, their k least distances, and each class's votes.
    voters: Array
    smallest: Array
    by_class: Array
    sums: Array

    @classmethod
    def allocate(cls, poll: Poll, totals: Array) -> Self:
        """Make room for every row to vote."""
        voters, smallest = np.empty(len(poll.rows), VOTER), np.empty(poll.k)
        by_class = np.zeros(poll.n_classes, np.int64)
        return cls(poll, totals, voters, smallest, by_class, np.zeros(N_SUMS, SUM))


@inlined
def find_clear_winners(
    near: NearRows, vector: int, likely: Vector, votes: Votes
) -> None:
    """Name each lane's winner, where it does not matter which listed rows are nearest.

    Only the `likely` class is tried, and another if it is the only other one.
    """
    state, n_within, poll = near.states[vector], np.uintp(0), votes.poll
    total = others = highest = spread(np.int32(0), WIDTH)
    lowest, limits = spread(_NO_CLASS, WIDTH), load(state.limits, (), WIDTH)
    for entry in range(state.n_listed):
        label = poll.labels[near.rows[vector, entry]]
        close = load(near.distances, (vector, entry), WIDTH) < limits
        rival = close & (likely != label)
        total, others = where(close, total + 1, total), where(rival, others + 1, others)
        lowest = where(rival, minimum(lowest, label), lowest)
        highest = where(rival, maximum(highest, label), highest)
        near.within[n_within] = entry
        n_within += np.uintp(bits(close) != 0)
    # A majority survives rivals in under half the places, and a whole share none.
    places = poll.k if poll.majority else 1
    beaten = ((total - others) * 2 < places) & (lowest == highest)
    winners = where(others * 2 < places, likely, where(beaten, lowest, -1))
    unlisted = load(state.n_duplicates, (), WIDTH) > 0
    store(state.winners, (), where(unlisted, -1, winners))
    state.n_within = n_within


@inlined
def add_listed_voters(
    lane: Lane, near: NearRows, vector: int, place: Index, votes: Votes
) -> Index:
    """Put a lane's listed rows behind its voters from duplicate leaves. Count all."""
    voters: Record = votes.voters
    state, (points, _, _, labels) = near.states[vector], votes.poll[:4]
    count = n_known = np.uintp(state.n_duplicates[place])
    limit = state.limits[place]
    for at in range(state.n_within):
        entry = near.within[at]
        voters[count].label = near.rows[vector, entry]  # for now
        count += np.uintp(near.distances[vector, entry, place] < limit)
    all_vote = n_known == 0 and count <= votes.poll.k
    for i in range(n_known, count):
        voter, row = voters[i], np.uintp(voters[i].label)
        voter.value = 0.0 if all_vote else distance(points, lane, row, votes.sums)
        voter.label, voter.weight = labels[row], 1
    return count


@inlined
def vote(votes: Votes, count: Index) -> Index:
    """Let `count` voters choose. Those tied with the k-th share what is left.

    Replace the first voters by the classes and their shares, and return how many.
    """
    voters, by_class, k = votes.voters, votes.by_class, votes.poll.k
    kth = _find_kth(voters, count, votes.smallest)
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
        n_classes += np.uintp((by_class[label] == 0) & (won > 0))
        by_class[label] += won
    most, winner = 0, np.uint32(0)
    for i in range(n_classes):
        label = voters[i].label
        won, by_class[label] = by_class[label], 0
        voters[i].value = won / (k * tied)
        if (won > most) | ((won == most) & (label < winner)):
            most, winner = won, label
    if votes.poll.majority:
        voters[0].label, voters[0].value, n_classes = winner, 1, np.uintp(1)
    return n_classes


@inlined
def _find_kth(voters: Array, count: Index, smallest: Array) -> float:
    kth, size, k = np.inf, 0, len(smallest)
    for i in range(count):
        value, copies = voters[i].value, np.intp(voters[i].weight)
        while copies and value < kth:
            rank = min(size, k - 1)
            while rank and smallest[np.uintp(rank - 1)] > value:
                smallest[np.uintp(rank)] = smallest[np.uintp(rank - 1)]
                rank -= 1
            smallest[np.uintp(rank)], size, copies = value, size + 1, copies - 1
            kth = smallest[np.uintp(k - 1)] if size >= k else np.inf
    return kth


@inlined
def record(
    votes: Votes, query: Record, subset: Index, label: Index, amount: int
) -> None:
    """Give a class some of a query's vote."""
    right = np.uint32(label == query.truth)
    first = right if votes.poll.counting else query.place
    votes.totals[first, np.uint32(label), np.uintp(subset)] += amount


@inlined
def record_shares(votes: Votes, query: Record, subset: Index, n_classes: Index) -> None:
    """Add the outcome of the last `vote` to the totals."""
    for i in range(n_classes):
        share = votes.voters[i]
        record(votes, query, subset, share.label, int(share.value * votes.poll.unit))
