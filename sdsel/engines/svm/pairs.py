"""Laying out one pair of classes, in the columns of one subset, for the solver."""

import numpy as np

from sdsel.core.types import Array, Index, Record
from sdsel.engines.svm.arrays import (
    AUTO,
    FALL,
    RISE,
    SCALE,
    WIDTH,
    WORTH_KEEPING,
    Data,
    PairRows,
    Task,
)
from sdsel.kernels.compiled import inlined, kernel

_WIDTH = np.uintp(WIDTH)


@inlined
def training_row(data: Data, row: int, at: Record) -> tuple[int, int]:
    """Return the class that one of the pair's rows opposes, and its place in `data`."""
    if row < at.n_first:
        return at.second, data.starts[at.first] + row
    return at.first, data.starts[at.second] + row - at.n_first


@inlined
def _copy_run(values: Array, points: Array, column: Index, start: Index) -> None:
    for offset in range(np.uintp(len(values))):
        row = start + offset
        points[row // _WIDTH, column, row % _WIDTH] = values[offset]


@kernel
def _append_column(values: Array, starts: Array, points: Array, at: Record) -> None:
    column, first, second = at.n_columns, at.first, at.second
    # The rows that fill up the last blocks count for nothing, but must be finite.
    points[at.n_blocks - np.uintp(1), column] = 0
    points[at.all_blocks - np.uintp(1), column] = 0
    for run, start in (
        (values[starts[first] : starts[first + 1]], np.uintp(0)),
        (values[starts[second] : starts[second + 1]], np.uintp(at.n_first)),
        (values[starts[-1] : starts[-1] + at.n_validation], at.n_blocks * _WIDTH),
    ):
        _copy_run(run, points, column, start)
    at.n_columns += np.uintp(1)


@inlined
def _gamma(data: Data, subset: Array, at: Record) -> float:
    """Resolve gamma. A table's variance is that within plus that between columns."""
    means, variances, squares = data.moments[0], data.moments[1], data.moments[2]
    count = mean = within = between = magnitude = 0.0
    for column in subset:
        if column >= 0:
            count += 1
            deviation = means[column] - mean
            mean += deviation / count
            between += deviation * deviation * (count - 1) / count
            within += variances[column]
            magnitude += squares[column]
    at.magnitude = magnitude if data.linear else 1.0
    if data.gamma == SCALE:
        return 1 / (within + between) if within + between else 1.0
    return 1 / count if data.gamma == AUTO else data.gamma


@inlined
def _append_common_columns(
    data: Data, subsets: Array, rows: PairRows, at: Record
) -> None:
    rows.counts[:] = at.n_columns = 0
    for column in subsets.flat:
        if column >= 0:
            rows.counts[column] += 1
    for column in subsets[0]:
        if column >= 0 and rows.counts[column] == len(subsets):
            _append_column(data.columns[column], data.starts, rows.points, at)
    at.n_common = at.n_columns
    at.n_kept = at.n_common if at.n_common >= WORTH_KEEPING else 0
    rows.slots[:], at.n_slots = -1, 0


@kernel
def start_pair(data: Data, task: Task, rows: PairRows, at: Record) -> None:
    """Move on to the next pair, and lay out what the task's subsets have in common."""
    starts = data.starts
    at.second += 1
    if at.second == len(starts) - 1:
        at.first, at.second = at.first + 1, at.first + 2
    at.n_first = starts[at.first + 1] - starts[at.first]
    at.n_rows = at.n_first + starts[at.second + 1] - starts[at.second]
    at.n_blocks = (at.n_rows + WIDTH - 1) // WIDTH
    at.n_validation = task.votes.shape[2]
    at.all_blocks = at.n_blocks + np.uintp((at.n_validation + WIDTH - 1) // WIDTH)
    at.linear = data.linear

    rows.limits[:] = rows.coefficients[:] = 0
    for row in range(at.n_rows):
        bound = data.bounds[training_row(data, row, at)[1]]
        if row < at.n_first:
            rows.limits[FALL, row] = -bound
        else:
            rows.limits[RISE, row] = bound

    _append_common_columns(data, task.subsets, rows, at)


@kernel
def start_subset(
    data: Data, task: Task, subset: Array, rows: PairRows, at: Record
) -> None:
    """Add a subset's own columns, and give the rows their initial coefficients."""
    at.n_columns = at.n_common
    for column in subset:
        if column >= 0 and rows.counts[column] < len(task.subsets):
            _append_column(data.columns[column], data.starts, rows.points, at)
    at.gamma = min(_gamma(data, subset, at), np.finfo(rows.points.dtype).max)
    at.n_steps = at.movement = 0
    for row in range(at.n_rows):
        rows.coefficients[row] = task.initial[training_row(data, row, at)]
    rows.applied[:] = 0
    rows.residuals[: at.n_first] = -1
    rows.residuals[at.n_first :] = 1
