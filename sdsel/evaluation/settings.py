"""Reading the ``estimator``, ``scoring`` and ``random_state`` parameters."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from sdsel.core.metrics import ACCURACIES
from sdsel.core.parameters import is_whole, require
from sdsel.core.tables import as_numbers
from sdsel.core.types import Estimator, Seed, Table
from sdsel.engines.recipes import is_flat, split_scalers


def score_attributes(score: float, scoring: object) -> dict[str, float]:
    """Return ``best_score_``, and ``best_error_`` where the score is an accuracy."""
    error = {"best_error_": 1 - score} if scoring in ACCURACIES else {}
    return {"best_score_": score, **error}


def describe_measure(estimator: Estimator, scoring: object) -> str:
    """Name a score for a summary or an axis, such as "1-NN error"."""
    model = _final_step(estimator)
    name = type(model).__name__
    if isinstance(model, KNeighborsClassifier):
        name = f"{model.n_neighbors}-NN"
    measure = scoring if isinstance(scoring, str) else "score"
    return f"{name} {'error' if scoring in ACCURACIES else measure}"


def resolve_estimator(estimator: Estimator, random_state: Seed) -> Estimator:
    """Return 1-NN, or a clone whose unseeded parts are seeded from `random_state`.

    With one seed for all, candidates differ by their features and not by luck.
    """
    if estimator is None:
        return KNeighborsClassifier(n_neighbors=1)
    estimator = clone(estimator)
    may_draw = hasattr(estimator, "random_state") or not is_flat(estimator)
    if random_state is None or not may_draw:
        return estimator
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if value is None and name.rpartition("__")[2] == "random_state"
    ]
    if unseeded:
        estimator.set_params(**dict.fromkeys(unseeded, draw_seed(random_state)))
    return estimator


def resolve_scoring(scoring: Any, estimator: Estimator) -> Any:
    """Return the scoring given, or else balanced accuracy or R²."""
    if scoring is not None:
        return scoring
    return "balanced_accuracy" if is_classifier(estimator) else "r2"


def follows_weights(estimator: Estimator, scoring: Any) -> bool:
    """Tell whether a scorer, which being a name can request nothing, gets weights.

    It does if it takes them, unless the estimator has declined them for ``score``.
    """
    if not isinstance(scoring, str):
        return False
    takes = (
        "sample_weight" in get_routing_for_object(get_scorer(scoring)).score.requests
    )
    requests = getattr(get_routing_for_object(_final_step(estimator)), "score", None)
    return takes and (
        requests is None or requests.requests.get("sample_weight") is not False
    )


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
        _require_predictor(estimator)
    named = isinstance(scoring, str) and scoring in get_scorer_names()
    expected = "a callable or one of sklearn.metrics.get_scorer_names()"
    require(scoring is None or named or callable(scoring), "scoring", expected, scoring)
    valid = (
        random_state is None
        or isinstance(random_state, np.random.RandomState)
        or (is_whole(random_state) and 0 <= random_state < 2**32)
    )
    expected = "None, a RandomState or a whole number from 0"
    require(valid, "random_state", expected, random_state)
    valid = n_jobs is None or (is_whole(n_jobs) and n_jobs != 0)
    require(valid, "n_jobs", "None or a whole number other than 0", n_jobs)


def takes_nan(estimator: Estimator) -> bool:
    """Tell whether missing values are left to the estimator."""
    return _prepares_its_input(estimator) or (
        estimator is not None
        and get_tags(split_scalers(estimator)[1]).input_tags.allow_nan
    )


def read_for(estimator: Estimator, X: Table) -> Table:
    """Convert a checked table to numbers, unless the estimator does that itself."""
    if _prepares_its_input(estimator):
        return X
    return as_numbers(X, finite=not takes_nan(estimator), keep_sparse=True)


def _require_predictor(estimator: Estimator) -> None:
    """Refuse anything but an instance of a classifier or a regressor."""
    tagged = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if tagged and (is_classifier(estimator) or is_regressor(estimator)):
        return
    hint = ""
    if type(_final_step(estimator)).__name__ == "LDA":
        hint = (
            " sdsel.LDA is a projection; the classifier is "
            "sklearn.discriminant_analysis.LinearDiscriminantAnalysis."
        )
    raise ValueError(
        "estimator must be a scikit-learn classifier, regressor or pipeline, got "
        f"{estimator!r}.{hint}"
    )


def _prepares_its_input(estimator: Estimator) -> bool:
    """Tell whether an estimator has steps that may take text, NaN or named columns."""
    if estimator is None:
        return False
    _, model = split_scalers(estimator)
    return not is_flat(model) and any(
        isinstance(part, Pipeline) for part in (model, *model.get_params().values())
    )


def _final_step(estimator: Estimator) -> Estimator:
    return _final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
