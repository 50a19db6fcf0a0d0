"""What a constant prediction scores: the mark that any useful subset must beat."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring

from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.problem.metrics import Metric, Needs, Truth
from sdsel.problem.problem import Problem
from sdsel.scoring.information import INFORMATION_CRITERIA, InformationCriterion


def score_a_constant(problem: Problem) -> float:
    """Score the class shares or the mean target. NaN if the scorer cannot."""
    if problem.criterion is not None or (y := problem.rows.truth) is None:
        return np.nan
    if problem.scoring in INFORMATION_CRITERIA:
        return InformationCriterion(problem).of_no_features()
    try:
        metric = problem.metric
    except Unsupported:
        return _score_a_dummy(problem)
    n_classes = problem.n_classes
    shares = np.bincount(y, minlength=n_classes) / len(y) if n_classes else y.mean()
    with np.errstate(all="ignore"):
        scores = [_score(metric, shares, truth, n_classes) for truth in problem.truths]
    return float(np.mean(scores))


def _score(metric: Metric, shares: Array, truth: Truth, n_classes: int) -> Array:
    if metric.needs is Needs.PROBABILITIES:
        predicted = np.broadcast_to(shares[:, None], (1, n_classes, len(truth.y)))
    else:
        predicted = np.full((1, len(truth.y)), shares.argmax() if n_classes else shares)
    return metric.score(metric.condense(predicted, truth, n_classes), truth)


def _score_a_dummy(problem: Problem) -> float:
    # With no real column to read, a scorer that ignores the model gives no mark.
    blank = np.full((max(len(problem.rows), len(problem.held)), 1), np.nan)
    held = replace(problem.held, X=blank[: len(problem.held)])
    dummy = DummyRegressor() if problem.classes is None else DummyClassifier()
    try:
        with warnings.catch_warnings(action="ignore"):
            dummy.fit(blank[: len(problem.rows)], problem.rows.y)
            scorer = check_scoring(dummy, problem.scoring)
            sides = map(held.take, problem.scored_rows)
            scores = [scorer(dummy, s.X, s.y, **s.score_params) for s in sides]
        return float(np.mean(scores))
    except Exception:  # the scorer needs more of a model than its predictions
        return np.nan
