"""The arrays that the support vector kernels work on.

A *pair* is one problem of one-vs-one: the training rows of two classes, with the target
-1 for the first and +1 for the second. Each row has a *coefficient* between zero and
its signed bound, as in scikit-learn's ``dual_coef_``, and they add up to zero. A row's
*residual* is its target less its decision value without the intercept.

Rows are kept in *blocks* of `WIDTH`, each of which fills a vector.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import record_type
from sdsel.core.types import Array

#: Rows in a block, and rows whose kernel values with a block are computed together.
WIDTH, TILE = 32, 4
#: The most rows in a working set, which is a power of two.
LARGEST = 1024
#: Measuring fewer columns than this is as quick as reading a kept distance.
WORTH_KEEPING = 8
#: Beyond any residual. Unlike infinity, it stays a number if its last bits are changed.
BLOCKED = 1e30
#: A kernel returns after about this many processor cycles, to let Ctrl-C through.
PAUSE_AFTER = 1e8

#: The values of `Data.gamma` that depend on the subset.
SCALE, AUTO = -1.0, -2.0
#: The ways that a coefficient may move. One that may move both ways is free.
FALL, RISE, FREE = range(3)
#: The stages of solving one pair for one subset.
START, OPTIMISE, PREDICT = range(3)

#: Where a task is at. Kernels call this record ``at``.
_PROGRESS = record_type(
    # How many pairs times subsets are finished, and the stage of the next.
    n_solved="i8",
    stage="i8",
    # The pair's classes, and its rows in the first and in both.
    first="i8",
    second="i8",
    n_first="i8",
    n_rows="i8",
    n_validation="i8",
    # The blocks that the rows fill, without and with the validation rows.
    n_blocks="u8",
    all_blocks="u8",
    # The subset's columns: all, the common ones, and those in `PairRows.distances`.
    n_columns="u8",
    n_common="u8",
    n_kept="u8",
    # The slots of `PairRows.distances` that are taken.
    n_slots="i8",
    # The subset's kernel, and the size of a typical kernel value.
    linear="?",
    gamma="f8",
    magnitude="f8",
    # The working set's rows, and whether they are the whole pair, in its order.
    n_members="i8",
    whole="?",
    # The steps so far, and the sum of the squared changes of coefficients.
    n_steps="i8",
    movement="f8",
    # Roughly the processor cycles since the last pause.
    cycles="f8",
)


class Data(NamedTuple):
    """One split, and the settings of the estimator."""

    #: Centred, as (column, row): the training rows by class, then the validation rows.
    #: Kernel values are computed in the precision of this array.
    columns: Array
    #: Where each class starts among those rows, and lastly the validation rows.
    starts: Array
    #: For each training row, ``C`` times its weights, which is positive.
    bounds: Array
    #: Whether they are not all the same.
    weighted: bool
    #: As (3, column): the training rows' mean and variance, and the larger of that
    #: variance and the validation rows' mean square, which sizes a linear kernel.
    moments: Array
    linear: bool
    gamma: float
    tol: float
    #: A pair that takes more steps than this is left to the estimator.
    max_steps: int


class Task(NamedTuple):
    """Some subsets to solve, and their results."""

    #: A row of columns for each subset, padded with -1.
    subsets: Array
    #: The coefficients to start from, as (the pair's other class, training row).
    initial: Array
    #: Whether each solution replaces them, to be the start of the next subset.
    chained: bool
    #: As (subset, class, validation row): the pairs that each class wins, and the sum
    #: of its decision values.
    votes: Array
    margins: Array
    status: Array
    progress: Array

    @classmethod
    def of(
        cls, subsets: Array, initial: Array, n_validation: int, *, chained: bool
    ) -> Self:
        """Make a task on which nothing is done yet."""
        shape = len(subsets), len(initial), n_validation
        results = np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape[0], "i1")
        subsets = np.array(subsets, np.intp, order="C")
        return cls(subsets, initial, chained, *results, np.zeros(1, _PROGRESS))


class PairRows(NamedTuple):
    """The rows of the pair in hand, then from a new block on the validation rows."""

    #: Squared distances in the columns that a task's subsets have in common, as
    #: (slot, block, row). Training rows get a slot when first used, while any is left.
    distances: Array
    #: Each training row's slot, or -1.
    slots: Array
    #: As (block, column, row), with the common columns first.
    points: Array
    #: For each column of the table, how many of the task's subsets have it.
    counts: Array
    #: How far each coefficient may go, as (`FALL` or `RISE`, row).
    limits: Array
    coefficients: Array
    #: The coefficients that `residuals` is up to date with, and room to list the rows
    #: in which the two differ.
    applied: Array
    changed: Array
    residuals: Array
    #: As (way, row), the residual in the direction of a move, or minus `BLOCKED`.
    urgencies: Array


class WorkingSet(NamedTuple):
    """The rows whose coefficients are being optimised, and copies of their figures."""

    members: Array
    points: Array
    #: Room for the square matrix of their kernel values.
    matrix: Array
    residuals: Array
    #: As (`FALL` or `RISE`, member): 0 if the coefficient may move, else `BLOCKED`.
    barriers: Array
