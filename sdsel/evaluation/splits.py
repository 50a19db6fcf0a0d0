"""Completing a problem from the ``cv`` and ``scoring`` parameters."""

import copy
from collections.abc import Iterable, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    PredefinedSplit,
    StratifiedGroupKFold,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from sdsel.core.batches import NOTHING
from sdsel.core.messages import listing
from sdsel.core.parameters import is_whole, require
from sdsel.core.routing import is_routing, request_of
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.copies import warn_of_divided_copies
from sdsel.evaluation.default import prepare_once
from sdsel.evaluation.holdout import HoldOut, with_enough_repeats
from sdsel.evaluation.inputs import Inputs
from sdsel.evaluation.settings import default_scoring, final_step
from sdsel.preprocessing.early_stopping import are_ordered
from sdsel.preprocessing.nesting import is_from_sklearn
from sdsel.problem.problem import LeaveOneOutSplits, Problem, Split
from sdsel.problem.scorer import Scorer
from sdsel.tables.fingerprints import keep_apart
from sdsel.tables.reading import fits_dense
from sdsel.tables.suspects import find_saved_indices


def with_splits(
    problem: Problem,
    inputs: Inputs,
    cv: Any,
    random_state: Seed,
    *,
    validation_fraction: float = 0.25,
    need_spread: bool = False,
) -> Problem:
    """Add the splits that `cv` or ``X_val`` ask for. None is ``HoldOut``."""
    _require_routed_groups(problem)
    if inputs.X_val is not None:
        if cv is not None:
            raise ValueError(
                "X_val replaces the splits, so give X_val or cv, not both."
            )
        split = np.arange(len(problem.rows)), np.arange(len(problem.held))
        _warn_of_copies_in_validation(problem)
        return problem.resample([split])
    cv = HoldOut(validation_fraction) if cv is None else cv
    cells = problem.as_cells(inputs.X)
    X = cells if isinstance(cv, HoldOut) else inputs.X
    splits = _draw_splits(cv, X, problem, random_state, need_spread)
    if not isinstance(cv, HoldOut):
        codes = None if problem.classes is None else problem.rows.truth
        warn_of_divided_copies(cells, codes, problem.classes, splits)
    return problem.resample(splits).vary(ordered=are_ordered(splits))


def with_scoring(
    problem: Problem, inputs: Inputs, scoring: Any, estimator: Estimator
) -> Problem:
    """Add the scorer and its metadata. `estimator` is the user's parameter."""
    scorer = Scorer.of(
        default_scoring(problem, estimator) if scoring is None else scoring
    )
    if scorer.is_named and scorer.name == "roc_auc" and problem.n_classes > 2:
        raise ValueError(
            f"scoring='roc_auc' is for two classes, but y has {problem.n_classes}. Use "
            "'roc_auc_ovr', which averages the area of each class against the rest."
        )
    params, weights = dict(inputs.score_params), inputs.params.get("sample_weight")
    if inputs.X_val is not None:
        # What the estimator is trained with belongs to the rows of X, as do weights
        # that it does not take.
        of_X = [id(value) for value in inputs.fit_params.values()]
        if weights is not None and np.shape(weights) == (len(problem.rows),):
            of_X.append(id(weights))
        params = {n: v for n, v in params.items() if id(v) not in of_X}
    elif weights is not None and _follows_weights(problem.estimator, scoring, scorer):
        params["sample_weight"] = weights
    held = replace(problem.held, score_params=params)
    rows = held if problem.rows is problem.held else problem.rows
    problem = problem.vary(rows=rows, held=held, scoring=scorer)
    # One row hardly moves a scale, and to learn it anew for each would take hours.
    one_out = isinstance(problem.splits, LeaveOneOutSplits)
    once = one_out and problem.by_default and not scorer.is_opaque
    return prepare_once(problem) if once and fits_dense(problem.rows.X) else problem


def _follows_weights(estimator: Estimator, scoring: Any, scorer: Scorer) -> bool:
    """Tell whether the scorer gets the weights, though it has not requested them.

    Under routing only a name does, which can request nothing, and not if the estimator
    has declined them for ``score``.
    """
    model = final_step(estimator)
    if is_routing() and (
        callable(scoring) or request_of(model, "score", "sample_weight") is False
    ):
        return False
    return scorer.takes_weights(model)


def _draw_splits(
    cv: Any, X: Table, problem: Problem, random_state: Seed, need_spread: bool
) -> list[Split] | LeaveOneOutSplits:
    """Draw the splits once, and check that none is empty or divides a group."""
    groups, n_rows, classes = problem.groups, len(problem.rows), problem.classes
    y = problem.rows.y if classes is None else classes[problem.rows.truth]
    if is_splitter(cv) or is_whole(cv):
        splitter = _splitter(cv, y, problem, random_state)
        if need_spread and isinstance(splitter, HoldOut):
            splitter = with_enough_repeats(splitter, X, y)
        if groups is not None and _ignores_groups(splitter):
            raise ValueError(
                f"groups were given, but cv={splitter!r} would ignore them. Use "
                "HoldOut, a fold count or a group splitter such as GroupKFold."
            )
        if type(splitter) is LeaveOneOut:
            return LeaveOneOutSplits(n_rows)
        cv = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
    valid = isinstance(cv, Iterable) and not isinstance(cv, str)
    require(valid, "cv", "a fold count, a splitter or an iterable of splits", cv)
    pairs = list(cv)
    if not all(isinstance(pair, Sized) and len(pair) == 2 for pair in pairs):
        raise ValueError(
            "cv must list (train, validation) pairs, even if there is one."
        )
    splits = [
        (_positions(train, n_rows, "training"), _positions(held, n_rows, "validation"))
        for train, held in pairs
    ]
    if not splits:
        raise ValueError(
            "cv gave no splits. A generator is spent after one use: pass a list."
        )
    if groups is not None:
        _require_whole_groups(splits, groups)
    return splits


def find_leaking(problem: Problem, inputs: Inputs, cv: Any) -> Array:
    """Return the saved indices, if the default splits would make them look useful."""
    by_default = cv is None and inputs.X_val is None and not problem.in_sample
    if not by_default or problem.criterion is not None or sparse.issparse(inputs.X):
        return NOTHING
    coded = problem.coded
    found = find_saved_indices(coded.values, inputs.X)
    return found[~np.isin(found, list(coded.levels))]


def is_splitter(cv: Any) -> bool:
    """Tell whether `cv` draws splits, rather than listing them."""
    return hasattr(cv, "split") and not isinstance(cv, str)


def takes_groups(estimator: Estimator) -> bool:
    """Tell whether ``fit`` names ``groups``, or has a splitter that needs them."""
    cv = getattr(estimator, "cv", None)
    return has_fit_parameter(estimator, "groups") or _requests_groups(cv)


def needs_groups(cv: Any) -> bool:
    """Tell whether a splitter cannot do without groups."""
    return _requests_groups(cv) and not isinstance(cv, HoldOut)


def _requests_groups(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _warn_of_copies_in_validation(problem: Problem) -> None:
    rows, held = problem.rows, problem.held
    if rows.truth is None or held.truth is None or sparse.issparse(rows.X):
        return
    codes = None if problem.classes is None else np.append(rows.truth, held.truth)
    split = np.arange(len(rows)), len(rows) + np.arange(len(held))
    cells = keep_apart(problem.coded.values, rows.X, held.X)
    warn_of_divided_copies(cells, codes, problem.classes, [split])


def _require_routed_groups(problem: Problem) -> None:
    """Refuse an estimator whose own splitter would miss the groups that it needs."""
    if "groups" in problem.rows.fit_params:
        return
    for name, cv in problem.estimator.get_params().items():
        if name.rpartition("__")[2] == "cv" and needs_groups(cv):
            raise ValueError(
                f"The estimator's own {name}={cv!r} needs groups, which reach it "
                "only through metadata routing. Pass groups to fit, after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )


def _splitter(cv: Any, y: Array, problem: Problem, random_state: Seed) -> Any:
    classify = problem.classes is not None
    if is_whole(cv):
        require(cv >= 2, "cv", "at least 2 folds", cv)
        if problem.groups is not None:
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
    declares = is_from_sklearn(splitter) and not isinstance(splitter, PredefinedSplit)
    return declares and not _requests_groups(splitter)


def _positions(rows: Any, n_rows: int, side: str) -> Array:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"cv gave a split with an empty {side} set.")
    are_positions = rows.ndim == 1 and rows.dtype.kind in "iu"
    if not are_positions or rows.max() >= n_rows or rows.min() < -n_rows:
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
