"""Ranking by ReliefF: a good column tells a row from its near misses, not its hits."""

from functools import partial

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import Sample, as_targets, has_classes, unit_range

_NEIGHBORS, _MOST_NEIGHBORS = 10, 100
#: All pairs of rows are measured, so taller data is sampled.
_MOST_ROWS = 3000
#: The numbers in a work array, few enough to stay in cache.
_BLOCK_CELLS = 2**17
_SECONDS_PER_CELL = 2e-11


def rank_by_relieff(sample: Sample, scheduler: Scheduler) -> Array:
    """Order the columns by their ReliefF weights."""
    return best_first(relieff(sample.draw(_MOST_ROWS), scheduler))


def relieff(sample: Sample, scheduler: Scheduler) -> Array:
    """Return each column's weight, or NaN for a constant.

    It is a weighted sum of the column's differences between each row and its nearest
    rows, by Manhattan distance, with every column scaled to a range of 1.
    """
    X, y = unit_range(sample.adjusted()).astype(np.float32), sample.y
    if len(sample.fixed):  # neighbours are no nearer in those than in any others
        y = sample.beyond_fixed(as_targets(y))
    count = _count_neighbors(sample)
    nearest = partial(_nearest, X, sample.groups, count, scheduler)
    if has_classes(y):
        neighbors = nearest([np.flatnonzero(y == code) for code in range(y.max() + 1)])
        miss, hit = _weigh_by_class(y, neighbors, count)
    else:
        neighbors = nearest([np.arange(len(y))])
        miss, hit = _weigh_by_target(unit_range(y), neighbors)
    pairs = sample.shares()[:, None] * sample.shares()[neighbors]
    if sample.groups is not None:  # a pool may have too few rows of other groups
        pairs *= sample.groups[:, None] != sample.groups[neighbors]
    weights = _redistribute(miss, pairs) - _redistribute(hit, pairs)
    sums = _sum_differences(X, neighbors, weights.astype(np.float32), scheduler)
    return np.where(X.any(axis=0), sums, np.nan)


def _count_neighbors(sample: Sample) -> int:
    """Take more for a residual, which is noisy, and where ten would be of one group."""
    factor = 5 if len(sample.fixed) else 1
    if sample.groups is not None:
        factor = max(factor, len(sample.y) // len(np.unique(sample.groups)))
    count = min(_NEIGHBORS * factor, _MOST_NEIGHBORS, len(sample.y) // 4)
    return max(count, _NEIGHBORS)


def _nearest(
    X: Array, groups: Array | None, count: int, scheduler: Scheduler, pools: list[Array]
) -> Array:
    """List each row's nearest rows in each pool: itself only if the pool is small."""
    from sdsel.ranking import manhattan

    measure = manhattan.measure_to(X)

    def search(rows: slice) -> Array:
        distances = measure(X[rows])
        np.fill_diagonal(distances[:, rows], np.inf)
        if groups is not None:
            distances[groups[rows, None] == groups] = np.inf
        return np.hstack([_nearest_in(pool, distances, count) for pool in pools])

    seconds = len(X) * X.size * _SECONDS_PER_CELL
    tasks = scheduler.divide(len(X), seconds, most=_BLOCK_CELLS // len(X) * 4)
    return np.vstack(scheduler.map(search, tasks, seconds))


def _nearest_in(pool: Array, distances: Array, count: int) -> Array:
    count = min(count, len(pool))
    nearest = np.argpartition(distances.take(pool, axis=1), count - 1, axis=1)
    return pool[nearest[:, :count]]


def _weigh_by_class(codes: Array, neighbors: Array, count: int) -> tuple[Array, Array]:
    """Share 1 among a row's misses by their classes' sizes, and 1 among its hits."""
    sizes = np.bincount(codes)
    own, other = sizes[codes][:, None], sizes[codes[neighbors]]
    hit = 1 / np.clip(own - 1, 1, count)
    miss = other / np.maximum(len(codes) - own, 1) / np.minimum(other, count)
    same = codes[neighbors] == codes[:, None]
    return miss * ~same / len(codes), hit * same / len(codes)


def _weigh_by_target(y: Array, neighbors: Array) -> tuple[Array, Array]:
    """Count a neighbour as a miss as far as its target differs, as RReliefF does."""
    miss = np.abs(y[neighbors] - y[:, None]).mean(axis=2)
    hit = (1 - miss) * (neighbors != np.arange(len(y))[:, None])
    return miss / (miss.sum() or 1), hit / (hit.sum() or 1)


def _redistribute(shares: Array, pairs: Array) -> Array:
    """Scale each share by the weight of its pair of rows, and keep their sum."""
    scaled = shares * pairs
    return np.asarray(scaled * shares.sum() / (scaled.sum() or 1))


def _sum_differences(
    X: Array, neighbors: Array, weights: Array, scheduler: Scheduler
) -> Array:
    def add_up(rows: slice) -> Array:
        total = np.zeros(X.shape[1])
        queries, near, shares = X[rows, None], neighbors[rows], weights[rows]
        for part in blocks(len(near), _BLOCK_CELLS // (near.shape[1] * X.shape[1])):
            differences = X.take(near[part], axis=0)
            differences -= queries[part]
            np.abs(differences, out=differences)
            total += shares[part].ravel() @ differences.reshape(-1, X.shape[1])
        return total

    # The cut ignores the number of threads, so that the rounding does too.
    tasks = blocks(len(X), 64 * _BLOCK_CELLS // (neighbors.shape[1] * X.shape[1]))
    return np.asarray(sum(scheduler.map(add_up, tasks)))
