"""The mean and the scatter of each class."""

from typing import Any

import numpy as np

from sdsel.core.linalg import Mean, centre_in_place, nearest_to_zero, sums_of_squares
from sdsel.engines.engine import SplitData


class ClassMoments:
    """The statistics of each class that has weight among a split's training rows.

    The means are measured from `origin`, which keeps the digits of shifted columns.
    """

    def __init__(self, split: SplitData, priors: Any = None) -> None:
        rows, weights = split.train, split.weights
        if weights is not None:
            rows = rows[weights[rows] > 0]
        rows = rows[np.argsort(split.truth[rows], kind="stable")]
        codes, weights = split.truth[rows], None if weights is None else weights[rows]
        counts = np.bincount(codes)
        self.labels = np.flatnonzero(counts)
        stops = np.cumsum(counts[self.labels]).tolist()
        parts = list(map(slice, [0, *stops], stops))
        #: The rows less their class's mean, and the same class by class.
        self.residuals = split.table.take(rows, axis=0)
        self.by_class = [self.residuals[part] for part in parts]
        shares = [None if weights is None else weights[part] for part in parts]
        means = np.array(list(map(centre_in_place, self.by_class, shares)))
        origin = nearest_to_zero(means.sum(axis=1))
        self.origin = Mean(origin, np.zeros_like(origin))
        self.means = means[:, 0] - origin + means[:, 1]
        #: Each class's number of rows, or its total weight.
        self.counts = np.bincount(codes, weights)[self.labels]
        self.scatters = np.array([sums_of_squares(rows) for rows in self.by_class])
        self.shares = self.counts / self.counts.sum()
        self.priors = self.shares if priors is None else np.asarray(priors, dtype=float)
        self.varying = self.scatters.sum(axis=0) + abs(self.means).sum(axis=0) != 0
