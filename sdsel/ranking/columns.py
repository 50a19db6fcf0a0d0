"""A user's table and target as the plain numbers that rankers work on."""

from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.preprocessing import OneHotEncoder

from sdsel.core.column_map import ColumnMap
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Table
from sdsel.problem.problem import Problem
from sdsel.ranking.sample import has_classes, standardise
from sdsel.tables.categories import Kind, code_tables
from sdsel.tables.reading import as_numbers, densify, fits_dense
from sdsel.tables.targets import could_be_labels

#: A category is described by its shares of this many classes at most, the largest.
_MOST_CLASSES = 20
_FOLDS = 5


class Numbers(NamedTuple):
    """The candidate columns, with codes for categories and NaN for gaps."""

    X: Table
    y: Array
    #: Each column's feature, and whether it is a category.
    owners: Array
    categorical: Array

    def encode(self, rows: Array) -> tuple[Table, Array, Array]:
        """Return some rows, their targets, and the feature of each column.

        A category becomes the mean target of its level. As one-hot columns, each
        level would seem weak, however much they tell together.
        """
        X, y = self.X[rows], self.y[rows]
        y = np.unique(y, return_inverse=True)[1] if has_classes(y) else y
        if not self.categorical.any():
            return X, y, self.owners
        targets = standardise(_indicators(y) if has_classes(y) else y)
        parts = [
            _encode_levels(column, targets) if is_category else column[:, None]
            for column, is_category in zip(X.T, self.categorical, strict=True)
        ]
        return np.hstack(parts), y, self.owners.repeat([p.shape[1] for p in parts])


def read_numbers(problem: Problem, X: Table, features: ColumnMap) -> Numbers:
    """Convert the columns that `features` has of the user's `X`."""
    y, owners = _read_target(problem), features.owners(X.shape[1])
    used, categorical = np.flatnonzero(owners >= 0), np.zeros(X.shape[1], dtype=bool)
    if not fits_dense(X):
        values = sparse.csr_array(as_numbers(X, finite=False, keep_sparse=True))[
            :, used
        ]
    else:
        coded = code_tables([X])
        values = coded.values.take(used, axis=1)
        values[np.isinf(values)] = np.nan
        categorical[:] = [kind is not Kind.NUMBERS for kind in coded.kinds]
        for place, j in enumerate(used.tolist()):
            if coded.kinds[j] is Kind.OTHER and (days := _in_days(coded.levels[j])):
                codes = np.nan_to_num(values[:, place], nan=-1).astype(np.intp)
                values[:, place] = np.append(days, np.nan)[codes]
                categorical[j] = False
        if problem.estimator is not None:
            categorical[_one_hot_columns(problem)] = True
    return Numbers(values, y, owners[used], categorical[used])


def _in_days(cells: list[Any]) -> list[float] | None:
    """Measure dates, times of day or durations from the first. Others give None."""
    cells = [datetime.combine(date.min, c) if isinstance(c, time) else c for c in cells]
    try:
        spans = [np.timedelta64(cell - cells[0]) for cell in cells]
        return [float(span / np.timedelta64(1, "D")) for span in spans]
    except (TypeError, ValueError):
        return None


def _read_target(problem: Problem) -> Array:
    rows, estimator = problem.rows, problem.estimator
    if problem.classes is not None and rows.truth is not None:
        return rows.truth
    if rows.y is None or (y := np.asarray(densify(rows.y))).dtype.names:
        raise ValueError(
            "The rankers 'f', 'mrmr', 'relieff' and 'nca' need classes or numbers as "
            "y. For another target, or none, pass ranker='importance' or a function."
        )
    regressor = estimator is not None and is_regressor(estimator)
    classifier = estimator is not None and is_classifier(estimator)
    if y.ndim == 1 and not regressor and could_be_labels(y):
        return np.unique(y, return_inverse=True)[1]
    if classifier:  # of several labels at once
        codes = (np.unique(label, return_inverse=True)[1] for label in y.T)
        return np.hstack([_indicators(each) for each in codes])
    return y.reshape(len(y), -1).astype(np.float64)


def _one_hot_columns(problem: Problem) -> list[int]:
    """List the columns that the estimator takes for categories, whatever their type."""
    with suppress(Unsupported):
        return [
            column
            for steps, columns in problem.stage.branches
            if any(isinstance(step, OneHotEncoder) for step in steps)
            for column in columns
        ]
    return []


def _indicators(codes: Array) -> Array:
    largest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CLASSES]
    if len(largest) == 2:  # a second column would only repeat the first
        largest = largest[:1]
    return np.asarray(codes[:, None] == largest, dtype=np.float64)


def _encode_levels(column: Array, targets: Array) -> Array:
    """Give each row its level's mean of centred targets, shrunk by one more row.

    The mean is over the other folds. With the row's own target in it, a column of
    many rare levels would seem to predict.
    """
    levels, codes = np.unique(column, return_inverse=True)
    if len(levels) <= 2:
        return codes[:, None].astype(np.float64)
    folds = np.random.default_rng(0).permutation(len(codes)) % _FOLDS
    sums = np.zeros((len(levels), _FOLDS, targets.shape[1] + 1))
    np.add.at(sums, (codes, folds), np.column_stack([targets, np.ones(len(codes))]))
    others = (sums.sum(axis=1, keepdims=True) - sums)[codes, folds]
    return np.asarray(others[:, :-1] / (others[:, -1:] + 1))
