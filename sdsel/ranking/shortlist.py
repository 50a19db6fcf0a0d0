"""Choosing the few candidates that a step of a sequential search tries."""

from dataclasses import dataclass

import numpy as np

from sdsel.core.budget import Budget
from sdsel.core.types import Array
from sdsel.ranking.order import first_of_each
from sdsel.ranking.rankers import Contenders


@dataclass(frozen=True)
class Shortlist:
    """Rates candidates on the first split's training rows.

    The rankers that suit the estimator take turns to name one.
    """

    contenders: Contenders
    length: int
    n_jobs: int | None
    budget: Budget

    def __call__(self, subset: Array, candidates: Array, *, grow: bool) -> Array:
        """Keep the candidates that add most to a subset, or least within it."""
        if len(candidates) <= self.length:
            return candidates
        features = np.union1d(subset, candidates)
        fixed = np.setdiff1d(subset, candidates)
        contenders = self.contenders.take(features, fixed)
        rows, leads = [contenders.problem.splits[0][0]], contenders.suited_rankers()
        orders = [
            contenders.rank(ranker, rows, self.n_jobs, self.budget)[0][len(fixed) :]
            for ranker in sorted(leads, key=leads.__getitem__, reverse=True)
        ]
        turns = np.transpose(orders)[:: 1 if grow else -1].ravel()
        return np.sort(features[first_of_each(turns)[: self.length]])
