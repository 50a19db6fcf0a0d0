"""Tallying a fold's queries by descending a tree, with a subset in each lane."""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.vectors import (
    Vector,
    bits,
    greatest,
    load,
    lowest_bit,
    maximum,
    spread,
    store,
    where,
)
from sdsel.engines.neighbors.layout import (
    ADD,
    BATCH,
    FAR,
    LANES,
    LEAF,
    POSITIONS,
    PREFIX,
    REMOVE,
    RUN,
    ZERO,
    Ballot,
    Index,
    Lanes,
    Piles,
    Points,
    Record,
    Shortlists,
    Sieve,
    Tree,
)
from sdsel.engines.neighbors.piles import bisect, walk
from sdsel.engines.neighbors.points import rough
from sdsel.engines.neighbors.shortlists import admit, judge, start_list, stretch_for
from sdsel.engines.neighbors.sieve import (
    SORTED_WITHIN,
    measure_leaf,
    next_leaf,
    pass_rows,
    sort_rows,
)
from sdsel.engines.neighbors.votes import (
    Lane,
    call_voters,
    exact_distance,
    record,
    vote,
)

#: Rows wait until there are this many for each group, or k, to spread a group's cost.
_PATIENCE = 8
#: The guess at a reach follows the queries' so that it is seldom too short.
_WIDEN, _NARROW = np.float32(1.3), np.float32(0.95)


@kernel
def vote_in_tree(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    ballot: Ballot,
    first: int,
    last: int,
    sieve: Sieve,
    lists: Shortlists,
) -> None:
    """Tally some queries, in tree order.

    The sooner the nearest rows come, the fewer others pass. So a first round takes
    the rows within a guess at the reach, and a second one any that are left.
    """
    removing, stretch = lanes.mode == REMOVE, stretch_for(len(tree.columns))
    patience = min(len(lists.groups) * max(ballot.k, _PATIENCE), BATCH - LEAF)
    guess, tray = FAR, sieve.tray
    for position in range(first, last):
        query = tree.queries[np.uintp(position)]
        own = np.intp(query.row) if ballot.leave_one_out else -1
        _start_query(points, tree, lanes, query.row, sieve, lists)
        low, high, reach, n_waiting, leaf = ZERO, guess, FAR, 0, -1
        while low < reach:
            bound = min(high, reach)
            # Rounding must not hide a box from the round that its rows belong to.
            leaf = next_leaf(
                tree, sieve.query, removing, bound * stretch, sieve.gaps, leaf
            )
            due = leaf < 0
            if due:
                low, high = high, FAR
            else:
                shared = measure_leaf(tree.leaves, leaf, sieve.query, removing, tray)
                mask = bits((low <= shared) & (shared < bound))
                if not mask:
                    continue
                start = tree.starts[np.uintp(leaf)]
                stop = tree.starts[np.uintp(leaf + 1)]
                due = stop - start > LEAF
                if due:
                    label = query.truth if own >= 0 and start <= position < stop else -1
                    _search_pile(
                        points, tree, lanes, piles, leaf, query.row, label, sieve, lists
                    )
                else:
                    mask &= bits(load(POSITIONS, (), LEAF) < stop - start)
                    n_waiting = pass_rows(tree.rows, start, mask, own, tray, n_waiting)
            if due or n_waiting >= patience:
                sort_rows(tray, n_waiting)
                if lanes.mode == PREFIX:
                    _extend_prefixes(points, tree, lanes, query.row, sieve, n_waiting)
                reach = _measure_lanes(
                    lanes, query.row, stretch, sieve, n_waiting, lists
                )
                n_waiting = 0
        if reach < guess < FAR:
            guess *= _NARROW
        else:
            guess = np.sqrt(min(guess, reach)) * np.sqrt(reach) * _WIDEN
        _decide(points, tree, lanes, ballot, query, sieve, lists)


@inlined
def _start_query(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    query: Index,
    sieve: Sieve,
    lists: Shortlists,
) -> None:
    length = ZERO
    for j in range(len(tree.columns)):
        value = rough(points.rough_queries, query, tree.columns[j])
        length += value * value
        if j < tree.n_shared:
            sieve.query[j] = value
    for group in range(len(lists.groups)):
        lengths = spread(length, LANES)
        if lanes.mode == ADD:
            values = load(lanes.rough_queries, (group, query), LANES)
            lengths += values * values
        start_list(
            lists, group, load(lanes.items, (group * LANES,), LANES) > -1, lengths
        )


@inlined
def _extend_prefixes(
    points: Points, tree: Tree, lanes: Lanes, query: Index, sieve: Sieve, count: int
) -> None:
    """Sum each waiting row's terms beyond the shared columns, for each prefix."""
    for i in range(count):
        row, total, lane = np.uintp(sieve.tray.rows[1, i]), ZERO, 1
        for j in range(tree.n_shared, len(tree.columns)):
            column = tree.columns[np.uintp(j)]
            gap = rough(points.rough_train, row, column) - rough(
                points.rough_queries, query, column
            )
            total += gap * gap
            sieve.extras[np.uintp(lane // LANES), i, np.uintp(lane % LANES)] = total
            lane += j + 1 == lanes.items[np.uintp(lane)]


@inlined
def _measure_lanes(
    lanes: Lanes,
    query: Index,
    stretch: np.float32,
    sieve: Sieve,
    count: int,
    lists: Shortlists,
) -> np.float32:
    """Offer each group the waiting rows up to its own reach. Return the widest."""
    widest, tray = spread(ZERO, LANES), sieve.tray
    for group in range(len(lists.groups)):
        limits, i = load(lists.groups[group].limits, (), LANES), 0
        values = load(lanes.rough_queries, (group, query), LANES)
        while i < count and bits(limits > tray.shared[1, np.uintp(i)] * SORTED_WITHIN):
            run = (
                _distances(lanes, group, values, sieve, np.uintp(i)),
                _distances(lanes, group, values, sieve, np.uintp(i + 1)),
                _distances(lanes, group, values, sieve, np.uintp(i + 2)),
                _distances(lanes, group, values, sieve, np.uintp(i + 3)),
            )
            limits = admit(
                lists, group, load(tray.rows, (1, i), RUN), run, limits, stretch, False
            )
            i += RUN
        store(lists.groups[group].limits, (), limits)
        widest = maximum(widest, limits)
    reach: np.float32 = greatest(widest)
    return reach


@inlined
def _distances(
    lanes: Lanes, group: int, values: Vector, sieve: Sieve, i: Index
) -> Vector:
    """Return a waiting row's distances in a group's lanes."""
    shared, spared = sieve.tray.shared[1, i], sieve.tray.spared[1, i]
    if lanes.mode == PREFIX:
        return shared + load(sieve.extras, (group, i), LANES)
    gap = load(lanes.rough_train, (group, sieve.tray.rows[1, i]), LANES) - values
    if lanes.mode == REMOVE:  # swap the lane's term for the spared one
        return shared + (spared - gap) * (spared + gap)
    return shared + gap * gap


@inlined
def _describe(tree: Tree, lanes: Lanes, lane: Index, query: Index) -> Lane:
    item = np.intp(lanes.items[np.uintp(lane)])
    return tree.columns, lanes.mode, item, query, int(np.intp(query))


@inlined
def _search_pile(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    piles: Piles,
    leaf: int,
    query: Index,
    own_label: int,
    sieve: Sieve,
    lists: Shortlists,
) -> None:
    """Note the voters of a pile that may be among each lane's nearest."""
    start, k = tree.starts[leaf], lists.nearest.shape[1]
    row, stretch = tree.rows[start], stretch_for(len(tree.columns))
    for lane in range(len(lanes.items)):
        item = np.intp(lanes.items[lane])
        state, place = lists.groups[lane // LANES], lane % LANES
        if item < 0:
            continue
        offset = exact_distance(
            points, _describe(tree, lanes, lane, query), row, lists.sums
        )
        limit = state.limits[place] / points.scale
        if offset > limit:
            continue
        value = points.queries[query, np.uintp(item)] if lanes.mode == ADD else 0.0
        source = np.uintp(lane * (lanes.mode == ADD))
        line = piles.voters, source, start, piles.stops[source, leaf]
        count = np.uintp(state.n_piled[place])
        state.n_piled[place], limit = walk(
            line,
            bisect(line, value),
            value,
            offset,
            limit,
            k,
            own_label,
            sieve.piled[lane],
            count,
        )
        limit = np.float32(limit * points.scale) * stretch + state.slack[place]
        state.limits[place] = min(state.limits[place], limit)


@inlined
def _decide(
    points: Points,
    tree: Tree,
    lanes: Lanes,
    ballot: Ballot,
    query: Record,
    sieve: Sieve,
    lists: Shortlists,
) -> None:
    """Let the listed rows and the piles' voters of each lane vote."""
    likely = spread(query.truth, LANES)
    for group in range(len(lists.groups)):
        n_marked = judge(lists, group, likely, ballot)
        state, first = lists.groups[group], group * LANES
        active = load(lanes.items, (first,), LANES) > -1
        winners = load(state.winners, (), LANES)
        clear, doubtful = bits(active & (winners > -1)), bits(active & (winners < 0))
        while clear:
            winner = state.winners[lowest_bit(clear)]
            slot = query.slot + (ballot.counting & (winner == query.truth))
            wins, cell = winners == winner, (slot, winner, first)
            votes = load(ballot.tally, cell, LANES)
            store(ballot.tally, cell, where(wins, votes + ballot.whole, votes))
            clear &= ~bits(wins)
        while doubtful:
            place = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            lane, count = np.uintp(first) + place, np.uintp(state.n_piled[place])
            for i in range(count):
                ballot.voters[i] = sieve.piled[lane, i]
            described = _describe(tree, lanes, np.intp(lane), query.row)
            count = call_voters(
                points, described, lists, group, place, n_marked, ballot, count
            )
            record(ballot, vote(ballot, count), query, lane)
