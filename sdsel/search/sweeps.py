"""Floating search by whole sweeps."""

from itertools import cycle, islice

import numpy as np

from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.objective.scores import best_of
from sdsel.search.sampling import random_search
from sdsel.search.sequential import begin, count_candidates, walk
from sdsel.search.space import Search, Space, Step


def floating(
    objective: Objective,
    space: Space,
    start: Array,
    *,
    n_subsets: int,
    max_sweeps: int | None,
    random: np.random.Generator,
) -> Search:
    """Sweep backward and forward in turn, each time from the best subset so far.

    Stop at the first sweep that finds nothing better, once both have been tried.
    """
    objective.remember()
    if len(start):
        move, best = next(begin(objective, start))
    else:
        move, drawn = next(random_search(objective, space, n_subsets, random))
        best = drawn.best()
    yield Step(move, best)

    sweeps = cycle([("backward", space.floor), ("forward", space.n_features)])
    for number, (move, goal) in enumerate(islice(sweeps, max_sweeps)):
        objective.progress.expect(count_candidates(space, len(best.subset), goal))
        found = best_of(step.rows for step in walk(objective, space, best.subset, goal))
        if found is not None:
            yield Step(move, found)
        if found is not None and found.beats(best):
            best = found
        elif number > 0:
            return
