"""The least-squares fit on all columns, in a form from which columns are cheap to drop.

With ``X = U S V'``, every coefficient vector is ``b + V S^-1 u + N t``, where ``b`` is
the fit and ``N`` spans the null space. Its residual sum of squares (RSS) is that of the
fit plus ``|u|^2``, whatever ``t``. Dropping a column forces its coefficient to zero,
which is one linear constraint on ``u`` and ``t``.
"""

from typing import NamedTuple

import numpy as np

from sdsel.core.types import Array
from sdsel.scoring.design_matrix import COLLINEAR, PERFECT_FIT, DesignMatrix, basis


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


def fit_full_model(design: DesignMatrix, free: Array, fixed: Array) -> FullModel:
    """Fit the `free` features to what the `fixed` ones leave unexplained."""
    features = design.features.take(free)
    columns, target = design.columns[:, features.members], design.target
    if len(fixed):
        known = basis(design.columns[:, design.features.columns(fixed)])
        columns, target = (a - known @ (known.T @ a) for a in (columns, target))
    left, singular, right = np.linalg.svd(columns)
    rank = np.count_nonzero(singular > COLLINEAR)
    inverse, rotated = right[:rank].T / singular[:rank], target @ left
    spanned = len(singular)
    rest = np.linalg.norm(rotated[spanned:])
    return FullModel(
        columns=np.pad(right[:spanned].T * singular, ((0, 0), (0, 1))),
        target=np.append(rotated[:spanned], rest),
        coefficients=inverse @ rotated[:rank],
        inverse=inverse,
        null=right[rank:].T,
        rss=max(rotated[rank:] @ rotated[rank:], PERFECT_FIT),
        starts=np.append(0, np.cumsum(features.widths)),
    )
