"""The arrays that the linear kernels work on.

Whitening a column against the columns before it gives a value ``z`` for each
validation row, and every model here is a sum of one term per column:

- With one covariance, output ``k`` gains ``m[k] * z + bias * m[k]**2``, where ``m``
  is the model's *targets* (class means, or ``X.T @ y``) whitened the same way.
- With one covariance per class, class ``k`` gains ``-(z**2 + log(pivot)) / 2``.

Factorising a batch of subsets gives a *plan* of such terms, which is then run on one
*chunk* of rows at a time, in the fastest cache. *Depth* is the number of terms so far.
"""

from typing import NamedTuple, Self

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.limits import MEMORY_BUDGET, aligned, count_blocks
from sdsel.core.types import Array

#: The numbers in a chunk, which the kernels handle at once.
WIDTH = 32
LANES = np.arange(WIDTH)
#: The most numbers in one work array. Several are alive on each thread.
WORK_CELLS = MEMORY_BUDGET // 8 // 16

#: Rounding errors grow with `Condition.inflation`, and here reach 1e-9 of an output.
MOST_INFLATION = 1e7

#: A step adds a column's term, checks that a skipped column has none, takes a term
#: away, or reports a subset.
ADD, SKIP, REMOVE, REPORT = range(4)
#: The item is a column or a subset. For each covariance, `TermPlan.weights` holds from
#: the offset on the column's own weight, and those of the depths from first to stop.
#: The base is the depth before anything was taken away.
_FIELDS = "kind", "depth", "base", "item", "first", "stop", "offset"
STEP = np.dtype([(name, "i8") for name in _FIELDS])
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
    """A model of all columns. It has `targets`, or else a covariance per class."""

    #: Each output with no columns, and the code of its class.
    intercepts: Array
    labels: Array
    #: The diagonal of each covariance, and the class means, (covariance, column).
    variances: Array
    means: Array = np.empty((0, 0))
    #: (chunk, column, output).
    targets: Array = np.empty((0, 0, WIDTH))
    bias: float = 0.0
    #: (covariance, slot, column). Empty if the columns are independent.
    covariances: Array = np.empty((0, 0, 0))
    #: Each column's row in `covariances`. A subset's last column needs none.
    slots: Array = NOTHING
    #: The covariance in which each column varies least.
    narrowest: Array = NOTHING
    #: Whether the estimator takes a pseudo-inverse, which ignores collinear columns.
    skips_dependent: bool = False
    #: What a variance must be divided by to be that of one row.
    variance_scale: float = 1.0
    #: The natural size of an output, against which rounding near zero is judged.
    magnitude: float = 1.0
    #: Outputs this close, relatively, are equal, and the lowest class wins.
    tie: float = 1e-12


class Factor(NamedTuple):
    """The state after each column of the current subset. Depth 0 has no columns."""

    model: Model
    columns: Array
    #: The inverse Cholesky factor and its transpose, (covariance, chunk, depth, depth).
    inverse: Array
    transposed: Array
    #: The pivots, and the variances that they came from, (covariance, depth).
    pivots: Array
    variances: Array
    #: The whitened targets, (chunk, depth, output), and their inner products.
    targets: Array
    grams: Array
    #: Running traces of the inverse correlation and covariance, (depth, 2, covariance).
    traces: Array
    ranks: Array
    #: A new column's covariances with the others, and its loadings on them.
    loadings: Array
    #: (depth, chunk): a bit for each column that a skipped one is a combination of.
    sources: Array

    @classmethod
    def allocate(cls, model: Model, size: int, n_removed: int, n_grams: int) -> Self:
        """Make room for subsets of up to `size` columns, less up to `n_removed`."""
        count, n_chunks = len(model.variances), count_blocks(size, WIDTH)
        coupled, deepest = size if model.covariances.size else 0, size + n_removed
        factors = aligned((2, count, n_chunks, coupled, WIDTH), np.float64)
        factors.fill(0)
        return cls(
            model=model,
            columns=np.empty(size, dtype=np.intp),
            inverse=factors[0],
            transposed=factors[1],
            pivots=np.empty((count, deepest)),
            variances=np.zeros((count, n_chunks * WIDTH)),
            targets=np.empty((len(model.targets), deepest, WIDTH)),
            grams=np.zeros((deepest + 1, n_grams, n_grams)),
            traces=np.zeros((size + 1, 2, count)),
            ranks=np.zeros(size + 1, dtype=np.intp),
            loadings=np.empty((2, n_chunks * WIDTH)),
            sources=np.empty((coupled, n_chunks), dtype=np.int64),
        )


class TermPlan(NamedTuple):
    """The steps that take a chunk of rows through some subsets."""

    steps: Array
    weights: Array
    #: (step, output, slope or constant).
    terms: Array
    #: How many steps and weights are in use.
    used: Array
    #: The most terms that a subset has, counting those that are taken away.
    deepest: int

    @classmethod
    def allocate(cls, factor: Factor, n_terms: int) -> Self:
        """Make room for at least `n_terms` terms, each with a report."""
        n_outputs = len(factor.model.intercepts)
        n_steps = max(2 * n_terms, _PLAN_WEIGHTS // max(16, n_outputs))
        n_weights = n_terms * len(factor.pivots) * (1 + factor.inverse.shape[2])
        return cls(
            np.empty(n_steps, STEP),
            # Weights are stored a whole vector at a time.
            np.empty(max(n_weights, _PLAN_WEIGHTS) + WIDTH),
            np.empty((n_steps, n_outputs, 2)),
            np.zeros(2, dtype=np.intp),
            factor.pivots.shape[1],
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
    #: How many columns were not skipped as combinations of earlier ones.
    ranks: Array

    @classmethod
    def allocate(cls, count: int, n_grams: int) -> Self:
        """Make room for `count` subsets, which are unusable until factorised."""
        figures = np.full((3, count), np.inf)
        grams, ranks = np.zeros((count, n_grams, n_grams)), np.zeros(count, np.intp)
        return cls(grams, figures[0], figures[1], figures[2], ranks)
