"""The engine of linear models that minimise a sum of squares."""

from typing import ClassVar

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

from sdsel.core.batches import NOTHING, Batch
from sdsel.core.linalg import centre, sums_of_squares
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine, Outline, Predictions, SplitData
from sdsel.engines.linear.arrays import OUTPUTS, Condition
from sdsel.engines.linear.split_model import (
    FAINT,
    LinearClassifier,
    LinearModel,
    over_subsets,
    require_two_classes,
)
from sdsel.engines.scheduler import Scheduler
from sdsel.engines.supported import (
    SupportedParameters,
    anything,
    between,
    flag,
    one_of,
)


class LeastSquares(LinearModel):
    """The normal equations."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        X, truth, self.split = split.X, split.y, split
        weights = np.ones(len(X)) if split.weights is None else split.sample_weight
        labels, y = NOTHING, truth[:, None].astype(np.float64)
        if engine.outline.n_classes:
            counts = np.bincount(truth)
            labels = np.flatnonzero(counts)
            y = np.where(y == labels, 1.0, -1.0)
            if engine.model.class_weight == "balanced":
                weights = weights * (len(X) / (len(labels) * counts[truth]))
        intercepts, self.origin, self.mean = np.zeros(y.shape[1]), 0.0, 0.0
        if engine.model.fit_intercept:
            self.origin, (X, self.mean) = X[0], centre(X, weights)
            intercepts = weights @ y / weights.sum()
        root = np.sqrt(weights)[:, None]
        X, y = X * root, (y - intercepts) * root
        self.squares, self.variance_scale = sums_of_squares(X), weights.sum()
        plain = type(engine.model) is LinearRegression
        self.skips_dependent = bool(plain and engine.model.tol >= 1e-9)
        super().__init__(
            engine,
            intercepts=intercepts,
            labels=labels,
            variances=np.where(self.squares, self.squares, self.squares.max() or 1.0)[
                None
            ],
            residuals=[X],
            targets=y.T @ X,
            ignored=np.flatnonzero(self.squares == 0),
        )

    def validation(self) -> Array:
        return self.split.X_val - self.origin - self.mean

    def ridges(self, table: Array) -> Array:
        return np.full(len(table), float(getattr(self.estimator, "alpha", 0)))

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        status = super().status(batch, table, condition)
        largest = over_subsets(np.add, self.squares, table)
        if type(self.estimator) is LinearRegression:
            status |= 1 / condition.inverse_trace <= largest * self.estimator.tol**2
        elif self.n_classes:
            status |= largest < FAINT * self.ridges(table)
        return status


class Regression(LeastSquares):
    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        values, status = self.by_row(OUTPUTS, batch, scheduler)
        return Predictions(values[:, 0], status)


class SignRegression(LeastSquares, LinearClassifier):
    def decision_function(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        values, status = self.differences(batch, scheduler)
        return Predictions(values / 2, status)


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


class LeastSquaresEngine(Engine):
    """Reproduces linear regression, ridge regression and the ridge classifier."""

    name = "least_squares"
    takes_weights = True
    supported: ClassVar[SupportedParameters] = {
        LinearRegression: {**_LINEAR, "n_jobs": anything},
        Ridge: _RIDGE,
        RidgeClassifier: {**_RIDGE, "class_weight": one_of(None, "balanced")},
    }

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        if type(model) is RidgeClassifier:
            require_two_classes(outline)

    def prepare(self, split: SplitData) -> object:
        classifies = type(self.model) is RidgeClassifier
        return (SignRegression if classifies else Regression)(self, split)
