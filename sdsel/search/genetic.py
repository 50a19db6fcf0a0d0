"""Evolving a population of subsets."""

from itertools import islice

import numpy as np

from sdsel.core.batches import Subsets, as_masks
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.search.sampling import draw_masks
from sdsel.search.sequential import begin, while_improving
from sdsel.search.space import Search, Space, Step

_TOURNAMENT = 3


def genetic(
    objective: Objective,
    space: Space,
    start: Array,
    *,
    population_size: int,
    n_generations: int,
    patience: int | None,
    random: np.random.Generator,
) -> Search:
    """Breed from the winners of tournaments, and always keep the best subset."""
    objective.remember()
    objective.progress.expect(population_size * (n_generations + 1))
    population = draw_masks(space, population_size, random)
    yield from begin(objective, start)
    if len(start):
        given = as_masks(start[None], space.n_features)
        population[-1:] = _resize(given, space, random)
    scores = objective.score(Subsets.from_masks(population))
    if not len(start):
        yield Step("random", scores.best())

    for _ in islice(while_improving(objective, space, patience), n_generations):
        ranked = population[scores.ranking()]
        children = _breed(ranked, population_size - 1, space, random)
        population = np.concatenate([ranked[:1], _resize(children, space, random)])
        scores = objective.score(Subsets.from_masks(population))
        yield Step("generation", scores.best())


def _breed(
    ranked: Array, count: int, space: Space, random: np.random.Generator
) -> Array:
    """Cross pairs of parents feature by feature, then flip one feature on average."""
    entrants = random.integers(len(ranked), size=(_TOURNAMENT, 2, count))
    mothers, fathers = ranked[entrants.min(axis=0)]
    # The whole part of a draw picks the parent, and its fraction the flip.
    draws = 2 * random.random(mothers.shape)
    paternal = draws >= 1
    children: Array = mothers ^ (paternal & (mothers ^ fathers))
    children ^= draws - paternal < 1 / space.n_features
    children[:, space.fixed] = True
    return children


def _resize(masks: Array, space: Space, random: np.random.Generator) -> Array:
    """Add or drop random features of the subsets whose size is not allowed."""
    sizes = masks.sum(axis=1)
    allowed = np.minimum(np.maximum(sizes, space.sizes[0]), space.sizes[-1])
    (wrong,) = (sizes != allowed).nonzero()
    if not len(wrong):
        return masks
    # Fixed features rank first, then members, then the rest, each in random order.
    priority = masks[wrong] + random.random(masks[wrong].shape)
    priority[:, space.fixed] = 2
    masks[wrong] = np.argsort(np.argsort(-priority)) < allowed[wrong, None]
    return masks
