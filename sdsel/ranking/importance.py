"""Ranking by the estimator's own importances, with recursive elimination."""

from dataclasses import replace

import numpy as np
from sklearn.base import is_regressor

from sdsel.core.budget import Budget
from sdsel.core.types import Array
from sdsel.problem.problem import Problem
from sdsel.ranking.order import eliminate
from sdsel.ranking.reliance import find_importances
from sdsel.scoring.fitting import EstimatorFits


def rank_by_importance(
    problem: Problem, fixed: Array, rows: Array, budget: Budget
) -> Array:
    """Fit the estimator on some rows, drop the least important features, and refit.

    The `fixed` features are in every fit, so that what repeats them ranks low.
    """
    # A split needs validation rows, though these are never scored.
    problem = problem.resample([(rows, problem.splits[0][1])])
    fits = EstimatorFits(_with_even_targets(problem, rows))
    count = len(problem.features)
    importances, random = np.empty(count), np.random.default_rng(0)

    def weigh(left: Array) -> Array:
        try:
            importances[left] = find_importances(fits, left, random, budget)
        except Exception:  # it may need more columns or time: the last fit stands
            if len(left) == count:
                raise
        return importances[left]

    return eliminate(count, weigh, budget, fixed=fixed)


def _with_even_targets(problem: Problem, rows: Array) -> Problem:
    """Give several targets the same spread, or the largest would decide alone."""
    y = problem.rows.y
    if np.ndim(y) != 2 or np.shape(y)[1] == 1 or not is_regressor(problem.estimator):
        return problem
    y = np.asarray(y, dtype=np.float64)
    spreads = y[rows].std(axis=0)
    even = replace(problem.rows, y=y / np.where(spreads > 0, spreads, 1))
    held = even if problem.held is problem.rows else problem.held
    return problem.vary(rows=even, held=held)
