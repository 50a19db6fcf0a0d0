"""The arrays that the linear kernels work on.

Whitening a column against the columns before it gives a value ``z`` for each
validation row, and every model here is a sum of one term per column:

- With one covariance, output ``k`` gains ``m[k] * z + bias * m[k]**2``, where ``m``
  is the model's *targets* (class means, or ``X.T @ y``) whitened the same way.
- With one covariance per class, class ``k`` gains ``-(z**2 + log(pivot)) / 2``.

A *group* is one covariance matrix. Factorising a batch of subsets gives a *plan* of
such terms, which is then run on one *chunk* of rows at a time, in the fastest cache.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array

#: The numbers in a chunk, which the kernels handle at once.
WIDTH = 32
POSITIONS = np.arange(WIDTH)

#: Rounding errors grow with `Condition.inflation`, and here reach 1e-9 of an output.
MOST_INFLATION = 1e7

#: A step adds a column's term, checks that a skipped column has none, takes a term
#: away, or reports a subset.
ADD, SKIP, REMOVE, REPORT = range(4)
#: The item is a column or a subset. For each group, `Plan.weights` holds from the
#: offset on the column's own weight, and those of the depths from first to stop.
STEP = np.dtype(
    [(name, "i8") for name in ("kind", "depth", "item", "first", "stop", "offset")],
)
#: A plan of this many weights, and far fewer steps, stays in cache.
_PLAN_WEIGHTS = 2**16


def in_chunks(rows: Array) -> Array:
    """Return (row, column) as (chunk, column, row), filled up with zeros."""
    whole, n_columns = len(rows) // WIDTH, rows.shape[1]
    chunks = aligned((count_blocks(len(rows), WIDTH), n_columns, WIDTH), np.float64)
    by_row = chunks.transpose(0, 2, 1)
    by_row[:whole] = rows[: whole * WIDTH].reshape(whole, WIDTH, n_columns)
    by_row[whole:] = 0
    by_row[whole:, : len(rows) % WIDTH] = rows[whole * WIDTH :]
    return chunks


class Model(NamedTuple):
    """A model of all columns."""

    #: (group, slot, column). Empty if the columns are independent.
    covariances: Array
    #: Each column's row in `covariances`. A subset's last column needs none.
    slots: Array
    #: (group, column).
    variances: Array
    #: (chunk, column, output). Empty with a covariance per class.
    targets: Array
    bias: float
    #: Whether the estimator takes a pseudo-inverse, which ignores collinear columns.
    skips_dependent: bool


class Validation(NamedTuple):
    """The rows to predict, and how outputs become predictions."""

    #: (chunk, column, row), and what each group subtracts from them, (group, column).
    rows: Array
    centres: Array
    #: Each column's standard deviation in training, against which noise is judged.
    spreads: Array
    truth: Array
    #: Each output with no columns, and the code of its class.
    intercepts: Array
    labels: Array
    #: Whether each output has a group of its own, and so squares its ``z``.
    quadratic: bool
    #: The natural size of an output, against which ties near zero are judged.
    magnitude: float


class Factor(NamedTuple):
    """The state after each column of the current subset. Depth 0 has no columns."""

    columns: Array
    #: The inverse Cholesky factor and its transpose, (group, chunk, depth, depth).
    inverse: Array
    transposed: Array
    #: The pivots, and the variances that they came from, (group, depth).
    pivots: Array
    variances: Array
    #: The whitened targets, (1, chunk, depth, output), and their inner products.
    targets: Array
    grams: Array
    #: Running traces of the inverse correlation and covariance, (depth, 2, group).
    traces: Array
    ranks: Array
    #: A new column's covariances with the others, and its loadings on them.
    loadings: Array

    @classmethod
    def allocate(cls, model: Model, size: int, n_grams: int) -> Self:
        """Make room for subsets of up to `size` columns, and a spare depth."""
        n_groups, n_chunks = len(model.variances), count_blocks(size + 1, WIDTH)
        coupled = size if model.covariances.size else 0
        factors = aligned((2, n_groups, n_chunks, coupled, WIDTH), np.float64)
        factors.fill(0)
        return cls(
            columns=np.empty(size, dtype=np.intp),
            inverse=factors[0],
            transposed=factors[1],
            pivots=np.empty((n_groups, size + 1)),
            variances=np.zeros((n_groups, n_chunks * WIDTH)),
            targets=np.empty((1, len(model.targets), size + 1, WIDTH)),
            grams=np.zeros((size + 2, n_grams, n_grams)),
            traces=np.zeros((size + 1, 2, n_groups)),
            ranks=np.zeros(size + 1, dtype=np.intp),
            loadings=np.empty((2, n_chunks * WIDTH)),
        )


class Plan(NamedTuple):
    """The steps that take a chunk of rows through some subsets."""

    steps: Array
    weights: Array
    #: (step, output, slope or constant).
    terms: Array
    #: How many steps and weights are in use.
    used: Array

    @classmethod
    def allocate(cls, factor: Factor, n_outputs: int) -> Self:
        """Make room for one subset with all its removals at least."""
        (n_groups, room), coupled = factor.pivots.shape, factor.inverse.shape[2]
        n_steps = max(4 * room, _PLAN_WEIGHTS // max(16, n_outputs))
        return cls(
            np.empty(n_steps, STEP),
            np.empty(max(2 * n_groups * room * (coupled + 2), _PLAN_WEIGHTS) + WIDTH),
            np.empty((n_steps, n_outputs, 2)),
            np.zeros(2, dtype=np.intp),
        )


class Condition(NamedTuple):
    """What factorising tells about each subset."""

    #: The whitened targets' inner products, if asked for.
    grams: Array
    #: The last pivot as a share of its variance, if that stopped the factorisation.
    breakdown: Array
    #: The trace of the inverse correlation matrix, which bounds its conditioning.
    inflation: Array
    #: The trace of the inverse covariance. Its reciprocal is below every eigenvalue.
    inverse_trace: Array
    #: How many columns were skipped as combinations of earlier ones.
    skipped: Array

    @classmethod
    def allocate(cls, count: int, n_grams: int) -> Self:
        """Make room for `count` subsets, which are unusable until factorised."""
        figures = np.full((3, count), np.inf)
        grams, skipped = np.zeros((count, n_grams, n_grams)), np.zeros(count, np.intp)
        return cls(grams, figures[0], figures[1], figures[2], skipped)


class Predictions(NamedTuple):
    """What running a plan gives, and one thread's room to do it."""

    #: Confusion matrices, or else (subset, output, row). The other is empty.
    counts: Array
    outputs: Array
    #: `Condition.inflation`, made infinite where the rows show that digits were lost.
    inflation: Array
    #: For the current chunk: (1, group, depth, row), (depth, output, row), and each
    #: row's winning class.
    whitened: Array
    sums: Array
    winners: Array
