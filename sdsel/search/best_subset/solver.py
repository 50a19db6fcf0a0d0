"""A branch-and-bound search that can be paused, and asked for its best so far."""

import numpy as np

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.search.best_subset.branching import (
    ENTER,
    WIDTH,
    Large,
    SearchTree,
    Small,
    explore,
)
from sdsel.search.best_subset.full_model import FullModel

#: The moves of one `advance` touch at most this many cells, in some 50 ms.
_CELLS_AT_ONCE = 2**29


class BranchAndBound:
    """Finds the subset of each size with the least ``log(RSS) + penalty * rank``.

    Parameters
    ----------
    model : FullModel
        The fit on all features.
    sizes : range
        The numbers of features that are wanted, which may start at zero.
    penalty : float
        The price of an identifiable coefficient. Zero compares by RSS alone.
    """

    def __init__(self, model: FullModel, sizes: range, penalty: float = 0.0) -> None:
        self._sizes, self._depth = np.array(sizes), 0
        self._tree = _start_tree(model, self._sizes, penalty)
        self._small, self._large = _start_small(model), _start_large(model)

    @property
    def finished(self) -> bool:
        """Whether the best subsets so far are the best of all."""
        return self._depth < 0

    def advance(self, n_moves: int | None = None) -> None:
        """Search on for a moment, or for a number of moves.

        A moment is enough to find some subset of each size.
        """
        n_moves = n_moves or _CELLS_AT_ONCE // self._small.rows[0].size
        if not self.finished:
            parts = self._tree, self._small, self._large
            self._depth = explore(*parts, self._depth, n_moves)

    def best_subsets(self) -> Array:
        """Return the best so far of each size, as rows that are padded with -1."""
        return np.asarray(self._tree.best[self._sizes, : self._sizes[-1]])


def _start_tree(model: FullModel, sizes: Array, penalty: float) -> SearchTree:
    n_depths = len(model.starts)
    best_loss = np.zeros(n_depths)
    best_loss[sizes] = np.inf
    return SearchTree(
        starts=model.starts,
        penalties=np.exp(penalty * np.arange(len(model.columns) + 1)),
        n_kept=np.zeros(n_depths, dtype=np.intp),
        move=np.full(n_depths, ENTER),
        kept=np.zeros(n_depths, dtype=np.intp),
        best_loss=best_loss,
        best=np.full((n_depths, n_depths), -1),
    )


def _start_small(model: FullModel) -> Small:
    n_depths = len(model.starts)
    rows = _pad(np.vstack([model.columns, model.target]))
    return Small(_stack(rows, n_depths), rank=np.zeros(n_depths, dtype=np.intp))


def _start_large(model: FullModel) -> Large:
    n_depths, inverse = len(model.starts), _pad(model.inverse)
    return Large(
        rows=_stack(np.hstack([inverse, _pad(model.null)]), n_depths),
        coefficients=_stack(model.coefficients, n_depths),
        rss=np.full(n_depths, model.rss),
        rank=np.full(n_depths, model.inverse.shape[1]),
        # Of two equal features, the earlier is kept first.
        free=_stack(np.arange(n_depths - 1)[::-1], n_depths),
        cost=np.zeros((n_depths, n_depths)),
        least_cost=np.zeros((n_depths, n_depths)),
        null_start=inverse.shape[1],
        curvatures=model.curvatures(),
    )


def _pad(rows: Array) -> Array:
    padded = np.zeros((len(rows), count_blocks(rows.shape[1], WIDTH) * WIDTH))
    padded[:, : rows.shape[1]] = rows
    return padded


def _stack(root: Array, n_depths: int) -> Array:
    """Make room for an array at each depth, and fill in the root's."""
    stack = aligned((n_depths, *root.shape), root.dtype)
    stack[0] = root
    return stack
