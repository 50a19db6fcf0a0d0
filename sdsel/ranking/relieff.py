"""Ranking by ReliefF: a good column tells a row from its near misses, not its hits."""

import numpy as np

from sdsel.core.limits import blocks
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array, Table
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import draw_sample, has_classes, unit_range

_NEIGHBORS = 10
#: All pairs of rows are measured, so taller data is sampled.
_MOST_ROWS = 3000
#: The numbers in a work array, few enough to stay in cache.
_BLOCK_CELLS = 2**17
_SECONDS_PER_CELL = 2e-11


def rank_by_relieff(X: Table, y: Array, scheduler: Scheduler) -> Array:
    """Order the columns by their ReliefF weights."""
    return best_first(relieff(*draw_sample(X, y, _MOST_ROWS), scheduler))


def relieff(X: Array, y: Array, scheduler: Scheduler) -> Array:
    """Return each column's weight, or NaN for a constant.

    It is a weighted sum of the column's differences between each row and its nearest
    rows, by Manhattan distance, with every column scaled to a range of 1.
    """
    X = unit_range(X).astype(np.float32)
    if has_classes(y):
        classes = [np.flatnonzero(y == code) for code in range(y.max() + 1)]
        neighbors = _nearest(X, classes, scheduler)
        weights = _weigh_by_class(y, neighbors)
    else:
        neighbors = _nearest(X, [np.arange(len(y))], scheduler)
        weights = _weigh_by_target(unit_range(y), neighbors)
    sums = _sum_differences(X, neighbors, weights.astype(np.float32), scheduler)
    return np.where(X.any(axis=0), sums, np.nan)


def _nearest(X: Array, pools: list[Array], scheduler: Scheduler) -> Array:
    """List each row's nearest rows in each pool: itself only if the pool is small."""
    from sdsel.ranking import manhattan

    measure = manhattan.measure_to(X)

    def search(rows: slice) -> Array:
        distances = measure(X[rows])
        np.fill_diagonal(distances[:, rows], np.inf)
        return np.hstack([_nearest_in(pool, distances) for pool in pools])

    seconds = len(X) * X.size * _SECONDS_PER_CELL
    tasks = scheduler.divide(len(X), seconds, most=_BLOCK_CELLS // len(X) * 4)
    return np.vstack(scheduler.map(search, tasks, seconds))


def _nearest_in(pool: Array, distances: Array) -> Array:
    count = min(_NEIGHBORS, len(pool))
    nearest = np.argpartition(distances.take(pool, axis=1), count - 1, axis=1)
    return pool[nearest[:, :count]]


def _weigh_by_class(codes: Array, neighbors: Array) -> Array:
    """Share -1 among a row's hits, and 1 among its misses by their classes' sizes."""
    sizes = np.bincount(codes)
    own, other = sizes[codes][:, None], sizes[codes[neighbors]]
    hit = -1 / np.clip(own - 1, 1, _NEIGHBORS)
    miss = other / np.maximum(len(codes) - own, 1) / np.minimum(other, _NEIGHBORS)
    return np.where(codes[neighbors] == codes[:, None], hit, miss) / len(codes)


def _weigh_by_target(y: Array, neighbors: Array) -> Array:
    """Count a neighbour as a miss as far as its target differs, as RReliefF does."""
    miss = np.abs(y[neighbors] - y[:, None]).mean(axis=2)
    hit = (1 - miss) * (neighbors != np.arange(len(y))[:, None])
    return np.asarray(miss / (miss.sum() or 1) - hit / (hit.sum() or 1))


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
