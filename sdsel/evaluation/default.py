"""The estimator for a user who gives none: 1-NN, behind steps that suit the table.

It is a plain scikit-learn pipeline. A search scores it like any other, and
``get_estimator`` returns the same one for the chosen columns.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.types import Array, Estimator, Table
from sdsel.problem.problem import Problem
from sdsel.tables.categories import Coded, Kind, categorical_columns, code_tables
from sdsel.tables.reading import (
    cell_at_fault,
    fits_dense,
    reads_as_number,
    take_columns,
)

MOST_LEVELS = 1000
#: Up to this many levels, text is a category however few rows each level has.
_FEW_LEVELS = 20
_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?\b|\d\d?([-/.])\d\d?\2\d{2,4}\b")


def default_estimator(X: Table, columns: Array) -> Estimator:
    """Return the pipeline for some columns, ready for gaps that `X` does not have."""
    if sparse.issparse(X):
        return _pipeline(None, imputes=True)
    return _pipeline(code_tables([take_columns(X, columns)]), imputes=True)


def with_default_steps(
    problem: Problem, names: list[Any], *, scales: bool = True
) -> Problem:
    """Put the steps in front of a problem's 1-NN, or name the unusable columns."""
    X = problem.rows.X
    if fits_dense(X):
        require_usable(problem.coded, X, names)
        _require_room_for_levels(problem.coded)
    cells = problem.coded.values if fits_dense(X) else X.data
    coded = None if sparse.issparse(X) else problem.coded
    # With no gap to fill, the imputer would only take time.
    estimator = _pipeline(coded, imputes=bool(np.isnan(cells).any()), scales=scales)
    return problem.vary(estimator=estimator, by_default=True)


def prepare_once(problem: Problem) -> Problem:
    """Fit the steps on all the rows, and pose the problem of the model behind them."""
    rows, held = problem.rows, problem.held
    others = np.arange(1 if held is rows else len(held))
    result = problem.resample([(np.arange(len(rows)), others)]).preprocess(0)
    X, X_val = np.split(result.values, [len(rows)])
    prepared = replace(rows, X=X)
    return replace(
        problem,
        estimator=problem.stage.model,
        rows=prepared,
        held=prepared if held is rows else replace(held, X=X_val),
        features=problem.features.then(result.outputs),
    )


def _pipeline(coded: Coded | None, *, imputes: bool, scales: bool = True) -> Estimator:
    """Make the pipeline for a table's kinds of column, or for a sparse matrix.

    Two levels of a category lie as far apart as two standardised numbers do on average,
    so one-hot columns need no scale. A gap is a level, or is marked in a column of its
    own, since being missing may be what tells.
    """
    model = KNeighborsClassifier(n_neighbors=1)
    imputer = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    scaler = StandardScaler(with_mean=coded is not None)
    steps = [imputer] * imputes + [scaler] * scales or ["passthrough"]
    if coded is None or (set(coded.kinds) == {Kind.NUMBERS} and not coded.gaps):
        return make_pipeline(*steps, model)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    pandas_na = {
        j: gap for j, gaps in coded.gaps.items() for gap in gaps if _is_na(gap)
    }
    columns_of: dict[tuple[bool, bool], list[int]] = {}
    for j, kind in enumerate(coded.kinds):
        columns_of.setdefault((kind is Kind.NUMBERS, j in pandas_na), []).append(j)
    branches = []
    for (numeric, has_na), columns in columns_of.items():
        own = steps if numeric else [encoder]
        if has_na:  # which both the encoder and the median refuse among objects
            gap, fill = pandas_na[columns[0]], np.nan if numeric else None
            rewrite = SimpleImputer(
                missing_values=gap,
                strategy="constant",
                fill_value=fill,
                keep_empty_features=True,  # or a column filled with NaN is dropped
            )
            own = [rewrite, *own]
        branches.append((make_pipeline(*clone(own, safe=False)), columns))
    return make_pipeline(make_column_transformer(*branches), model)


def _is_na(gap: object) -> bool:
    return not isinstance(gap, float | None)


def require_usable(coded: Coded, X: Table, names: list[Any]) -> None:
    """Refuse, in one error, every column that is neither numbers nor a category."""
    infinite = np.asarray(np.isinf(coded.values).any(axis=0))
    typed = categorical_columns(X)
    faults = []
    for j, name in enumerate(names):
        if infinite[j]:
            faults.append(f"Column {name!r} holds infinity.")
        elif typed[j] and (count := len(np.unique(coded.values[:, j]))) > MOST_LEVELS:
            faults.append(
                f"Column {name!r} has {count:,} levels, and the limit is "
                f"{MOST_LEVELS:,}."
            )
        elif j in coded.levels and not typed[j]:
            fault = _describe_fault(coded.levels[j], coded.kinds[j], len(coded.values))
            faults += [f"Column {name!r} holds {fault}."] if fault else []
    if faults:
        raise ValueError(
            " ".join(faults) + " Convert these to numbers or to the type category, or "
            "leave them out with ManualSelector."
        )


def _require_room_for_levels(coded: Coded) -> None:
    categories = [j for j, kind in enumerate(coded.kinds) if kind is not Kind.NUMBERS]
    n_rows = len(coded.values)
    width = sum(len(np.unique(coded.values[:, j])) for j in categories)
    if 8 * n_rows * width > max(MEMORY_BUDGET, 32 * n_rows * len(categories)):
        raise ValueError(
            f"X has too many levels: one-hot encoding {n_rows:,} rows into {width:,} "
            f"columns would take more than {MEMORY_BUDGET >> 20} MB. Merge the rare "
            "ones, or select with an estimator that takes categories."
        )


def _describe_fault(levels: list[Any], kind: Kind, n_rows: int) -> str | None:
    sample = levels[:: len(levels) // MOST_LEVELS + 1]
    if kind is Kind.OTHER and isinstance(cell := cell_at_fault(levels), list | dict):
        float(cell)  # type: ignore[arg-type]  # scikit-learn expects this TypeError
    if sum(map(reads_as_number, sample)) >= 0.8 * len(sample):
        return f"text among numbers, such as {cell_at_fault(levels)!r}"
    if kind is Kind.OTHER:
        return f"text or dates, such as {cell_at_fault(levels)!r}"
    if all(map(_DATE.match, sample)):
        return f"text or dates, such as {levels[0]!r}"
    if len(levels) > np.clip(n_rows / 2, _FEW_LEVELS, MOST_LEVELS):
        return f"free text with {len(levels):,} different values, such as {levels[0]!r}"
    return None
