"""The arrays that the factorisation kernels work on.

Whitening a column against the columns before it gives a value ``z`` for each
validation row, and every model here is a sum of one term per column:

- With one covariance, output ``k`` gains ``m[k] * z + bias * m[k]**2``, where ``m``
  is the model's *targets* (class means, or ``X.T @ y``) whitened the same way.
- With one covariance per class, class ``k`` gains ``-(z**2 + log(pivot)) / 2``.

A *group* is one covariance matrix.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.types import Array


class Model(NamedTuple):
    """A model of all columns, with one block of validation rows."""

    #: (group, slot, column). Empty if the columns are independent.
    covariances: Array
    #: Each column's row in `covariances`. A subset's last column needs none.
    slots: Array
    #: (group, column).
    variances: Array
    centres: Array
    #: (column, row), followed by the targets if there is one covariance.
    validation: Array
    truth: Array
    #: Each output with no columns, and the code of its class.
    intercepts: Array
    labels: Array
    bias: float
    #: The natural size of an output, against which ties near zero are judged.
    unit: float
    #: Whether the estimator takes a pseudo-inverse, which ignores collinear columns.
    skips_dependent: bool


class Stack(NamedTuple):
    """The state after each column of the current subset. Depth 0 has no columns."""

    columns: Array
    #: The inverse of the Cholesky factor, (group, depth, depth).
    inverse: Array
    pivots: Array
    #: (group, depth, row) and (depth, output, row).
    whitened: Array
    outputs: Array
    #: The targets' whitened inner products, (depth, target, target).
    grams: Array
    #: Running traces of the inverse correlation and covariance, (depth, 2, group).
    traces: Array
    ranks: Array
    #: A new column's covariances, loadings and regression coefficients on the others.
    loadings: Array
    #: The leading output and its index, for each row.
    leader: Array

    @classmethod
    def allocate(cls, model: Model, size: int) -> "Stack":
        """Make room for subsets of up to `size` columns, and a spare depth."""
        n_groups, width = len(model.variances), model.validation.shape[1]
        n_rows, n_targets = len(model.truth), width - len(model.truth)
        coupled = size if model.covariances.size else 0
        stack = cls(
            columns=np.empty(size, dtype=np.intp),
            inverse=np.zeros((n_groups, coupled, (coupled + 7) // 8 * 8)),
            pivots=np.empty((n_groups, size + 1)),
            whitened=np.empty((n_groups, size + 1, width)),
            outputs=np.empty((size + 2, len(model.intercepts), n_rows)),
            grams=np.zeros((size + 2, n_targets, n_targets)),
            traces=np.zeros((size + 1, 2, n_groups)),
            ranks=np.zeros(size + 1, dtype=np.intp),
            loadings=np.empty((3, size + 8)),
            leader=np.empty((2, n_rows)),
        )
        stack.outputs[0] = model.intercepts[:, None]
        return stack


class Outcome(NamedTuple):
    """What the kernels report for each subset."""

    #: Whether `values` are confusion matrices, rather than (output, row).
    counting: bool
    values: Array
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
    def allocate(cls, model: Model, count: int, n_classes: int) -> "Outcome":
        """Make room for `count` subsets. Confusion matrices need `n_classes`."""
        n_rows = len(model.truth)
        n_targets = model.validation.shape[1] - n_rows
        shape = (n_classes, n_classes) if n_classes else (len(model.intercepts), n_rows)
        return cls(
            n_classes > 0,
            np.zeros((count, *shape)),
            np.zeros((count, n_targets, n_targets)),
            np.ones(count),
            np.full(count, np.inf),
            np.full(count, np.inf),
            np.zeros(count, dtype=np.intp),
        )
