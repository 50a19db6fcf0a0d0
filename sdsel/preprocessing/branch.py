"""Running the user's own per-column steps on some columns of a split."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.column_settings import has_column_settings, restrict
from sdsel.preprocessing.steps import trace
from sdsel.tables.reading import is_frame, take_columns, take_rows

#: So many rows show what the steps make of a mixture of types.
_TRIAL_ROWS = 500


class SplitTables(NamedTuple):
    """What steps learn from, and the validation rows that they only transform."""

    train: Table
    validation: Table
    y: Any
    weights: Array | None = None


class Outputs(NamedTuple):
    """What some columns became: the training rows, and then the validation rows."""

    values: Array
    #: For each output: its input column, and the share of its training rows that a
    #: sparse matrix stores, or NaN if it is dense.
    sources: Array
    density: Array
    #: The input columns that reached the last step, with no step raising.
    columns: Array


class Branch:
    """Steps and the columns of `X` that they get, as in a ``ColumnTransformer``.

    From the step at `dense_from` on, they must be given no sparse matrix.
    """

    def __init__(
        self,
        steps: list[Estimator],
        columns: Array,
        X: Table,
        y: Any,
        wants_weights: Callable[[Estimator], bool],
        dense_from: int | None = None,
    ) -> None:
        self.steps, self.columns, self._X, self._y = steps, columns, X, y
        self._weighted = list(map(wants_weights, steps))
        self._dense_from = dense_from
        self._trials: dict[tuple[int, ...], Outputs | None] = {}

    def run(self, split: SplitTables) -> Outputs:
        """Transform all the columns but those on which a step raises."""
        if outputs := self._attempt(split, self.columns):
            return outputs
        if not len(working := self._find_working(split, self.columns)):
            return Outputs(np.empty((0, 0)), working, np.empty(0), working)
        if outputs := self._attempt(split, working):
            return outputs
        raise Unsupported("its steps cannot take all their columns at once")

    def find_unlike(self, table: Array, among: Array) -> Array:
        """Mark the subsets, in a padded table, whose types the steps treat otherwise.

        A step turns its frame into one array, whose type depends on all the columns.
        So an imputer takes booleans beside numbers, but not alone. The outputs from
        `among` hold for a subset only if a trial with its mixture of types agrees.
        """
        among = among[np.argsort(~self._has_gaps[among], kind="stable")]
        firsts = among[np.unique(self.types[among], return_index=True)[1]]
        bits = np.zeros(len(self.types) + 1, dtype=np.int64)
        bits[among] = 1 << np.searchsorted(self.types[firsts], self.types[among])
        mixtures = np.bitwise_or.reduce(bits[table], axis=1)
        unlike = [
            mixture
            for mixture in set(mixtures.tolist()) - {0, 2 ** len(firsts) - 1}
            if not self._agree(firsts[bits[firsts] & mixture > 0], firsts)
        ]
        return np.isin(mixtures, unlike) if unlike else np.zeros(len(table), dtype=bool)

    @cached_property
    def types(self) -> Array:
        """A number for each column of `X`, which is the same for those of one type."""
        types = np.zeros(self._X.shape[1], dtype=np.intp)
        if not self.steps or not is_frame(self._X):
            return types
        X = self._X
        dtypes = (
            list(X.dtypes) if hasattr(X, "iloc") else nw.from_native(X).schema.dtypes()
        )
        names = [_name_type(dtypes[j]) for j in self.columns]
        for place, j in enumerate(self.columns):
            # With a gap, these become floats or objects.
            if "int" in names[place] or "bool" in names[place]:
                names[place] += "?" * int(self._has_gaps[j])
        types[self.columns] = np.unique(names, return_inverse=True)[1]
        if types.max() >= 63:
            raise Unsupported("its steps are given too many types of column")
        return types

    @cached_property
    def _has_gaps(self) -> Array:
        marks = np.zeros(self._X.shape[1], dtype=bool)
        marks[self.columns] = _find_gaps(take_columns(self._X, self.columns)).any(
            axis=0
        )
        return marks

    def _agree(self, some: Array, among: Array) -> bool:
        ours, theirs = self._try(some, among), self._try(among, among)
        if ours is None or theirs is None:
            return False
        expected = theirs.values[:, np.isin(theirs.sources, some)]
        return ours.values.shape == expected.shape and np.allclose(
            ours.values, expected, rtol=1e-4, atol=1e-5, equal_nan=True
        )

    def _try(self, columns: Array, among: Array) -> Outputs | None:
        """Transform a few rows, which include a gap of each column `among`."""
        key = (*columns.tolist(), -1, *among.tolist())
        if key not in self._trials:
            n_rows = self._X.shape[0]
            gaps = _find_gaps(take_columns(self._X, among)).argmax(axis=0)
            rows = np.union1d(np.arange(0, n_rows, n_rows // _TRIAL_ROWS + 1), gaps)
            y = None if self._y is None else take_rows(self._y, rows)
            trial = SplitTables(take_rows(self._X, rows), None, y)
            columns = self.columns[np.isin(self.columns, columns)]
            self._trials[key] = self._attempt(trial, columns)
        return self._trials[key]

    def _find_working(self, split: SplitTables, columns: Array) -> Array:
        """Halve some columns on which a step raises, until the causes stand alone."""
        if len(columns) == 1:
            return columns[:0]
        return np.concatenate(
            [
                half if self._attempt(split, half) else self._find_working(split, half)
                for half in np.array_split(columns, 2)
            ]
        )

    def _attempt(self, split: SplitTables, columns: Array) -> Outputs | None:
        try:
            return self._transform(split, columns)
        except (Unsupported, MemoryError):
            raise
        except Exception:  # a refit will raise it again, for the subsets concerned
            return None

    def _transform(self, split: SplitTables, columns: Array) -> Outputs:
        """Fit the steps as a pipeline does. With no validation rows, it is a trial."""
        sides = [take_columns(X, columns) for X in split[:2] if X is not None]
        sources = reached = columns
        for position, step in enumerate(self._fresh_steps(columns)):
            if position == self._dense_from and sparse.issparse(sides[0]):
                raise Unsupported(f"{type(step).__name__} may be given a sparse matrix")
            if split.validation is None:  # cross-fitting would draw random numbers
                sides = [step.fit(sides[0], split.y).transform(sides[0])]
            else:
                params = (
                    {"sample_weight": split.weights} if self._weighted[position] else {}
                )
                train = step.fit_transform(sides[0], split.y, **params)
                sides = [train, step.transform(sides[1])]
            reached = sources
            sources = sources[trace(step, len(sources), sides[0].shape[1])]
        density = np.full(len(sources), np.nan)
        if sparse.issparse(sides[0]):
            _require_room(sum(X.shape[0] for X in sides), len(sources), len(columns))
            stored = np.bincount(sides[0].tocsr().indices, minlength=len(sources))
            density = stored / sides[0].shape[0]
        values = np.concatenate(list(map(_as_floats, sides)))
        return Outputs(values, sources, density, np.unique(reached))

    def _fresh_steps(self, columns: Array) -> list[Estimator]:
        steps = clone(self.steps)
        for position, step in enumerate(steps):
            if len(columns) < len(self.columns) and has_column_settings(step):
                kept = np.flatnonzero(np.isin(self.columns, columns))
                X = take_columns(self._X, self.columns)
                steps[position] = restrict(step, X, kept)
            if "copy" in vars(step):  # a frame's rows may share the user's memory
                steps[position].copy = True
        return list(steps)


def _as_floats(X: Table) -> Array:
    """Convert as a model would, and raise on what ``ColumnTransformer`` may refuse."""
    if hasattr(X, "iloc") and not all(isinstance(t, np.dtype) for t in X.dtypes):
        X = X.astype(object)  # which keeps pandas' NA from passing for NaN
    cells = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if cells.dtype.kind in "cmM":
        raise TypeError("Dates and complex numbers cannot stand beside floats.")
    return np.asarray(cells, dtype=np.float64)


def _require_room(n_rows: int, n_outputs: int, n_inputs: int) -> None:
    if 8 * n_rows * n_outputs > max(MEMORY_BUDGET, 32 * n_rows * n_inputs):
        raise Unsupported(
            f"encoding {n_rows:,} rows into {n_outputs:,} dense columns would take "
            f"more than {MEMORY_BUDGET >> 20} MB"
        )


def _name_type(dtype: Any) -> str:
    """Name a type, and for a pandas category that of its levels too."""
    of_levels = getattr(getattr(dtype, "categories", None), "dtype", "")
    return f"{dtype}{of_levels}".lower()


def _find_gaps(X: Table) -> Array:
    if hasattr(X, "iloc"):
        return np.asarray(X.isna())
    return np.asarray(nw.from_native(X).select(nw.all().is_null()).to_numpy())
