"""Ranking by boosted trees, with recursive elimination."""

import numpy as np

from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.ranking.boosting.gains import bin_columns, boosted_gains
from sdsel.ranking.order import eliminate
from sdsel.ranking.sample import Sample, as_targets

#: Rows are sampled down to this many cells, but to no fewer and no more than these.
_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 4_000_000, 2000, 20_000
#: Half of the columns survive a round until this few are left, and then this share.
_FEW, _SURVIVORS = 40, 0.85
#: The share of its earlier gains that a column keeps, which steadies the order.
_MEMORY = 0.5


def rank_by_boosting(sample: Sample, scheduler: Scheduler) -> Array:
    """Boost trees, drop the columns that gain least, and boost again."""
    width = sample.X.shape[1]
    sample = sample.draw(min(max(_MOST_CELLS // width, _FEWEST_ROWS), _MOST_ROWS))
    bins, random = bin_columns(sample.X), np.random.default_rng(0)
    # Trees take many steps to remove a slope, and a fixed column's proxies would help.
    y = sample.beyond_fixed(as_targets(sample.y)) if len(sample.fixed) else sample.y
    owners = np.arange(width) if sample.owners is None else sample.owners
    totals = np.where(np.ptp(bins, axis=0) > 0, 0, np.nan)

    def weigh(left: Array) -> Array:
        gains = boosted_gains(
            bins.take(left, axis=1),
            y,
            weights=sample.weights,
            groups=sample.groups,
            fixed=np.searchsorted(left, sample.fixed),
            seed=random,
        )
        by_feature = np.bincount(owners[left], gains)[owners[left]]
        totals[left] = _MEMORY * totals[left] + by_feature
        return totals[left]

    return eliminate(width, weigh, scheduler.budget, _SURVIVORS, sample.fixed, _FEW)
