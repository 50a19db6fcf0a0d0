"""The columns that pass from one preprocessing step to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator


@dataclass(frozen=True)
class Block:
    """Some columns of one split: its training rows, and then its validation rows.

    A step learns from `train` alone, and never writes to `values`.
    """

    #: Floats, with codes for text and NaN for gaps.
    values: Array
    n_train: int
    #: For each column: the input column that it came from, and for text the labels
    #: that its codes stand for, ascending. None is the last label, as scikit-learn
    #: takes it for a category and not for a gap.
    sources: Array
    levels: list[list[Any] | None]
    #: For each column: whether scikit-learn would hold it in a sparse matrix.
    sparse: Array
    #: The input columns on which some step would raise.
    declined: frozenset[int] = frozenset()
    #: The training rows' weights, if they are routed to the step in hand.
    weights: Array | None = None

    @property
    def train(self) -> Array:
        """The rows to learn from."""
        return self.values[: self.n_train]

    def take(self, columns: Array) -> Self:
        """Keep some columns."""
        return replace(
            self,
            values=self.values.take(columns, axis=1),
            sources=self.sources[columns],
            levels=[self.levels[j] for j in columns],
            sparse=self.sparse[columns],
        )

    def with_numbers(
        self, values: Array, widths: Sequence[int] | int = 1, *, sparse: bool = False
    ) -> Self:
        """Replace each column by so many columns of numbers."""
        sources = np.repeat(self.sources, widths)
        flags = np.full(len(sources), sparse)
        levels: list[list[Any] | None] = [None] * len(sources)
        return replace(
            self, values=values, sources=sources, levels=levels, sparse=flags
        )

    def decline(self, columns: Array | list[bool]) -> Self:
        """Leave to the user's own pipeline the subsets with a marked column."""
        return replace(self, declined=self.declined | {*self.sources[columns].tolist()})

    def require_numbers(self, step: Estimator) -> None:
        """Leave text to a step's own error."""
        if any(self.levels):
            raise Unsupported(f"{type(step).__name__} is given text")

    def require_dense(self, step: Estimator) -> None:
        """Leave a sparse matrix to a step's own result or error."""
        if self.sparse.any():
            raise Unsupported(f"{type(step).__name__} is given a sparse matrix")


#: Reproduces ``fit`` on the training rows and ``transform`` on all rows.
Step = Callable[[Estimator, Block], Block]


def side_by_side(blocks: Sequence[Block]) -> Block:
    """Join blocks of the same rows."""
    if len(blocks) == 1:
        return blocks[0]
    return replace(
        blocks[0],
        values=np.concatenate([block.values for block in blocks], axis=1),
        sources=np.concatenate([block.sources for block in blocks]),
        levels=[levels for block in blocks for levels in block.levels],
        sparse=np.concatenate([block.sparse for block in blocks]),
        declined=frozenset().union(*(block.declined for block in blocks)),
    )
