"""The mean and the scatter of each class."""

from typing import Any

import numpy as np

from sdsel.core.linalg import centre, nearest_to_zero, sums_of_squares
from sdsel.engines.engine import SplitData


class ClassMoments:
    """The statistics of each class that has weight among a split's training rows.

    The means are measured from `origin`, which keeps the digits of shifted columns.
    """

    def __init__(self, split: SplitData, priors: Any = None) -> None:
        rows, weights = split.train, split.weights
        if weights is not None and weights[rows].any():
            # The heaviest row leads its class, which is measured from there.
            rows = rows[np.argsort(-weights[rows])[: np.count_nonzero(weights[rows])]]
        else:
            weights = None
        rows = rows[np.argsort(split.truth[rows], kind="stable")]
        counts = np.bincount(split.truth[rows])
        self.labels = np.flatnonzero(counts)
        self.residuals, offsets, totals, start = [], [], [], 0
        stops = np.cumsum(counts[self.labels])
        firsts = split.table[rows[stops - counts[self.labels]]]
        for stop in stops:
            own, start = rows[start:stop], stop
            own_weights = None if weights is None else weights[own]
            residuals, offset = centre(split.table.take(own, axis=0), own_weights)
            if own_weights is not None:
                residuals *= np.sqrt(own_weights)[:, None]
            self.residuals.append(residuals)
            offsets.append(offset)
            totals.append(len(own) if own_weights is None else own_weights.sum())
        self.origin = nearest_to_zero(firsts + offsets)
        self.means = firsts - self.origin + offsets
        #: Each class's number of rows, or its total weight.
        self.counts = np.array(totals)
        self.scatters = np.array([sums_of_squares(rows) for rows in self.residuals])
        self.shares = self.counts / self.counts.sum()
        self.priors = self.shares if priors is None else np.asarray(priors, dtype=float)
        self.constant = self.scatters.sum(axis=0) + abs(self.means).sum(axis=0) == 0
