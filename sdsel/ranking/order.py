"""Turning scores into an order, at once or by recursive elimination."""

import math
from collections.abc import Callable

import numpy as np

from sdsel.core.batches import NOTHING
from sdsel.core.budget import Budget
from sdsel.core.types import Array


def best_first(scores: Array) -> Array:
    """Order by falling score. Ties keep their order, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def first_of_each(order: Array) -> Array:
    """Drop the repeats from an order."""
    return order[np.sort(np.unique(order, return_index=True)[1])]


def eliminate(
    count: int,
    weigh: Callable[[Array], Array],
    budget: Budget,
    share: float = 0.7,
    fixed: Array = NOTHING,
    few: float = math.inf,
) -> Array:
    """Order ``range(count)`` by weighing what is left, and dropping the lightest.

    A feature can seem useless beside its near copies, or be drowned by noise. Both
    show once the others have gone. A `share` survives each round, or half while there
    are more than a `few`. `weigh` is given them in ascending order, with the `fixed`
    ones, which come first in the result. Once time is up, the latest weights stand.
    """
    order = np.setdiff1d(np.arange(count), fixed)
    alive = np.ones(count, dtype=bool)
    is_free, count = ~np.isin(np.arange(count), fixed), len(order)
    while count > 1:
        left = alive.nonzero()[0]
        ranked = left[best_first(weigh(left))]
        order[:count] = ranked[is_free[ranked]]
        survivors = max(count / 2, few) if count > few else share * count
        count = min(math.ceil(survivors), count - 1)
        alive[order[count:]] = False
        if budget.seconds_left < 0:
            break
    return np.concatenate([fixed, order])
