"""Turning the ``cv`` parameter into one checked list of splits."""

import copy
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    PredefinedSplit,
    StratifiedGroupKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sdsel.core.messages import listing
from sdsel.core.parameters import is_whole, require
from sdsel.core.targets import read_groups
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.engines.folds import LeaveOneOutSplits, Split
from sdsel.evaluation.holdout import HoldOut


def draw_splits(
    cv: Any, X: Table, y: Array, groups: Any, *, classify: bool, random_state: Seed
) -> list[Split] | LeaveOneOutSplits:
    """Draw the splits once, and check that none is empty or divides a group."""
    groups = read_groups(groups, len(y))
    if is_splitter(cv) or is_whole(cv):
        splitter = _splitter(cv, y, groups is not None, classify, random_state)
        if groups is not None and _ignores_groups(splitter):
            raise ValueError(
                f"groups were given, but cv={splitter!r} would ignore them. Use "
                "HoldOut, a fold count or a group splitter such as GroupKFold."
            )
        if type(splitter) is LeaveOneOut:
            return LeaveOneOutSplits(len(y))
        cv = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
    valid = isinstance(cv, Iterable) and not isinstance(cv, str)
    require(valid, "cv", "a fold count, a splitter or an iterable of splits", cv)
    pairs = list(cv)
    if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs):
        raise ValueError(
            "cv must list (train, validation) pairs, even if there is one."
        )
    splits = [
        (_positions(train, len(y), "training"), _positions(held, len(y), "validation"))
        for train, held in pairs
    ]
    if not splits:
        raise ValueError(
            "cv gave no splits. A generator is spent after one use: pass a list."
        )
    if groups is not None:
        _require_whole_groups(splits, groups)
    return splits


def is_splitter(cv: Any) -> bool:
    """Tell whether `cv` draws splits, rather than listing them."""
    return hasattr(cv, "split") and not isinstance(cv, str)


def takes_groups(estimator: Estimator) -> bool:
    """Tell whether ``fit`` names ``groups``, or has a splitter that needs them."""
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    return bool(
        has_fit_parameter(estimator, "groups") or splitter.consumes("split", ["groups"])
    )


def _splitter(
    cv: Any, y: Array, grouped: bool, classify: bool, random_state: Seed
) -> Any:
    if is_whole(cv):
        require(cv >= 2, "cv", "at least 2 folds", cv)
        if grouped:
            return (StratifiedGroupKFold if classify else GroupKFold)(cv)
        return check_cv(cv, y, classifier=classify)
    # Splitting advances a RandomState, and parameters must not change in ``fit``.
    splitter = copy.deepcopy(cv)
    if isinstance(splitter, HoldOut):
        if splitter.random_state is None:
            splitter.random_state = random_state
        if splitter.stratify == "auto":
            splitter.stratify = classify
    return splitter


def _ignores_groups(splitter: Any) -> bool:
    """Only scikit-learn's own splitters are sure to declare that they use groups."""
    return (
        type(splitter).__module__.startswith("sklearn.")
        and not isinstance(splitter, PredefinedSplit)
        and not get_routing_for_object(splitter).consumes("split", ["groups"])
    )


def _positions(rows: Any, n_rows: int, side: str) -> Array:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"cv gave a split with an empty {side} set.")
    if (
        rows.ndim != 1
        or rows.dtype.kind not in "iu"
        or rows.max() >= n_rows
        or rows.min() < -n_rows
    ):
        raise ValueError(
            f"cv must give positions among the {n_rows} rows of X, but a {side} set "
            f"runs from {rows.min()} to {rows.max()}."
        )
    return np.asarray(rows.astype(np.intp) % n_rows)


def _require_whole_groups(splits: list[Split], groups: Array) -> None:
    for train, validation in splits:
        divided = np.intersect1d(groups[train], groups[validation])
        if len(divided):
            raise ValueError(
                f"cv ignores groups: it puts group {listing(divided)} on both sides of "
                "a split. Use HoldOut, a fold count or a group splitter."
            )
