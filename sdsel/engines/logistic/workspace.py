"""What the solver is given, the arrays that it works in, and what its work costs."""

import math
from typing import NamedTuple

import numpy as np

from sdsel.core.limits import MEMORY_BUDGET, aligned, count_blocks, record_type
from sdsel.core.types import Array
from sdsel.engines.logistic.design import TILE, Design
from sdsel.engines.logistic.inverse import WIDTH, Inverse
from sdsel.kernels.compiled import inlined

#: What is wanted of a subset: its scores, its classes, or its inverse Hessian.
SCORES, CLASSES, INVERSE = range(3)
#: How its minimisation stands. The data of an undetermined subset fix no optimum.
CONVERGED, UNDETERMINED, STALLED, RUNNING = range(4)

MOST_UPDATES = 200
#: Sixteen Hessians of this size fit in the budget.
_MOST_COEFFICIENTS = math.isqrt(MEMORY_BUDGET // 16 // 8)
#: A kernel cannot pause within a Hessian, so none may take more seconds than this.
_LONGEST_HESSIAN = 0.6
#: Roughly the seconds of one operation on a column of a tile.
_OPERATION = 1.5e-9

#: All that a kernel needs to go on after a pause. `solver.py` draws the course.
_PROGRESS = record_type(
    # The candidate in hand, as `start.py` finds it: whether some column's penalty is
    # weak, whether none has any, and how far a unit of decrement can move a score.
    candidate=np.intp,
    n_columns=np.intp,
    n_common=np.intp,
    weak=bool,
    unpenalised=bool,
    reach=float,
    # Whether its coefficients started anywhere but at zero.
    warm=bool,
    # The passes so far, and the least probability that a training row gave in the last
    # one to any class, and to its own.
    passes=np.intp,
    least_of_any=float,
    least_of_own=float,
    # The next pass computes the Hessian from this column on: all of it at 0, and none
    # at `n_columns`.
    hessian_from=np.intp,
    # The terms of the inverse that are in use, and where those of BFGS begin.
    first_term=np.intp,
    first_update=np.intp,
    end_term=np.intp,
    # Whether they correct a guessed diagonal, and that guess's scale.
    diagonal=bool,
    scale=float,
    # The last step: the share of it that stands (0 if there is none to judge), how
    # often it was shortened, and the decrement before it.
    step_length=float,
    backtracks=np.intp,
    decrement=float,
    # The decrement that is left after that step, and the one that will do.
    error=float,
    tolerance=float,
)


class Parent(NamedTuple):
    """The subset from which candidates start. Its first column is the intercept's."""

    columns: Array
    coefs: Array
    #: The terms of its inverse Hessian: one for each coefficient, or none.
    vectors: Array = np.empty((0, 0))
    factors: Array = np.empty(0)


class Fits(NamedTuple):
    """Rows of features to add to the parent and to remove, and room for the results."""

    added: Array
    removed: Array
    goal: int
    #: (candidate, score, tile, row), with the classes in place of a single score.
    answers: Array
    outcomes: Array


class Workspace(NamedTuple):
    """One task's arrays, which its candidates use in turn."""

    progress: Array
    columns: Array
    #: Their places: `n_common` of those that are not rare, then the rest, descending.
    places: Array
    #: (score, row), for one tile.
    scores: Array
    #: (tile, score, row): what rare columns add to scores, and then the probabilities.
    by_row: Array
    inverse: Inverse
    #: How many of the first terms are the parent's, which no candidate overwrites.
    n_inherited: int
    coefs: Array
    #: 0 for the coefficients of removed columns, and 1 for the others.
    free: Array
    gradient: Array
    #: The inverse Hessian times the gradient: the full step, but for its sign.
    step: Array
    spare: Array


def allocate(design: Design, parent: Parent, n_added: int) -> Workspace:
    """Make room for candidates that add at most so many columns to the parent's."""
    n_columns, n_inherited = len(parent.columns) + n_added, len(parent.factors)
    size = n_columns * design.n_scores
    n_terms = n_inherited + min(size, _MOST_COEFFICIENTS) + 2 * MOST_UPDATES
    rows = aligned((5 + n_terms, count_blocks(size, WIDTH) * WIDTH), np.float64)
    inverse = Inverse(rows[5:], np.empty(n_terms), np.arange(1, n_terms + 1))
    inverse.vectors[:n_inherited, : parent.vectors.shape[1]] = parent.vectors
    inverse.factors[:n_inherited] = parent.factors
    return Workspace(
        np.zeros(1, _PROGRESS),
        np.empty(n_columns, np.intp),
        np.empty(n_columns, np.uint32),
        aligned((design.n_scores, TILE), np.float64),
        np.empty((len(design.train), design.n_scores, TILE)),
        inverse,
        n_inherited,
        *rows[:5],
    )


@inlined
def pass_seconds(design: Design, n_columns: int) -> float:
    """Guess the time of a pass over the rows, with its step."""
    size, n_reads = n_columns * design.n_scores, min(n_columns, design.most_reads)
    on_rows = len(design.train) * design.n_scores * (2.5 * n_reads + 25)
    return _OPERATION * (on_rows + 60 + size * min(size, _MOST_COEFFICIENTS) / TILE)


@inlined
def hessian_seconds(design: Design, n_columns: int, first: int) -> float:
    """Guess the time of forming and inverting a Hessian, from column `first` on."""
    size = n_columns * design.n_scores
    products = (n_columns**2 - first**2) * design.n_scores * (design.n_scores + 1) / 4
    n_tiles = len(design.train) * min(1, design.most_reads / n_columns)
    return _OPERATION * products * (1.5 * n_tiles + 3 + 2 * size / TILE)


@inlined
def hessian_fits(design: Design, n_columns: int, first: int, n_passes: float) -> bool:
    """Tell whether that Hessian fits in memory, and in the time of so many passes."""
    allowed = min(n_passes * pass_seconds(design, n_columns), _LONGEST_HESSIAN)
    small = n_columns * design.n_scores <= _MOST_COEFFICIENTS
    return small and hessian_seconds(design, n_columns, first) <= allowed
