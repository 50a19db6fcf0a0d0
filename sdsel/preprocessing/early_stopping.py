"""Fitting a user's estimator, with rows to watch if a booster in it stops early.

Those rows are a part of the training rows. A fit that watched the validation rows
would flatter its score on them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from sdsel.core.types import Array, Estimator, Table
from sdsel.preprocessing.boosters import Params, asks_to_stop, watching
from sdsel.preprocessing.nesting import (
    clone_estimator,
    is_estimator,
    parts_of,
    replace_parts,
)
from sdsel.tables.reading import column_labels, take_metadata, take_rows

_WATCHED_SHARE = 0.2


def fit_estimator(
    estimator: Estimator,
    X: Table,
    y: Any,
    params: Params,
    *,
    groups: Array | None = None,
    ordered: bool = False,
) -> Estimator:
    """Fit an estimator in place, as ``estimator.fit(X, y, **params)`` would.

    A booster that stops early watches whole `groups`, and the last rows if `ordered`.
    """
    if not stops_early(estimator, params):
        estimator.fit(X, y, **params)
        return estimator
    if asks_to_stop(_steps(estimator)[-1], params):
        _fit_watching(estimator, X, y, params, groups, ordered)
        return estimator
    fit = partial(fit_estimator, groups=groups, ordered=ordered)

    def stand_in(part: Any) -> Any:  # only a wrapper knows what rows its parts get
        stops = is_estimator(part) and asks_to_stop(_steps(part)[-1], params)
        return _StandIn(part, fit) if stops else part

    _fit_with_stand_ins(estimator, stand_in, X, y, params)
    return estimator


def stops_early(estimator: Estimator, params: Params) -> bool:
    """Tell whether any booster in an estimator needs rows to watch."""
    return any(asks_to_stop(part, params) for part in parts_of(estimator))


def are_ordered(splits: Iterable[tuple[Array, Array]]) -> bool:
    """Tell whether every split validates on later rows than it trains on."""
    return all(train.max() < validation.min() for train, validation in splits)


def choose_watched(
    n_rows: int, classes: Array | None, groups: Array | None, ordered: bool
) -> Array:
    """Mark the last fifth of the groups or rows, or a random fifth of each class."""
    unit = np.arange(n_rows) if groups is None else _codes(groups)
    label = np.zeros(n_rows, dtype=np.intp) if classes is None else _codes(classes)
    stratum, place = np.zeros((2, unit.max() + 1), dtype=np.intp)
    if ordered:
        np.maximum.at(place, unit, np.arange(n_rows))
    else:  # a group counts for its rarest class
        np.maximum.at(stratum, unit, (-np.bincount(label)).argsort().argsort()[label])
        place = np.random.default_rng(0).permutation(len(place))
    sizes = np.bincount(stratum)
    first = np.cumsum(sizes) - np.ceil(_WATCHED_SHARE * sizes)
    watched = (np.lexsort((place, stratum)).argsort() >= first[stratum])[unit]
    # A booster cannot watch a class that it has not been trained on.
    watched &= ~np.isin(unit, unit[~np.isin(label, label[~watched])])
    if not watched.any():
        raise ValueError(
            f"Early stopping needs rows to watch, but none of these {n_rows} training "
            "rows can be spared. Give the booster a fixed number of rounds instead."
        )
    return np.asarray(watched)


def _fit_watching(
    estimator: Estimator,
    X: Table,
    y: Any,
    params: Params,
    groups: Array | None,
    ordered: bool,
) -> None:
    """Fit a booster, or a pipeline that ends in one."""
    booster = _steps(estimator)[-1]
    if groups is None:
        groups = _queries(X, params)
    elif len(groups) != X.shape[0]:
        raise ValueError(
            "Early stopping cannot keep groups whole inside an estimator that splits "
            "the rows itself. Give the booster a fixed number of rounds, or select "
            "with the booster alone."
        )
    y = y if hasattr(y, "shape") else np.asarray(y)
    classes = np.asarray(y) if is_classifier(booster) and y.ndim == 1 else None
    watched = choose_watched(X.shape[0], classes, groups, ordered)
    X_fit, y_fit, for_fit = _take(X, y, params, np.flatnonzero(~watched))
    X_held, y_held, for_held = _take(X, y, params, np.flatnonzero(watched))
    held_of = {id(for_fit[name]): for_held[name] for name in params}

    def fit_booster(booster: Estimator, X: Table, y: Any, routed: Params) -> None:
        rows = X_held
        for step in _steps(estimator)[:-1]:  # fitted by now; samplers are skipped
            rows = step.transform(rows) if hasattr(step, "transform") else rows
        held = {n: held_of[id(v)] for n, v in routed.items() if id(v) in held_of}
        booster.fit(X, y, **watching(booster, y, rows, y_held, held) | routed)

    def stand_in(part: Any) -> Any:
        return _StandIn(part, fit_booster) if part is booster else part

    _fit_with_stand_ins(estimator, stand_in, X_fit, y_fit, for_fit)


@dataclass(eq=False)
class _StandIn:
    """Takes the place of a `part` during one fit, and passes on all but ``fit``."""

    part: Estimator
    fit_part: Callable[[Estimator, Table, Any, Params], Any]

    def fit(self, X: Table, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        self.fit_part(self.part, X, y, params)
        return self

    def set_params(self, **params: Any) -> Any:
        self.part.set_params(**params)
        return self

    def __sklearn_clone__(self) -> Any:
        return _StandIn(clone_estimator(self.part), self.fit_part)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("part"), name)  # unpickling asks before it is set


def _fit_with_stand_ins(
    estimator: Estimator,
    stand_in: Callable[[Any], Any],
    X: Table,
    y: Any,
    params: Params,
) -> None:
    try:
        replace_parts(estimator, stand_in).fit(X, y, **params)
    finally:
        replace_parts(estimator, lambda it: it.part if isinstance(it, _StandIn) else it)


def _steps(estimator: Estimator) -> list[Estimator]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner for _, step in estimator.steps for inner in _steps(step)]


def _take(X: Table, y: Any, params: Params, rows: Array) -> tuple[Table, Any, Params]:
    own_params = take_metadata(params, rows, X.shape[0])
    return take_rows(X, rows), take_rows(y, rows), own_params


def _queries(X: Table, params: Params) -> Any:
    """Return the queries of a model that ranks, whose rows must stay together."""
    if "qid" in (column_labels(X) or ()):
        return X["qid"]
    return params.get("qid", params.get("group_id"))


def _codes(values: Any) -> Array:
    return np.unique(np.asarray(values), return_inverse=True)[1]
