"""Searches over subsets that are drawn at random, or listed in full."""

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from sdsel.core.batches import NOTHING, Subsets, as_masks
from sdsel.core.types import Array
from sdsel.objective.objective import Objective
from sdsel.objective.scores import best_of
from sdsel.search.space import Search, Space, Step

#: The most table cells in one batch of a listing.
_BATCH_CELLS = 2**15


def random_search(
    objective: Objective, space: Space, n_subsets: int, random: np.random.Generator
) -> Search:
    """Score distinct subsets whose sizes are uniform over the allowed ones."""
    batch = Subsets.from_masks(draw_masks(space, n_subsets, random))
    objective.progress.expect(len(batch))
    yield Step("random", objective.score(batch))


def exhaustive(objective: Objective, space: Space) -> Search:
    """Score every subset of each allowed size, and report the best of the size."""
    objective.progress.expect(space.count())
    for size in space.sizes:
        best = best_of(objective.score(batch).best() for batch in _listing(space, size))
        assert best is not None
        yield Step("exhaustive", best)


def draw_masks(space: Space, count: int, random: np.random.Generator) -> Array:
    """Draw `count` distinct subsets as boolean rows, or all if there are no more."""
    if space.count() <= count:
        batches = chain.from_iterable(_listing(space, size) for size in space.sizes)
        return np.concatenate([as_masks(b.items, space.n_features) for b in batches])
    free, drawn = space.free, dict[bytes, None]()
    while len(drawn) < count:
        n_rows = min(count, 2 * (count - len(drawn))) + 8
        sizes = random.integers(space.sizes.start, space.sizes.stop, (n_rows, 1))
        # The features with the lowest draws make a uniform choice of each size.
        draws = random.random((n_rows, len(free) + 1))
        draws[:, -1] = 1
        cuts = np.take_along_axis(np.sort(draws), sizes - len(space.fixed), axis=1)
        masks = np.ones((n_rows, space.n_features), dtype=bool)
        masks[:, free] = draws[:, :-1] < cuts
        drawn |= dict.fromkeys(masks.view(f"V{space.n_features}").ravel().tolist())
    rows = bytearray().join(islice(drawn, count))
    return np.frombuffer(rows, dtype=bool).reshape(count, -1)


def _listing(space: Space, size: int) -> Iterator[Subsets]:
    """List in dictionary order, in which engines reuse what neighbours share."""
    fixed = tuple(space.fixed.tolist())
    choices = combinations(space.free.tolist(), size - len(fixed))
    while rows := [fixed + c for c in islice(choices, _BATCH_CELLS // size + 1)]:
        yield Subsets(NOTHING, np.array(rows, dtype=np.intp))
