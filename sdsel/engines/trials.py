"""Fitting and scoring an estimator on one subset, as scikit-learn would."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score, get_scorer, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sdsel.core.metrics import Metric, Needs
from sdsel.core.tables import take_columns
from sdsel.core.types import Array, Estimator, Table
from sdsel.engines.base import Job
from sdsel.engines.folds import Rows
from sdsel.engines.recipes import is_flat

_Method = Callable[[Any, Table], Array]


@dataclass
class EstimatorTrials:
    """Fits a clone of the job's estimator for each score."""

    job: Job
    #: Stands in for the scorer, whose checks cost as much as a small fit.
    metric: Metric | None
    convert: Callable[[Table], Table] | None = None
    _parameters_passed: bool = False

    @property
    def n_panels(self) -> int:
        return len(self.job.folds.panels)

    def judge(self, panel: int) -> Callable[[Array], float]:
        folds = self.job.folds
        if folds.pooled:
            return self._score_pooled
        train, validation = map(self._converted, folds[panel])
        return lambda subset: self._score(
            *self._fit(train, validation, subset), validation
        )

    def _converted(self, rows: Rows) -> Rows:
        return replace(rows, X=self.convert(rows.X)) if self.convert else rows

    def _fit(
        self, train: Rows, validation: Rows, subset: Array
    ) -> tuple[Estimator, Table]:
        """Return the fitted model and the validation data to give it."""
        # Some models depend on the order of columns, so use that of ``transform``.
        subset, template = np.sort(subset), self.job.estimator
        # The template is a clone already, and cloning takes a twentieth of a small fit.
        model = copy.copy(template) if is_flat(template) else clone(template)
        with config_context(skip_parameter_validation=self._parameters_passed):
            model.fit(take_columns(train.X, subset), train.y, **train.fit_params)
        self._parameters_passed = True
        return model, take_columns(validation.X, subset)

    def _score_pooled(self, subset: Array) -> float:
        folds, fits = self.job.folds, []
        for index in range(len(folds)):
            train, validation = map(self._converted, folds[index])
            fits.append(self._fit(train, validation, subset))
        held = folds.held.take(np.concatenate([rows for _, rows in folds.splits]))
        X = held.X if folds.projections else take_columns(held.X, np.sort(subset))
        return self._score(_Replay(fits, folds.classes), X, held)

    def _score(self, model: Estimator, X: Table, rows: Rows) -> float:
        needs = self.metric.needs if self.metric else None
        if self.metric is None or needs not in (Needs.COUNTS, Needs.VALUES):
            return float(
                get_scorer(self.job.scoring)(model, X, rows.y, **rows.score_params)
            )
        tally = np.asarray(model.predict(X)).reshape(len(rows))
        if (classes := self.job.folds.classes) is not None:
            codes = np.searchsorted(classes, tally).clip(max=len(classes) - 1)
            if (classes[codes] != tally).any():
                return float(get_scorer(self.job.scoring)(model, X, rows.y))
            tally = np.zeros((len(classes), len(classes)))
            np.add.at(tally, (rows.truth, codes), 1)
        return float(self.metric.score(tally[None], rows.truth)[0])


def _if_models_have(method: str) -> Callable[[_Method], _Method]:
    decorator: Callable[[_Method], _Method] = available_if(
        lambda replay: hasattr(replay.fits[0][0], method)
    )
    return decorator


class _Replay(BaseEstimator):
    """Answers for each validation row with the model that did not see it."""

    def __init__(
        self, fits: list[tuple[Estimator, Table]], classes: Array | None
    ) -> None:
        self.fits, self.classes = fits, classes

    @property
    def classes_(self) -> Array | None:
        return self.classes

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.fits[0][0])

    def score(self, X: Table, y: Array, **params: Any) -> float:
        metric = r2_score if self.classes is None else accuracy_score
        return float(metric(y, self.predict(X), **params))

    def predict(self, X: Table) -> Array:
        return np.concatenate([model.predict(row) for model, row in self.fits])

    @_if_models_have("decision_function")
    def decision_function(self, X: Table) -> Array:
        return np.concatenate(
            [model.decision_function(row) for model, row in self.fits]
        )

    @_if_models_have("predict_proba")
    def predict_proba(self, X: Table) -> Array:
        assert self.classes is not None
        probabilities = np.zeros((len(self.fits), len(self.classes)))
        for target, (model, row) in zip(probabilities, self.fits, strict=True):
            known = np.searchsorted(self.classes, model.classes_)
            target[known] = model.predict_proba(row)[0]
        return probabilities
