"""The areas under the ROC and precision-recall curves, for many rankings at once.

A ranking is (candidate, row). Both areas follow from how much of a class ranks below
each row, which sorting each class alone gives far sooner than ranking all rows.
"""

from typing import Literal

import numpy as np

from sdsel.core.types import Array


class _Class:
    """One class's scores in ascending order, with the weights in that order."""

    def __init__(self, ranking: Array, rows: Array, weights: Array | None) -> None:
        self.scores, self.weights = ranking.compress(rows, axis=1), None
        if weights is not None:
            self.weights = weights[rows][self.scores.argsort()]
        self.scores.sort()
        self.total = self.scores.shape[1] if weights is None else weights[rows].sum()

    def below(self, thresholds: Array, side: Literal["left", "right"]) -> Array:
        """Return the weight under each threshold, on the right side ties included."""
        pairs = zip(self.scores, thresholds, strict=True)
        counts = np.array([scores.searchsorted(some, side) for scores, some in pairs])
        if self.weights is None:
            return counts
        running = np.pad(self.weights.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.take_along_axis(running, counts, axis=1)

    def average(self, values: Array) -> Array:
        """Return the weighted mean of a value for each of the class's rows."""
        weighted = values if self.weights is None else values * self.weights
        return np.asarray(weighted.sum(axis=1) / self.total)


def roc_auc(ranking: Array, positive: Array, weights: Array | None) -> Array:
    """Return the chance that a positive row outranks a negative. A tie counts half."""
    flip = 2 * np.count_nonzero(positive) > len(positive)  # look up the fewer rows
    few, many = (
        _Class(ranking, positive == side, weights) for side in (not flip, flip)
    )
    wins = many.below(few.scores, "left") + many.below(few.scores, "right")
    area = few.average(wins) / (2 * many.total)
    return np.asarray(1 - area if flip else area)


def average_precision(ranking: Array, positive: Array, weights: Array | None) -> Array:
    """Return the mean, over the positive rows, of the precision down to that row."""
    hits, misses = (_Class(ranking, rows, weights) for rows in (positive, ~positive))
    right = hits.total - hits.below(hits.scores, "left")
    wrong = misses.total - misses.below(hits.scores, "left")
    return hits.average(right / np.where(right > 0, right + wrong, 1))
