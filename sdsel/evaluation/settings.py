"""Reading the ``estimator``, ``scoring`` and ``random_state`` parameters."""

import inspect
from itertools import filterfalse
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer_names
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags

from sdsel.core.messages import brief
from sdsel.core.parameters import is_whole, require
from sdsel.core.types import Estimator, Seed
from sdsel.preprocessing.column_settings import keeps_columns
from sdsel.preprocessing.nesting import clone_estimator
from sdsel.preprocessing.stage import flatten
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import INFORMATION_CRITERIA, takes_target

#: With more times the rows of the other class, most models predict only the larger.
_IMBALANCE = 4


def resolve_estimator(estimator: Estimator, random_state: Seed) -> Estimator:
    """Return 1-NN, or a clone whose unseeded parts are seeded from `random_state`.

    With one seed for all, candidates differ by their features and not by luck.
    """
    if estimator is None:
        return KNeighborsClassifier(n_neighbors=1)
    estimator = clone_estimator(estimator)
    if random_state is None:
        return estimator
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if value is None and name.rpartition("__")[2] == "random_state"
    ]
    if unseeded:
        estimator.set_params(**dict.fromkeys(unseeded, draw_seed(random_state)))
    return estimator


def default_scoring(problem: Problem, given: Estimator) -> str | None:
    """Return the scorer for ``scoring=None``, or None for the estimator's ``score``.

    `given` is the user's ``estimator`` parameter.
    """
    if problem.classes is None or problem.rows.truth is None:
        if is_classifier(problem.estimator):
            return "accuracy"  # of several labels at once
        return "r2" if is_regressor(problem.estimator) else None
    counts = np.bincount(problem.rows.truth)
    ranks = hasattr(given, "decision_function") or hasattr(given, "predict_proba")
    rare = len(problem.classes) == 2 and counts.max() > _IMBALANCE * counts.min()
    if ranks and rare and problem.has_every_class_everywhere():
        return "roc_auc"
    return "balanced_accuracy"


def name_scoring(problem: Problem) -> str:
    """Name a problem's scorer or criterion, for ``scoring_``."""
    if (criterion := problem.criterion) is None:
        return problem.scoring.name
    return getattr(criterion, "__name__", str(criterion))


def describe_measure(problem: Problem) -> str:
    """Name a score for a summary or an axis, such as "1-NN error"."""
    if problem.criterion is not None:
        return "criterion" if callable(problem.criterion) else str(problem.criterion)
    model, scoring = final_step(problem.estimator), problem.scoring
    name = type(model).__name__
    if isinstance(model, KNeighborsClassifier):
        name = f"{model.n_neighbors}-NN"
    measure = scoring.name if scoring.is_named else "score"
    return f"{name} {'error' if scoring.is_accuracy else measure}"


def draw_seed(random_state: Seed) -> int:
    """Return a seed that is a plain integer."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_settings(
    estimator: Estimator, scoring: Any, random_state: Any, n_jobs: Any
) -> None:
    """Refuse bad values of the parameters that many estimators share."""
    if estimator is not None:
        _require_estimator(estimator, scoring)
    _require_scorer(scoring, estimator)
    valid = (
        random_state is None
        or isinstance(random_state, np.random.RandomState)
        or (is_whole(random_state) and 0 <= random_state < 2**32)
    )
    expected = "None, a RandomState or a whole number from 0"
    require(valid, "random_state", expected, random_state)
    valid = n_jobs is None or (is_whole(n_jobs) and n_jobs != 0)
    require(valid, "n_jobs", "None or a whole number other than 0", n_jobs)


def needs_target(estimator: Estimator) -> bool:
    """Tell whether a user's ``estimator`` cannot do without ``y``."""
    return bool(
        estimator is None
        or is_classifier(estimator)
        or is_regressor(estimator)
        or get_tags(estimator).target_tags.required
    )


def final_step(estimator: Estimator) -> Estimator:
    """Return a pipeline's model, or else the estimator itself."""
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _require_scorer(scoring: Any, estimator: Estimator) -> None:
    names = *get_scorer_names(), *INFORMATION_CRITERIA
    named = isinstance(scoring, str) and scoring in names
    expected = (
        "a callable, 'neg_aic', 'neg_bic' or one of sklearn.metrics.get_scorer_names()"
    )
    require(scoring is None or named or callable(scoring), "scoring", expected, scoring)
    if not callable(scoring) or takes_target(scoring):
        return
    # ``f(estimator, X)`` suits a model that needs no y.
    first = next(iter(inspect.signature(scoring).parameters), None)
    if needs_target(estimator) or first in ("y_true", "y1", "labels_true"):
        name = getattr(scoring, "__name__", "...")
        raise ValueError(
            f"scoring={name} is a metric, but a scorer is needed. Pass "
            f"sklearn.metrics.make_scorer({name}), a scorer's name, or a function of "
            "(estimator, X, y)."
        )


def _require_estimator(estimator: Estimator, scoring: Any) -> None:
    """Refuse anything but an instance of an estimator that can be scored on columns."""
    tagged = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    answers = hasattr(estimator, "score") or hasattr(estimator, "predict")
    if not tagged or not (answers or scoring is not None):
        hint = ""
        if type(final_step(estimator)).__name__ == "LDA":
            hint = (
                " sdsel.LDA is a projection; the classifier is "
                "sklearn.discriminant_analysis.LinearDiscriminantAnalysis."
            )
        raise ValueError(
            "estimator must be a scikit-learn classifier, regressor or pipeline, or "
            f"another estimator that can be scored, got {brief(estimator)}.{hint}"
        )
    # A scaler in front would hide the tag, but a step that makes the pairs may stay.
    first = next(filterfalse(keeps_columns, flatten(estimator)), estimator)
    if hasattr(first, "__sklearn_tags__") and get_tags(first).input_tags.pairwise:
        raise ValueError(
            f"{brief(estimator)} takes a precomputed matrix of pairs of rows, whose "
            "columns are not features. Give it a kernel or metric that it computes "
            "itself."
        )
