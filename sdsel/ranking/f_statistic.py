"""Ranking by the F statistic, which looks at one column at a time."""

import numpy as np
from scipy import sparse

from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array, Table
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import ROUNDING, Sample, has_classes, standardise


def rank_by_f(sample: Sample, scheduler: Scheduler) -> Array:
    """Order the columns as ``f_classif`` or ``f_regression`` does."""
    return best_first(f_statistic(sample))


def f_statistic(sample: Sample) -> Array:
    """Return the F of what each column has beyond the fixed ones, or NaN if nothing.

    Several targets count alike. That part of a column is never formed, as it would
    not be sparse.
    """
    X, y, shares = sample.X, sample.y, sample.shares()
    X = _unit_size(X) if sparse.issparse(X) else standardise(X, sample.weights)
    basis = np.column_stack([np.ones(len(y)), sample.fixed_basis()])
    if has_classes(y):
        scale = shares / np.sqrt(np.bincount(y, shares))[y]
        contrasts: Table = sparse.csr_array((scale, (y, np.arange(len(y)))))
        degrees = max(y.max(), 1)
    else:
        targets = standardise(sample.beyond_fixed(y), sample.weights)
        contrasts, degrees = targets.T * shares / np.sqrt(y.shape[1]), 1
    whole, known = shares @ (X * X), (basis.T * shares) @ X
    total = whole - np.sum(known**2, axis=0)
    # Expanded, since a dense term would fill a sparse array of classes by columns.
    raw, overlap = contrasts @ X, contrasts @ basis
    correction = known * (overlap.T @ overlap @ known - 2 * overlap.T @ raw)
    explained = (raw * raw).sum(axis=0) + correction.sum(axis=0)
    # Rounding may leave a perfect column a little less than no residual.
    residual = np.maximum(total - explained, 1e-15 * total)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = explained / degrees / (residual / max(len(y) - degrees - len(known), 1))
    return np.where(total > ROUNDING * whole, f, np.nan)


def _unit_size(X: Table) -> Table:
    """Scale sparse columns so that no square overflows. A gap becomes 0."""
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.data[np.isnan(X.data)] = 0
    X.data /= np.maximum(abs(X).max(axis=0).toarray().ravel(), 1e-300)[X.indices]
    return X
