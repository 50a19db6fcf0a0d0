"""A test of each column's gain in boosted trees, where columns may act together."""

import numpy as np

from sdsel.core.threads import Threads
from sdsel.core.types import Array
from sdsel.ranking.boosting.gains import bin_columns, boosted_gains
from sdsel.relevance.study import Random, Study, shuffle_within

_MOST_ROWS = 10_000
#: The first fit has fewer trees on a wide table, where few partners meet anyway.
_FIRST_TREES, _TREES_TIMES_COLUMNS = (10, 50), 40_000
_FINALISTS, _FINAL_TREES = 16, 50
#: A column's kind goes by the share of the rows in its fullest bin.
_KINDS = [0.2, 0.8]


def rate_together(
    X: Array, study: Study, n_repeats: int, random: Random, threads: Threads
) -> Array:
    """Return p-values from the gains of the columns and of their shuffled copies.

    The copies are shuffled as one, so they are as correlated as the columns. Flags
    gain less by chance than numbers do, so only copies of a like kind count.
    """
    bins = bin_columns(X)

    def repeat(random: Random) -> Array:
        rows = study.independent_rows(_MOST_ROWS, random)
        shuffled = rows[shuffle_within(study.strata[rows], 1, random)[:, 0]]
        both = np.hstack([bins[rows], bins[shuffled]])
        return _compete(both, study.residuals[rows], random).reshape(2, -1)

    real, copies = np.stack(threads.map(repeat, random.spawn(n_repeats)), axis=1)
    # Where one column decides all, the others' gains are rounding. Ask for more.
    means = real.mean(axis=0) - 0.1 / min(len(study.sizes), _MOST_ROWS)
    fullest = np.array([np.bincount(column).max() for column in bins.T])
    kinds, p_values = np.digitize(fullest / len(X), _KINDS), np.ones(X.shape[1])
    for kind in np.unique(kinds):
        alike = kinds == kind
        p_values[alike] = p_values_of_means(means[alike], copies[:, alike])
    return p_values


def p_values_of_means(means: Array, singles: Array) -> Array:
    """Bound the chance of each mean of draws that are distributed like `singles`.

    However the draws depend on each other, their mean exceeds the mean of the top
    5% of single draws at most 5% of the time, and likewise for any other share. The
    plain quantile would be too low where most draws are zero.
    """
    falling = np.sort(singles, axis=None)[::-1]
    tops = np.cumsum(falling) / np.arange(1, len(falling) + 1)
    matches = np.searchsorted(-tops, -means, side="right")
    return np.asarray((matches + 1) / (len(tops) + 1))


def _compete(bins: Array, targets: Array, random: Random) -> Array:
    """Boost on all columns, and again on the best, where partners meet more often."""
    count = bins.shape[1]
    order, gains = random.permutation(count), np.zeros(count)  # ties go to the first
    n_trees = int(np.clip(_TREES_TIMES_COLUMNS // count, *_FIRST_TREES))
    gains[order] = boosted_gains(bins[:, order], targets, seed=random, n_trees=n_trees)
    best = order[np.argsort(-gains[order], kind="stable")[:_FINALISTS]]
    gains[best] += boosted_gains(
        bins[:, best], targets, seed=random, n_trees=_FINAL_TREES
    )
    return gains
