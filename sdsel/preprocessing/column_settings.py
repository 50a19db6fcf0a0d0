"""Making the settings that name columns follow a subset.

A user writes such settings for the full table. They are rewritten as positions in the
subset, which hold for frames and arrays alike.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from sdsel.core.types import Array, Estimator, Table
from sdsel.tables.columns import Columns
from sdsel.tables.reading import column_labels, take_columns

#: The parameters under which a meta-estimator holds others that get the same columns.
_WRAPPED = ("estimator", "regressor", "classifier", "estimators", "transformer_list")
#: Other libraries' parameters, and arguments of ``fit``, that we cannot rewrite.
FOREIGN = (
    "cat_features",
    "categorical_column",
    "categorical_feature",
    "embedding_features",
    "eval_X",
    "eval_set",
    "feature_name",
    "feature_types",
    "feature_weights",
    "ignored_features",
    "interaction_constraints",
    "monotone_constraints",
    "text_features",
)
_LEAVE_OUT = (
    "Leave it out. A booster can tell categories by the type category of their columns."
)


def has_column_settings(estimator: Estimator) -> bool:
    """Tell whether an estimator, or one inside it, is set up for certain columns."""
    return next(_settings(estimator), None) is not None


def restrict(estimator: Estimator, X: Table, subset: Array) -> Estimator:
    """Return a clone for some ascending columns of `X`, or say which setting cannot."""
    estimator = clone(estimator)
    _restrict(estimator, X, subset)
    return estimator


def require_restrictable(estimator: Estimator, X: Table) -> None:
    """Raise the error that `restrict` would, about a setting that cannot follow."""
    first = estimator.steps[0][1] if isinstance(estimator, Pipeline) else None
    usual = ["ColumnTransformer"] * isinstance(first, ColumnTransformer)
    if list(_settings(estimator)) != usual:
        restrict(estimator, X, np.arange(X.shape[1]))


def find_columns(key: Any, X: Table, setting: str = "ColumnTransformer") -> Array:
    """Return the positions that a key of a ``ColumnTransformer`` picks from `X`."""
    key, columns = key(X) if callable(key) else key, _columns(X)
    if not isinstance(key, slice):
        return columns.find(key, setting)
    if isinstance(key.start, str) or isinstance(key.stop, str):  # the end is included
        start, last = (columns.find(end, setting) for end in (key.start, key.stop))
        key = slice(next(iter(start), None), next(iter(last + 1), None))
    return np.arange(*key.indices(columns.count))


def unused_columns(estimator: Estimator, X: Table) -> Array:
    """Mark the columns that a leading ``ColumnTransformer`` drops."""
    if isinstance(estimator, Pipeline):
        return unused_columns(estimator.steps[0][1], X)
    if isinstance(inner := getattr(estimator, "estimator", None), Pipeline):
        return unused_columns(inner, X)
    if not isinstance(estimator, ColumnTransformer):
        return np.zeros(X.shape[1], dtype=bool)
    listed, used = np.zeros((2, X.shape[1]), dtype=bool)
    for _, branch, key in estimator.transformers:
        columns = find_columns(key, X)
        listed[columns] = True
        used[columns] |= branch != "drop"
    return np.asarray(~used & (listed | (estimator.remainder == "drop")))


def cannot_follow(setting: str, advice: str = _LEAVE_OUT) -> ValueError:
    """Make the error for a setting that we cannot rewrite."""
    return ValueError(
        f"{setting} refers to columns, and cannot be cut down to each subset that the "
        f"search tries. {advice}"
    )


def _settings(estimator: Estimator) -> Iterator[str]:
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "get_params"):
        return
    if isinstance(estimator, ColumnTransformer):
        yield "ColumnTransformer"
        for _, branch, _ in estimator.transformers:
            yield from _settings(branch)
    yield from _own_settings(estimator)
    yield from _tuned_settings(estimator)
    for inner in _inner(estimator):
        yield from _settings(inner)


def _own_settings(estimator: Estimator) -> dict[str, Any]:
    """Return the settings that name columns. A word, such as "auto", names none."""
    ours = any(  # a subclass of one of scikit-learn's own, beyond its base classes
        cls.__module__.startswith("sklearn.")
        and not cls.__module__.startswith(("sklearn.base", "sklearn.utils"))
        for cls in type(estimator).__mro__
    )
    # Other libraries may keep parameters elsewhere, but asking for them is slow.
    direct = type(estimator).__module__.startswith("sklearn.")
    parameters = vars(estimator) if direct else estimator.get_params(deep=False)
    return {
        name: value
        for name, value in parameters.items()
        if (name in FOREIGN or (ours and name in _REWRITERS))
        and isinstance(value, Iterable)
        and (
            not isinstance(value, str)
            or (name in FOREIGN and value not in ("", "auto"))
        )
    }


def _tuned_settings(estimator: Estimator) -> Iterator[str]:
    """List the keys of a parameter search whose values name columns."""
    grids = vars(estimator).get(
        "param_grid", vars(estimator).get("param_distributions")
    )
    for grid in [grids] if isinstance(grids, Mapping) else grids or ():
        for key, values in grid.items():
            known = key.rpartition("__")[2] in (*FOREIGN, *_REWRITERS)
            if isinstance(values, Iterable) and any(
                has_column_settings(value)
                or (known and isinstance(value, Iterable) and not np.isscalar(value))
                for value in values
            ):
                yield key


def _inner(estimator: Estimator) -> Iterator[Estimator]:
    for name in ("steps", *_WRAPPED):
        value = vars(estimator).get(name)
        yield from (pair[1] for pair in value) if isinstance(value, list) else [value]


def _restrict(estimator: Estimator, X: Table, subset: Array) -> None:
    if not has_column_settings(estimator):
        return
    if isinstance(estimator, ColumnTransformer):
        _restrict_branches(estimator, X, subset)
        return
    if tuned := next(_tuned_settings(estimator), None):
        raise cannot_follow(f"{tuned}, in a grid,", "Set it on the estimator instead.")
    for name, value in _own_settings(estimator).items():
        if name in FOREIGN:
            raise cannot_follow(name)
        estimator.set_params(**{name: _REWRITERS[name](value, X, subset, name)})
    changed_by = None
    for inner in _inner(estimator):
        if changed_by is None:
            _restrict(inner, X, subset)
        elif setting := next(_fixed_settings(inner), None):
            raise cannot_follow(
                f"{setting}, after the step {changed_by},",
                "Put that step in front of the selector, or leave the setting out.",
            )
        if isinstance(estimator, Pipeline) and not keeps_columns(inner):
            changed_by = changed_by or type(inner).__name__


def _fixed_settings(estimator: Estimator) -> Iterator[str]:
    """List the settings that would not adapt by themselves to other columns."""
    adapts = isinstance(estimator, ColumnTransformer) and all(
        callable(key) for _, _, key in estimator.transformers
    )
    return iter(()) if adapts else _settings(estimator)


def keeps_columns(step: Estimator) -> bool:
    """Tell whether a step gives one column for each that it gets, in their order."""
    if isinstance(step, SimpleImputer):
        return not step.add_indicator
    return isinstance(step, str | None | OneToOneFeatureMixin)


def _restrict_branches(transformer: Estimator, X: Table, subset: Array) -> None:
    branches, rest = [], np.ones(X.shape[1], dtype=bool)
    for name, branch, key in transformer.transformers:
        key = key(X) if callable(key) else key
        columns = find_columns(key, X)
        rest[columns] = False
        _restrict_branch(branch, X, columns, subset)
        kept = _positions(columns, subset)
        branches.append((name, branch, kept[0] if kept and np.isscalar(key) else kept))
    transformer.transformers = branches
    _restrict_branch(transformer.remainder, X, np.flatnonzero(rest), subset)


def _restrict_branch(
    branch: Estimator, X: Table, columns: Array, subset: Array
) -> None:
    if has_column_settings(branch):
        kept = np.flatnonzero(np.isin(columns, subset))
        _restrict(branch, take_columns(X, columns), kept)


def _columns(X: Table) -> Columns:
    return Columns(X.shape[1], column_labels(X))


def _positions(columns: Array, subset: Array) -> list[int]:
    """Return where those of some columns that are in the subset stand in it."""
    return list(np.searchsorted(subset, columns[np.isin(columns, subset)]).tolist())


def _mask(features: Any, X: Table, subset: Array, name: str) -> list[bool]:
    return list(np.isin(subset, find_columns(features, X, name)).tolist())


def _per_column(values: Any, X: Table, subset: Array, name: str) -> list[Any]:
    if isinstance(values, Mapping):
        named = _columns(X).find(list(values), name).tolist()
        value_of = dict(zip(named, values.values(), strict=True))
        return [value_of.get(j, 0) for j in subset.tolist()]
    if len(values := list(values)) != X.shape[1]:
        raise ValueError(
            f"{name} has {len(values)} entries, but is given {X.shape[1]} columns."
        )
    return [values[j] for j in subset]


def _sets(sets: Any, X: Table, subset: Array, name: str) -> list[list[int]] | None:
    cut = (_positions(find_columns(each, X, name), subset) for each in sets)
    return list(filter(None, cut)) or None


_REWRITERS: dict[str, Callable[[Any, Table, Array, str], Any]] = {
    "categorical_features": _mask,
    "monotonic_cst": _per_column,
    "interaction_cst": _sets,
    "categories": _per_column,
    "drop": _per_column,
    "min_categories": _per_column,
}
