"""What the Gaussian and least-squares engines share, across folds."""

import numpy as np

from sdsel.core.batches import NOTHING, Batch, Subsets
from sdsel.core.types import Array
from sdsel.engines.fast import FastEngine

#: Lining up a subset costs about as much as factorising this many of its columns.
_LINING_UP = 2


class LinearEngine(FastEngine):
    """An engine in which a subset reuses the start that it shares with the last one."""

    def score(self, batch: Batch) -> Array:
        if not isinstance(batch, Subsets) or _is_lined_up(batch.items):
            return super().score(batch)
        table, order = _line_up(batch.items)
        scores = super().score(Subsets(NOTHING, table, batch.sizes()[order]))
        return scores.take(order.argsort(), axis=0)


def _is_lined_up(table: Array) -> bool:
    n_changes = int(np.count_nonzero(table[1:, :-1] != table[:-1, :-1]))
    return n_changes <= _LINING_UP * len(table)


def _line_up(table: Array) -> tuple[Array, Array]:
    """Put the most common columns first, and subsets that then start alike together.

    Return the new table, and the row that each of its rows came from.
    """
    shifted = table + 1
    counts = np.bincount(shifted.ravel())
    counts[0] = -1  # the padding stays last
    by_count = (-counts).argsort(kind="stable")
    ranks = by_count.argsort().astype(np.int32).take(shifted)
    ranks.sort()
    order = ranks.view(f"S{ranks[0].nbytes}").ravel().argsort()
    return (by_count - 1).take(ranks.take(order, axis=0)), order
