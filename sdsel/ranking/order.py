"""Turning scores into an order, at once or by recursive elimination."""

import math
from collections.abc import Callable

import numpy as np

from sdsel.core.budget import Budget
from sdsel.core.types import Array

#: The share that survives a round of elimination.
_SURVIVORS = 0.7


def best_first(scores: Array) -> Array:
    """Order by falling score. Ties keep their order, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def eliminate(count: int, weigh: Callable[[Array], Array], budget: Budget) -> Array:
    """Order ``range(count)`` by weighing what is left, and dropping the lightest.

    A feature can seem useless beside its near copies, or be drowned by noise. Both
    show once the others have gone. `weigh` is given the survivors, ascending.
    Once time is up, the latest weights stand.
    """
    order = np.arange(count)
    while count > 1:
        left = np.sort(order[:count])
        order[:count] = left[best_first(weigh(left))]
        count = min(math.ceil(_SURVIVORS * count), count - 1)
        if budget.seconds_left < 0:
            break
    return order
