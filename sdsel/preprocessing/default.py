"""How a table is prepared when the user gives no estimator.

Categories are one-hot encoded, gaps get their column's median, and each input column
is scaled to a variance of 1. Labels play no part, so this is done once for all splits.
"""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.sparsefuncs import mean_variance_axis

from sdsel.core.column_map import ColumnMap
from sdsel.core.linalg import sums_of_squares
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.encoders import one_hot
from sdsel.tables.categories import (
    Coded,
    Kind,
    categorical_columns,
    code_tables,
    name_columns,
    plain_columns,
)
from sdsel.tables.reading import (
    as_numbers,
    cell_at_fault,
    fits_dense,
    precision,
    reads_as_number,
    take_columns,
)

MOST_LEVELS = 1000
#: Up to this many levels, text is a category however few rows each level has.
_FEW_LEVELS = 20
_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?\b|\d\d?([-/.])\d\d?\2\d{2,4}\b")


class Encoded(NamedTuple):
    """Tables of numbers, and the columns that each input column has become."""

    tables: list[Table]
    outputs: ColumnMap


def encode_by_default(tables: list[Table], *, standardise: bool = True) -> Encoded:
    """Prepare some tables with what is learned from the first."""
    X, n_rows = tables[0], tables[0].shape[0]
    if not fits_dense(X):
        return Encoded(_scale_sparse(tables), ColumnMap.identity(X.shape[1]))
    coded = code_tables(tables)
    categorical = categorical_columns(X) | np.array(
        [kind is Kind.TEXT for kind in coded.kinds]
    )
    values = coded.values
    has_gaps = not np.isfinite(values).all()
    if has_gaps or coded.levels or categorical.any():
        _require_usable(coded, X)
    numbers = np.flatnonzero(~categorical)
    parts = [values.take(numbers, axis=1)]
    if has_gaps:
        _fill_gaps(parts[0], n_rows)
    if standardise:
        _standardise(parts[0], n_rows, precision(X)[numbers])
    sources = [numbers]
    if len(categories := np.flatnonzero(categorical)):
        dummies, widths = _encode(values[:, categories], n_rows)
        parts.append(dummies)
        sources.append(np.repeat(categories, widths))
    encoded = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    outputs = ColumnMap.from_owners(np.concatenate(sources), X.shape[1])
    return Encoded(np.split(encoded, [n_rows])[: len(tables)], outputs)


def default_pipeline(X: Table, columns: Array) -> Estimator:
    """Return 1-NN behind the scikit-learn steps that match ours on some columns."""
    model = KNeighborsClassifier(n_neighbors=1)
    if sparse.issparse(X):
        return make_pipeline(StandardScaler(with_mean=False), model)
    steps = SimpleImputer(strategy="median"), StandardScaler()
    if plain_columns(X)[columns].all():
        return make_pipeline(*steps, model)
    coded = code_tables([take_columns(X, columns)])
    categories = [j for j, kind in enumerate(coded.kinds) if kind is not Kind.NUMBERS]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    branches = [(encoder, [j for j in categories if not _has_na(coded, j)])]
    for j in filter(partial(_has_na, coded), categories):
        imputer = SimpleImputer(missing_values=coded.gaps[j][0], strategy="constant")
        branches.append((make_pipeline(imputer, clone(encoder)), [j]))
    transformer = make_column_transformer(*branches, remainder=make_pipeline(*steps))
    return make_pipeline(transformer, model)


def _has_na(coded: Coded, j: int) -> bool:
    """Tell whether a column of text has pandas' NA, which the encoder refuses."""
    return not all(isinstance(gap, float | None) for gap in coded.gaps.get(j, ()))


def _fill_gaps(numbers: Array, n_rows: int) -> None:
    gaps = np.isnan(numbers)
    for j in np.flatnonzero(gaps.any(axis=0)):
        known = numbers[:n_rows, j][~gaps[:n_rows, j]]
        numbers[gaps[:, j], j] = np.median(known) if len(known) else 0


def _standardise(numbers: Array, n_rows: int, eps: Array) -> None:
    """Divide by the standard deviation, and zero a column that only rounding moves."""
    known = numbers[:n_rows]
    # Measuring from a middling cell keeps the digits of time stamps.
    sample = np.sort(known[:: n_rows // 15 + 1], axis=0)
    middle = sample[len(sample) // 2]
    numbers -= middle
    extent = np.maximum(known.max(axis=0), -known.min(axis=0))
    varying = extent > 4 * eps * abs(middle)
    numbers /= np.where(varying, extent, np.inf)  # now no square can overflow
    variance = sums_of_squares(known) / n_rows - known.mean(axis=0) ** 2
    numbers /= np.sqrt(np.where(varying, variance, 1))


def _encode(categories: Array, n_rows: int) -> tuple[Array, list[int]]:
    """Return one-hot blocks, each with variances that add up to 1. A gap is a level."""
    codes, widths, scales = [], [], []
    for column in categories.T:
        levels, positions = np.unique(column, return_inverse=True)
        # A second column for two levels would only repeat the first.
        width = 1 if len(levels) == 2 else len(levels)
        shares = np.bincount(positions[:n_rows], minlength=len(levels)) / n_rows
        variance = (shares * (1 - shares))[-width:].sum()
        codes.append(positions - (len(levels) - width))
        widths.append(width)
        scales.append(variance**-0.5 if variance else 0.0)
    try:
        dummies = one_hot(codes, widths)
    except Unsupported as reason:
        raise ValueError(
            f"X has too many levels: {reason}. Merge the rare ones, or select with "
            "an estimator that takes categories."
        ) from None
    dummies *= np.repeat(scales, widths)
    return dummies, widths


def _scale_sparse(tables: list[Table]) -> list[Table]:
    tables = [as_numbers(X, keep_sparse=True).astype(np.float64) for X in tables]
    deviations = np.sqrt(mean_variance_axis(tables[0], axis=0)[1])
    scale = sparse.diags_array(1 / np.where(deviations > 0, deviations, np.inf))
    return [X @ scale for X in tables]


def _require_usable(coded: Coded, X: Table) -> None:
    """Refuse, in one error, every column that is neither numbers nor a category."""
    infinite = np.asarray(np.isinf(coded.values).any(axis=0))
    typed = categorical_columns(X)
    faults = []
    for j, name in enumerate(name_columns(X)):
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
