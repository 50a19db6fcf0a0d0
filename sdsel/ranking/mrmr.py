"""Ranking by minimum redundancy and maximum relevance (mRMR)."""

import numpy as np

from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.ranking.f_statistic import f_statistic
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import Sample, standardise

#: Enough rows to know a correlation to 0.01.
_MOST_ROWS = 10_000
#: Keeps a useless column from winning only because it correlates with nothing.
_LEAST_CORRELATION = 1e-3


def rank_by_mrmr(sample: Sample, scheduler: Scheduler, depth: int = 500) -> Array:
    """Take, each time, the greatest F over mean absolute correlation with those taken.

    Each choice is a pass over the data, and changes the means less than the one
    before. So after `depth` of them, the rest are ordered by the last quotients.
    """
    relevance, sample = f_statistic(sample), sample.draw(_MOST_ROWS)
    X = standardise(sample.adjusted(), sample.weights)
    X = (X * np.sqrt(sample.shares())[:, None]).astype(np.float32)
    quotients, redundancy = relevance, np.zeros(X.shape[1])
    left, taken = np.ones(X.shape[1], dtype=bool), list[int]()
    for _ in range(min(depth, int(np.sum(~np.isnan(relevance))))):
        scheduler.budget.check()
        best = int(np.nanargmax(np.where(left, quotients, np.nan)))
        taken.append(best)
        left[best] = False
        correlations = np.abs(X[:, best].copy() @ X)
        redundancy += np.maximum(correlations, _LEAST_CORRELATION)
        quotients = relevance / (redundancy / len(taken))
    rest = best_first(quotients)
    return np.array([*taken, *rest[left[rest]]], dtype=np.intp)
