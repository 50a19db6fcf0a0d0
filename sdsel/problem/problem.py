"""The problem: everything that decides what a subset of the features scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np

from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.branch import SplitTables
from sdsel.preprocessing.stage import Preprocessed, Stage
from sdsel.problem.metrics import Metric, Needs, Truth, find_metric
from sdsel.problem.scorer import Scorer
from sdsel.tables.categories import Coded, code_tables
from sdsel.tables.fingerprints import keep_apart
from sdsel.tables.reading import fits_dense, is_frame, take_metadata, take_rows

Split = tuple[Array, Array]


class Projections(Protocol):
    """A map of rows for each split."""

    def __getitem__(self, index: int, /) -> Callable[[Table], Array]: ...


@dataclass(frozen=True)
class Rows:
    """Rows of data, with the metadata that is routed along with them."""

    X: Table
    #: The target as the estimator gets it, which may be a series, a table or None.
    y: Any
    #: Class codes, or float targets. None if `y` is not one column of either.
    truth: Array | None
    fit_params: dict[str, Any] = field(default_factory=dict)
    score_params: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def take(self, index: Array) -> "Rows":
        """Return some of the rows."""
        return Rows(
            take_rows(self.X, index),
            None if self.y is None else take_rows(self.y, index),
            None if self.truth is None else self.truth[index],
            take_metadata(self.fit_params, index, len(self)),
            take_metadata(self.score_params, index, len(self)),
        )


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
class Problem:
    """An estimator and a scorer, to be tried on subsets of some features."""

    estimator: Estimator
    rows: Rows
    #: The rows that validation indices refer to: `rows`, or the user's ``X_val``.
    held: Rows
    #: The labels that the codes stand for, or None unless it is a classification.
    classes: Array | None
    #: The columns of ``rows.X``, or of its projection, that each feature stands for.
    features: ColumnMap
    groups: Array | None = None
    splits: Sequence[Split] | LeaveOneOutSplits = ()
    scoring: Scorer = field(default_factory=Scorer)
    #: A function of a subset and `y`, or its name, in place of the estimator.
    criterion: Any = None
    #: For each split, a map that was learned from its training rows.
    projections: Projections | None = None
    #: For each split, an order that was learned likewise. Feature ``j`` of a batch is
    #: then the one that this split ranks ``j``-th.
    rankings: Sequence[Array] | None = None
    #: The user's weights of `rows`, whether or not the estimator takes them.
    row_weights: Array | None = None
    #: Whether the user gave no estimator, so that it is our pipeline around 1-NN.
    by_default: bool = False
    #: Whether an engine may give an optimum that the estimator's solver could miss.
    trusts_solver: bool = True
    #: Whether the user's splits all validate on later rows than they train on.
    ordered: bool = False

    def vary(self, **changes: Any) -> Self:
        """Return the problem with other values of some fields, but the same tables."""
        varied = replace(self, **changes)
        kept = ["coded"]  # coding text takes as long as a small search
        if not changes.keys() & {"estimator", "rows", "held", "projections"}:
            kept += ["stage", "_preprocessed"]
        for name in vars(self).keys() & kept:
            vars(varied)[name] = vars(self)[name]
        return varied

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_preprocessed": {}}

    def resample(self, splits: Sequence[Split] | LeaveOneOutSplits) -> Self:
        """Return the same problem on other splits, with nothing learned from these."""
        return self.vary(splits=splits, projections=None, rankings=None)

    def as_cells(self, X: Table) -> Table:
        """Return the user's table in its quickest form to read: coded, if it was."""
        as_given = self.rows.X is X and is_frame(X)
        return keep_apart(self.coded.values[: len(self.rows)], X) if as_given else X

    def sides(self, index: int) -> tuple[Rows, Rows]:
        """Return one split's training and validation rows, projected if need be."""
        train, validation = self.splits[index]
        sides = self.rows.take(train), self.held.take(validation)
        if self.projections is None:
            return sides
        project = self.projections[index]
        first, second = (replace(side, X=project(side.X)) for side in sides)
        return first, second

    def features_of(self, index: int) -> ColumnMap:
        """Return the columns of each feature of a batch, on one split."""
        if self.rankings is None:
            return self.features
        return self.features.take(self.rankings[index])

    def preprocess(self, index: int) -> Preprocessed:
        """Run the `stage` on one split, or raise `Unsupported`."""
        split, known = self.splits[index], self._preprocessed
        if index in known and known[index][0] is split:
            return known[index][1]
        stage, (train, validation) = self.stage, self.sides(index)
        weights = None if self.weights is None else self.weights[split[0]]
        result = stage.run(SplitTables(train.X, validation.X, train.y, weights))
        fits = index <= MEMORY_BUDGET // (2 * result.values.nbytes + 1)
        if fits and not self.pooled:
            known[index] = split, result
        return result

    @cached_property
    def _preprocessed(self) -> dict[int, tuple[Split, Preprocessed]]:
        """The first splits, for the rankers and scorers that come to them in turn."""
        return {}

    @cached_property
    def stage(self) -> Stage:
        """The estimator's per-column steps, or else raise `Unsupported`."""
        if not fits_dense(self.rows.X):
            raise Unsupported("the sparse X is too large to make dense")
        weight_names = () if self.weights is None else tuple(self.rows.fit_params)
        X = self.rows.X
        X = X if self.projections is None else self.projections[0](X[:1])
        return Stage(self.estimator, X, self.rows.y, weight_names)

    @cached_property
    def coded(self) -> Coded:
        """The rows as floats, followed by the held rows if those are others."""
        sides = [self.rows] if self.held is self.rows else [self.rows, self.held]
        return code_tables([side.X for side in sides])

    @cached_property
    def weights(self) -> Array | None:
        """The estimator's weights. Other metadata for ``fit`` raises `Unsupported`."""
        params = {n.rpartition("__")[2]: v for n, v in self.rows.fit_params.items()}
        _refuse_other_metadata(params)
        return _read_weights(params, len(self.rows))

    @cached_property
    def metric(self) -> Metric:
        """The scorer in batch form, or else raise `Unsupported`."""
        if self.rows.truth is None:
            raise Unsupported("y is not one column of classes or quantities")
        name = self.scoring.name
        if not self.scoring.is_named or not (metric := find_metric(name, self.classes)):
            raise Unsupported(f"{name} has no batch form for these targets")
        _refuse_other_metadata(self.held.score_params)
        weights = [truth.weights for truth in self.truths if truth.weights is not None]
        # A class would count although its rows weigh nothing.
        if name.endswith("_macro") and not all(map(np.all, weights)):
            raise Unsupported(f"{name} is given weights of zero")
        by_row = metric.needs in (Needs.RANKING, Needs.PROBABILITIES)
        if by_row and not self.has_every_class_everywhere():
            raise Unsupported(f"{name} needs every class in every split")
        return metric

    @property
    def in_sample(self) -> bool:
        """Whether the one split validates on the very rows that it trains on."""
        return len(self.splits) == 1 and self.splits[0][0] is self.splits[0][1]

    @cached_property
    def folds(self) -> tuple[Array, ...]:
        """The validation rows, if each split trains on just those of all the others."""
        if self.pooled or self.held is not self.rows or len(self.splits) < 2:
            return ()
        folds = tuple(validation for _, validation in self.splits)
        counts = partial(np.bincount, minlength=len(self.rows))
        every = counts(np.concatenate(folds))
        if every.max() > 1 or not all(map(len, folds)):
            return ()
        trained = (counts(train) + counts(fold) for train, fold in self.splits)
        return folds if all((each == every).all() for each in trained) else ()

    @cached_property
    def pooled(self) -> bool:
        """Whether each split validates one row, so that all are scored as one."""
        return isinstance(self.splits, LeaveOneOutSplits) or all(
            len(validation) == 1 for _, validation in self.splits
        )

    @cached_property
    def pools(self) -> list[range]:
        """The splits behind each of a subset's scores."""
        everything = range(len(self.splits))
        return [everything] if self.pooled else [range(i, i + 1) for i in everything]

    @cached_property
    def scored_rows(self) -> list[Array]:
        """The held rows behind each of a subset's scores."""
        if isinstance(self.splits, LeaveOneOutSplits):
            return [np.arange(len(self.held))]
        rows = [validation for _, validation in self.splits]
        return [np.concatenate(rows)] if self.pooled else rows

    @cached_property
    def truths(self) -> list[Truth]:
        """What each of a subset's scores compares with."""
        return [self.truth_of(rows) for rows in self.scored_rows]

    def truth_of(self, rows: Array) -> Truth:
        """Return the targets and scoring weights of some held rows."""
        assert self.held.truth is not None
        weights = _read_weights(self.held.score_params, len(self.held))
        weights = None if weights is None else weights[rows]
        return Truth(self.held.truth[rows], weights, rows)

    @property
    def n_classes(self) -> int:
        """The number of class codes, or 0 unless it is a classification."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def fewest_rows(self) -> int:
        """The fewest training rows in a split."""
        if isinstance(self.splits, LeaveOneOutSplits):
            return len(self.rows) - 1
        return min(len(train) for train, _ in self.splits)

    @cached_property
    def fewest_classes(self) -> int:
        """The fewest classes among a split's training rows, or 0 for a regression."""
        if self.classes is None or (codes := self.rows.truth) is None:
            return 0
        if isinstance(self.splits, LeaveOneOutSplits):
            counts = np.bincount(codes)
            return int(np.count_nonzero(counts) - (counts == 1).any())
        return min(_count_classes(codes[train]) for train, _ in self.splits)

    def has_every_class_everywhere(self) -> bool:
        """Tell whether each class is among all training rows and all scored rows."""
        if self.classes is None or (codes := self.held.truth) is None:
            return False
        scored = (_count_classes(codes[rows]) for rows in self.scored_rows)
        return min(self.fewest_classes, *scored) == len(self.classes)


def _refuse_other_metadata(params: dict[str, Any]) -> None:
    if others := sorted(set(params) - {"sample_weight"}):
        raise Unsupported(f"no fast engine takes {', '.join(others)}")


def _read_weights(params: dict[str, Any], n_rows: int) -> Array | None:
    if params.get("sample_weight") is None:
        return None
    weights = np.asarray(params["sample_weight"], dtype=np.float64)
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise Unsupported("sample_weight is not a finite weight from 0 up for each row")
    return weights


def _count_classes(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
