"""Finding the features that an estimator cannot take.

One of them in a ranking would spoil every longer prefix, so they are ranked last.
"""

from contextlib import closing

import numpy as np

from sdsel.core.batches import NOTHING, Additions
from sdsel.core.budget import Budget
from sdsel.core.types import Array
from sdsel.engines.choose import choose_scorer
from sdsel.engines.problem import Problem


def find_failing(
    problem: Problem, fixed: Array, engine: str, n_jobs: int | None, budget: Budget
) -> Array:
    """Return the features that fail with just the fixed ones, unless they all do."""
    free = np.setdiff1d(np.arange(len(problem.features)), fixed)
    if len(free) < 2:
        return NOTHING
    with closing(choose_scorer(problem, engine, n_jobs, budget)) as scorer:
        fails = np.isnan(scorer.score(Additions(fixed, free))).any(axis=1)
    return NOTHING if fails.all() else free[np.flatnonzero(fails)]


def put_last(features: Array, order: Array) -> Array:
    """Move some features to the end of an order."""
    return order[np.argsort(np.isin(order, features), kind="stable")]
