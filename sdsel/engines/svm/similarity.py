"""Kernel values, computed a tile at a time and never kept for all rows.

The coefficients add up to zero, so a term that depends on one row alone can be added
to a kernel without changing the solution. Both kernels thus become functions of the
squared distance ``d`` that are 0 between a row and itself: ``exp(-gamma * d) - 1`` and
``-d / 2``. A distance is a sum over the subset's columns, in one order for all rows,
and nothing is ever subtracted from it. So rows that are equal in those columns get
exactly equal values, and a kept distance has the same bits as a new one.
"""

import numpy as np

from sdsel.core.types import Array, Index, Record
from sdsel.engines.svm.arrays import OPTIMISE, PAUSE_AFTER, TILE, WIDTH, PairRows
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import Vector, convert, expm1, load, spread, store

_Tile = tuple[Index, Index, Index, Index]
_Vectors = tuple[Vector, Vector, Vector, Vector]
_WIDTH, _NONE = np.uintp(WIDTH), np.uintp(0)
#: A kernel value costs about as much as this many columns of its distance.
_EXPONENTIAL = 12


@inlined
def _distances(
    points: Array, rows: PairRows, tile: _Tile, block: Index, start: Index, stop: Index
) -> _Vectors:
    """Measure from four points to a block. The columns before `start` are kept."""
    i, j, k, m = tile
    if start:
        a = load(rows.distances, (rows.slots[i], block), WIDTH)
        b = load(rows.distances, (rows.slots[j], block), WIDTH)
        c = load(rows.distances, (rows.slots[k], block), WIDTH)
        d = load(rows.distances, (rows.slots[m], block), WIDTH)
    else:
        a = b = c = d = spread(points.dtype.type(0), WIDTH)
    for column in range(start, stop):
        values = load(points, (block, column), WIDTH)
        p = values - points[i // _WIDTH, column, i % _WIDTH]
        q = values - points[j // _WIDTH, column, j % _WIDTH]
        r = values - points[k // _WIDTH, column, k % _WIDTH]
        s = values - points[m // _WIDTH, column, m % _WIDTH]
        a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
    return a, b, c, d


@inlined
def _similarities(distances: _Vectors, linear: bool, gamma: float) -> _Vectors:
    a, b, c, d = distances
    if linear:
        return a * -0.5, b * -0.5, c * -0.5, d * -0.5
    return expm1(a * -gamma), expm1(b * -gamma), expm1(c * -gamma), expm1(d * -gamma)


@kernel
def _measure_common(rows: PairRows, tile: _Tile, at: Record) -> None:
    for row in tile:
        if rows.slots[row] < 0:
            rows.slots[row], at.n_slots = at.n_slots, at.n_slots + 1
    for block in range(at.all_blocks):
        distances = _distances(rows.points, rows, tile, block, _NONE, at.n_kept)
        for place in range(TILE):
            store(rows.distances, (rows.slots[tile[place]], block), distances[place])
    at.cycles += TILE * at.all_blocks * at.n_kept


@inlined
def _keep_distances(rows: PairRows, tile: _Tile, at: Record) -> Index:
    """Keep four rows' common distances if there is room. Count the columns covered."""
    n_missing = 0
    for row in tile:
        n_missing += int(rows.slots[row] < 0)
    if not at.n_kept or at.n_slots + n_missing > len(rows.distances):
        return _NONE
    if n_missing:
        _measure_common(rows, tile, at)
    return at.n_kept


@kernel
def fill_matrix(
    matrix: Array, points: Array, n_blocks: Index, rows: PairRows, at: Record
) -> None:
    """Compute the kernel values among the points of the working set."""
    linear, gamma, n_columns, size = (
        at.linear,
        at.gamma,
        at.n_columns,
        n_blocks * _WIDTH,
    )
    for row in range(0, size, TILE):
        tile = np.uintp(row), np.uintp(row + 1), np.uintp(row + 2), np.uintp(row + 3)
        n_kept = _keep_distances(rows, tile, at) if at.whole else _NONE
        for block in range(n_blocks):
            distances = _distances(points, rows, tile, block, n_kept, n_columns)
            values = _similarities(distances, linear, gamma)
            for place in range(TILE):
                store(matrix, (tile[place] * size + block * _WIDTH,), values[place])
        at.cycles += TILE * n_blocks * (n_columns - n_kept + _EXPONENTIAL)


@inlined
def _list_changed(rows: PairRows, n_rows: int) -> int:
    count = 0
    for row in range(n_rows):
        rows.changed[np.uintp(count)] = row
        count += rows.coefficients[row] != rows.applied[row]
    return count


@inlined
def _take_change(rows: PairRows, row: Index, at: Record) -> float:
    change = float(rows.coefficients[row] - rows.applied[row])
    rows.applied[row] = rows.coefficients[row]
    at.movement += change * change
    return change


@inlined
def _subtract(
    residuals: Array, block: Index, values: _Vectors, changes: tuple[float, ...]
) -> None:
    (a, b, c, d), (p, q, r, s) = values, changes
    total = convert(a * p + b * q + c * r + d * s, np.float64)
    place = (block * _WIDTH,)
    store(residuals, place, load(residuals, place, WIDTH) - total)


@kernel
def update_residuals(rows: PairRows, matrix: Array, at: Record) -> bool:
    """Apply changed coefficients to the residuals. Tell whether none are left.

    The stage says whether these are the training or the validation rows' residuals.
    """
    linear, gamma, n_columns, changed = at.linear, at.gamma, at.n_columns, rows.changed
    training, size = at.stage == OPTIMISE, at.n_blocks * _WIDTH
    start, stop = (_NONE, at.n_blocks) if training else (at.n_blocks, at.all_blocks)
    count = _list_changed(rows, at.n_rows)
    # A row that is listed again has no change left.
    changed[count : count + TILE] = changed[0]
    for n in range(0, count, TILE):
        if at.cycles > PAUSE_AFTER:
            return False
        i, j, k, m = tile = changed[n], changed[n + 1], changed[n + 2], changed[n + 3]
        p, q = _take_change(rows, i, at), _take_change(rows, j, at)
        r, s = _take_change(rows, k, at), _take_change(rows, m, at)
        if training and at.whole:
            for block in range(stop):
                a = load(matrix, (i * size + block * _WIDTH,), WIDTH)
                b = load(matrix, (j * size + block * _WIDTH,), WIDTH)
                c = load(matrix, (k * size + block * _WIDTH,), WIDTH)
                d = load(matrix, (m * size + block * _WIDTH,), WIDTH)
                _subtract(rows.residuals, block, (a, b, c, d), (p, q, r, s))
            continue
        n_kept = _keep_distances(rows, tile, at)
        for block in range(start, stop):
            distances = _distances(rows.points, rows, tile, block, n_kept, n_columns)
            values = _similarities(distances, linear, gamma)
            _subtract(rows.residuals, block, values, (p, q, r, s))
        at.cycles += TILE * (stop - start) * (n_columns - n_kept + _EXPONENTIAL)
    return True
