"""Tallying unrelated subsets by measuring every row, with a query in each lane."""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.types import Array
from sdsel.core.vectors import load, spread, store, where
from sdsel.engines.neighbors.layout import (
    FAR,
    LANES,
    PILE,
    POSITIONS,
    PREFIX,
    RUN,
    ZERO,
    Ballot,
    Points,
    Shortlists,
)
from sdsel.engines.neighbors.points import tile
from sdsel.engines.neighbors.shortlists import (
    Run,
    admit,
    judge,
    start_list,
    stretch_for,
)
from sdsel.engines.neighbors.votes import call_voters, record, vote


class Tiles(NamedTuple):
    """A fold in tiles: a run of training rows each, or a group of queries."""

    rows: Array
    #: (tile, column, row).
    rough_rows: Array
    queries: Array
    rough_queries: Array
    #: (tile, lane).
    truth: Array

    @classmethod
    def of(cls, points: Points, rows: Array, queries: Array) -> Self:
        """Tile a fold. The rows that fill the last tile are infinitely far."""
        tiled, rough_rows = tile(points.rough_train, rows, RUN)
        rough_rows[-1, :, (len(rows) - 1) % RUN + 1 :] = FAR
        _, rough_queries = tile(points.rough_queries, queries["row"], LANES)
        truth = np.resize(queries["truth"], (len(rough_queries), LANES))
        return cls(tiled.astype(np.uint32), rough_rows, queries, rough_queries, truth)


@kernel
def vote_by_scanning(
    points: Points,
    tiles: Tiles,
    table: Array,
    sizes: Array,
    ballot: Ballot,
    lists: Shortlists,
    crowded: Array,
) -> None:
    """Tally every query in each subset of a table.

    Give up on a subset, and mark it `crowded`, if so many rows tie that they pile up.
    """
    n_queries = len(tiles.queries)
    for subset in range(len(table)):
        columns, size = table[subset], sizes[subset]
        for group in range(len(tiles.truth)):
            _scan(tiles, group, columns, size, ballot.leave_one_out, lists)
            n_marked = judge(lists, 0, load(tiles.truth, (group,), LANES), ballot)
            crowded[subset] = n_marked > PILE + LANES * ballot.k
            if crowded[subset]:
                break
            for lane in range(min(LANES, n_queries - group * LANES)):
                query = tiles.queries[group * LANES + lane]
                winner = lists.groups[0].winners[lane]
                if winner >= 0:
                    ballot.tally[query.slot, np.uintp(winner), subset] += ballot.whole
                    continue
                search = subset * n_queries + group * LANES + lane
                described = columns, PREFIX, size, query.row, search
                count = call_voters(
                    points, described, lists, 0, lane, n_marked, ballot, np.uintp(0)
                )
                record(ballot, vote(ballot, count), query.slot, subset)


@inlined
def _scan(
    tiles: Tiles,
    group: int,
    columns: Array,
    size: int,
    leave_one_out: bool,
    lists: Shortlists,
) -> None:
    """Offer every row to one group of queries."""
    zeros = lengths = spread(ZERO, LANES)
    stretch = stretch_for(size)
    positions = load(POSITIONS, (0,), LANES) + group * LANES
    for j in range(size):
        values = load(tiles.rough_queries, (group, columns[j]), LANES)
        lengths += values * values
    start_list(lists, 0, positions < len(tiles.queries), lengths)
    limits = load(lists.groups[0].limits, (), LANES)
    for run in range(len(tiles.rows)):
        # Two sets of sums keep the processor busy while each waits for its last term.
        even = odd = zeros, zeros, zeros, zeros
        if size % 2:
            even = _add_terms(even, tiles, group, run, columns[0])
        for j in range(size % 2, size, 2):
            even = _add_terms(even, tiles, group, run, columns[np.uintp(j)])
            odd = _add_terms(odd, tiles, group, run, columns[np.uintp(j + 1)])
        a = even[0] + odd[0]
        b = even[1] + odd[1]
        c = even[2] + odd[2]
        d = even[3] + odd[3]
        if leave_one_out:
            own = positions - RUN * run
            a, b = where(own == 0, FAR, a), where(own == 1, FAR, b)
            c, d = where(own == 2, FAR, c), where(own == 3, FAR, d)
        limits = admit(
            lists, 0, load(tiles.rows, (run,), RUN), (a, b, c, d), limits, stretch
        )
    store(lists.groups[0].limits, (), limits)


@inlined
def _add_terms(sums: Run, tiles: Tiles, group: int, run: int, column: int) -> Run:
    values, at = load(tiles.rough_queries, (group, column), LANES), np.uintp(column)
    a, b = values - tiles.rough_rows[run, at, 0], values - tiles.rough_rows[run, at, 1]
    c, d = values - tiles.rough_rows[run, at, 2], values - tiles.rough_rows[run, at, 3]
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d
