"""A user's table and target as the plain numbers that rankers work on."""

from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from sdsel.core.batches import NOTHING
from sdsel.core.column_map import ColumnMap
from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Table
from sdsel.problem.problem import Problem
from sdsel.ranking.sample import (
    Sample,
    as_targets,
    draw_rows,
    effective_weights,
    has_classes,
    indicators,
    standardise,
)
from sdsel.tables.categories import Kind, code_tables
from sdsel.tables.reading import as_numbers, densify, fits_dense
from sdsel.tables.targets import could_be_labels

_FOLDS = 5
#: A dense sample has at most this many cells, or else this many rows.
_MOST_CELLS, _ENOUGH_ROWS = MEMORY_BUDGET // 16, 10_000
#: The chi-squared from which a column's gaps tell of a target (p = 0.01).
_TELLING_GAPS = 6.6


class Numbers(NamedTuple):
    """A table with codes for categories and NaN for gaps, and what its rows have."""

    X: Table
    y: Array
    weights: Array | None
    groups: Array | None
    #: Each column's feature, or -1, and whether it is a category.
    owners: Array
    categorical: Array

    def sample(self, rows: Array, fixed: Array = NOTHING) -> Sample:
        """Return some rows of the features' columns. `fixed` lists features.

        A category becomes the mean target of its level. As one-hot columns, each
        level would seem weak, however much they tell together. Gaps that tell of the
        target get a column of their own, as filling them would hide that.
        """
        used = np.flatnonzero(self.owners >= 0)
        rows, weights = self._thin(rows, len(used))
        y = self.y[rows]
        y = np.unique(y, return_inverse=True)[1] if has_classes(y) else y
        groups = None if self.groups is None else self.groups[rows]
        if groups is not None and (groups == groups[0]).all():
            groups = None  # there is no other to hold out
        X, sources = self.X[rows], used
        X = X if len(used) == X.shape[1] else X[:, used]
        if not sparse.issparse(X):
            X, places = _encode(Sample(X, y, weights, groups), self.categorical[used])
            sources = used[places]
        owners = self.owners[sources]
        fixed_columns = np.flatnonzero(np.isin(owners, fixed))
        return Sample(X, y, weights, groups, fixed_columns, owners)

    def _thin(self, rows: Array, width: int) -> tuple[Array, Array | None]:
        """Drop rows that weigh nothing, and those that a tall table can spare."""
        weights = None if self.weights is None else self.weights[rows]
        if weights is not None and weights.any():
            rows, weights = rows[weights > 0], weights[weights > 0]
        if weights is not None and not np.ptp(weights):
            weights = None
        most = max(_MOST_CELLS // width, _ENOUGH_ROWS)
        if len(rows) > most and not sparse.issparse(self.X):
            picked, weights = draw_rows(self.y[rows], weights, most)
            rows = rows[picked]
        return rows, weights


def code_columns(X: Table) -> tuple[Array, Array]:
    """Return a table as floats, with dates as days, and mark its categories.

    The result may share memory with the table.
    """
    coded = code_tables([X])
    categorical = np.array([kind is not Kind.NUMBERS for kind in coded.kinds])
    for j, kind in enumerate(coded.kinds):
        if kind is Kind.OTHER and (days := _in_days(coded.levels[j])):
            codes = np.nan_to_num(coded.values[:, j], nan=-1).astype(np.intp)
            coded.values[:, j], categorical[j] = np.append(days, np.nan)[codes], False
    return coded.values, categorical


def read_numbers(problem: Problem, X: Table, features: ColumnMap) -> Numbers:
    """Convert the user's `X`, whose columns `features` stand for."""
    y, categorical = _read_target(problem), np.zeros(X.shape[1], dtype=bool)
    if not fits_dense(X):
        values = sparse.csr_array(as_numbers(X, finite=False, keep_sparse=True))
    else:
        values, categorical = code_columns(X)
        if problem.estimator is not None:
            categorical[_encoded_columns(problem)] = True
    groups = problem.groups
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    owners = features.owners(X.shape[1])
    return Numbers(values, y, problem.row_weights, groups, owners, categorical)


def _in_days(cells: list[Any]) -> list[float] | None:
    """Measure dates, times of day or durations from the first. Others give None."""
    cells = [datetime.combine(date.min, c) if isinstance(c, time) else c for c in cells]
    try:
        spans = [np.timedelta64(cell - cells[0]) for cell in cells]
        return [float(span / np.timedelta64(1, "D")) for span in spans]
    except (TypeError, ValueError):
        return None


def has_plain_target(problem: Problem) -> bool:
    """Tell whether there is a `y` of classes or numbers, unlike survival times."""
    y = problem.rows.y
    return y is not None and not (isinstance(y, np.ndarray) and y.dtype.names)


def _read_target(problem: Problem) -> Array:
    rows, estimator = problem.rows, problem.estimator
    if problem.classes is not None and rows.truth is not None:
        return rows.truth
    if not has_plain_target(problem):
        raise ValueError(
            "This ranker needs classes or numbers as y. For another target, or none, "
            "pass ranker='importance' or a function."
        )
    y = np.asarray(densify(rows.y))
    regressor = estimator is not None and is_regressor(estimator)
    classifier = estimator is not None and is_classifier(estimator)
    if y.ndim == 1 and not regressor and could_be_labels(y):
        return np.unique(y, return_inverse=True)[1]
    if classifier:  # of several labels at once
        codes = (np.unique(label, return_inverse=True)[1] for label in y.T)
        return np.hstack([indicators(each) for each in codes])
    return y.reshape(len(y), -1).astype(np.float64)


def _encoded_columns(problem: Problem) -> list[int]:
    """List the columns that the estimator takes for categories, whatever their type."""
    with suppress(Unsupported):
        return [
            column
            for branch in problem.stage.branches
            if any(
                isinstance(step, OneHotEncoder | TargetEncoder) for step in branch.steps
            )
            for column in branch.columns
        ]
    return []


def _encode(sample: Sample, categorical: Array) -> tuple[Array, Array]:
    """Return columns that need no more than a scale, and which each was made from."""
    X, numeric = sample.X, np.flatnonzero(~categorical)
    if not categorical.any() and np.isfinite(X).all():
        return X, numeric
    X[np.isinf(X)] = np.nan
    targets = as_targets(sample.y, sample.weights)
    weights = effective_weights(sample.weights, len(X))
    gappy = np.flatnonzero(np.isnan(X).any(axis=0) & ~categorical)
    gaps = standardise(np.isnan(X[:, gappy]) * 1.0, weights)
    chi_squared = np.square((targets.T * weights) @ gaps) / weights.sum()
    telling = chi_squared.max(axis=0) > _TELLING_GAPS
    parts, places = [X[:, numeric], gaps[:, telling]], [numeric, gappy[telling]]
    table, folds = np.column_stack([targets * weights[:, None], weights]), _deal(sample)
    for j in np.flatnonzero(categorical):
        parts.append(_encode_levels(X[:, j], table, folds))
        places.append(np.full(parts[-1].shape[1], j))
    order = np.argsort(sources := np.concatenate(places), kind="stable")
    return np.hstack(parts).take(order, axis=1), sources[order]


def _deal(sample: Sample) -> Array:
    """Give each row a fold, and the rows of a group the same."""
    groups = np.arange(len(sample.y)) if sample.groups is None else sample.groups
    labels, codes = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(labels))[codes] % _FOLDS


def _encode_levels(column: Array, table: Array, folds: Array) -> Array:
    """Give each row its level's mean of centred targets, shrunk by one more row.

    `table` has the weighted targets, and then the weights. The mean is over the other
    folds. With the row's own target in it, many rare levels would seem to predict.
    """
    levels, codes = np.unique(column, return_inverse=True)
    if len(levels) <= 2:
        return codes[:, None].astype(np.float64)
    sums = np.zeros((len(levels), _FOLDS, table.shape[1]))
    np.add.at(sums, (codes, folds), table)
    # Taking the own fold off a total would leave its trace in the rounding, and bins
    # and ranks would read that.
    others = ((1 - np.eye(_FOLDS)) @ sums)[codes, folds]
    return np.asarray(others[:, :-1] / (others[:, -1:] + 1))
