"""The engine of linear models that minimise a sum of squares."""

from typing import ClassVar

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

from sdsel.core.batches import NOTHING
from sdsel.core.linalg import centre, sums_of_squares
from sdsel.core.metrics import Metric, Needs
from sdsel.core.types import Array
from sdsel.engines.base import Job, Unsupported
from sdsel.engines.fast import (
    DOUBTFUL,
    FastEngine,
    FoldArrays,
    FoldModel,
)
from sdsel.engines.linear.engine import LinearEngine
from sdsel.engines.linear.fold import LinearFold, over_subsets
from sdsel.engines.linear.layout import Condition
from sdsel.engines.recipes import Recipes, anything, between, flag, one_of

#: The least sum of squares, as a share of alpha, that sets classes clearly apart.
_FAINT = 1e-5


class LeastSquares(LinearFold):
    """The normal equations. A classifier regresses on +1 and -1 for each class."""

    def __init__(self, engine: FastEngine, arrays: FoldArrays) -> None:
        X, truth, validation, _ = arrays
        labels, y, weights = NOTHING, truth[:, None].astype(np.float64), np.ones(len(X))
        if engine.n_classes:
            counts = np.bincount(truth)
            labels = np.flatnonzero(counts)
            y = np.where(y == labels, 1.0, -1.0)
            if engine.model.class_weight == "balanced":
                weights = len(X) / (len(labels) * counts[truth])
        intercepts = np.zeros(y.shape[1])
        if engine.model.fit_intercept:
            centred, mean = centre(X, weights)
            X, validation = centred, validation - X[0] - mean
            intercepts = weights @ y / weights.sum()
        root = np.sqrt(weights)[:, None]
        X, y = X * root, (y - intercepts) * root
        self.squares, self.variance_scale = sums_of_squares(X), len(X)
        plain = type(engine.model) is LinearRegression
        self.skips_dependent = bool(plain and engine.model.tol >= 1e-9)
        super().__init__(
            engine,
            validation,
            arrays.validation_truth if engine.n_classes else np.zeros(len(validation)),
            intercepts=intercepts,
            labels=labels,
            # An empty column gets no weight, whatever variance we give it.
            variances=np.where(self.squares, self.squares, self.squares.max() or 1.0)[
                None
            ],
            residuals=[X],
            targets=y.T @ X,
            ignored=np.flatnonzero(self.squares == 0),
        )

    def ridges(self, table: Array) -> Array:
        return np.full(len(table), float(getattr(self.engine.model, "alpha", 0)))

    def verdicts(self, table: Array, condition: Condition) -> Array:
        verdicts = super().verdicts(table, condition)
        if type(self.engine.model) is LinearRegression:
            # It drops singular values below tol times the largest. Traces bound both.
            largest = over_subsets(np.add, self.squares, table)
            truncated = (
                1 / condition.inverse_trace <= largest * self.engine.model.tol**2
            )
            verdicts[truncated] = DOUBTFUL
        elif self.engine.n_classes:
            # Under a penalty that dwarfs the data, all outputs would look tied.
            faint = over_subsets(np.add, self.squares, table) < _FAINT * self.ridges(
                table
            )
            verdicts[faint] = DOUBTFUL
        return verdicts


_LINEAR = {
    "fit_intercept": flag,
    "copy_X": flag,
    "positive": one_of(False),
    "tol": between(0),
}
_RIDGE = {
    **_LINEAR,
    "alpha": between(0),
    "solver": one_of("auto", "cholesky", "svd"),
    "max_iter": anything,
    "random_state": anything,
}


class LeastSquaresEngine(LinearEngine):
    """Scores linear regression, ridge regression and the ridge classifier."""

    name = "least_squares"
    recipes: ClassVar[Recipes] = {
        LinearRegression: {**_LINEAR, "n_jobs": anything},
        Ridge: _RIDGE,
        RidgeClassifier: {**_RIDGE, "class_weight": one_of(None, "balanced")},
    }

    def __init__(self, job: Job, metric: Metric) -> None:
        super().__init__(job, metric)
        if self.n_classes:
            self.require_two_classes()
        if metric.needs is Needs.PROBABILITIES:
            raise Unsupported("RidgeClassifier gives no probabilities")
        uncentred = any(not getattr(step, "with_mean", True) for step in self.scalers)
        if uncentred and not self.model.fit_intercept:
            raise Unsupported("with_mean=False has no fast engine without an intercept")

    def prepare(self, index: int) -> FoldModel:
        return LeastSquares(self, self.fold_arrays(index))
