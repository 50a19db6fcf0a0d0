"""What a fast engine is given, and what it must answer.

An engine only predicts. The driver above it preprocesses the data, computes the
metric, runs the threads, reports progress and refits what the engine declines.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from sdsel.core.column_map import ColumnMap
from sdsel.core.supported import SupportedParameters
from sdsel.core.types import Array, Estimator


class Status(IntEnum):
    """Whether a subset's predictions stand. The highest over the splits holds."""

    OK = 0
    #: The engine cannot vouch for them, so the estimator itself is fitted.
    REFIT = 1
    #: The estimator would raise.
    FAILED = 2


class Predictions(NamedTuple):
    """An array whose first axis is the subset, and a `Status` for each subset.

    The values of a subset that is not `Status.OK` are ignored.
    """

    values: Array
    status: Array


@dataclass(frozen=True)
class SplitData:
    """One split as the model sees it: preprocessed, finite, float64 and C-ordered.

    No array may be written to.
    """

    #: The rows that `train` and `validation` pick from. Unless preprocessing is
    #: learned on each split, all splits have the very same two arrays.
    table: Array
    validation_table: Array
    train: Array
    validation: Array
    #: For each row of `table`: a class code or a float target, and any weight.
    truth: Array
    weights: Array | None = None
    #: Whether each row is to be predicted from all the others. Only an engine that
    #: `leaves_one_out` gets such a split.
    leave_one_out: bool = False
    #: The validation rows of all splits, if they share `table` and each trains on just
    #: those of the others, as in k-fold. Work on a fold can then serve every split.
    folds: tuple[Array, ...] = ()
    #: The columns of each feature, if known. A subset holds all of those or none.
    features: ColumnMap | None = None

    @cached_property
    def X(self) -> Array:
        """The training rows."""
        return self.table.take(self.train, axis=0)

    @cached_property
    def y(self) -> Array:
        """Their class codes or targets. A class may be absent."""
        return self.truth[self.train]

    @cached_property
    def sample_weight(self) -> Array | None:
        """Their weights, which may be zero but not negative."""
        return None if self.weights is None else self.weights[self.train]

    @cached_property
    def X_val(self) -> Array:
        """The rows to predict."""
        return self.validation_table.take(self.validation, axis=0)


@dataclass(frozen=True)
class Outline:
    """What an engine may know about a problem before it sees a split."""

    #: The labels that the class codes stand for, or None for a regression.
    classes: Array | None
    n_splits: int
    #: The fewest rows, and the fewest classes, that any split trains on.
    fewest_rows: int
    fewest_classes: int
    #: Whether the splits come with `SplitData.sample_weight`.
    weighted: bool

    @property
    def n_classes(self) -> int:
        """The number of class codes, or 0 for a regression."""
        return 0 if self.classes is None else len(self.classes)


class Engine:
    """Reproduces some estimators, for many subsets of the columns at once.

    `prepare` returns a *split model*. It has a method for each response that the
    estimator has, called as ``method(batch, scheduler) -> Predictions``:

    ``predict``
        (subset, row): class codes or targets. A classifier that divides a row among
        tied classes may give shares instead, as (subset, class, row).
    ``predict_proba``
        (subset, class, row), for every class code.
    ``decision_function``
        (subset, row), for two classes.

    It may add shortcuts, called as ``method(batch, scheduler, truth)``. The driver
    uses them when the score needs no more and the validation rows have no weights:

    ``count_predictions``
        (subset, 2, class): how many rows are wrongly, and how many rightly,
        predicted as each class.
    ``sum_squared_errors``
        (subset,).

    A split model serves one thread at a time, and gets the same `truth` each time.
    It may keep what it likes between batches, but can be dropped and prepared again.

    Parameters
    ----------
    model : estimator
        An unfitted estimator whose parameters are all `supported`.
    outline : Outline
        The problem. The constructor raises ``Unsupported`` if it is out of reach.
    """

    name: ClassVar[str]
    supported: ClassVar[SupportedParameters]
    #: Whether `SplitData.sample_weight` is honoured.
    takes_weights: ClassVar[bool] = False
    #: Whether a split may hold NaN. Otherwise such columns are refitted.
    takes_missing: ClassVar[bool] = False
    #: Whether the estimator fits the same model to sparse input as to dense.
    takes_sparse: ClassVar[bool] = False
    #: Whether one split with `SplitData.leave_one_out` can stand for them all.
    leaves_one_out: ClassVar[bool] = False
    #: Whether multiplying all columns by one factor, however extreme, is harmless.
    scale_free: ClassVar[bool] = False
    #: By how much a score on a few hundred easy rows may differ from a refit's.
    tolerance: ClassVar[float] = 1e-6

    def __init__(self, model: Estimator, outline: Outline) -> None:
        self.model, self.outline = model, outline

    def prepare(self, split: SplitData) -> object:
        """Build the model of one split, or raise ``Unsupported`` to have it refitted.

        Several threads may call this at once.
        """
        raise NotImplementedError


def all_ok(values: Array) -> Predictions:
    """Vouch for the predictions of every subset."""
    return Predictions(values, np.zeros(len(values), dtype=np.int8))
