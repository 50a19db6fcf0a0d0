"""The engine of Euclidean nearest-neighbour classifiers."""

import threading
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from sdsel.core.metrics import Metric
from sdsel.engines.base import Job, Unsupported
from sdsel.engines.fast import FastEngine, FoldModel
from sdsel.engines.folds import LeaveOneOutSplits
from sdsel.engines.recipes import Recipes, anything, count, one_of

if TYPE_CHECKING:
    from sdsel.engines.neighbors.layout import Points


class NeighborsEngine(FastEngine):
    """Scores k-NN on many subsets in one pass over the rows."""

    name = "neighbors"
    recipes: ClassVar[Recipes] = {
        KNeighborsClassifier: {
            "n_neighbors": count,
            "weights": one_of("uniform"),
            "metric": one_of("minkowski", "euclidean", "l2"),
            "p": one_of(2),
            "metric_params": one_of(None),
            "algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
            "leaf_size": count,
            "n_jobs": anything,
        }
    }

    def __init__(self, job: Job, metric: Metric) -> None:
        super().__init__(job, metric)
        folds = self.folds
        if self.model.n_neighbors > folds.smallest_training:
            raise Unsupported("n_neighbors exceeds the number of training rows")
        # A scaler or a projection is learned anew for each fold. Otherwise all folds
        # draw on one copy of the rows, and leave-one-out is a single pass over it.
        self._has_own_points = bool(self.scalers) or folds.projections is not None
        self._points: Points | None = None
        self._lock = threading.Lock()
        self._one_pass = (
            isinstance(folds.splits, LeaveOneOutSplits) and not self._has_own_points
        )
        if self._one_pass:
            self.panels = [range(1)]

    def prepare(self, index: int) -> FoldModel:
        from sdsel.engines.neighbors.fold import NeighborsFold
        from sdsel.engines.neighbors.points import place

        folds, one_pass = self.folds, self._one_pass
        if self._has_own_points:
            train, labels, validation, truth = self.fold_arrays(index)
            split = np.arange(len(train)), np.arange(len(validation))
            return NeighborsFold(self, place(train, validation), split, labels, truth)
        with self._lock:
            if self._points is None:
                self._points = place(*self.tame(folds.rows.X, folds.held.X))
        split = (np.arange(len(folds.rows)),) * 2 if one_pass else folds.splits[index]
        labels, truth = folds.rows.truth, folds.held.truth[split[1]]
        return NeighborsFold(
            self, self._points, split, labels, truth, leave_one_out=one_pass
        )
