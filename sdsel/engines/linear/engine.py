"""What the Gaussian and least-squares engines share, across folds."""

import numpy as np

from sdsel.core.batches import Batch, Subsets
from sdsel.core.types import Array
from sdsel.engines.fast import FastEngine

#: Subsets that differ from the last in this few places have little to gain.
_FEW_CHANGES = 2


class LinearEngine(FastEngine):
    """An engine in which a subset reuses the start that it shares with the last one."""

    def score(self, batch: Batch) -> Array:
        if not isinstance(batch, Subsets) or _is_lined_up(batch.items):
            return super().score(batch)
        from sdsel.engines.linear.lineup import line_up

        lined, sources = line_up(batch)
        return super().score(lined).take(sources.argsort(), axis=0)


def _is_lined_up(table: Array) -> bool:
    n_changes = int(np.count_nonzero(table[1:, :-1] != table[:-1, :-1]))
    return n_changes <= _FEW_CHANGES * len(table)
