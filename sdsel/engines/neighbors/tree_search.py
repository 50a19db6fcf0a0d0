"""Finding each query's neighbours in a k-d tree, with a subset in each lane."""

import threading
from typing import NamedTuple

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array, Index, Record
from sdsel.engines.neighbors import duplicates, exact, pruning, voting
from sdsel.engines.neighbors.exact import ADD, PREFIX, REMOVE
from sdsel.engines.neighbors.kd_tree import BRANCH, LEAF, Tree
from sdsel.engines.neighbors.lanes import (
    Lanes,
    measure_lanes,
    start_lanes,
    sum_prefixes,
)
from sdsel.engines.neighbors.near_rows import NearRows
from sdsel.engines.neighbors.points import FAR, POSITIONS, WIDTH, ZERO
from sdsel.engines.neighbors.voting import VOTER, Poll, Votes
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import bits, load, lowest_bit, spread

#: The terms that take a fraction of a second, in float32 and in float64.
TASK_TERMS, _EXACT_TERMS = 10_000_000_000, 50_000_000
#: Rows wait until there are this many for each vector, or k, to spread a vector's cost.
_ROWS_PER_VECTOR = 8
#: The guess at a radius follows the queries' so that it is seldom too short.
_WIDEN, _NARROW = np.float32(1.3), np.float32(0.95)


class _Workspace(NamedTuple):
    """All that one thread reads and writes while it searches a tree."""

    tree: Tree
    lanes: Lanes
    near: NearRows
    votes: Votes
    lists: duplicates.SortedRows
    #: The voters from duplicate leaves, (lane, voter).
    found: Array
    #: Room for the query's values, for `next_leaf` and for waiting rows.
    query: Array
    gaps: Array
    buffer: Record


def _allocate(
    tree: Tree, lanes: Lanes, votes: Votes, lists: duplicates.SortedRows
) -> _Workspace:
    n_vectors = len(lanes.items) // WIDTH
    near = NearRows.allocate(n_vectors, len(tree.rows), votes.poll.k)
    found = np.empty((len(lanes.items), lists.voters.shape[1]), VOTER)
    n_blocks = 1 + len(tree.boxes) - count_blocks(len(tree.leaves), BRANCH)
    query, gaps = np.empty(len(tree.columns), np.float32), aligned((n_blocks, BRANCH))
    lanes = lanes._replace(prefixes=lanes.prefixes.copy())
    buffer = aligned((1,), pruning.BUFFER)[0]
    return _Workspace(tree, lanes, near, votes, lists, found, query, gaps, buffer)


def search_tree(
    poll: Poll, tree: Tree, mode: int, items: Array, scheduler: Scheduler
) -> Array:
    """Return the totals of the subsets that some items make from a tree's columns."""
    lanes = Lanes.of(poll.points, mode, items)
    lists = duplicates.sort_duplicate_leaves(poll, tree, lanes)
    totals, lock = poll.new_totals(len(items)), threading.Lock()

    def run(part: slice) -> None:
        # Counts add up over the queries, so each task needs its own.
        own = poll.new_totals(len(items)) if poll.counting else totals
        work = _allocate(tree, lanes, Votes.allocate(poll, own), lists)
        position, most = part.start, _EXACT_TERMS // (len(tree.columns) + 8)
        while (position := _search(work, position, part.stop, most)) < part.stop:
            scheduler.budget.check()
        if poll.counting:
            with lock:
                np.add(totals, own, out=totals)

    worst = len(tree.rows) * (3 * len(tree.columns) + 4 * len(lanes.items))
    seconds = poll.seconds(len(items))
    parts = scheduler.divide(len(tree.queries), seconds, most=TASK_TERMS // worst + 1)
    scheduler.map(run, parts, seconds)
    return totals


@kernel
def _search(work: _Workspace, first: int, stop: int, most_voters: int) -> int:
    """Count some queries' votes. Pause after `most_voters`, and return where."""
    guess, n_voters = FAR, np.uintp(0)
    for position in range(first, stop):
        radius = _list_near_rows(work, position, guess)
        if radius < guess < FAR:
            guess *= _NARROW
        else:
            guess = np.sqrt(min(guess, radius)) * np.sqrt(radius) * _WIDEN
        n_voters += _count_votes(work, work.tree.queries[np.uintp(position)])
        if n_voters > most_voters:
            return position + 1
    return stop


@inlined
def _list_near_rows(work: _Workspace, position: int, guess: np.float32) -> np.float32:
    """Offer the lanes every row within the radius, and return where that ends.

    The sooner the nearest rows come, the fewer others pass. So a first round takes
    the rows within a `guess` at the radius, and a second one any that are left.
    """
    tree, lanes, near, votes, _, _, query, gaps, buffer = work
    row, poll = tree.queries[np.uintp(position)].row, votes.poll
    own = np.intp(row) if poll.leave_one_out else -1
    removing = lanes.mode == REMOVE
    enough = len(near.states) * max(poll.k, _ROWS_PER_VECTOR)
    start_lanes(poll.points, tree, lanes, row, query, near)
    factor = near.states[0].factor
    low, high, radius, count, leaf = ZERO, guess, FAR, 0, -1
    while low < radius:
        bound = min(high, radius)
        # Rounding must not hide a box from the round that its rows belong to.
        leaf = pruning.next_leaf(tree, query, removing, bound * factor, gaps, leaf)
        due = leaf < 0
        if due:
            low, high = high, FAR
        else:
            shared = pruning.measure_leaf(tree, leaf, query, removing, buffer)
            mask = bits((low <= shared) & (shared < bound))
            if not mask:
                continue
            start, stop = tree.starts[np.uintp(leaf)], tree.starts[np.uintp(leaf + 1)]
            due = stop - start > LEAF
            if due:
                _search_duplicate_leaf(work, leaf, position)
            else:
                mask &= bits(load(POSITIONS, (), LEAF) < stop - start)
                count = pruning.buffer_rows(tree.rows, start, mask, own, buffer, count)
        if due or count >= min(enough, pruning.BUFFER_ROWS - LEAF):
            pruning.sort_rows(buffer, count)
            if lanes.mode == PREFIX:
                rows = buffer.rows[1, :count]
                sum_prefixes(poll.points, rows, tree, lanes, query)
            radius = measure_lanes(lanes, row, buffer, count, near)
            count = 0
    return radius


@inlined
def _describe(tree: Tree, lanes: Lanes, lane: Index, row: Index) -> exact.Lane:
    item = np.intp(lanes.items[np.uintp(lane)])
    return tree.columns, lanes.mode, item, row, int(np.intp(row))


@inlined
def _search_duplicate_leaf(work: _Workspace, leaf: int, position: int) -> None:
    """Note the leaf's voters that may be among each lane's nearest."""
    tree, lanes, near, votes, lists = work[:5]
    points, k, query = votes.poll.points, votes.poll.k, tree.queries[position]
    start, adding = tree.starts[leaf], lanes.mode == ADD
    # When they are the same rows, the queries are sorted as the training rows are.
    inside = votes.poll.leave_one_out and start <= position < tree.starts[leaf + 1]
    row, own_label = tree.rows[start], query.truth if inside else -1
    for lane in range(len(lanes.items)):
        item, state, place = lanes.items[lane], near.states[lane // WIDTH], lane % WIDTH
        if item < 0:
            continue
        described = _describe(tree, lanes, lane, query.row)
        offset = exact.distance_before_adding(points, described, row, votes.sums)
        limit = state.limits[place] / points.scale
        if offset > limit:
            continue
        value = points.queries[query.row, np.uintp(item)] if adding else 0.0
        target = value, adding & (item >= points.n_numeric), offset, own_label
        voters = lists.voters[lane * adding, start : lists.stops[lane * adding, leaf]]
        found = work.found[lane, state.n_duplicates[place] :]
        right = duplicates.bisect(voters, value)
        count, limit = duplicates.walk(voters, right, target, limit, k, found)
        state.n_duplicates[place] += count
        limit = np.float32(limit * points.scale) * state.factor + state.margins[place]
        state.limits[place] = min(state.limits[place], limit)


@inlined
def _count_votes(work: _Workspace, query: Record) -> Index:
    """Record each lane's clear winner, or else let it vote. Return how many voted."""
    tree, lanes, near, votes = work[:4]
    n_voters = np.uintp(0)
    for vector in range(len(near.states)):
        voting.find_clear_winners(near, vector, spread(query.truth, WIDTH), votes)
        state, first = near.states[vector], np.uintp(vector * WIDTH)
        active = bits(load(lanes.items, (first,), WIDTH) > -1)
        clear = active & bits(load(state.winners, (), WIDTH) > -1)
        doubtful = active & ~clear
        while clear:
            place, clear = lowest_bit(clear), clear & clear - 1
            subset, winner = lanes.subsets[first + place], state.winners[place]
            voting.record(votes, query, subset, winner, votes.poll.unit)
        while doubtful:
            place, doubtful = lowest_bit(doubtful), doubtful & doubtful - 1
            for i in range(state.n_duplicates[place]):
                votes.voters[i] = work.found[first + place, i]
            lane = _describe(tree, lanes, np.intp(first + place), query.row)
            count = voting.add_listed_voters(lane, near, vector, place, votes)
            subset, n_voters = lanes.subsets[first + place], n_voters + count
            voting.record_shares(votes, query, subset, voting.vote(votes, count))
    return n_voters
