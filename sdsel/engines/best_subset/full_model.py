"""The least-squares fit on all columns, in a form from which columns are cheap to drop.

With ``X = U S V'``, every coefficient vector is ``b + V S^-1 u + N t``, where ``b`` is
the fit and ``N`` spans the null space. Its residual sum of squares (RSS) is that of the
fit plus ``|u|^2``, whatever ``t``. Dropping a column forces its coefficient to zero,
which is one linear constraint on ``u`` and ``t``.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.identifiable import COLLINEAR, PERFECT_FIT, triangular_factor


class FullModel(NamedTuple):
    """A row for each column, with each feature's columns side by side."""

    #: The columns and the target, rotated so that few entries give all their products.
    columns: Array
    target: Array
    #: ``b``, ``V S^-1`` and ``N``.
    coefficients: Array
    inverse: Array
    null: Array
    #: As a share of the total sum of squares.
    rss: float
    #: Feature ``f`` has the rows from ``starts[f]`` up to ``starts[f + 1]``.
    starts: Array

    def curvatures(self) -> Array:
        """Return ``c`` such that dropping columns adds at least ``sum(c * b**2)``.

        The exact amount is ``b' C^-1 b``, with ``C`` the covariance of their
        coefficients. ``C`` is at most its diagonal times the largest eigenvalue of the
        correlations, and only shrinks as other columns are dropped.
        """
        variances = np.square(self.inverse).sum(axis=1)
        identified = np.square(self.null).sum(axis=1) <= COLLINEAR**2 * variances
        rows = self.inverse[identified] / np.sqrt(variances[identified, None])
        largest = np.linalg.eigvalsh(rows @ rows.T).max(initial=1)
        curvatures = np.zeros(len(variances))
        curvatures[identified] = 1 / (largest * variances[identified])
        return curvatures


def fit_full_model(
    X: Array,
    y: Array,
    weights: Array | None,
    features: list[Array],
    fixed: Array,
    *,
    intercept: bool,
) -> FullModel:
    """Fit `features`, each given as its columns, to what the `fixed` columns leave."""
    factor = triangular_factor(np.column_stack([X, y]), weights, intercept=intercept)
    if len(fixed):
        known = _basis(factor[:, fixed])
        factor -= known @ (known.T @ factor)
    bases = [factor[:, f] if len(f) == 1 else _basis(factor[:, f]) for f in features]
    design, target = np.hstack(bases), factor[:, -1]
    left, singular, right = np.linalg.svd(design)
    rank = np.count_nonzero(singular > COLLINEAR)
    inverse, rotated = right[:rank].T / singular[:rank], target @ left
    return FullModel(
        columns=design.T,
        target=target,
        coefficients=inverse @ rotated[:rank],
        inverse=inverse,
        null=right[rank:].T,
        rss=max(rotated[rank:] @ rotated[rank:], PERFECT_FIT),
        starts=np.cumsum([0, *(basis.shape[1] for basis in bases)]),
    )


def _basis(columns: Array) -> Array:
    """Span some columns by orthonormal ones, or by one of zeros."""
    left, singular, _ = np.linalg.svd(columns, full_matrices=False)
    basis = left[:, singular > COLLINEAR]
    return basis if basis.size else np.zeros((len(columns), 1))
