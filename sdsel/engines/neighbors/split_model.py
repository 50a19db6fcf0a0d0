"""The responses of k-NN on one split, made from the totals of its votes."""

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions, SplitData, all_ok
from sdsel.engines.neighbors.one_hot import Merged
from sdsel.engines.neighbors.routes import Router
from sdsel.engines.neighbors.voting import QUERY, Poll


class NeighborsModel:
    """Predicts one split's validation rows from any subsets of the columns."""

    def __init__(
        self, merged: Merged, split: SplitData, k: int, n_classes: int
    ) -> None:
        self.merged, self.split, self.k, self.n_classes = merged, split, k, n_classes
        self._unit = 2 ** (62 - len(split.validation).bit_length())
        self._routers: dict[tuple[bool, bool], Router] = {}

    def count_predictions(
        self, batch: Batch, scheduler: Scheduler, truth: Array
    ) -> Predictions:
        """Count the wrong and the right predictions of each class."""
        totals = self._router(self.k > 1, truth).totals(batch, scheduler)
        return all_ok(np.divide(totals.transpose(2, 0, 1), self._unit, order="C"))

    def predict(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Divide each row among its nearest rows, or with k > 1 name the winner."""
        if self.k == 1:
            return self.predict_proba(batch, scheduler)
        totals = self._router(majority=True).totals(batch, scheduler)
        return all_ok(np.ascontiguousarray(totals.argmax(axis=1).T))

    def predict_proba(self, batch: Batch, scheduler: Scheduler) -> Predictions:
        """Return each class's share of the votes."""
        totals = self._router(majority=False).totals(batch, scheduler)
        return all_ok(np.divide(totals.T, self._unit, order="C"))

    def _router(self, majority: bool, truth: Array | None = None) -> Router:
        split, points, counting = self.split, self.merged.points, truth is not None
        if (majority, counting) not in self._routers:
            queries = np.empty(len(split.validation), QUERY)
            queries["row"], queries["place"] = split.validation, np.arange(len(queries))
            if truth is None:  # it is then a guess at the winner, or a row's own class
                truth = split.truth.take(split.validation, mode="clip")
            queries["truth"] = truth
            rows, labels = split.train.astype(np.uint64), split.truth.astype(np.int32)
            rules = self.n_classes, self.k, split.leave_one_out, majority, counting
            poll = Poll(points, rows, queries, labels, *rules, self._unit)
            self._routers[majority, counting] = Router(poll, self.merged.columns)
        return self._routers[majority, counting]
