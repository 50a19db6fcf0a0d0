"""The principal components of each split's training rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.linalg import leading_signs
from sdsel.core.types import Array, Table
from sdsel.extraction.row_blocks import project
from sdsel.extraction.spectrum import decompose
from sdsel.problem.problem import Problem


class SplitProjections:
    """Keeps as many projections as memory allows, and learns the others again.

    `table` is the user's, which tells the columns' names and precision.
    """

    def __init__(
        self, table: Table, problem: Problem, count: int, *, whiten: bool
    ) -> None:
        self._table, self._problem = table, problem
        self._count, self._whiten = count, whiten
        self._kept: dict[int, tuple[Array, Array]] = {}
        #: The number of components that every split has.
        self.rank = count
        for index in range(len(problem.splits)):
            mean, weights = self._learn(index)
            self.rank = min(self.rank, weights.shape[1])
            if index < 8 or index * weights.nbytes < MEMORY_BUDGET / 2:
                self._kept[index] = mean, weights

    def __getitem__(self, index: int) -> Callable[[Table], Array]:
        mean, weights = self._kept.get(index) or self._learn(index)
        return partial(_project_exactly, mean, weights[:, : self.rank])

    def _learn(self, index: int) -> tuple[Array, Array]:
        rows = self._problem.rows.X[self._problem.splits[index][0]]
        own = decompose(self._table, rows, lambda _: self._count)
        scale = np.sqrt((len(rows) - 1) / own.squares) if self._whiten else 1.0
        return own.mean, own.axes.T * (scale * leading_signs(own.axes))


def _project_exactly(mean: Array, weights: Array, X: Array) -> Array:
    return project(X.astype(np.float64, copy=False), mean, weights)
