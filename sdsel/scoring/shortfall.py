"""Checking that the user's own solver reaches the score that an optimum claims.

The logistic engine finds the optimum whatever the columns' units. scikit-learn's solver
may stop far short of it: beside a column of epoch seconds, it predicts at chance.
"""

from contextlib import closing

import numpy as np

from sdsel.core.batches import Subsets
from sdsel.core.linalg import sums_of_squares
from sdsel.core.types import Array
from sdsel.engines.logistic.engine import read_penalty
from sdsel.problem.problem import Problem
from sdsel.scoring.choose import choose_scorer

#: The share of a score, or of a constant's if that is larger, that a refit may lose.
_TOLERATED = 0.02
#: The solver needs no check with at least this penalty and at most this ``tol``, on
#: columns whose size is within this factor of 1.
_LEAST_PENALTY, _LOOSEST_TOL, _ORDINARY = 0.1, 1e-4, 10


def solver_falls_short(
    problem: Problem, subset: Array, claimed: float, baseline: float
) -> bool:
    """Tell whether refits of a subset score clearly less than the engine `claimed`."""
    if _is_well_conditioned(problem, subset):
        return False
    tolerated = _TOLERATED * np.fmax(abs(claimed), abs(baseline))
    split = problem.splits[0]
    if problem.pooled and problem.held is problem.rows:  # one row would show nothing
        split = split[0], split[0]
    # One fit settles most cases. A doubtful one is judged on all the splits.
    first = problem.vary(splits=[split])
    loss = _score(first, subset) - _score(first.vary(trusts_solver=False), subset)
    if loss > tolerated / 2 and len(problem.pools) > 1:
        loss = claimed - _score(problem.vary(trusts_solver=False), subset)
    return not loss <= tolerated  # NaN if the estimator cannot even be fitted


def _is_well_conditioned(problem: Problem, subset: Array) -> bool:
    model, features = problem.stage.model, problem.features_of(0).take(subset)
    penalty = read_penalty(model.get_params(deep=False), problem.n_classes)
    if penalty.strength < _LEAST_PENALTY or model.tol > _LOOSEST_TOL:
        return False
    if problem.stage.steps or problem.projections is not None:
        result = problem.preprocess(0)
        if result.declines(features.members[None])[0]:
            return False
        values = result.values.take(features.then(result.outputs).members, axis=1)
    else:
        values = problem.coded.values.take(features.members, axis=1)
    ranges = np.ptp(values, axis=0)
    small = sums_of_squares(values) <= len(values) * _ORDINARY**2
    return bool((small & ((ranges >= 1 / _ORDINARY) | (ranges == 0))).all())


def _score(problem: Problem, subset: Array) -> float:
    with closing(choose_scorer(problem)) as scorer:
        return float(scorer.score(Subsets.of([subset])).mean())
