"""Ranking by the estimator's own importances, with recursive elimination."""

import numpy as np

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
    fits = EstimatorFits(problem.resample([(rows, problem.splits[0][1])]))
    free = np.setdiff1d(np.arange(len(problem.features)), fixed)
    importances, random = np.empty(len(free)), np.random.default_rng(0)

    def weigh(left: Array) -> Array:
        try:
            features = np.concatenate([free[left], fixed])
            importances[left] = find_importances(fits, features, 0, random)[: len(left)]
        except Exception:  # it may need more columns, and then the last fit stands
            if len(left) == len(free):
                raise
        return importances[left]

    return np.concatenate([fixed, free[eliminate(len(free), weigh, budget)]])
