"""Making the settings that name or count columns follow a subset.

A user writes such settings for the full table. This module walks through an estimator
and keeps track of the columns that reach each part of it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing import other_steps
from sdsel.preprocessing.counts import cap, is_count
from sdsel.preprocessing.nesting import (
    clone_estimator,
    inner_estimators,
    is_a,
    is_estimator,
    is_from_sklearn,
    library_of,
    parts_of,
    replace_parts,
)
from sdsel.preprocessing.rewriters import (
    are_names,
    cannot_follow,
    column_settings,
    find_columns,
    find_rewriter,
    is_listing,
    keep_names,
    list_branches,
    positions_in,
)
from sdsel.tables.reading import column_labels, take_columns

#: Under these parameters, a wrapper holds what gets predictions or targets, and not X.
_NOT_FOR_X = ("final_estimator", "meta_classifier", "meta_regressor", "transformer")
#: With one of these set, a stack hands on the columns of X beside the predictions.
_ALSO_FOR_X = ("passthrough", "use_features_in_secondary")
#: Steps that pass on only what they list, so that skipping one would pass on too much.
_PICKERS = ("ColumnSelector", "ManualSelector", "SelectCols")
_MAY_BE_EMPTY = {"exclude_cols", "fixed", "specific_transformers"}


@dataclass(frozen=True)
class _Reach:
    """The columns that reach a part of an estimator."""

    X: Table
    subset: Array
    #: The steps that they have gone through, each cut to the subset already.
    steps: tuple[Estimator, ...] = ()
    #: The first of those after which a position in `X` says nothing.
    changed_by: str | None = None

    def after(self, step: Estimator, *, kept: bool) -> "_Reach":
        changed_by = self.changed_by or (None if kept else type(step).__name__)
        steps = (*self.steps, step) if hasattr(step, "transform") else self.steps
        return replace(self, steps=steps, changed_by=changed_by)

    def cap(self, count: int) -> int:
        return cap(count, self.X, self.subset, self.steps if self.changed_by else ())


def has_column_settings(estimator: Estimator) -> bool:
    """Tell whether `restrict` could change an estimator, or one inside it."""
    return names_columns(estimator) or any(
        is_count(*setting)
        for part in parts_of(estimator)
        for setting in (
            *((part, name, value) for name, value in vars(part).items()),
            *((owner, name, v) for _, _, owner, name, vs in _grid(part) for v in vs),
        )
    )


def names_columns(estimator: Estimator) -> bool:
    """Tell whether an estimator, or one inside it, is set up for certain columns."""
    return any(
        isinstance(part, ColumnTransformer)
        or column_settings(part)
        or any(_tuned_settings(part))
        or other_steps.kind_sought(part)
        or is_a(part, ("SMOTENC",))
        for part in parts_of(estimator)
    )


def restrict(estimator: Estimator, X: Table, subset: Array) -> Estimator:
    """Return a clone for some ascending columns of `X`, or say which setting cannot."""
    return _restrict(clone_estimator(estimator), _Reach(X, subset))


def require_restrictable(estimator: Estimator, X: Table) -> None:
    """Raise the error that `restrict` would, about a setting that cannot follow."""
    if names_columns(estimator):
        restrict(estimator, X, np.arange(X.shape[1]))


def unused_columns(estimator: Estimator, X: Table) -> Array:
    """Mark the columns that a pipeline's first step drops, or a booster ignores."""
    if isinstance(estimator, Pipeline):
        return unused_columns(estimator.steps[0][1], X)
    if isinstance(inner := getattr(estimator, "estimator", None), Pipeline):
        return unused_columns(inner, X)
    every = np.arange(X.shape[1])
    if library_of(estimator) in ("lightgbm", "catboost"):
        given = restrict(estimator, X, every).get_params()
        usable = np.concatenate(given.get("interaction_constraints") or [every])
        return ~np.isin(every, usable) | np.isin(every, given.get("ignored_features"))
    if is_a(estimator, ("DropCols", "DropFeatures")):
        dropped = (value for value, _ in column_settings(estimator).values())
        return np.isin(np.array(column_labels(X), dtype=object), next(dropped, []))
    if not isinstance(estimator, ColumnTransformer):
        return np.zeros(X.shape[1], dtype=bool)
    unused = np.ones(X.shape[1], dtype=bool)
    for branch, columns in list_branches(estimator, X):
        unused[columns] &= branch == "drop"
    return unused


def keeps_columns(step: Estimator) -> bool:
    """Tell whether a step gives one column for each that it gets, in their order."""
    if isinstance(step, SimpleImputer):
        return not step.add_indicator
    if isinstance(step, Pipeline):
        return all(keeps_columns(inner) for _, inner in step.steps)
    return (
        isinstance(step, str | None | OneToOneFeatureMixin)
        or isinstance(getattr(step, "func", None), np.ufunc)
        or getattr(step, "feature_names_out", None) == "one-to-one"
        or other_steps.changes_only_cells(step)
    )


def _restrict(part: Estimator, reach: _Reach) -> Estimator:
    """Cut a part down in place, and return it or what takes its place."""
    if not is_estimator(part):
        return part
    if isinstance(part, ColumnTransformer):
        return _restrict_branches(part, reach)
    if isinstance(part, Pipeline):
        steps = []
        for name, step in part.steps:
            kept, step = keeps_columns(step), _restrict(step, reach)
            steps.append((name, step))
            reach = reach.after(step, kept=kept)
        part.steps = steps
        return part
    settings = _rewrite(part, reach)
    if _has_nothing_to_do(part, settings, reach):
        return "passthrough"
    if library_of(part) == "catboost":  # only its constructor takes None as unset
        return type(part)(**part.get_params() | settings)
    if settings:
        part.set_params(**settings)
    _cap_counts(part, reach)
    if is_a(part, ("SMOTENC",)) and not reach.changed_by:
        return other_steps.suit_sampler(part, take_columns(reach.X, reach.subset))
    _restrict_inner(part, reach, picks=bool(settings))
    return part


def _restrict_inner(holder: Estimator, reach: _Reach, *, picks: bool) -> None:
    if picks:  # as skrub's ApplyToCols does
        reach = replace(reach, changed_by=type(holder).__name__, steps=())
    new = {}
    for name, inner in inner_estimators(holder):
        if picks or name not in _NOT_FOR_X:
            new[id(inner)] = _restrict(inner, reach)
        elif any(map(vars(holder).get, _ALSO_FOR_X)) and names_columns(inner):
            raise cannot_follow(name, "Leave out its settings by column.")
    replace_parts(vars(holder), lambda part: new.get(id(part), part))


def _rewrite(part: Estimator, reach: _Reach) -> dict[str, Any]:
    """Return the values that a part's own settings have for the subset."""
    if tuned := next(_tuned_settings(part), None):
        raise cannot_follow(f"{tuned}, in a grid,", "Set it on the estimator instead.")
    X, subset, labels = reach.X, reach.subset, column_labels(reach.X) or []
    if is_a(part, ("XGBRanker",)) and "qid" in labels:  # it sets that column aside
        rest = np.delete(np.arange(len(labels)), labels.index("qid"))
        X, subset = take_columns(X, rest), np.flatnonzero(np.isin(rest, subset))
    rewritten = {}
    for name, (value, rewriter) in column_settings(part).items():
        if reach.changed_by and rewriter is not keep_names:
            named = is_listing(value) and all(isinstance(v, str) for v in value)
            if not (named and are_names(value, X)) or library_of(part) == "lightgbm":
                raise _comes_too_late(name, reach)
            rewriter = keep_names
        rewritten[name] = rewriter(value, X, subset, name)
    return rewritten


def _has_nothing_to_do(step: Estimator, cut: dict[str, Any], reach: _Reach) -> bool:
    if is_from_sklearn(step) or not hasattr(step, "transform"):
        return False
    if is_a(step, _PICKERS) or hasattr(step, "predict"):
        return False
    needed = (cut[name] for name in cut.keys() - _MAY_BE_EMPTY)
    if any(is_listing(value) and not len(value) for value in needed):
        return True
    return not cut and other_steps.finds_nothing(
        step, reach.steps, take_columns(reach.X, reach.subset)
    )


def _cap_counts(part: Estimator, reach: _Reach) -> None:
    for name, value in vars(part).items():
        if is_count(part, name, value):
            setattr(part, name, reach.cap(value))
    for grid, key, owner, name, values in _grid(part):
        if values and all(is_count(owner, name, value) for value in values):
            largest = clone_estimator(part.estimator).set_params(**{key: max(values)})
            most = _restrict(largest, reach).get_params()[key]
            grid[key] = sorted({min(value, most) for value in values})


def _grid(search: Estimator) -> Iterator[tuple[Any, str, Estimator, str, list[Any]]]:
    """List a search's grids and keys, each with its estimator, parameter and values."""
    grids = vars(search).get("param_grid", vars(search).get("param_distributions"))
    if not grids or not is_estimator(getattr(search, "estimator", None)):
        return
    tuned, owners = search.estimator, search.estimator.get_params()
    for grid in [grids] if isinstance(grids, Mapping) else grids:
        for key, values in list(grid.items()):
            path, _, name = key.rpartition("__")
            if isinstance(values, Iterable):
                for owner in grid.get(path, [owners.get(path, tuned)]):
                    yield grid, key, owner, name, list(values)


def _tuned_settings(search: Estimator) -> Iterator[str]:
    """List the keys of a parameter search whose values name columns."""
    for _, key, owner, name, values in _grid(search):
        if any(names_columns(v) or find_rewriter(owner, name, v) for v in values):
            yield key


def _comes_too_late(setting: str, reach: _Reach) -> ValueError:
    return cannot_follow(
        f"{setting}, after the step {reach.changed_by},",
        "Put that step in front of the selector, or leave the setting out.",
    )


def _restrict_branches(transformer: Estimator, reach: _Reach) -> Estimator:
    if reach.changed_by:  # functions find their columns by themselves
        if not all(callable(key) for _, _, key in transformer.transformers):
            raise _comes_too_late("ColumnTransformer", reach)
        return transformer
    X, subset = reach.X, reach.subset

    def cut(branch: Estimator, columns: Array) -> Estimator:
        kept = np.flatnonzero(np.isin(columns, subset))
        if not has_column_settings(branch) or not (len(kept) or names_columns(branch)):
            return branch
        return _restrict(branch, _Reach(take_columns(X, columns), kept))

    branches, rest = [], np.ones(X.shape[1], dtype=bool)
    for name, branch, key in transformer.transformers:
        key = key(X) if callable(key) else key
        columns = find_columns(key, X)
        rest[columns] = False
        kept = positions_in(subset, columns)
        key = kept[0] if kept and np.isscalar(key) else kept
        branches.append((name, cut(branch, columns), key))
    transformer.transformers = branches
    transformer.remainder = cut(transformer.remainder, np.flatnonzero(rest))
    return transformer
