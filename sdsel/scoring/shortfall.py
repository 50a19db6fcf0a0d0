"""Checking that the user's own solver reaches the score that an optimum claims.

The logistic engine finds the optimum whatever the columns' units. scikit-learn's solver
may stop far short of it: beside a column of epoch seconds, it predicts at chance.
"""

from contextlib import closing

import numpy as np

from sdsel.core.batches import Subsets
from sdsel.core.types import Array
from sdsel.problem.problem import Problem
from sdsel.scoring.choose import choose_scorer

#: The share of a score, or of a constant's if that is larger, that a refit may lose.
_TOLERATED = 0.02


def solver_falls_short(
    problem: Problem, subset: Array, claimed: float, baseline: float
) -> bool:
    """Tell whether refits of a subset score clearly less than the engine `claimed`."""
    tolerated = _TOLERATED * np.fmax(abs(claimed), abs(baseline))
    train, validation = problem.splits[0]
    if problem.pooled and problem.held is problem.rows:  # one row would show nothing
        validation = train
    # One fit settles most cases. A doubtful one is judged on all the splits.
    first = problem.vary(splits=[(train, validation)])
    loss = _score(first, subset, "auto") - _score(first, subset, "refit")
    if loss > tolerated / 2 and len(problem.pools) > 1:
        loss = claimed - _score(problem, subset, "refit")
    return not loss <= tolerated  # NaN if the estimator cannot even be fitted


def _score(problem: Problem, subset: Array, engine: str) -> float:
    with closing(choose_scorer(problem, engine)) as scorer:
        return float(scorer.score(Subsets.of([subset])).mean())
