"""The engine of Euclidean nearest-neighbour classifiers."""

import threading
from operator import is_
from typing import TYPE_CHECKING

from sklearn.neighbors import KNeighborsClassifier

from sdsel.core.supported import Unsupported, anything, count, one_of
from sdsel.core.types import Estimator
from sdsel.engines.engine import Engine, Outline, SplitData

if TYPE_CHECKING:
    from sdsel.engines.neighbors.one_hot import Merged


class NeighborsEngine(Engine):
    """Predicts by k-NN in many subsets, with one pass over the rows."""

    name = "neighbors"
    supported = {  # noqa: RUF012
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
    leaves_one_out = scale_free = takes_sparse = True

    def __init__(self, model: Estimator, outline: Outline) -> None:
        super().__init__(model, outline)
        if model.n_neighbors > outline.fewest_rows:
            raise Unsupported("n_neighbors exceeds the number of training rows")
        #: The latest split's tables and their copies, which the next one may share.
        self._latest: tuple[tuple[object, ...], Merged] | None = None
        self._lock = threading.Lock()

    def prepare(self, split: SplitData) -> object:
        from sdsel.engines.neighbors.one_hot import merge_one_hot
        from sdsel.engines.neighbors.points import Points
        from sdsel.engines.neighbors.split_model import NeighborsModel

        tables = split.table, split.validation_table
        with self._lock:
            if not (self._latest and all(map(is_, self._latest[0], tables))):
                self._latest = tables, merge_one_hot(Points.of(*tables), split.features)
            merged = self._latest[1]
        k = int(self.model.n_neighbors)
        return NeighborsModel(merged, split, k, self.outline.n_classes)
