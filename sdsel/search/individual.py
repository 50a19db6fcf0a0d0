"""Ranking features by their score alone."""

import numpy as np

from sdsel.core.batches import NOTHING, Prefixes
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.search.space import Search, Space, Step


def individual(objective: Objective, space: Space) -> Search:
    """Score each feature alone, then each prefix of the ranking of an allowed size."""
    objective.remember()
    objective.progress.expect(space.n_features + len(space.sizes))
    alone = objective.score(space.additions(NOTHING), contend=False)
    ranked = alone[alone.ranking()]
    if objective.n_scored:
        order = fixed_first(space, ranked.batch.items)
        # Under a time limit, the ranking may lack some features.
        objective.score(Prefixes(order, np.unique(np.minimum(space.sizes, len(order)))))
    yield Step("rank", ranked)


def fixed_first(space: Space, ranking: Array) -> Array:
    """Move the fixed features to the front of a ranking."""
    return np.concatenate([space.fixed, ranking[~np.isin(ranking, space.fixed)]])
