"""Judging subsets by a figure computed on all rows, with no estimator or split."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sdsel.core.linalg import centre_in_place, nearest_to_zero, sums_of_squares
from sdsel.core.types import Array
from sdsel.problem.problem import Problem
from sdsel.scoring.refit import Fits
from sdsel.tables.reading import densify, take_columns

#: A correlation matrix whose pivot falls below this is singular but for rounding.
_SINGULAR = 1e-12


def criterion_fits(problem: Problem) -> Fits:
    """Return what computes a problem's criterion."""
    if callable(problem.criterion):
        return _CallableCriterion(problem)
    return _Separability(problem)


@dataclass
class _CallableCriterion:
    """A user's ``f(X_subset, y)``."""

    problem: Problem
    name = "criterion"
    n_scores = 1

    def score(self, subset: Array, which: int) -> float:
        rows, columns = self.problem.rows, self.problem.features.columns(subset)
        X = take_columns(rows.X, np.sort(columns))
        return float(self.problem.criterion(X, rows.y))


class _Separability:
    """A named measure of how far apart Gaussian classes lie."""

    name = "criterion"
    n_scores = 1

    def __init__(self, problem: Problem) -> None:
        self._measure = NAMED_CRITERIA[problem.criterion]
        self._features = problem.features
        X, codes = np.asarray(densify(problem.rows.X), np.float64), problem.rows.truth
        assert codes is not None
        X = X - nearest_to_zero(X)
        # Both measures ignore scale, and unit columns keep the numbers in range.
        X /= np.where(X.any(axis=0), abs(X).max(axis=0), 1.0)
        self.counts = np.bincount(codes)
        by_class = X[codes.argsort(kind="stable")]
        self.residuals = np.split(by_class, self.counts.cumsum()[:-1])
        self.means = np.array([np.add(*centre_in_place(r)) for r in self.residuals])
        narrow = len(self.means) * X.shape[1] <= 4 * len(X)
        self.scatters = np.array([r.T @ r for r in self.residuals]) if narrow else None

    def score(self, subset: Array, which: int) -> float:
        subset = self._features.columns(subset)
        if self.scatters is None:
            scatters = np.array([r[:, subset].T @ r[:, subset] for r in self.residuals])
        else:
            scatters = self.scatters[:, subset[:, None], subset]
        return self._measure(self.means[:, subset], scatters, self.counts)


def _fisher(means: Array, scatters: Array, counts: Array) -> float:
    """Return the trace of the inverse within-class scatter times the between."""
    between = (means - counts @ means / counts.sum()).T * np.sqrt(counts)
    within = scatters.sum(axis=0)
    try:
        factor = _factorise(within)
    except np.linalg.LinAlgError:
        # Perfect separation is the best outcome, so give it a huge finite figure.
        factor = _factorise(within + 100 * _SINGULAR * between @ between.T)
    whitened = np.linalg.solve(factor, between)
    return float(sums_of_squares(whitened).sum())


def _bhattacharyya(means: Array, scatters: Array, counts: Array) -> float:
    """Return the Bhattacharyya distance, averaged over the pairs of classes."""
    covariances = scatters / np.maximum(counts - 1, 1)[:, None, None]
    own = _half_log_determinants(_factorise(covariances))
    distances = []
    for i in range(1, len(means)):
        factors = _factorise((covariances[:i] + covariances[i]) / 2)
        gaps = np.linalg.solve(factors, (means[:i] - means[i])[..., None])
        shapes = _half_log_determinants(factors) - (own[:i] + own[i]) / 2
        distances.append(np.square(gaps).sum(axis=(1, 2)) / 8 + shapes)
    return float(np.concatenate(distances).mean())


def _factorise(matrices: Array) -> Array:
    with suppress(np.linalg.LinAlgError):
        factors = np.linalg.cholesky(matrices)
        if (_diagonals(factors) ** 2 > _SINGULAR * _diagonals(matrices)).all():
            return factors
    raise np.linalg.LinAlgError(
        "The criterion is undefined where the within-class covariance is singular: "
        "these columns are collinear, constant in a class, or outnumber the rows."
    )


def _diagonals(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _half_log_determinants(factors: Array) -> Array:
    return np.asarray(np.log(_diagonals(factors)).sum(axis=-1))


NAMED_CRITERIA = {"fisher": _fisher, "bhattacharyya": _bhattacharyya}
