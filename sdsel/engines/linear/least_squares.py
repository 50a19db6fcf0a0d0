"""The engine of linear models that minimise a sum of squares."""

from threading import Lock

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

from sdsel.core.batches import NOTHING, Batch
from sdsel.core.limits import blocks
from sdsel.core.linalg import Mean, centre_in_place, sums_of_squares
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported, anything, between, flag, one_of
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine, Outline, Predictions, SplitData, Status
from sdsel.engines.linear.arrays import WORK_CELLS, Condition, Model, in_chunks
from sdsel.engines.linear.cross_products import CrossProducts
from sdsel.engines.linear.pseudo_inverse import PseudoInverse
from sdsel.engines.linear.request import OUTPUTS, SQUARES, Request
from sdsel.engines.linear.split_model import (
    FAINT,
    LinearClassifier,
    is_narrow,
    over_subsets,
    require_two_classes,
)
from sdsel.engines.linear.truncating import TruncatingModel

#: Adding up more folds than this for each split would cost more than it saves.
_MOST_FOLDS = 20
#: Beside larger sums of squares, the estimator's own solver rounds the penalty away.
_MOST_OVER_PENALTY = 1e13


class Regression(TruncatingModel):
    """A regression, in whose rows and cross-products the target is the last column."""

    _products: Array | None = None

    def __init__(self, engine: "LeastSquaresEngine", split: SplitData) -> None:
        self._plain = type(engine.model) is LinearRegression
        self.ridge = 0.0 if self._plain else float(engine.model.alpha)
        intercept, weights = engine.model.fit_intercept, split.sample_weight
        train, self._held_out = engine.cross_products(split)
        if train is None:
            rows = _with_target(split.table, split.train, split.y)
            mean = _centre(rows, weights, intercept=intercept)
            squares, targets = sums_of_squares(rows), rows[:, -1] @ rows
            residuals, covariances = [rows[:, :-1]], np.empty((0, 0, 0))
        else:
            _, mean, products = train
            if not intercept:
                mean = Mean(*np.zeros((2, len(products))))
                products = train.around(mean)
            squares, targets = products.diagonal(), products[-1]
            residuals, covariances = [], products[None]
        weight = len(split.train) if weights is None else weights.sum()
        self.squares = squares[:-1]
        model = _model(np.zeros(1), NOTHING, self.squares, targets[None, :-1])._replace(
            covariances=covariances,
            skips_dependent=bool(self._plain and engine.model.tol >= 1e-7),
            variance_scale=float(weight),
            magnitude=float(np.sqrt(squares[-1] / weight)),
        )
        super().__init__(engine, split, mean, self.squares != 0, model, residuals)

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return each row's predicted target."""
        values, status = self.by_row(OUTPUTS, batch, scheduler)
        origin, offset = self.mean
        return Predictions(values[:, 0] + offset[-1] + origin[-1], status)

    def sum_squared_errors(
        self, batch: Batch, scheduler: Scheduler, truth: Array
    ) -> Predictions:
        """Work from cross-products, unless the rows are few or digits are lost."""
        n_rows, n_columns = len(truth), len(self.squares)
        out = Predictions(np.zeros(len(batch)), np.ones(len(batch), dtype=np.int8))
        if is_narrow(n_columns, n_rows) and 3 * batch.sizes().max() < n_rows:
            if self._products is None:
                self._products = self._validation_products(truth)
            out = self.answer(batch, Request(SQUARES, (), scheduler, self._products))
            scheduler = scheduler.quiet()
        left = np.flatnonzero(out.status)
        for part in blocks(len(left), WORK_CELLS // n_rows):
            which = left[part]
            values, out.status[which] = self.by_row(OUTPUTS, batch[which], scheduler)
            centred = truth - self.mean.origin[-1] - self.mean.offset[-1]
            out.values[which] = sums_of_squares((values[:, 0] - centred).T)
        return out

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        status = super().status(batch, table, condition)
        if self._plain:
            # It drops singular values below tol times the largest. Traces bound both.
            floors = over_subsets(np.add, self.squares, table) * self.estimator.tol**2
            unproven = (1 / condition.inverse_trace <= floors) & (status == Status.OK)
            if unproven.any():
                floor = floors[unproven].max()
                status[unproven] = self.breakdown(batch, table[unproven], floor) < 1
        return status

    def pseudo_inverse(self) -> PseudoInverse:
        split = self.split
        rows = _with_target(split.table, split.train, split.y)
        _centre(rows, split.sample_weight, intercept=self.estimator.fit_intercept)
        X, y = rows[:, :-1], rows[:, -1:]
        if self._plain:
            return PseudoInverse(X, y.T @ X, self.estimator.tol, relative=True)
        return _penalise(X, y.T @ X, self.ridge)

    def has_pseudo_inverse(self) -> bool:
        if self._plain:
            return super().has_pseudo_inverse()
        return _can_penalise(self.squares, len(self.split.train), self.ridge)

    def _validation_products(self, truth: Array) -> Array:
        split, held_out = self.split, self._held_out
        if held_out is None:
            rows = _with_target(split.validation_table, split.validation, truth)
            held_out = CrossProducts.of(rows)
        return held_out.around(self.mean)


class SignRegression(LinearClassifier, TruncatingModel):
    """A regression on +1 and -1 for each class."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        y, n_rows = split.y, len(split.train)
        labels, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        weights = np.ones(n_rows)
        if split.sample_weight is not None:
            weights *= split.sample_weight
        if engine.model.class_weight == "balanced":
            weights *= n_rows / (len(labels) * counts[codes])
        X, intercept = split.table.take(split.train, axis=0), engine.model.fit_intercept
        self._weights = weights
        mean = _centre(X, weights, intercept=intercept)
        members = csr_array((np.sqrt(weights), codes, np.arange(n_rows + 1)))
        sums = members.T @ X
        shares = np.bincount(codes, weights) / weights.sum()
        intercepts = 2 * shares - 1 if intercept else np.zeros(len(labels))
        self.squares, self.ridge = sums_of_squares(X), float(engine.model.alpha)
        self._targets = 2 * sums - sums.sum(axis=0)
        model = _model(intercepts, labels, self.squares, self._targets)
        super().__init__(engine, split, mean, self.squares != 0, model, [X])

    def decision_function(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return the second class's output, which is minus the first's."""
        values, status = self.differences(batch, scheduler)
        return Predictions(values / 2, status)

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        faint = over_subsets(np.add, self.squares, table) < FAINT * self.ridge
        return np.asarray(super().status(batch, table, condition) | faint)

    def pseudo_inverse(self) -> PseudoInverse:
        X = self.split.table.take(self.split.train, axis=0)
        _centre(X, self._weights, intercept=self.estimator.fit_intercept)
        return _penalise(X, self._targets, self.ridge)

    def has_pseudo_inverse(self) -> bool:
        faint = self.squares.min() < FAINT * self.ridge
        return not faint and _can_penalise(self.squares, len(self._weights), self.ridge)


def _penalise(X: Array, targets: Array, ridge: float) -> PseudoInverse:
    """Add a row for each column's penalty. No singular value is then dropped."""
    least = np.sqrt(ridge)
    rows = np.vstack([X, least * np.eye(X.shape[1])])
    return PseudoInverse(rows, targets, least / 2, relative=False)


def _can_penalise(squares: Array, n_rows: int, ridge: float) -> bool:
    narrow = is_narrow(len(squares), n_rows)
    return narrow and squares.max() < _MOST_OVER_PENALTY * ridge


def _model(intercepts: Array, labels: Array, squares: Array, targets: Array) -> Model:
    # An empty column gets no weight, whatever variance we give it.
    variances = np.where(squares, squares, squares.max() or 1.0)
    return Model(intercepts, labels, variances[None], targets=in_chunks(targets))


def _centre(rows: Array, weights: Array | None, *, intercept: bool) -> Mean:
    """Overwrite the training rows with those that the solver sees."""
    if intercept:
        return centre_in_place(rows, weights)
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return Mean(*np.zeros((2, rows.shape[1])))


def _with_target(table: Array, rows: Array, target: Array) -> Array:
    joined = np.empty((len(rows), table.shape[1] + 1))
    joined[:, -1] = target
    for part in blocks(len(rows), 2**15 // table.shape[1]):
        joined[part, :-1] = table.take(rows[part], axis=0)
    return joined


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
    supported = {  # noqa: RUF012
        LinearRegression: {**_LINEAR, "n_jobs": anything},
        Ridge: _RIDGE,
        RidgeClassifier: {**_RIDGE, "class_weight": one_of(None, "balanced")},
    }

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        if type(model) is RidgeClassifier:
            require_two_classes(outline)
        self._folds: dict[int, CrossProducts] = {}
        self._locks = [Lock() for _ in range(_MOST_FOLDS)]

    def prepare(self, split: SplitData) -> object:
        if split.sample_weight is not None and not split.sample_weight.any():
            raise Unsupported("a split's training rows have no weight")
        if type(self.model) is RidgeClassifier:
            return SignRegression(self, split)
        return Regression(self, split)

    def cross_products(
        self, split: SplitData
    ) -> tuple[CrossProducts | None, CrossProducts | None]:
        """Return those of the training and the validation rows, if folds share them."""
        folds, weights = split.folds, split.weights
        fits = is_narrow(len(folds) * split.table.shape[1], len(split.table))
        if not (fits and 0 < len(folds) <= _MOST_FOLDS) or (
            weights is not None and not weights.all()
        ):
            return None, None
        (own,) = (i for i, rows in enumerate(folds) if rows[0] == split.validation[0])
        # Threads start with their own folds, so that they seldom wait for each other.
        for index in np.roll(range(len(folds)), -own):
            with self._locks[index]:
                if index not in self._folds:
                    rows = folds[index]
                    joined = _with_target(split.table, rows, split.truth[rows])
                    self._folds[index] = CrossProducts.of(
                        joined, None if weights is None else weights[rows]
                    )
        train = CrossProducts.merge(
            [self._folds[i] for i in range(len(folds)) if i != own]
        )
        return train, self._folds[own] if weights is None else None
