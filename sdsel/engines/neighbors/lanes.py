"""Completing the shared distances of the waiting rows, with a subset in each lane."""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import count_blocks
from sdsel.core.types import Array, Index, Record
from sdsel.engines.neighbors.exact import ADD, PREFIX, REMOVE
from sdsel.engines.neighbors.kd_tree import Tree
from sdsel.engines.neighbors.near_rows import RUN, NearRows, offer, start_list
from sdsel.engines.neighbors.points import WIDTH, ZERO, Points, term, value32
from sdsel.engines.neighbors.pruning import BUFFER_ROWS
from sdsel.kernels import vectors
from sdsel.kernels.compiled import inlined
from sdsel.kernels.vectors import Vector, bits, load, spread, store, where

#: Copying the lanes' columns pays once they span this many times the vectors needed.
_MOST_SPREAD = 1.5


class Lanes(NamedTuple):
    """The subsets of one pass through a tree."""

    mode: int
    #: Each lane's item, which is -1 in an idle lane, and its subset's number.
    items: Array
    subsets: Array
    #: The lanes' columns. The items from `n_numeric` on are one-hot.
    train32: Array
    queries32: Array
    n_numeric: int
    #: One thread's room for `sum_prefixes`, (vector, waiting row, lane).
    prefixes: Array

    @classmethod
    def of(cls, points: Points, mode: int, items: Array) -> Self:
        """Give each item a lane, which is that of its column if few are then idle."""
        tables = points.train32, points.queries32
        n_vectors, places = count_blocks(len(items), WIDTH), np.arange(len(items))
        first, stop = int(items.min()) // WIDTH, int(items.max()) // WIDTH + 1
        if mode != PREFIX and stop - first <= _MOST_SPREAD * n_vectors:
            n_vectors, places = stop - first, items - first * WIDTH
            tables = tables[0][first:stop], tables[1][first:stop]
        elif mode != PREFIX:
            tables = points.take32(items.astype(np.intp))
        padded = np.full((2, n_vectors * WIDTH), -1, np.int32)
        padded[0, places], padded[1, places] = items, np.arange(len(items))
        room = np.zeros((n_vectors * (mode == PREFIX), BUFFER_ROWS + RUN, WIDTH), "f4")
        return cls(mode, padded[0], padded[1], *tables, points.n_numeric, room)


@inlined
def start_lanes(
    points: Points, tree: Tree, lanes: Lanes, row: Index, query: Array, near: NearRows
) -> None:
    """Copy a row to `query`, and give each lane a margin by its length there."""
    length = largest = ZERO
    for j, column in enumerate(tree.columns):
        query[j] = value32(points.queries32, row, column)
        square = query[j] * query[j] if column < points.n_numeric else ZERO
        length, largest = length + min(square, largest), max(square, largest)
    for vector in range(len(near.states)):
        items = load(lanes.items, (vector * WIDTH,), WIDTH)
        values = load(lanes.queries32, (vector, row), WIDTH)
        squares = where((items > -1) & (items < lanes.n_numeric), values * values, 0)
        rest = spread(largest, WIDTH)
        if lanes.mode == ADD:
            rest += squares
        elif lanes.mode == REMOVE:
            rest -= vectors.minimum(squares, largest)
        start_list(near, vector, items > -1, length + rest, len(query))


@inlined
def sum_prefixes(
    points: Points, rows: Array, tree: Tree, lanes: Lanes, query: Array
) -> None:
    """Sum some rows' terms beyond the shared columns, for each prefix."""
    for i in range(len(rows)):
        total, lane = ZERO, 1
        for j in range(np.uintp(tree.n_shared), np.uintp(len(query))):
            value = value32(points.train32, rows[i], tree.columns[j])
            total += term(value, query[j], tree.columns[j] >= points.n_numeric)
            lanes.prefixes[np.uintp(lane // WIDTH), i, np.uintp(lane % WIDTH)] = total
            lane += np.intp(j) + 1 == lanes.items[np.uintp(lane)]


@inlined
def measure_lanes(
    lanes: Lanes, query: Index, buffer: Record, count: int, near: NearRows
) -> np.float32:
    """Offer each vector the waiting rows within its limits. Return the new radius."""

    def row(vector: int, i: int, mixed: bool) -> Vector:
        return _distances(lanes, vector, query, buffer, np.uintp(i), mixed)

    widest = spread(ZERO, WIDTH)
    for v in range(len(near.states)):
        limits, i = load(near.states[v].limits, (), WIDTH), 0
        mixed = bits(_is_one_hot(lanes, v))
        while i < count and bits(limits > buffer.shared[1, np.uintp(i)]):
            if mixed:  # a constant lets the compiler drop what is not needed
                a, b = row(v, i, True), row(v, i + 1, True)
                run = a, b, row(v, i + 2, True), row(v, i + 3, True)
            else:
                a, b = row(v, i, False), row(v, i + 1, False)
                run = a, b, row(v, i + 2, False), row(v, i + 3, False)
            rows, n_rows = load(buffer.rows, (1, i), RUN), min(count - i, RUN)
            limits, i = offer(near, v, rows, n_rows, run, limits, False), i + RUN
        store(near.states[v].limits, (), limits)
        widest = vectors.maximum(widest, limits)
    radius: np.float32 = vectors.greatest(widest)
    return radius


@inlined
def _is_one_hot(lanes: Lanes, vector: int) -> Vector:
    return load(lanes.items, (vector * WIDTH,), WIDTH) > lanes.n_numeric - 1


@inlined
def _distances(
    lanes: Lanes, vector: int, query: Index, buffer: Record, i: Index, mixed: bool
) -> Vector:
    """Return a waiting row's distances in a vector, which may mix in one-hot lanes."""
    shared, largest = buffer.shared[1, i], buffer.largest[1, i]
    if lanes.mode == PREFIX:
        return shared + load(lanes.prefixes, (vector, i), WIDTH)
    a = load(lanes.train32, (vector, buffer.rows[1, i]), WIDTH)
    b = load(lanes.queries32, (vector, query), WIDTH)
    terms = (a - b) * (a - b)
    if mixed:
        terms = where(_is_one_hot(lanes, vector) & (a != b), a + b, terms)
    if lanes.mode == REMOVE:  # exactly 0 is added if the lane's term is the largest
        return shared + (largest - vectors.minimum(terms, largest))
    return shared + terms
