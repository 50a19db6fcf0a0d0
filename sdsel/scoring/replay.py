"""Showing a scorer the models of many one-row splits as if they were one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sdsel.core.types import Array, Estimator, Table
from sdsel.tables.reading import take_rows

_Method = Callable[[Any, Table], Array]


def _if_models_have(method: str) -> Callable[[_Method], _Method]:
    decorator: Callable[[_Method], _Method] = available_if(
        lambda replay: hasattr(replay.fits[0][0], method)
    )
    return decorator


class Replay(BaseEstimator):
    """Answers for each validation row with the model that did not see it."""

    def __init__(
        self, fits: list[tuple[Estimator, Table]], classes: Array | None
    ) -> None:
        self.fits, self.classes = fits, classes

    @property
    def classes_(self) -> Any:
        return self.fits[0][0].classes_ if self.classes is None else self.classes

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.fits[0][0])

    def fit(self, X: Table, y: Array) -> "Replay":
        return self

    def score(self, X: Table, y: Any = None, **params: Any) -> float:
        if is_classifier(self) or is_regressor(self):
            metric = accuracy_score if is_classifier(self) else r2_score
            return float(metric(y, self.predict(X), **params))
        scores = [  # only the model knows its score, such as a likelihood
            model.score(row, None if y is None else take_rows(y, np.array([index])))
            for index, (model, row) in enumerate(self.fits)
        ]
        return float(np.average(scores, weights=params.get("sample_weight")))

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
