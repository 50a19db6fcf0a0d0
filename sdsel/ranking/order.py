"""Turning scores into an order, at once or by recursive elimination."""

import math
from collections.abc import Callable

import numpy as np

from sdsel.core.budget import Budget
from sdsel.core.types import Array


def best_first(scores: Array) -> Array:
    """Order by falling score. Ties keep their order, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def eliminate(
    count: int, weigh: Callable[[Array], Array], budget: Budget, share: float = 0.7
) -> Array:
    """Order ``range(count)`` by weighing what is left, and dropping the lightest.

    A feature can seem useless beside its near copies, or be drowned by noise. Both
    show once the others have gone. A `share` survives each round, and `weigh` is given
    them in ascending order. Once time is up, the latest weights stand.
    """
    order = np.arange(count)
    while count > 1:
        left = np.sort(order[:count])
        order[:count] = left[best_first(weigh(left))]
        count = min(math.ceil(share * count), count - 1)
        if budget.seconds_left < 0:
            break
    return order
