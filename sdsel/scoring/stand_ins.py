"""Stand-ins for a fitted model, which show a scorer predictions made elsewhere."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Table
from sdsel.problem.metrics import Metric, Needs, Truth
from sdsel.problem.problem import Problem
from sdsel.tables.reading import take_metadata, take_rows


def _response(name: str) -> Any:
    """Make a method that a stand-in has if its model does."""

    def method(self: "StandIn", X: Table) -> Array:
        return self.respond(name)

    method.__name__ = name  # by which a scorer tells probabilities from decisions
    return available_if(lambda self: hasattr(self.model, name))(method)


class StandIn(BaseEstimator):
    """Has the tags and methods of `model`, and answers by ``respond(method)``."""

    def __init__(
        self, model: Estimator, classes: Array | None, respond: Callable[[str], Array]
    ) -> None:
        self.model, self.classes, self.respond = model, classes, respond

    predict = _response("predict")
    decision_function = _response("decision_function")
    predict_proba = _response("predict_proba")
    predict_log_proba = _response("predict_log_proba")

    @property
    def classes_(self) -> Any:
        return self.model.classes_ if self.classes is None else self.classes

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def fit(self, X: Table, y: Array) -> "StandIn":
        return self


class Replay(StandIn):
    """Answers for each of many one-row splits with the model that did not see it."""

    def __init__(
        self, fits: list[tuple[Estimator, Table]], classes: Array | None
    ) -> None:
        super().__init__(fits[0][0], classes, self._replay)
        self.fits = fits

    def score(self, X: Table, y: Any = None, **params: Any) -> float:
        if is_classifier(self) or is_regressor(self):
            metric = accuracy_score if is_classifier(self) else r2_score
            return float(metric(y, self.predict(X), **params))
        scores = [  # only the model knows its score, such as a likelihood
            model.score(row, None if y is None else take_rows(y, np.array([index])))
            for index, (model, row) in enumerate(self.fits)
        ]
        return float(np.average(scores, weights=params.get("sample_weight")))

    def _replay(self, method: str) -> Array:
        answers = [getattr(model, method)(row) for model, row in self.fits]
        if "proba" not in method:
            return np.concatenate(answers)
        never = 0.0 if method == "predict_proba" else -np.inf
        table = np.full((len(answers), len(self.classes_)), never)
        for row, answer, (model, _) in zip(table, answers, self.fits, strict=True):
            row[np.searchsorted(self.classes_, model.classes_)] = answer[0]
        return table


class _Asked(Exception):
    """A scorer has called the method that this names."""


def metric_of_scorer(problem: Problem) -> Metric:
    """Apply the user's own scorer to an engine's predictions, one subset at a time."""
    method, classes = _find_method(problem), problem.classes
    if classes is None:
        needs = Needs.VALUES
    elif method == "predict":
        needs = Needs.LABELS
    elif problem.fewest_classes < len(classes):
        raise Unsupported(f"{method} needs every class in every split")
    elif method == "predict_proba":
        needs = Needs.PROBABILITIES
    elif method == "decision_function" and len(classes) == 2:
        needs = Needs.DECISIONS
    else:
        raise Unsupported(f"no fast engine has {method} for {len(classes)} classes")
    return Metric(needs, partial(_score_each, problem, needs))


def _find_method(problem: Problem) -> str:
    """See which method the scorer calls on such a model."""

    def respond(method: str) -> Array:
        raise _Asked(method)

    try:
        model = StandIn(problem.stage.model, problem.classes, respond)
        problem.scoring(model, None, problem.held.y)
    except _Asked as asked:
        return str(asked)
    except (AttributeError, ValueError):  # which a refit will raise too
        pass
    raise Unsupported(f"{problem.scoring.name} does not suit the model or the classes")


def _score_each(problem: Problem, needs: Needs, values: Array, truth: Truth) -> Array:
    held, scores = problem.held, np.full(len(values), np.nan)
    assert truth.rows is not None
    y = take_rows(held.y, truth.rows)
    params = take_metadata(held.score_params, truth.rows, len(held))
    if problem.classes is not None and needs is Needs.LABELS:
        values = problem.classes[values.astype(np.intp)]
    model = StandIn(problem.stage.model, problem.classes, lambda _: values[index].T)
    for index in range(len(values)):
        # As in a refit, an error fails the subset. The settings need checking once.
        is_checked = index > 0 and not np.isnan(scores[0])
        with suppress(Exception), config_context(skip_parameter_validation=is_checked):
            scores[index] = problem.scoring(model, None, y, **params)
    return scores
