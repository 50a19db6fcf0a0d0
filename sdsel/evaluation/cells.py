"""Checking a table's cells against what the user's estimator can take."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags

from sdsel.core.parameters import is_flat
from sdsel.core.supported import Unsupported
from sdsel.core.types import Estimator, Table
from sdsel.preprocessing.booster_tables import are_numbers
from sdsel.preprocessing.column_settings import (
    names_columns,
    require_restrictable,
    restrict,
)
from sdsel.preprocessing.early_stopping import fit_estimator
from sdsel.preprocessing.nesting import (
    clone_estimator,
    is_a,
    is_from_sklearn,
    library_of,
    parts_of,
)
from sdsel.preprocessing.rewriters import KNOWN_NAMES, cannot_follow
from sdsel.preprocessing.stage import flatten
from sdsel.preprocessing.steps import SCALERS
from sdsel.problem.problem import Problem, Rows
from sdsel.tables.categories import categorical_columns
from sdsel.tables.reading import (
    as_numbers,
    is_frame,
    plain_columns,
    refuse_text,
    take_columns,
)

#: A column with more different texts than this, and most rows their own, is an id.
MOST_ENCODED_LEVELS = 10_000
_READ_TYPES = (
    *("ColumnTransformer", "FunctionTransformer"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
)


def takes_nan(estimator: Estimator) -> bool:
    """Tell whether a user's ``estimator`` may be given missing values."""
    if estimator is None or _prepares_its_input(estimator):
        return True
    return bool(get_tags(flatten(estimator)[-1]).input_tags.allow_nan)


def takes_sparse(estimator: Estimator) -> bool:
    """Tell whether a user's ``estimator`` may be given a sparse matrix."""
    return estimator is None or bool(get_tags(estimator).input_tags.sparse)


def needs_frame(estimator: Estimator) -> bool:
    """Tell whether a user's ``estimator`` may read the names or types of numbers."""
    return any(
        is_a(part, _READ_TYPES)
        or (hasattr(part, "transform") and not is_from_sklearn(part))
        or (library_of(part) == "catboost" and names_columns(part))
        for part in parts_of(estimator)
    )


def read_for(estimator: Estimator, X: Table) -> Table:
    """Convert a table to numbers, unless the estimator may need names or types."""
    if _prepares_its_input(estimator):
        return X
    finite, plain = not takes_nan(estimator), plain_columns(X)
    foreign = not all(map(is_from_sklearn, parts_of(estimator)))
    if is_frame(X):
        as_given = foreign or names_columns(estimator)
        if not (as_given or plain.all()):
            as_given = not are_numbers(take_columns(X, np.flatnonzero(~plain)))
    else:  # CatBoost takes no floats for categories
        as_given = foreign and names_columns(estimator)
    if not as_given:
        return as_numbers(X, finite=finite, keep_sparse=True)
    if finite and plain.any():
        as_numbers(take_columns(X, np.flatnonzero(plain)), keep_sparse=True)
    return X


def require_suitable(problem: Problem, names: list[Any]) -> None:
    """Refuse before the search what would otherwise fail in the middle of it."""
    for name in problem.rows.fit_params:
        if name in ("eval_set", "eval_X"):
            advice = "Leave it out: each fit stops early on some of its own rows."
            raise cannot_follow(name, advice)
        if name in KNOWN_NAMES:
            raise cannot_follow(name, "Set it on the estimator instead.")
        if name == "feature_name":
            raise cannot_follow(name, "Name the columns of a data frame instead.")
    require_restrictable(problem.estimator, problem.rows.X)
    if plain_columns(problem.rows.X).all():
        return
    if _prepares_its_input(problem.estimator):
        _refuse_encoded_ids(problem, names)
    else:
        _refuse_unread_text(problem, names)


def _refuse_unread_text(problem: Problem, names: list[Any]) -> None:
    """Try the estimator on the columns of text, and list those that it cannot read."""
    rows, levels = problem.rows, problem.coded.levels
    text, typed = np.array(list(levels), dtype=np.intp), categorical_columns(rows.X)
    refused, cause = list[int](), None
    for columns in filter(len, (text[typed[text]], text[~typed[text]])):
        model = restrict(problem.estimator, rows.X, columns)
        try:
            fit_estimator(model, take_columns(rows.X, columns), rows.y, rows.fit_params)
        except Exception as error:  # CatBoost's errors have no narrower base
            refused, cause = [*refused, *columns.tolist()], error
            codes = np.nan_to_num(problem.coded.values[: len(rows), columns])
            if _fails_alike(clone_estimator(model), replace(rows, X=codes), error):
                return  # the fault is elsewhere, and the search will show it
    try:
        refuse_text({names[j]: levels[j] for j in sorted(refused)})
    except ValueError as error:
        advice = "A booster takes text as columns of the type category."
        if "catboost" in map(library_of, parts_of(problem.estimator)):
            advice = f"CatBoost takes text in cat_features, if it has no gaps: {cause}"
        elif typed[refused].all():  # it may take categories, but not so many
            advice = f"The estimator's own error was: {cause}"
        raise ValueError(f"{error} {advice}") from cause


def _fails_alike(model: Estimator, rows: Rows, error: Exception) -> bool:
    try:
        fit_estimator(model, rows.X, rows.y, rows.fit_params)
    except Exception as other:
        return str(other) == str(error)
    return False


def _refuse_encoded_ids(problem: Problem, names: list[Any]) -> None:
    try:
        branches = problem.stage.branches
    except Unsupported:
        return
    for branch in branches:
        if not any(
            type(step) is OneHotEncoder
            and step.max_categories is step.min_frequency is None
            and isinstance(step.categories, str)
            for step in branch.steps
        ):
            continue
        for j in branch.columns.tolist():
            count = len(problem.coded.levels.get(j, ()))
            if count > max(MOST_ENCODED_LEVELS, len(problem.rows) / 2):
                raise ValueError(
                    f"Column {names[j]!r} has {count:,} "
                    "different values, and one-hot encoding would make a column of "
                    f"each. The limit is {MOST_ENCODED_LEVELS:,}. Leave it out, or "
                    "give the encoder max_categories or min_frequency."
                )


def _prepares_its_input(estimator: Estimator) -> bool:
    """Tell whether an estimator has steps that may take text, NaN or named columns."""
    *steps, model = flatten(estimator)
    return any(type(step) not in SCALERS for step in steps) or (
        not is_flat(model)
        and any(isinstance(part, Pipeline) for part in model.get_params().values())
    )
