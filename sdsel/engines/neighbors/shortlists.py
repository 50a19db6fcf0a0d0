"""Keeping the rows that may be among a group's nearest, by their rough distances.

A lane's *limit* lies beyond its k-th distance so far, by more than rounding could
hide. So the true neighbours are always within it.
"""

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.types import Array
from sdsel.core.vectors import (
    Vector,
    bits,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from sdsel.engines.neighbors.layout import FAR, LANES, RUN, Ballot, Index, Shortlists

#: Rough values move a distance by under 2.5 * 2**-24 of the query's length, and
#: (distance + error)**2 <= 1.0001 * distance**2 + 10001 * error**2. Both the k-th row
#: and its rival may be that far off. Each term rounds too, and may underflow.
_STRETCH, _SLACK, _PER_TERM, _TINY = 1.0003, 5e-10, 2.0**-22, 1e-30
_NO_CLASS = np.int32(2**31 - 1)

#: The distances of a run of rows.
Run = tuple[Vector, Vector, Vector, Vector]


@inlined
def rounding_for(n_terms: int) -> np.float32:
    """Return the share of their sums by which rounding may misorder two distances."""
    return np.float32((n_terms + 8) * _PER_TERM)


@inlined
def stretch_for(n_terms: int) -> np.float32:
    """Return the factor between a k-th distance and its limit."""
    return np.float32(_STRETCH + rounding_for(n_terms))


@inlined
def start_list(lists: Shortlists, group: int, active: Vector, lengths: Vector) -> None:
    """Empty a list, for queries of these squared lengths. Idle lanes admit nothing."""
    state, start = lists.groups[group], where(active, spread(FAR, LANES), -FAR)
    state.n_listed = 0
    store(state.n_piled, (), spread(np.int32(0), LANES))
    store(state.limits, (), start)
    store(state.slack, (), lengths * _SLACK + _TINY)
    for rank in range(lists.nearest.shape[1]):
        store(lists.nearest, (group, rank), start)


@inlined
def admit(
    lists: Shortlists,
    group: int,
    rows: Vector,
    run: Run,
    limits: Vector,
    stretch: np.float32,
    eager: bool,
) -> Vector:
    """List a run of rows if one is within the limits, and return the new limits.

    While that is hard to foresee, it is quicker to be `eager` and do the work anyway.
    So a list needs room for one run more.
    """
    a, b, c, d = run
    kth = minimum(minimum(a, b), minimum(c, d))
    near = bits(kth < limits) != 0
    if not (near | eager):
        return limits
    state = lists.groups[group]
    entry = np.intp(state.n_listed)
    state.n_listed = entry + RUN * near
    store(lists.rows, (group, entry), rows)
    for i in range(RUN):
        store(lists.distances, (group, entry + i), run[i])
    if lists.nearest.shape[1] > 1:
        kth = _merge(lists.nearest, group, run)
    return minimum(limits, kth * stretch + load(state.slack, (), LANES))


@inlined
def _merge(nearest: Array, group: int, run: Run) -> Vector:
    """Merge a run into the k least distances, and return the k-th."""
    a, b, c, d = run
    a, b, c, d = minimum(a, b), maximum(a, b), minimum(c, d), maximum(c, d)
    a, c, b, d = minimum(a, c), maximum(a, c), minimum(b, d), maximum(b, d)
    b, c = minimum(b, c), maximum(b, c)
    # The r-th of two sorted lists is the least, over the ways to take r from both, of
    # the largest one taken.
    one = new = spread(-FAR, LANES)
    two = three = four = spread(FAR, LANES)
    for rank in range(nearest.shape[1]):
        old = load(nearest, (group, rank), LANES)
        few = minimum(maximum(one, a), maximum(two, b))
        many = minimum(maximum(three, c), maximum(four, d))
        new = minimum(minimum(old, few), many)
        store(nearest, (group, rank), new)
        one, two, three, four = old, one, two, three
    return new


@inlined
def judge(lists: Shortlists, group: int, likely: Vector, ballot: Ballot) -> Index:
    """Find each lane's winner, where it does not matter which rows are nearest.

    Mark the entries that are within some limit, and return their number.
    """
    state, n_marked = lists.groups[group], np.uintp(0)
    total = others = highest = spread(np.int32(0), LANES)
    lowest, limits = spread(_NO_CLASS, LANES), load(state.limits, (), LANES)
    for entry in range(state.n_listed):
        label = ballot.labels[lists.rows[group, entry]]
        near = load(lists.distances, (group, entry), LANES) < limits
        rival = near & (likely != label)
        total, others = where(near, total + 1, total), where(rival, others + 1, others)
        lowest = where(rival, minimum(lowest, label), lowest)
        highest = where(rival, maximum(highest, label), highest)
        lists.marks[n_marked] = entry
        n_marked += np.uintp(bits(near) != 0)
    # A majority survives rivals in under half the places, and a whole share none.
    places = ballot.k if ballot.majority else 1
    beaten = ((total - others) * 2 < places) & (lowest == highest)
    winners = where(others * 2 < places, likely, where(beaten, lowest, -1))
    store(state.winners, (), where(load(state.n_piled, (), LANES) > 0, -1, winners))
    return n_marked
