"""Changing in a frame what a booster would refuse, and nothing else."""

import re
from collections import Counter

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.pipeline import Pipeline

from sdsel.core.types import Estimator, Table
from sdsel.preprocessing.column_settings import keeps_columns, names_columns
from sdsel.preprocessing.nesting import library_of, parts_of
from sdsel.tables.categories import Kind, categorical_columns, code_tables
from sdsel.tables.reading import (
    as_numbers,
    column_labels,
    is_frame,
    plain_columns,
    take_columns,
)

#: Patterns of the column names that each booster refuses. CatBoost takes any.
_REFUSED = {"lightgbm": r'[][{}",:\n]|^$', "xgboost": r"[][<]", "catboost": "(?!)"}


def adapt_to_booster(estimator: Estimator, X: Table) -> Table:
    """Return a frame that the estimator's boosters can read, if it reaches them.

    They refuse names like ``v [m/s]``, and take categories reliably only from pandas.
    """
    parts = list(parts_of(estimator))
    libraries = _REFUSED.keys() & map(library_of, parts)
    steps = [s for p in parts if isinstance(p, Pipeline) for _, s in p.steps[:-1]]
    if not (libraries and is_frame(X)) or any(
        names_columns(step) or not keeps_columns(step) for step in steps
    ):
        return X
    X, catboost = _with_names_for(libraries, X), "catboost" in libraries
    X = _with_floats(X, objects=not catboost)  # to CatBoost, they may be categories
    refused = catboost and nw.dependencies.is_pyarrow_table(X)
    return nw.from_native(X).to_pandas() if refused or not plain_columns(X).all() else X


def are_numbers(X: Table) -> bool:
    """Tell whether a table holds only numbers, be they objects, and no categories."""
    return set(code_tables([X]).kinds) == {Kind.NUMBERS}


def _with_names_for(libraries: set[str], X: Table) -> Table:
    names = list(map(str, column_labels(X) or ()))
    pattern = "|".join(_REFUSED[library] for library in libraries)
    read = [n.replace(" ", "_") for n in names] if "lightgbm" in libraries else names
    counts = Counter(read)
    prefix = "x" * max(len(name) - len(name.lstrip("x")) + 1 for name in names)
    plain = [
        f"{prefix}{j}" if re.search(pattern, name) or counts[read[j]] > 1 else name
        for j, name in enumerate(names)
    ]
    if plain == names:
        return X
    if nw.dependencies.is_pandas_dataframe(X):
        return X.set_axis(plain, axis=1)
    return nw.from_native(X).rename(dict(zip(names, plain, strict=True))).to_native()


def _with_floats(X: Table, *, objects: bool) -> Table:
    """Convert numbers that are held as `objects`, as decimals or beside pandas' NA."""
    frame, plain = nw.from_native(X, eager_only=True), plain_columns(X)
    odd = ~plain & ~categorical_columns(X) & objects
    if frame.implementation.is_pandas():
        nullable = [not isinstance(dtype, np.dtype) for dtype in X.dtypes]
        odd |= plain & nullable & X.isna().any().to_numpy()
    else:
        odd |= [dtype in (nw.Decimal, nw.Int128) for dtype in frame.schema.dtypes()]
    for j in np.flatnonzero(odd).tolist():
        if are_numbers(column := take_columns(X, np.array([j]))):
            cells, name = as_numbers(column, finite=False)[:, 0], frame.columns[j]
            series = nw.new_series(name, cells, backend=frame.implementation)
            frame = frame.with_columns(series)
    return frame.to_native()
