"""Tallying a table of subsets by measuring every row, with a query in each lane."""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.limits import aligned
from sdsel.core.types import Array
from sdsel.core.vectors import Vector, absolute, bits, load, spread, store
from sdsel.engines.neighbors.consensus import Consensus, find_consensus
from sdsel.engines.neighbors.layout import (
    FAR,
    LANES,
    POSITIONS,
    PREFIX,
    RUN,
    ZERO,
    Ballot,
    Index,
    Points,
    Shortlists,
)
from sdsel.engines.neighbors.points import tile
from sdsel.engines.neighbors.shortlists import (
    Run,
    admit,
    judge,
    rounding_for,
    start_list,
    stretch_for,
)
from sdsel.engines.neighbors.votes import call_voters, record, vote

#: Two runs under way keep the processor busy while each waits for its last term.
_TILE = 2 * RUN
#: The distances that a scan starts from: in no columns, or in the consensus.
_BLANK, _COMMON = range(2)
#: The tiles at the start of a scan, where many a row is some lane's nearest so far.
_EAGER_TILES = 128
#: With this many rows within a group's limits, a tree and its piles are quicker.
_CROWD = 256
#: Rounding that may reach this share of a limit is worth a scan without it.
_BLURRED = np.float32(1 / 64)

#: The distances of a tile of rows.
Sums = tuple[Run, Run]


class Tiles(NamedTuple):
    """A fold in tiles: two runs of training rows each, or a group of queries."""

    n_rows: int
    rows: Array
    #: (tile, column, row), and each column's largest magnitude.
    rough_rows: Array
    extents: Array
    queries: Array
    rough_queries: Array
    #: (tile, lane).
    truth: Array

    @classmethod
    def of(cls, points: Points, rows: Array, queries: Array) -> Self:
        """Tile a fold."""
        tiled, rough_rows = tile(points.rough_train, rows, _TILE)
        extents = abs(rough_rows).max(axis=0).max(axis=1)
        _, rough_queries = tile(points.rough_queries, queries["row"], LANES)
        truth = np.resize(queries["truth"], (len(rough_queries), LANES))
        tiled = tiled.astype(np.uint32)
        return cls(len(rows), tiled, rough_rows, extents, queries, rough_queries, truth)

    def allocate_starts(self) -> Array:
        """Make room for one group's starting distances, (start, row, lane)."""
        return aligned((2, self.rows.size, LANES))


@kernel
def vote_by_scanning(
    points: Points,
    tiles: Tiles,
    table: Array,
    sizes: Array,
    consensus: Consensus,
    starts: Array,
    ballot: Ballot,
    lists: Shortlists,
    crowded: Array,
) -> None:
    """Tally every query in each subset of a table.

    Give up on a subset, and mark it `crowded`, if so many rows tie that they pile up.
    """
    common = consensus.columns[: find_consensus(table, sizes, consensus)]
    for group in range(len(tiles.truth)):
        _lay_starts(tiles, group, common, ballot.leave_one_out, starts)
        for subset in range(len(table)):
            if crowded[subset]:
                continue
            members, ends = table[subset, : sizes[subset]], consensus.ends[subset]
            removed = consensus.changes[subset, : ends.removed]
            added = consensus.changes[subset, ends.removed : ends.added]
            start, afresh = starts[_COMMON], ends.added >= len(members)
            while True:
                if afresh:
                    start, removed, added = starts[_BLANK], members[:0], members
                stretch, blur = _start_list(tiles, group, members, removed, lists)
                _scan(tiles, group, start, removed, added, stretch, lists)
                n_marked = judge(lists, 0, load(tiles.truth, (group,), LANES), ballot)
                if afresh or not _is_blurred(lists, blur):
                    break
                afresh = True
            crowded[subset] = n_marked > _CROWD + LANES * ballot.k
            if not crowded[subset]:
                _decide(points, tiles, group, members, subset, n_marked, ballot, lists)


@inlined
def _lay_starts(
    tiles: Tiles, group: int, common: Array, leave_one_out: bool, starts: Array
) -> None:
    """Start the rows that fill the last tile, and a query's own, infinitely far."""
    blank, first = starts[_BLANK], group * LANES
    for row in range(len(blank)):
        store(blank, (row,), spread(ZERO if row < tiles.n_rows else FAR, LANES))
    if leave_one_out:
        for row in range(first, min(first + LANES, tiles.n_rows)):
            blank[row, row - first] = FAR
    for at in range(len(tiles.rows)):
        sums = _add_columns(_load_tile(blank, at), tiles, group, at, common, 1)
        for i in range(RUN):
            store(starts, (_COMMON, at * _TILE + i), sums[0][i])
            store(starts, (_COMMON, at * _TILE + RUN + i), sums[1][i])


@inlined
def _start_list(
    tiles: Tiles, group: int, members: Array, removed: Array, lists: Shortlists
) -> tuple[np.float32, Vector]:
    """Empty the list, and return its stretch and *blur*.

    Taking terms away leaves their rounding behind. The blur bounds that for any row,
    and is part of the slack.
    """
    lengths = most_removed = spread(ZERO, LANES)
    for j in range(len(members)):
        values = load(tiles.rough_queries, (group, members[j]), LANES)
        lengths += values * values
    for j in range(len(removed)):
        gap = absolute(load(tiles.rough_queries, (group, removed[j]), LANES))
        gap += tiles.extents[np.uintp(removed[j])]
        most_removed += gap * gap
    active = load(POSITIONS, (0,), LANES) < len(tiles.queries) - group * LANES
    start_list(lists, 0, active, lengths)
    n_terms, slack = len(members) + 2 * len(removed), lists.groups[0].slack
    blur = most_removed * rounding_for(n_terms)
    store(slack, (), load(slack, (), LANES) + blur)
    return stretch_for(n_terms), blur


@inlined
def _is_blurred(lists: Shortlists, blur: Vector) -> bool:
    """Tell whether the blur may be why some lane has no winner."""
    state = lists.groups[0]
    wide = blur > load(state.limits, (), LANES) * _BLURRED
    return bool(bits(wide & (load(state.winners, (), LANES) < 0)))


@inlined
def _scan(
    tiles: Tiles,
    group: int,
    start: Array,
    removed: Array,
    added: Array,
    stretch: np.float32,
    lists: Shortlists,
) -> None:
    """Offer every row to one group of queries."""
    limits = load(lists.groups[0].limits, (), LANES)
    for at in range(len(tiles.rows)):
        sums = _add_columns(_load_tile(start, at), tiles, group, at, removed, -1)
        first, second = _add_columns(sums, tiles, group, at, added, 1)
        eager = at < _EAGER_TILES
        limits = admit(
            lists, 0, load(tiles.rows, (at, 0), RUN), first, limits, stretch, eager
        )
        limits = admit(
            lists, 0, load(tiles.rows, (at, RUN), RUN), second, limits, stretch, eager
        )
    store(lists.groups[0].limits, (), limits)


@inlined
def _load_tile(distances: Array, at: int) -> Sums:
    return _load_run(distances, at * _TILE), _load_run(distances, at * _TILE + RUN)


@inlined
def _load_run(distances: Array, row: int) -> Run:
    a, b = load(distances, (row,), LANES), load(distances, (row + 1,), LANES)
    return a, b, load(distances, (row + 2,), LANES), load(distances, (row + 3,), LANES)


@inlined
def _add_columns(
    sums: Sums, tiles: Tiles, group: int, at: int, columns: Array, sign: int
) -> Sums:
    first, second = sums
    for j in range(len(columns)):
        values = load(tiles.rough_queries, (group, columns[j]), LANES)
        rows = tiles.rough_rows[at, np.uintp(columns[j])]
        first = _add_terms(first, values, rows, 0, np.float32(sign))
        second = _add_terms(second, values, rows, RUN, np.float32(sign))
    return first, second


@inlined
def _add_terms(run: Run, values: Vector, rows: Array, i: int, sign: np.float32) -> Run:
    a, b = values - rows[i], values - rows[i + 1]
    c, d = values - rows[i + 2], values - rows[i + 3]
    return (
        run[0] + sign * a * a,
        run[1] + sign * b * b,
        run[2] + sign * c * c,
        run[3] + sign * d * d,
    )


@inlined
def _decide(
    points: Points,
    tiles: Tiles,
    group: int,
    members: Array,
    subset: int,
    n_marked: Index,
    ballot: Ballot,
    lists: Shortlists,
) -> None:
    """Tally each lane's winner, or else let its listed rows vote."""
    n_queries = len(tiles.queries)
    for lane in range(min(LANES, n_queries - group * LANES)):
        query = tiles.queries[group * LANES + lane]
        winner = lists.groups[0].winners[lane]
        if winner >= 0:
            slot = query.slot + (ballot.counting & (winner == query.truth))
            ballot.tally[slot, np.uintp(winner), subset] += ballot.whole
            continue
        search = subset * n_queries + group * LANES + lane
        described = members, PREFIX, len(members), query.row, search
        count = call_voters(
            points, described, lists, 0, lane, n_marked, ballot, np.uintp(0)
        )
        record(ballot, vote(ballot, count), query, subset)
