"""Solving every pair of classes for some subsets, in stages that can be paused.

Each round brings the residuals of all rows up to date, in float64, and then optimises
a working set. A solution is accepted only when all rows meet libsvm's own test: no
residual that may rise exceeds one that may fall by `tol`. The difference is the *gap*.
The intercept is the middle between those two residuals.
"""

import math

import numpy as np

from sdsel.core.types import Array, Record
from sdsel.engines.engine import Status
from sdsel.engines.svm.arrays import (
    OPTIMISE,
    PAUSE_AFTER,
    PREDICT,
    START,
    WIDTH,
    Data,
    PairRows,
    Task,
    WorkingSet,
)
from sdsel.engines.svm.pairs import start_pair, start_subset, training_row
from sdsel.engines.svm.similarity import fill_matrix, update_residuals
from sdsel.engines.svm.smo import optimise
from sdsel.engines.svm.working_set import gather, measure_urgencies
from sdsel.kernels.compiled import inlined, kernel

_REFIT = int(Status.REFIT)
#: A pair of at most this many rows starts out as its own working set.
_SMALL = 512
#: A round ends when the working set's gap is down to this share, since the other rows
#: will have drifted by then. The whole pair goes on as far as float32 resolves.
_SHARE, _WHOLE_SHARE = 0.1, 1e-5
#: It also ends after this many steps for each member. Few rows then still move, and a
#: new working set leaves the others out.
_STEPS = 20
#: Rounding errors under this are put up with, whatever `tol` asks. libsvm's are larger.
_HARMLESS = 1e-6


@inlined
def _start(data: Data, task: Task, rows: PairRows, matrix: Array, at: Record) -> None:
    index = at.n_solved % len(task.subsets)
    if index == 0:
        start_pair(data, task, rows, at)
    start_subset(data, task, task.subsets[index], rows, at)
    at.whole = at.n_rows <= _SMALL
    if at.whole:
        fill_matrix(matrix, rows.points, at.n_blocks, rows, at)
    at.stage = OPTIMISE


@inlined
def _is_hopeless(data: Data, at: Record) -> bool:
    """Tell whether the steps are used up, or rounding may have spoilt the residuals."""
    # The errors of kernel values add up like a random walk.
    error = np.finfo(data.columns.dtype).epsneg * at.magnitude * math.sqrt(at.movement)
    return bool(at.n_steps >= data.max_steps or error > max(data.tol, _HARMLESS))


@inlined
def _improve(
    data: Data,
    rows: PairRows,
    working: WorkingSet,
    top: float,
    bottom: float,
    at: Record,
) -> None:
    at.whole = at.whole and at.n_steps < _STEPS * at.n_rows
    size = gather(working, rows, top, bottom, at)
    # Going a little beyond `tol` keeps rounding from asking for one more round.
    tol = max(0.9 * data.tol, (_WHOLE_SHARE if at.whole else _SHARE) * (top - bottom))
    n_steps = optimise(working, size, rows, tol, _STEPS * at.n_members)
    at.n_steps += n_steps if n_steps else data.max_steps
    at.cycles += n_steps * (200 + size) + 10 * at.n_rows


@inlined
def _accept(
    data: Data, task: Task, rows: PairRows, intercept: float, at: Record
) -> None:
    """Set out to make the validation rows' residuals minus their decision values."""
    if task.chained:
        for row in range(at.n_rows):
            task.initial[training_row(data, row, at)] = rows.coefficients[row]
    rows.applied[:] = 0
    rows.residuals[:] = -intercept
    at.stage = PREDICT


@inlined
def _vote(task: Task, index: int, rows: PairRows, at: Record) -> None:
    residuals = rows.residuals[np.intp(at.n_blocks) * WIDTH :]
    votes, margins = task.votes[index], task.margins[index]
    first, second = at.first, at.second
    for row in range(votes.shape[1]):
        votes[first, row] += residuals[row] > 0
        votes[second, row] += residuals[row] <= 0
        margins[first, row] += residuals[row]
        margins[second, row] -= residuals[row]


@kernel
def advance(data: Data, task: Task, rows: PairRows, working: WorkingSet) -> bool:
    """Work on a task for a moment, and tell whether it is finished."""
    at, (n_subsets, n_classes, _) = task.progress[0], task.votes.shape
    at.cycles = 0
    while at.n_solved < n_subsets * n_classes * (n_classes - 1) // 2:
        if at.cycles > PAUSE_AFTER:
            return False
        if at.stage == START:
            _start(data, task, rows, working.matrix, at)
        if not update_residuals(rows, working.matrix, at):
            return False
        index = at.n_solved % n_subsets
        if at.stage == PREDICT:
            _vote(task, index, rows, at)
            at.n_solved, at.stage = at.n_solved + 1, START
        elif task.status[index] == _REFIT or _is_hopeless(data, at):
            task.status[index] = _REFIT
            at.n_solved, at.stage = at.n_solved + 1, START
        else:
            top, bottom = measure_urgencies(rows, at.n_blocks)
            if data.weighted and bottom - top > data.tol:
                # A whole range of intercepts is optimal. libsvm means to take its
                # middle, but with unequal bounds rounding sends it to either end.
                task.status[index] = _REFIT
            elif top - bottom < data.tol:
                _accept(data, task, rows, (top + bottom) / 2, at)
            else:
                _improve(data, rows, working, top, bottom, at)
    return True
