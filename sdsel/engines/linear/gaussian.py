"""The engine of classifiers that model each class as a Gaussian."""

from typing import Any

import numpy as np
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from sdsel.core.batches import Batch
from sdsel.core.linalg import centre, sums_of_squares
from sdsel.core.scheduler import Scheduler
from sdsel.core.supported import Unsupported, between, flag, one_of
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine, Outline, Predictions, SplitData, Status
from sdsel.engines.linear.arrays import Condition, Model
from sdsel.engines.linear.class_moments import ClassMoments
from sdsel.engines.linear.discriminants import (
    Discriminant,
    LinearDiscriminant,
    QuadraticDiscriminant,
)
from sdsel.engines.linear.request import OUTPUTS
from sdsel.engines.linear.split_model import (
    LinearClassifier,
    over_subsets,
    require_two_classes,
)


def _independent(classes: ClassMoments, intercepts: Array, variances: Array) -> Model:
    """Return a model whose columns are independent."""
    model = Model(intercepts, classes.labels, variances, classes.means)
    # They give terms of one sign, whose sum is good to a few last digits.
    return model._replace(magnitude=0.0, tie=1e-14)


class NaiveBayes(LinearClassifier):
    """Independent columns, smoothed by a share of the subset's largest variance."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        classes = ClassMoments(split, engine.model.priors)
        within = classes.scatters / classes.counts[:, None]
        between_classes = (classes.means - classes.shares @ classes.means) ** 2
        total = classes.shares @ (within + between_classes)
        if split.weights is not None:  # which the smoothing ignores
            total = sums_of_squares(centre(split.X)[0]) / len(split.train)
        # Rounded, the variances of standardised columns are equal, and share a factor.
        digits, exponents = np.frexp(total)
        rounded = np.ldexp(np.round(digits * 2**42), exponents - 42)
        self.smoothing = engine.model.var_smoothing * rounded
        priors = classes.priors
        self.log_prior = np.log(priors.max())
        model = _independent(classes, np.log(priors / priors.max()), within)
        super().__init__(engine, split, classes.origin, classes.varying, model)

    def ridges(self, table: Array) -> Array:
        return over_subsets(np.maximum, self.smoothing, table)

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return the probabilities, rounded as the estimator rounds them.

        It ranks by these, so rows tie wherever they round to 1. Which rows those are
        depends on the part of the log-density that all classes share.
        """
        outputs, status = self.by_row(OUTPUTS, batch, scheduler)
        table = batch.table()
        least = self.model.variances.min(axis=0)[table] + self.ridges(table)[:, None]
        counted = (table >= 0) & (least > 0)
        logs = np.log(2 * np.pi * least, where=counted, out=0 * least)
        joint = outputs + (self.log_prior - logs.sum(axis=1) / 2)[:, None, None]
        highest = joint.max(axis=1, keepdims=True)
        below = joint < highest
        others = (np.exp(joint - highest) * below).sum(axis=1, keepdims=True)
        others += len(self.model.labels) - 1 - below.sum(axis=1, keepdims=True)
        joint -= highest + np.log1p(others)
        return Predictions(self.for_every_class(np.exp(joint, out=joint)), status)


class CentroidDistances(Discriminant):
    """Squared distances to the class means, with one variance for each column."""

    def status(self, batch: Batch, table: Array, condition: Condition) -> Array:
        status = super().status(batch, table, condition)
        status[over_subsets(np.maximum, self.varying, table) == 0] = Status.FAILED
        return status


class NearestMean:
    """Standardised distances, except that equal priors predict by plain ones."""

    def __init__(self, engine: Engine, split: SplitData) -> None:
        classes = ClassMoments(split)
        n_classes, priors = len(classes.labels), classes.shares
        if engine.model.priors == "uniform":
            priors = np.full(n_classes, 1 / n_classes)

        def distances(intercepts: Array, variances: Array) -> CentroidDistances:
            variances = np.tile(variances, (n_classes, 1))
            model = _independent(classes, intercepts, variances)
            origin, varying = classes.origin, classes.varying
            return CentroidDistances(engine, split, origin, varying, model)

        pooled = classes.scatters.sum(axis=0) / max(len(split.train) - n_classes, 1)
        # Left at 0, a column that is constant in each class goes to a refit.
        variances = (pooled + ~classes.varying) / 2
        model = distances(2 * np.log(priors / priors.max()), variances)
        self.predict_proba = model.predict_proba
        self.decision_function = model.decision_function
        if np.allclose(priors, 1 / n_classes):
            model = distances(np.zeros(n_classes), np.ones_like(pooled))
        self.predict, self.count_predictions = model.predict, model.count_predictions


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
_MODELS = {
    LinearDiscriminantAnalysis: LinearDiscriminant,
    QuadraticDiscriminantAnalysis: QuadraticDiscriminant,
    GaussianNB: NaiveBayes,
    NearestCentroid: NearestMean,
}


class GaussianEngine(Engine):
    """Reproduces LDA, QDA, Gaussian naive Bayes and the nearest centroid."""

    name = "gaussian"
    takes_weights = True
    supported = {  # noqa: RUF012
        LinearDiscriminantAnalysis: {**_DISCRIMINANT, "n_components": one_of(None)},
        QuadraticDiscriminantAnalysis: {**_DISCRIMINANT, "reg_param": between(0, 1)},
        GaussianNB: {"priors": _priors, "var_smoothing": between(0)},
        NearestCentroid: {
            "metric": one_of("euclidean"),
            "shrink_threshold": one_of(None),
            "priors": one_of("uniform", "empirical"),
        },
    }

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        require_two_classes(outline)
        if outline.weighted and type(model) is not GaussianNB:
            raise Unsupported(f"{type(model).__name__} takes no sample_weight")
        if np.ndim(model.priors) and not (
            len(model.priors) == outline.n_classes == outline.fewest_classes
        ):
            raise Unsupported("priors do not match the classes of every split")

    def prepare(self, split: SplitData) -> object:
        if split.sample_weight is not None:
            # The estimator gives a class of next to no weight a mean and variance of 0.
            totals = np.bincount(split.y, split.sample_weight, self.outline.n_classes)
            counted = totals if self.model.priors is not None else totals[totals > 0]
            if len(counted) < 2 or counted.min() <= 1e-8:
                raise Unsupported("a class has next to no weight")
        return _MODELS[type(self.model)](self, split)
