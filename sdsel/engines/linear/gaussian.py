"""The engine of classifiers that model each class as a Gaussian."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logsumexp
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from sdsel.core.linalg import centre, sums_of_squares
from sdsel.core.metrics import Metric, Needs
from sdsel.core.types import Array
from sdsel.engines.base import Job, Unsupported
from sdsel.engines.fast import (
    DOUBTFUL,
    FAILED,
    FastEngine,
    FoldArrays,
    FoldModel,
)
from sdsel.engines.linear.engine import LinearEngine
from sdsel.engines.linear.fold import LinearFold, over_subsets
from sdsel.engines.linear.layout import Condition
from sdsel.engines.recipes import Recipes, between, flag, one_of


class Classes:
    """A fold's class statistics, measured from its first training row."""

    def __init__(self, arrays: FoldArrays, priors: Any = None) -> None:
        train, codes = arrays.train, arrays.train_truth
        self.labels = np.flatnonzero(np.bincount(codes))
        self.residuals, means = [], []
        for label in self.labels:
            rows = train[codes == label]
            residuals, mean = centre(rows)
            self.residuals.append(residuals)
            means.append(rows[0] - train[0] + mean)
        self.means = np.array(means)
        self.validation = arrays.validation - train[0]
        self.counts = np.array([len(rows) for rows in self.residuals])
        self.scatters = np.array([sums_of_squares(rows) for rows in self.residuals])
        self.shares = self.counts / len(train)
        self.priors = self.shares if priors is None else np.asarray(priors, dtype=float)
        self.constant: Array = (
            self.scatters.sum(axis=0) + abs(self.means).sum(axis=0) == 0
        )


class LinearDiscriminant(LinearFold):
    """One pooled covariance, with the SVD solver's two truncations by ``tol``."""

    bias = -0.5

    def __init__(self, engine: FastEngine, arrays: FoldArrays) -> None:
        classes = Classes(arrays, engine.model.priors)
        n_rows, mean = len(arrays.train), classes.priors @ classes.means
        self.priors, self.varying = classes.priors, ~classes.constant
        self.n_grams = len(self.priors) if len(self.priors) > 2 else 0
        self.skips_dependent = bool(engine.model.tol >= 1e-5)
        super().__init__(
            engine,
            classes.validation - mean,
            arrays.validation_truth,
            intercepts=np.log(classes.priors),
            labels=classes.labels,
            # The solver ignores a constant column, as we do with any variance for it.
            variances=(classes.scatters.sum(axis=0) / n_rows + classes.constant)[None],
            residuals=[np.concatenate(classes.residuals) / np.sqrt(n_rows)],
            targets=classes.means - mean,
            ignored=np.flatnonzero(classes.constant),
        )

    def verdicts(self, table: Array, condition: Condition) -> Array:
        floor = 2 * self.engine.model.tol**2
        ranks = over_subsets(np.add, self.varying, table) - condition.skipped
        ranks = np.minimum(ranks, len(self.priors) - 1)
        truncated = (ranks == 0) | (1 / condition.inflation <= floor)
        if self.n_grams:
            truncated |= self._are_flat(condition.grams, ranks, floor)
        return np.where(truncated, DOUBTFUL, super().verdicts(table, condition))

    def _are_flat(self, grams: Array, ranks: Array, floor: float) -> Array | bool:
        """Tell where the class means nearly lie in fewer dimensions than `ranks`."""
        weights = np.sqrt(np.outer(self.priors, self.priors))
        between = grams * weights
        # Mostly they fill all but the direction of the priors' roots, which factorising
        # proves far sooner than eigenvalues do.
        with suppress(np.linalg.LinAlgError):
            lift = weights - floor * np.eye(len(weights))
            np.linalg.cholesky(between + np.einsum("ijj,kl->ikl", between, lift))
            return False
        spreads = np.linalg.eigvalsh(between)
        return np.asarray(
            spreads[np.arange(len(ranks)), -ranks] < floor * spreads[:, -1]
        )

    def respond(self, outputs: Array, sizes: Array) -> Array:
        if self.engine.metric.needs is Needs.PROBABILITIES and len(self.priors) == 2:
            second = expit(outputs[:, 1] - outputs[:, 0])
            return np.stack([1 - second, second], axis=1)
        return super().respond(outputs, sizes)


class QuadraticDiscriminant(LinearFold):
    """A covariance per class. An eigenvalue at or below ``tol`` fails the fit."""

    def __init__(self, engine: FastEngine, arrays: FoldArrays) -> None:
        classes, shrink = Classes(arrays, engine.model.priors), engine.model.reg_param
        factors = (1 - shrink) / classes.counts
        self.fewest_rows = classes.counts.min()
        super().__init__(
            engine,
            classes.validation,
            arrays.validation_truth,
            intercepts=np.log(classes.priors),
            labels=classes.labels,
            variances=classes.scatters * factors[:, None] + shrink,
            residuals=[
                r * np.sqrt(f) for r, f in zip(classes.residuals, factors, strict=True)
            ],
            centres=classes.means,
        )

    def verdicts(self, table: Array, condition: Condition) -> Array:
        tol, verdicts = self.engine.model.tol, super().verdicts(table, condition)
        unproven = np.flatnonzero(1 / condition.inverse_trace <= tol)
        if len(unproven):
            # All eigenvalues exceed tol just if the covariance less tol factorises.
            pivots = self.solver.breakdown(table[unproven], -tol)
            verdicts[unproven[pivots < 1]] = DOUBTFUL
            verdicts[unproven[pivots < -1e-9]] = FAILED
        verdicts[np.maximum((table >= 0).sum(axis=1), 2) > self.fewest_rows] = FAILED
        return verdicts


class NaiveBayes(LinearFold):
    """Independent columns, smoothed by a share of the subset's largest variance."""

    def __init__(self, engine: FastEngine, arrays: FoldArrays) -> None:
        classes = Classes(arrays, engine.model.priors)
        between_classes = (classes.means - classes.shares @ classes.means) ** 2
        within = classes.scatters / classes.counts[:, None]
        total = classes.shares @ (within + between_classes)
        finite = np.isfinite(total)  # the others are left to a refit
        self.smoothing = engine.model.var_smoothing * np.where(finite, total, 0)
        super().__init__(
            engine,
            classes.validation,
            arrays.validation_truth,
            intercepts=np.log(classes.priors),
            labels=classes.labels,
            variances=np.where(finite, within, np.nan),
            centres=classes.means,
        )

    def ridges(self, table: Array) -> Array:
        return over_subsets(np.maximum, self.smoothing, table)

    def respond(self, outputs: Array, sizes: Array) -> Array:
        # The estimator ranks by probability, so rows tie wherever that rounds to 1.
        # Which rows those are depends on the density's constant.
        joint = outputs - sizes[:, None, None] * (np.log(2 * np.pi) / 2)
        probabilities: Array = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
        ranking = self.engine.metric.needs is Needs.RANKING
        return probabilities[:, 1] if ranking else probabilities


class NearestMean(LinearFold):
    """Plain distances for equal priors. Anything else standardises the columns."""

    def __init__(self, engine: FastEngine, arrays: FoldArrays) -> None:
        classes = Classes(arrays)
        n_classes = len(classes.labels)
        priors = np.full(n_classes, 1 / n_classes)
        if engine.model.priors == "empirical":
            priors = classes.shares
        self.varying = ~classes.constant
        if engine.metric.needs is Needs.COUNTS and np.allclose(priors, 1 / n_classes):
            self.magnitude, intercepts = 0.0, np.zeros(n_classes)
            variance = np.ones(len(self.varying))
        else:
            intercepts = 2 * np.log(priors)
            pooled = classes.scatters.sum(axis=0) / max(
                len(arrays.train) - n_classes, 1
            )
            # Left at 0, a column that is constant in each class goes to a refit.
            variance = (pooled + classes.constant) / 2
        super().__init__(
            engine,
            classes.validation,
            arrays.validation_truth,
            intercepts=intercepts,
            labels=classes.labels,
            variances=np.tile(variance, (n_classes, 1)),
            centres=classes.means,
        )

    def verdicts(self, table: Array, condition: Condition) -> Array:
        varies = over_subsets(np.maximum, self.varying, table)
        return np.where(varies, super().verdicts(table, condition), FAILED)


def _priors(value: Any) -> bool:
    if value is None:
        return True
    priors = np.asarray(value)
    return (
        priors.ndim == 1
        and priors.dtype.kind == "f"
        and bool((priors > 0).all() and abs(priors.sum() - 1) < 1e-12)
    )


_DISCRIMINANT = {
    "solver": one_of("svd"),
    "shrinkage": one_of(None),
    "covariance_estimator": one_of(None),
    "priors": _priors,
    "store_covariance": flag,
    "tol": between(0),
}
_FOLDS = {
    LinearDiscriminantAnalysis: LinearDiscriminant,
    QuadraticDiscriminantAnalysis: QuadraticDiscriminant,
    GaussianNB: NaiveBayes,
    NearestCentroid: NearestMean,
}


class GaussianEngine(LinearEngine):
    """Scores LDA, QDA, Gaussian naive Bayes and the nearest centroid."""

    name = "gaussian"
    recipes: ClassVar[Recipes] = {
        LinearDiscriminantAnalysis: {**_DISCRIMINANT, "n_components": one_of(None)},
        QuadraticDiscriminantAnalysis: {**_DISCRIMINANT, "reg_param": between(0, 1)},
        GaussianNB: {"priors": _priors, "var_smoothing": between(0)},
        NearestCentroid: {
            "metric": one_of("euclidean"),
            "shrink_threshold": one_of(None),
            "priors": one_of("uniform", "empirical"),
        },
    }

    def __init__(self, job: Job, metric: Metric) -> None:
        super().__init__(job, metric)
        self.require_two_classes()
        priors = self.model.priors
        if np.ndim(priors) and not (
            len(priors) == self.n_classes == self.folds.fewest_classes
        ):
            raise Unsupported("priors do not match the classes of every split")

    def prepare(self, index: int) -> FoldModel:
        return _FOLDS[type(self.model)](self, self.fold_arrays(index))
