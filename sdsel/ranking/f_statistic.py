"""Ranking by the F statistic, which looks at one column at a time."""

import numpy as np
from scipy import sparse

from sdsel.core.linalg import sums_of_squares
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array, Table
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import has_classes, standardise


def rank_by_f(X: Table, y: Array, scheduler: Scheduler) -> Array:
    """Order the columns as ``f_classif`` or ``f_regression`` does."""
    return best_first(f_statistic(X, y))


def f_statistic(X: Table, y: Array) -> Array:
    """Return each column's F, or NaN for a constant. Several targets count alike."""
    if sparse.issparse(X):
        X = _unit_size(X)
        mean = X.mean(axis=0)
        total = X.power(2).sum(axis=0) - len(y) * mean**2
    else:
        X = standardise(X)
        mean, total = np.zeros(X.shape[1]), sums_of_squares(X)
    if has_classes(y):
        explained, degrees = _between_classes(X, y, mean), len(np.unique(y)) - 1
    else:
        explained, degrees = np.mean((X.T @ standardise(y)) ** 2, axis=1) / len(y), 1
    # Rounding may leave a perfect column a little less than no residual.
    residual = np.maximum(total - explained, 1e-15 * total)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = explained / degrees / (residual / max(len(y) - degrees - 1, 1))
    return np.where(total > 0, f, np.nan)


def _unit_size(X: Table) -> Table:
    """Scale sparse columns so that no square overflows. A gap becomes 0."""
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.data[np.isnan(X.data)] = 0
    X.data /= np.maximum(abs(X).max(axis=0).toarray().ravel(), 1e-300)[X.indices]
    return X


def _between_classes(X: Table, codes: Array, mean: Array) -> Array:
    """Return the sum of squares that the class means explain."""
    scale = np.bincount(codes)[codes] ** -0.5
    members = sparse.csr_array((scale, (codes, np.arange(len(codes)))))
    return np.asarray(((members @ X) ** 2).sum(axis=0) - len(codes) * mean**2)
