"""The engine of Euclidean nearest-neighbour classifiers."""

from typing import ClassVar

from sklearn.neighbors import KNeighborsClassifier

from sdsel.core.metrics import Metric
from sdsel.core.tables import dense_floats
from sdsel.engines.base import Job, Unsupported
from sdsel.engines.fast import FastEngine, FoldArrays, FoldModel
from sdsel.engines.folds import LeaveOneOutSplits
from sdsel.engines.recipes import Recipes, anything, count, one_of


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
        # A scaler or a projection is learned anew for each row that is left out.
        self._one_pass = (
            isinstance(folds.splits, LeaveOneOutSplits)
            and not self.scalers
            and folds.projections is None
        )
        if self._one_pass:
            self.panels = [range(1)]

    def prepare(self, index: int) -> FoldModel:
        from sdsel.engines.neighbors.fold import NeighborsFold

        if self._one_pass:
            X, truth = dense_floats(self.folds.rows.X), self.folds.rows.truth
            arrays = FoldArrays(X, truth, X, truth)
        else:
            arrays = self.fold_arrays(index)
        return NeighborsFold(self, arrays, leave_one_out=self._one_pass)
