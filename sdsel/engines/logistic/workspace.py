"""The arrays that the solver works in, and what its work costs."""

from typing import NamedTuple

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.limits import MEMORY_BUDGET, aligned, count_blocks
from sdsel.core.types import Array
from sdsel.engines.logistic.design import TILE, Design
from sdsel.engines.logistic.inverse import LANES, Inverse

#: The most coefficients whose Hessian is formed. Sixteen of those fit in the budget.
MOST_COEFFICIENTS = int((MEMORY_BUDGET / 16 / 8) ** 0.5)
MOST_UPDATES = 200
#: Roughly the time of one operation on a tile's column.
_OPERATION = 1e-9

#: How far the work has got, so that a kernel can pause between two passes.
_PROGRESS = np.dtype(
    [
        ("candidate", np.intp),
        ("n_columns", np.intp),
        # The terms of the inverse that are in use, and where those of BFGS begin.
        ("start", np.intp),
        ("updates", np.intp),
        ("stop", np.intp),
        # The column from which the next pass computes the Hessian.
        ("first", np.intp),
        ("passes", np.intp),
        ("backtracks", np.intp),
        ("step_length", float),
        # The Newton decrement where the step began, and the one that is small enough.
        ("decrement", float),
        ("tolerance", float),
        # The most that a validation row's score moves for each unit of decrement.
        ("reach", float),
        ("seconds", float),
        ("weak", bool),
        ("unpenalised", bool),
        ("diagonal", bool),
    ],
    align=True,
)


class Parent(NamedTuple):
    """The subset from which candidates start. Its first column is the intercept's."""

    columns: Array
    coefs: Array
    #: The terms of its inverse Hessian: one for each coefficient, or none.
    vectors: Array
    factors: Array


class Workspace(NamedTuple):
    """One task's arrays, which its candidates use in turn."""

    progress: Array
    #: How many of the first terms are the parent's, which no candidate overwrites.
    inherited: int
    columns: Array
    #: (score, row), for one tile.
    scores: Array
    inverse: Inverse
    coefs: Array
    #: 0 for the coefficients of removed columns, and 1 for the others.
    free: Array
    gradient: Array
    #: The inverse Hessian times the gradient: the full step, but for its sign.
    step: Array
    spare: Array


def allocate(design: Design, parent: Parent, n_added: int) -> Workspace:
    """Make room for candidates that add at most so many columns."""
    n_columns, inherited = len(parent.columns) + n_added, len(parent.factors)
    size = n_columns * design.n_scores
    n_terms = inherited + min(size, MOST_COEFFICIENTS) + 2 * MOST_UPDATES
    padded = count_blocks(size, LANES) * LANES
    rows = aligned((6 + n_terms, padded), np.float64)
    inverse = Inverse(rows[0], rows[6:], np.empty(n_terms), np.arange(1, n_terms + 1))
    inverse.vectors[:inherited, : parent.vectors.shape[1]] = parent.vectors
    inverse.factors[:inherited] = parent.factors
    return Workspace(
        np.zeros(1, _PROGRESS),
        inherited,
        np.empty(n_columns, np.intp),
        aligned((design.n_scores, TILE), np.float64),
        inverse,
        *rows[1:6],
    )


@inlined
def pass_seconds(design: Design, n_columns: int) -> float:
    """Guess the time of a pass over the rows, with its step."""
    size = n_columns * design.n_scores
    on_rows = len(design.train) * design.n_scores * (2.5 * n_columns + 25)
    return _OPERATION * (on_rows + 60 + size * min(size, MOST_COEFFICIENTS) / TILE)


@inlined
def hessian_seconds(design: Design, n_columns: int, first: int) -> float:
    """Guess the time of forming and inverting a Hessian, from column `first` on."""
    n_scores = design.n_scores
    if n_columns * n_scores > MOST_COEFFICIENTS:
        return np.inf
    products = (n_columns**2 - first**2) / 2 * n_scores * (n_scores + 1) / 2
    inversion = products * (3 + 2 * n_columns * n_scores / TILE)
    return _OPERATION * (1.5 * len(design.train) * products + inversion)
