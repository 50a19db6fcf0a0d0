"""Measuring every row in each of some unrelated subsets, with a query in each lane."""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.neighbors import near_rows, voting
from sdsel.engines.neighbors.common_columns import Differences
from sdsel.engines.neighbors.exact import PREFIX
from sdsel.engines.neighbors.near_rows import RUN, NearRows, Run, offer
from sdsel.engines.neighbors.points import FAR, POSITIONS, WIDTH, ZERO
from sdsel.engines.neighbors.voting import Poll, Votes
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import Vector, absolute, bits, load, spread, store, where

#: Two runs under way keep the processor busy while each waits for its last term.
_TILE = 2 * RUN
#: The distances that a subset starts from: in no columns, or in the common ones.
_BLANK, _COMMON = range(2)
#: In the first tiles, many a row is some lane's nearest so far.
_BRANCHLESS_TILES = 128
#: With this many rows within the limits, a tree and its duplicate leaves are quicker.
_MANY_TIES = 256
#: Cancellation that may reach this share of a limit is worth a pass without it.
_MUCH_CANCELLATION = np.float32(1 / 64)

#: The distances of a tile of rows.
Sums = tuple[Run, Run]
#: The columns that a subset removes from the common ones, and those that it adds.
Changes = tuple[Array, Array]


class Tiles(NamedTuple):
    """A split in tiles: two runs of training rows each, or a vector of queries."""

    n_rows: int
    rows: Array
    #: (tile, column, row), and each column's largest magnitude.
    train32: Array
    extents: Array
    n_queries: int
    queries32: Array
    #: (tile, lane).
    truth: Array
    n_numeric: int

    @classmethod
    def of(cls, poll: Poll) -> Self:
        """Tile a split."""
        points, rows, queries = poll[:3]
        tiled, train32 = _tile(points.train32, rows, _TILE)
        extents = abs(train32).max(axis=0).max(axis=1)
        _, queries32 = _tile(points.queries32, queries["row"], WIDTH)
        truth = np.resize(queries["truth"], (len(queries32), WIDTH))
        training = len(rows), tiled, train32, extents
        return cls(*training, len(queries), queries32, truth, points.n_numeric)


def _tile(table: Array, rows: Array, size: int) -> tuple[Array, Array]:
    """Return rows in tiles, which the last row fills up, and their values."""
    positions = np.arange(count_blocks(len(rows), size) * size).reshape(-1, size)
    rows = rows.astype(np.uint32).take(positions, mode="clip")
    tiles = aligned((len(rows), len(table), WIDTH, size))
    tiles[:] = table.take(rows, axis=1).transpose(1, 0, 3, 2)
    return rows, tiles.reshape(len(rows), -1, size)


class _Workspace(NamedTuple):
    """All that one thread reads and writes while it measures every row."""

    tiles: Tiles
    near: NearRows
    votes: Votes
    #: The distances that one vector's subsets start from, (start, row, lane).
    starts: Array
    differences: Differences


def search_all_rows(
    poll: Poll, tiles: Tiles, table: Array, sizes: Array
) -> tuple[Array, Array]:
    """Return some subsets' totals, and a mask of those given up for their ties."""
    votes = Votes.allocate(poll, poll.new_totals(len(table)))
    near = NearRows.allocate(1, tiles.rows.size, poll.k)
    starts, given_up = aligned((2, tiles.rows.size, WIDTH)), np.zeros(len(table), bool)
    work = _Workspace(tiles, near, votes, starts, Differences.of(table))
    _search(work, table, sizes, given_up)
    return votes.totals, given_up


@kernel
def _search(work: _Workspace, table: Array, sizes: Array, given_up: Array) -> None:
    tiles, near, votes, starts, differences = work
    many = _MANY_TIES + WIDTH * votes.poll.k
    for vector in range(len(tiles.truth)):
        _lay_starts(tiles, vector, differences.common, votes.poll.leave_one_out, starts)
        for subset in range(len(table)):
            if given_up[subset]:
                continue
            members, ends = table[subset, : sizes[subset]], differences.ends[subset]
            removed = differences.changes[subset, : ends[0]]
            added = differences.changes[subset, ends[0] : ends[1]]
            start = _BLANK if ends[1] >= len(members) else _COMMON
            while not _list_near_rows(work, vector, members, start, (removed, added)):
                start = _BLANK
            given_up[subset] = near.states[0].n_within > many
            if not given_up[subset]:
                _count_votes(votes, near, vector, members, subset)


@inlined
def _lay_starts(
    tiles: Tiles, vector: int, common: Array, leave_one_out: bool, starts: Array
) -> None:
    """Start the rows that fill the last tile, and a query's own, infinitely far."""
    blank, first = starts[_BLANK], vector * WIDTH
    for row in range(len(blank)):
        store(blank, (row,), spread(ZERO if row < tiles.n_rows else FAR, WIDTH))
    if leave_one_out:
        for row in range(first, min(first + WIDTH, tiles.n_rows)):
            blank[row, row - first] = FAR
    for at in range(len(tiles.rows)):
        sums = _add_columns(_load_tile(blank, at), tiles, vector, at, common, 1)
        for i in range(RUN):
            store(starts, (_COMMON, at * _TILE + i), sums[0][i])
            store(starts, (_COMMON, at * _TILE + RUN + i), sums[1][i])


@inlined
def _list_near_rows(
    work: _Workspace, vector: int, members: Array, start: int, changes: Changes
) -> bool:
    """Offer every row and find the winners. Fail if cancellation may hide one."""
    tiles, near, state = work.tiles, work.near, work.near.states[0]
    removed, added = (members[:0], members) if start == _BLANK else changes
    cancelled = _start_list(tiles, vector, members, removed, near)
    limits, distances = load(state.limits, (), WIDTH), work.starts[start]
    for at in range(len(tiles.rows)):
        sums = _add_columns(_load_tile(distances, at), tiles, vector, at, removed, -1)
        first, second = _add_columns(sums, tiles, vector, at, added, 1)
        rows, early = load(tiles.rows, (at, 0), RUN), at < _BRANCHLESS_TILES
        limits = offer(near, 0, rows, RUN, first, limits, early)
        rows = load(tiles.rows, (at, RUN), RUN)
        limits = offer(near, 0, rows, RUN, second, limits, early)
    store(state.limits, (), limits)
    voting.find_clear_winners(near, 0, load(tiles.truth, (vector,), WIDTH), work.votes)
    wide = (cancelled > limits * _MUCH_CANCELLATION) | (limits == FAR)
    return start == _BLANK or not bits(wide & (load(state.winners, (), WIDTH) < 0))


@inlined
def _start_list(
    tiles: Tiles, vector: int, members: Array, removed: Array, near: NearRows
) -> Vector:
    """Empty the list, and return a bound on any row's cancellation.

    Taking terms away leaves their rounding behind, so that is part of the margin.
    """
    lengths = most_removed = spread(ZERO, WIDTH)
    for j in range(len(members)):
        values = load(tiles.queries32, (vector, members[j]), WIDTH)
        if members[j] < tiles.n_numeric:
            lengths += values * values
    for j in range(len(removed)):
        gap = absolute(load(tiles.queries32, (vector, removed[j]), WIDTH))
        gap += tiles.extents[np.uintp(removed[j])]
        most_removed += gap * gap if removed[j] < tiles.n_numeric else gap
    active = load(POSITIONS, (), WIDTH) < tiles.n_queries - vector * WIDTH
    n_terms, margins = len(members) + 2 * len(removed), near.states[0].margins
    near_rows.start_list(near, 0, active, lengths, n_terms)
    cancelled = most_removed * near_rows.sum_rounding(n_terms)
    store(margins, (), load(margins, (), WIDTH) + cancelled)
    return cancelled


@inlined
def _load_tile(distances: Array, at: int) -> Sums:
    return _load_run(distances, at * _TILE), _load_run(distances, at * _TILE + RUN)


@inlined
def _load_run(distances: Array, row: int) -> Run:
    a, b = load(distances, (row,), WIDTH), load(distances, (row + 1,), WIDTH)
    return a, b, load(distances, (row + 2,), WIDTH), load(distances, (row + 3,), WIDTH)


@inlined
def _add_columns(
    sums: Sums, tiles: Tiles, vector: int, at: int, columns: Array, sign: int
) -> Sums:
    first, second = sums
    for j in range(len(columns)):
        values = load(tiles.queries32, (vector, columns[j]), WIDTH)
        rows = tiles.train32[at, np.uintp(columns[j])]
        if columns[j] < tiles.n_numeric:
            first = _add_terms(first, values, rows, 0, np.float32(sign))
            second = _add_terms(second, values, rows, RUN, np.float32(sign))
        else:
            first = _add_levels(first, values, rows, 0, np.float32(sign))
            second = _add_levels(second, values, rows, RUN, np.float32(sign))
    return first, second


@inlined
def _add_terms(run: Run, values: Vector, rows: Array, i: int, sign: np.float32) -> Run:
    a, b = values - rows[i], values - rows[i + 1]
    c, d = values - rows[i + 2], values - rows[i + 3]
    a, b, c, d = sign * a * a, sign * b * b, sign * c * c, sign * d * d
    return run[0] + a, run[1] + b, run[2] + c, run[3] + d


@inlined
def _add_levels(run: Run, values: Vector, rows: Array, i: int, sign: np.float32) -> Run:
    """Add the terms of a merged one-hot block."""

    def add(total: Vector, level: np.float32) -> Vector:
        return where(values != level, total + sign * (values + level), total)

    a, b = add(run[0], rows[i]), add(run[1], rows[i + 1])
    return a, b, add(run[2], rows[i + 2]), add(run[3], rows[i + 3])


@inlined
def _count_votes(
    votes: Votes, near: NearRows, vector: int, members: Array, subset: int
) -> None:
    """Record each lane's clear winner, or else let its listed rows vote."""
    queries = votes.poll.queries
    for place in range(min(WIDTH, len(queries) - vector * WIDTH)):
        query, winner = queries[vector * WIDTH + place], near.states[0].winners[place]
        if winner >= 0:
            voting.record(votes, query, subset, winner, votes.poll.unit)
            continue
        key = subset * len(queries) + query.place
        lane = members, PREFIX, len(members), query.row, key
        count = voting.add_listed_voters(lane, near, 0, place, votes)
        voting.record_shares(votes, query, subset, voting.vote(votes, count))
