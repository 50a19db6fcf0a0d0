"""What a constant prediction scores: the mark that any useful subset must beat."""

from dataclasses import replace

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from sdsel.core.supported import Unsupported
from sdsel.core.types import Array
from sdsel.problem.metrics import Metric, Needs, Truth
from sdsel.problem.problem import Problem
from sdsel.scoring.information import InformationCriterion


def score_a_constant(problem: Problem) -> float:
    """Score the class shares or the mean target. NaN if the scorer cannot."""
    if problem.criterion is not None or (y := problem.rows.truth) is None:
        return np.nan
    if problem.scoring.is_information:
        return InformationCriterion(problem).of_no_features()
    try:
        metric = problem.metric
    except Unsupported:
        return _score_a_dummy(problem) if problem.scoring.reads_predictions else np.nan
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
    blank = np.zeros((max(len(problem.rows), len(problem.held)), 1))
    held = replace(problem.held, X=blank[: len(problem.held)])
    dummy = DummyRegressor() if problem.classes is None else DummyClassifier()
    try:
        dummy.fit(blank[: len(problem.rows)], problem.rows.y)
        sides = map(held.take, problem.scored_rows)
        scores = [problem.scoring(dummy, s.X, s.y, **s.score_params) for s in sides]
    except Exception:  # the scorer needs a decision function, say
        return np.nan
    return float(np.mean(scores))
