"""Scoring on the training rows: ``cv=0``, AIC and BIC."""

from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from sdsel.core.messages import warn
from sdsel.core.parameters import is_whole
from sdsel.evaluation.inputs import Inputs
from sdsel.evaluation.settings import final_step
from sdsel.objective.scores import Scores
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import Scorer


def asks_for_training_rows(cv: Any, scoring: Scorer) -> bool:
    """Tell whether the parameters ask for no splits."""
    return scoring.is_information or (is_whole(cv) and cv == 0)


def on_training_rows(
    problem: Problem, inputs: Inputs, cv: Any, scoring: Scorer, open_size: str | None
) -> Problem:
    """Train and score on all rows, if that can tell subsets apart.

    `open_size` names the parameter that leaves the size to the score, if one does.
    """
    setting = f"scoring={scoring.name!r}" if scoring.is_information else "cv=0"
    if inputs.X_val is not None or not (cv is None or (is_whole(cv) and cv == 0)):
        raise ValueError(
            f"{setting} scores on the training rows, so it cannot be combined with "
            f"{'cv' if inputs.X_val is None else 'X_val'}."
        )
    if scoring.is_information:
        _require_likelihood(problem, setting)
    elif _repeats_its_targets(final_step(problem.estimator)):
        raise ValueError(
            "With cv=0 each row is its own nearest neighbour, so every subset would "
            "look perfect. Use cv=LeaveOneOut(), or another estimator."
        )
    elif open_size:
        raise ValueError(
            "cv=0 scores on the training rows, which rewards size, so it needs "
            f"{open_size}. Set that, or let scoring='neg_bic' choose the size."
        )
    everything = np.arange(len(problem.rows))
    return problem.resample([(everything, everything)])


def require_residuals(problem: Problem, start: Scores) -> None:
    """Refuse a start from which AIC or BIC could only choose among perfect fits."""
    if problem.scoring.is_information and start.score == -np.inf:
        raise ValueError(
            f"scoring={problem.scoring.name!r} cannot start from {len(start.subset)} "
            f"features on {len(problem.rows)} rows, which leave no residual degrees of "
            "freedom. Search forward with a limit on the size, or validate on splits."
        )


def warn_of_few_rows(problem: Problem, size: int) -> None:
    """Warn if AIC or BIC has chosen a size at which it cannot be trusted."""
    if problem.scoring.is_information and 2 * size > len(problem.rows):
        warn(
            f"scoring={problem.scoring.name!r} chose {size} features for "
            f"{len(problem.rows)} rows. With so few rows it rewards fitting the noise: "
            "limit the size, or validate on splits."
        )


def _require_likelihood(problem: Problem, setting: str) -> None:
    model = final_step(problem.estimator)
    if not isinstance(model, LinearRegression | LogisticRegression):
        raise ValueError(
            f"{setting} needs a likelihood, so estimator must be LinearRegression or "
            f"LogisticRegression, or a pipeline that ends in one, got {model!r}."
        )
    if problem.rows.truth is None:
        raise ValueError(f"{setting} needs y to be a single column.")


def _repeats_its_targets(model: Any) -> bool:
    return isinstance(model, KNeighborsClassifier | KNeighborsRegressor) and (
        model.n_neighbors == 1 or model.weights == "distance"
    )
