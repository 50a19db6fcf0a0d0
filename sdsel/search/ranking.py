"""Ranking units by their score alone."""

import numpy as np

from sdsel.core.batches import NOTHING, Prefixes
from sdsel.core.types import Array
from sdsel.evaluation.objective import Objective
from sdsel.search.space import Search, Space, Step


def individual(objective: Objective, space: Space) -> Search:
    """Score each unit alone, then each prefix of the ranking of an allowed size."""
    objective.remember()
    objective.progress.expect(space.n_units + len(space.sizes))
    alone = objective.score(space.additions(NOTHING), contend=False)
    ranked = alone[alone.ranking()]
    if objective.n_scored:
        order = fixed_first(space, ranked.batch.items)
        objective.score(Prefixes(order, np.array(space.sizes)))
    yield Step("rank", ranked)


def fixed_first(space: Space, ranking: Array) -> Array:
    """Move the fixed units to the front of a ranking."""
    return np.concatenate([space.fixed, ranking[~np.isin(ranking, space.fixed)]])
