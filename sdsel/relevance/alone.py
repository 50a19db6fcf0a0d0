"""A permutation test of each column alone, for a trend or a difference of levels.

The F test's table is far too hopeful about a rare flag and a rare class. Here each
column is compared with its own shuffles, and they go on only while few of them have
matched it (Besag and Clifford, 1991). So a p-value of one in a million is affordable.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from sdsel.core.limits import blocks
from sdsel.core.threads import Threads
from sdsel.core.types import Array
from sdsel.relevance.covariates import normal_scores
from sdsel.relevance.study import Random, Study

#: The shuffles that put the statistics on one scale, and the fewest for a low p-value.
_PILOT, _LEAST_SHUFFLES = 200, 1000
#: A column is settled once this many shuffles have matched it.
_MATCHES = 10
#: How many standard deviations more each statistic must stand out by. They are the
#: trend in all targets, which is the commonest, that in the first, and the levels.
_HANDICAPS = np.array([0, 0.3, 0.9])[:, None, None]
#: Statistics that differ by less are tied, and the rest is rounding.
_TIE = 1e-4
_BLOCK_CELLS = 2**20

_Null = Callable[[int, Random], Array]


class _Contrasts:
    """Some columns, each as its normal scores and as indicators of its levels.

    The levels of a number are five ranges of its scores, and a gap.
    """

    def __init__(self, X: Array, categorical: Array, study: Study) -> None:
        index = np.int32 if 6 * X.size < 2**31 else np.int64
        self.scores, levels = np.empty(X.shape), np.empty(X.shape, index)
        for part in blocks(X.shape[1], _BLOCK_CELLS // len(X)):
            self.scores[:, part] = scores = normal_scores(X[:, part])
            ranges = np.round(scores).clip(-2, 2) + 2
            levels[:, part] = np.where(np.isnan(X[:, part]), 5, ranges)
        for j in np.flatnonzero(categorical):
            levels[:, j] = np.unique(X[:, j], return_inverse=True)[1]
        self.study, self.widths = study, levels.max(axis=0) + 1
        levels += np.cumsum(self.widths) - self.widths
        ends = np.arange(len(X) + 1, dtype=index) * X.shape[1]
        self.members = sparse.csc_array((np.ones(X.size), levels.ravel(), ends))
        self.sizes = np.maximum(self.members @ study.scale**2, 1e-9)

    def keep(self, mask: Array) -> None:
        """Forget the other columns."""
        levels = np.flatnonzero(mask.repeat(self.widths))
        self.members, self.sizes = self.members[levels], self.sizes[levels]
        self.scores, self.widths = self.scores[:, mask], self.widths[mask]

    def measure(self, versions: Array) -> Array:
        """Compare with versions of the residuals, by (statistic, column, version)."""
        flat, shape = self.study.weigh(versions), (-1, *versions.shape[1:])
        trends = (self.scores.T @ flat).reshape(shape) ** 2 / len(flat)
        levels = ((self.members @ flat) ** 2 / self.sizes).reshape(shape).sum(axis=2)
        between = np.add.reduceat(levels, np.cumsum(self.widths) - self.widths)
        # The cube root of a sum of squares is nearly normal (Wilson and Hilferty).
        return np.asarray(np.cbrt([trends.sum(axis=2), trends[..., 0], between]))

    def draw(
        self,
        null: _Null,
        count: int,
        reduce: Callable[[Array], Array],
        random: Random,
        threads: Threads,
    ) -> Array:
        """Measure `count` versions, and add up what `reduce` makes of each batch."""
        height = max(self.members.shape) * self.study.residuals.shape[1]
        sizes = [b.stop - b.start for b in blocks(count, _BLOCK_CELLS // height)]
        batches = list(zip(sizes, random.spawn(len(sizes)), strict=True))
        sums = threads.map(lambda batch: reduce(self.measure(null(*batch))), batches)
        return np.asarray(sum(sums))


def rate_alone(
    X: Array,
    categorical: Array,
    study: Study,
    resolution: float,
    random: Random,
    threads: Threads,
) -> tuple[Array, Array]:
    """Return each column's p-value, and how far it stands out.

    With groups, shuffling is wrong if their sizes or the order of their rows matter,
    and changing signs is wrong for rare events. So a column has to pass both.
    """
    tests = [
        _test(_Contrasts(X, categorical, study), null, resolution, random, threads)
        for null in [study.shuffled, study.flipped][: 1 + study.grouped]
    ]
    return np.max([p_values for p_values, _ in tests], axis=0), tests[0][1]


def _test(
    contrasts: _Contrasts,
    null: _Null,
    resolution: float,
    random: Random,
    threads: Threads,
) -> tuple[Array, Array]:
    """Shuffle until the open columns could have q-values as low as `resolution`."""
    mean, square = contrasts.draw(null, _PILOT, _moments, random, threads) / _PILOT
    spread = np.sqrt(np.abs(square - mean**2)) + _TIE
    zero, columns = mean + spread * _HANDICAPS, np.arange(mean.shape[1])

    def stand_out(statistics: Array) -> Array:
        return np.asarray(((statistics - zero[:, columns]) / spread[:, columns]).max(0))

    def count_matches(statistics: Array) -> Array:
        return np.asarray(np.sum(stand_out(statistics) >= seen[columns] - _TIE, axis=1))

    seen = stand_out(contrasts.measure(contrasts.study.residuals[:, None]))
    matches, tries, count = np.zeros(len(seen)), np.zeros(len(seen)), 50
    while count > 0:
        matches[columns] += contrasts.draw(null, count, count_matches, random, threads)
        tries[columns] += count
        if not (still_open := matches[columns] < _MATCHES).any():
            break
        contrasts.keep(still_open)
        columns = columns[still_open]
        enough = max(len(seen) / len(columns) / resolution, _LEAST_SHUFFLES)
        count = int(min(tries.max(), enough - tries.max()))
    return (matches + 1) / (tries + 1), seen[:, 0]


def _moments(statistics: Array) -> Array:
    return np.asarray(np.sum([statistics, statistics**2], axis=3, keepdims=True))
