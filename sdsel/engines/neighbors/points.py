"""Making the rough copies of rows, in the layouts that the kernels read."""

import numpy as np

from sdsel.core.compiled import inlined, kernel
from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.neighbors.layout import (
    LANES,
    PREFIX,
    Index,
    Lanes,
    Points,
)

#: The largest rough value is about 2**40, which leaves room for far smaller ones.
_ROUGH_EXPONENT = 40
#: Copying the columns of some lanes pays once they span this many times their groups.
_MOST_SPREAD = 1.5


def place(train: Array, queries: Array) -> Points:
    """Make the rough copies of some rows, once if both sides draw on one table."""
    tables = [train] if queries is train else [train, queries]
    exponent = int(np.frexp(max(max(X.max(), -X.min()) for X in tables))[1])
    if abs(exponent) > 30:
        # A power of two changes no digit, and keeps squares in range.
        tables, exponent = [np.ldexp(X, -exponent) for X in tables], 0
    # A median ignores the outliers that would cost all other rows their precision.
    sample = np.sort(tables[0][:: len(train) // 15 + 1], axis=0)
    centre, factor = sample[len(sample) // 2], 2.0 ** (_ROUGH_EXPONENT - exponent)
    copies = [_empty_table(len(X), X.shape[1]) for X in tables]
    for X, copy in zip(tables, copies, strict=True):
        _roughen(X, centre, factor, copy)
    return Points(tables[0], tables[-1], copies[0], copies[-1], factor**2)


def lay_lanes(points: Points, mode: int, items: Array) -> tuple[Lanes, Array]:
    """Give each of some items a lane, and return which one that is."""
    tables = [points.rough_train, points.rough_queries]
    n_groups, places = count_blocks(len(items), LANES), np.arange(len(items))
    first, stop = int(items.min()) // LANES, int(items.max()) // LANES + 1
    if mode != PREFIX and stop - first <= _MOST_SPREAD * n_groups:
        n_groups, places = stop - first, items - first * LANES
        tables = [table[first:stop] for table in tables]
    elif mode != PREFIX:
        tables = [
            _take(table, items) for table in tables[: 1 + (tables[0] is not tables[1])]
        ]
    padded = np.full(n_groups * LANES, -1, np.int32)
    padded[places] = items
    return Lanes(mode, padded, tables[0], tables[-1]), places


def tile(table: Array, rows: Array, size: int) -> tuple[Array, Array]:
    """Return rows in tiles, and their rough values as (tile, column, row).

    The last row is repeated to fill its tile.
    """
    positions = np.arange(count_blocks(len(rows), size) * size).reshape(-1, size)
    rows = rows.astype(np.intp).take(positions, mode="clip")
    tiles = aligned((len(rows), len(table), LANES, size))
    tiles[:] = table.take(rows, axis=1).transpose(1, 0, 3, 2)
    return rows, tiles.reshape(len(rows), -1, size)


@inlined
def rough(table: Array, row: Index, column: Index) -> np.float32:
    """Read one value from a table of (group, row, lane)."""
    value: np.float32 = table[np.uintp(column // LANES), row, np.uintp(column % LANES)]
    return value


def _empty_table(n_rows: int, n_columns: int) -> Array:
    table = aligned((count_blocks(n_columns, LANES), n_rows, LANES))
    table[-1] = 0  # idle lanes must hold numbers too
    return table


def _take(table: Array, columns: Array) -> Array:
    taken = _empty_table(table.shape[1], len(columns))
    _gather(table, columns, taken)
    return taken


@kernel
def _roughen(rows: Array, centre: Array, factor: float, table: Array) -> None:
    for row in range(len(rows)):
        for j in range(len(centre)):
            table[j // LANES, row, j % LANES] = (rows[row, j] - centre[j]) * factor


@kernel
def _gather(source: Array, columns: Array, target: Array) -> None:
    for j in range(len(columns)):
        for row in range(source.shape[1]):
            target[j // LANES, row, j % LANES] = rough(source, row, columns[j])
