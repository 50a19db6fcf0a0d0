"""The training and validation data that engines are given, built on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sdsel.core.tables import take_rows
from sdsel.core.types import Array, Table


@dataclass(frozen=True)
class Rows:
    """Rows of data, with the metadata that is routed along with them."""

    X: Table
    y: Array
    #: What batch metrics compare with: class codes, or else the targets.
    truth: Array
    fit_params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Array) -> "Rows":
        """Return some of the rows."""
        return Rows(
            take_rows(self.X, index),
            self.y[index],
            self.truth[index],
            take_metadata(self.fit_params, index, len(self)),
            take_metadata(self.score_params, index, len(self)),
        )


def take_metadata(params: dict[str, Any], index: Array, n_rows: int) -> dict[str, Any]:
    """Index the parameters that have a value per row, and keep the others."""

    def take(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
        return np.asarray(value)[index] if shape[:1] == (n_rows,) else value

    return {name: take(value) for name, value in params.items()}


class Fold(NamedTuple):
    """Rows to learn from, and rows to judge the result on."""

    train: Rows
    validation: Rows


Split = tuple[Array, Array]


@dataclass(frozen=True)
class LeaveOneOutSplits:
    """The splits of leave-one-out, which would take quadratic memory as a list."""

    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, index: int) -> Split:
        return np.delete(np.arange(self.n_rows), index), np.array([index])

    def __iter__(self) -> Iterator[Split]:
        return map(self.__getitem__, range(self.n_rows))


@dataclass(frozen=True)
class Folds:
    """The folds of one ``fit``, which every candidate shares."""

    rows: Rows
    #: The rows that validation indices refer to: `rows`, or the user's ``X_val``.
    held: Rows
    splits: list[Split] | LeaveOneOutSplits
    #: The labels that the codes stand for, or None for a regression.
    classes: Array | None
    #: For each fold, a map that was learned from its training rows.
    projections: Sequence[Callable[[Table], Array]] | None = None

    def __len__(self) -> int:
        return len(self.splits)

    def __getitem__(self, index: int) -> Fold:
        train, validation = self.splits[index]
        sides = self.rows.take(train), self.held.take(validation)
        if self.projections is None:
            return Fold(*sides)
        project = self.projections[index]
        return Fold(*(replace(side, X=project(side.X)) for side in sides))

    @cached_property
    def pooled(self) -> bool:
        """Whether each split validates one row, so that all are scored as one."""
        return isinstance(self.splits, LeaveOneOutSplits) or all(
            len(validation) == 1 for _, validation in self.splits
        )

    @cached_property
    def panels(self) -> list[range]:
        """The folds behind each of a subset's scores."""
        everything = range(len(self))
        return [everything] if self.pooled else [range(i, i + 1) for i in everything]

    @cached_property
    def truths(self) -> list[Array]:
        """The true targets behind each of a subset's scores."""
        if isinstance(self.splits, LeaveOneOutSplits):
            return [self.held.truth]
        truths = [self.held.truth[validation] for _, validation in self.splits]
        return [np.concatenate(truths)] if self.pooled else truths

    @property
    def smallest_training(self) -> int:
        """The fewest training rows in a fold."""
        if isinstance(self.splits, LeaveOneOutSplits):
            return len(self.rows) - 1
        return min(len(train) for train, _ in self.splits)

    @cached_property
    def fewest_classes(self) -> int:
        """The fewest classes among a fold's training rows."""
        truth = self.rows.truth
        if isinstance(self.splits, LeaveOneOutSplits):
            counts = np.bincount(truth)
            return int(np.count_nonzero(counts) - (counts == 1).any())
        return min(_count_classes(truth[train]) for train, _ in self.splits)

    def has_every_class_everywhere(self) -> bool:
        """Tell whether each class is among all training rows and all scored rows."""
        fewest = min(self.fewest_classes, *map(_count_classes, self.truths))
        return self.classes is not None and fewest == len(self.classes)


def _count_classes(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
