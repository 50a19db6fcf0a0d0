"""Ranking by neighbourhood component analysis (NCA), with one weight per column.

Each row picks another as its neighbour, with a probability that falls exponentially
with their weighted squared distance. The weights move so that rows more often pick
one that agrees with them: a soft version of leave-one-out 1-NN, which has a gradient.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from sdsel.core.limits import blocks, count_blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.ranking.order import eliminate
from sdsel.ranking.sample import Sample, fill_gaps, has_classes, standardise

#: The rows that can be picked, and those that pick in one step.
_MOST_ROWS, _MOST_QUERIES = 3000, 1000
#: Cells are clipped at this many standard deviations, so that outliers rule nothing.
_CLIP = 3.0
#: The sum of the weights sets how sharply a row prefers its nearest. It grows with the
#: rows, as ``(rows / _ROWS) ** _POWER``, as among few the nearest is luck.
_ROWS, _POWER = 15, 0.4
#: Each round takes one step of this length, as going further fits noise. It keeps
#: this power of the last round's weights, whose rivals have gone.
_RATE, _MEMORY = 0.5, 0.75
#: The share of the columns that survives a round.
_SURVIVORS = 0.8
#: Added to a row's chance of agreement, so that hopeless rows pull little.
FLOOR = 0.2
#: The numbers in a work array, few enough to stay in cache.
_BLOCK_CELLS = 2**18


def rank_by_nca(sample: Sample, scheduler: Scheduler) -> Array:
    """Fit the weights, drop the lightest columns, and fit again."""
    sample = sample.draw(_MOST_ROWS)
    X, y = _without_long_tails(sample.adjusted()), sample.y
    y = y if has_classes(y) else _without_long_tails(y)
    weights = np.where(X.any(axis=0), 1.0, 0.0)
    turns, total = _take_turns(len(X)), (len(X) / _ROWS) ** _POWER

    def weigh(columns: Array) -> Array:
        if not weights[columns].any():
            return np.zeros(len(columns))
        start = weights[columns] ** _MEMORY
        start *= total / start.sum()
        left = replace(sample, X=X.take(columns, axis=1), y=y)
        slope = gradient(left, start, next(turns), scheduler)
        weights[columns] = fitted = _descend(start, slope)
        return fitted

    return eliminate(X.shape[1], weigh, scheduler.budget, _SURVIVORS, sample.fixed)


def gradient(
    sample: Sample, weights: Array, queries: Array, scheduler: Scheduler
) -> Array:
    """Differentiate the mean of ``-log(FLOOR + chance of agreement)`` by the weights.

    The mean is over the rows `queries`, with each class counting alike, both among
    the rows that pick and among those that are picked.
    """
    X, y, groups, heft = sample.X, sample.y, sample.groups, sample.shares()
    weights, squares = weights.astype(X.dtype), X * X
    norms = squares @ weights - np.log(_even(heft, y)).astype(X.dtype)
    shares = _even(heft[queries], y[queries]).astype(X.dtype)

    def add_up(part: slice) -> Array:
        rows = queries[part]
        own = X[rows]
        # A query's own norm is the same for all that it may pick, so it is left out.
        odds = _odds((own * (2 * weights)) @ X.T - norms, rows, groups)
        pull = _by_distance(odds, _agreement(y[rows], y), shares[part])
        # Each row of `pull` sums to 0, so the query's own square drops out here too.
        cross = np.einsum("ij,ij->j", own, pull @ X)
        return np.asarray(pull.sum(axis=0) @ squares - 2 * cross)

    tasks = blocks(len(queries), _BLOCK_CELLS // len(X))
    return np.asarray(sum(scheduler.map(add_up, tasks)))


def _odds(closeness: Array, rows: Array, groups: Array | None) -> Array:
    """Exponentiate in place, with no overflow. No row picks itself or its own group."""
    closeness[np.arange(len(rows)), rows] = -np.inf
    if groups is not None:
        closeness[groups[rows, None] == groups] = -1e30
    closeness -= closeness.max(axis=1, keepdims=True)
    np.maximum(closeness, -40, out=closeness)  # subnormal numbers are slow
    return np.asarray(np.exp(closeness, out=closeness))


def _by_distance(odds: Array, agreement: Array, shares: Array) -> Array:
    """Differentiate the loss by the distance from each query to each row."""
    totals = odds.sum(axis=1)
    pull = agreement.astype(odds.dtype)
    chance = np.einsum("ij,ij->i", odds, pull) / totals
    pull -= chance[:, None]
    pull *= odds
    pull *= (shares / (FLOOR + chance) / totals)[:, None]
    return pull


def _agreement(own: Array, y: Array) -> Array:
    """Say whether classes are equal, or how near standardised targets are, up to 1."""
    if has_classes(y):
        return np.asarray(own[:, None] == y)
    apart = sum((own[:, [k]] - y[:, k]) ** 2 for k in range(y.shape[1]))
    return np.asarray(np.exp(apart / (-2 * y.shape[1])))


def _even(shares: Array, y: Array) -> Array:
    """Scale the rows' shares so that each class has as much, and all have 1."""
    shares = shares / np.bincount(y, shares)[y] if has_classes(y) else shares
    return np.asarray(shares / shares.sum())


def _descend(weights: Array, slope: Array) -> Array:
    """Multiply the weights, so that they stay positive, by a step of a fixed length."""
    size = np.linalg.norm(slope) / np.sqrt(len(slope)) or 1
    return np.asarray(weights * np.exp(np.clip(-_RATE * slope / size, -4, 4)))


def _without_long_tails(X: Array) -> Array:
    """Blend values with their ranks, which spread out the bulk of a skewed column."""
    X = fill_gaps(X)
    ranks = rankdata(X, axis=0)  # before scaling, which a vast cell would round flat
    blend = np.clip(standardise(X), -_CLIP, _CLIP) + standardise(ranks)
    return standardise(blend).astype(np.float32)


def _take_turns(n_rows: int) -> Iterator[Array]:
    """Yield the queries of each step: all rows, or every n-th if there are many."""
    stride = count_blocks(n_rows, _MOST_QUERIES)
    return itertools.cycle([np.arange(i, n_rows, stride) for i in range(stride)])
