"""Saying why each feature of a selection is in or out."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import get_scorer_names
from sklearn.utils.validation import check_is_fitted

from sdsel.core.column_map import ColumnMap
from sdsel.core.parameters import is_selector, require
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.copies import shuffled_folds
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.resampling import require_refittable
from sdsel.evaluation.settings import check_settings, draw_seed, final_step
from sdsel.evaluation.splits import needs_groups, with_scoring, with_splits
from sdsel.inspection.explanation import CLEAR, Explanation
from sdsel.inspection.likeness import rate_likeness
from sdsel.inspection.swaps import run_trials
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import Scorer
from sdsel.search.record import name_features
from sdsel.selection.model import SelectedModel, find_search, own_splits
from sdsel.selection.search_space import group_columns
from sdsel.tables.categories import code_tables
from sdsel.tables.columns import Columns
from sdsel.tables.reading import as_table
from sdsel.tables.redundancy import find_redundant
from sdsel.tables.suspects import find_row_counters, find_saved_indices

#: Two for each fold.
_FEWEST_ROWS = 10


def explain(
    selector: Estimator,
    X: Table,
    y: Any,
    *,
    X_val: Table = None,
    y_val: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Explanation:
    """Say why each feature of a fitted selector is in or out.

    The model is scored without each kept feature, with each dropped one, and with
    dropped ones in the place of kept ones that they resemble. A dropped feature is a
    *stand-in* if it recovers over half of the kept one's loss, beyond what it would add
    anyway. None is sought if that loss may be luck: under one standard error, or under
    four for a feature that shows no relation to `y` of its own.

    With `k` features kept of `p`, a model that has no engine is fitted at most
    ``2 * (p + k) + 1`` times on each split, and little over ``p`` times if few columns
    are alike.

    Parameters
    ----------
    selector : fitted selector or SelectedModel
        Its estimator, scoring, ``fixed`` and ``feature_groups`` are used. As in
        :func:`assess`, 1-NN stands in for a missing estimator, and the default scorer
        for AIC, BIC or a criterion. To use another model, pass a `SelectedModel`.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        All the columns that the selector saw. Its rows are cut into five shuffled
        folds, unless the selector's ``cv`` is a ``TimeSeriesSplit``, lists the rows or
        is of a class of your own. On the rows that made the choice, the kept features'
        gains flatter.
    y : array-like of shape (n_samples,)
        Class labels or targets.
    X_val, y_val : array-like, optional
        Rows to score on instead, after training on all of `X`. The standard errors
        come from leaving out each fifth of them, which counts as six splits.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side of every split.
    sample_weight : array-like of shape (n_samples,), optional
        Weights of the rows of `X`, for the estimator and the scorer if they take them.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and an estimator that has no seed.
    n_jobs : int, default=None
        Threads for an engine, or joblib workers for refits.

    Returns
    -------
    Explanation
        A table of the features. It prints as a report, and has a plot.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sdsel import ForwardSelector, explain
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> X["weight"] = X["bmi"].round(2)
    >>> selector = ForwardSelector(LinearRegression(), n_features_to_select=3, cv=5)
    >>> table = explain(selector.fit(X, y), X, y, random_state=0).table
    >>> table["feature"][:3], table["stand_in"][:3]
    (['bmi', 's5', 'bp'], ['weight', None, None])
    """
    selector, search, estimator = _unwrap(selector)
    check_settings(None, None, random_state, n_jobs)
    X, seed, scoring = as_table(X), draw_seed(random_state), _scoring_of(search)
    columns = Columns.of(X)
    columns.require_same_as(selector, "The selector")
    held = {"X_val": _read_validation(X_val, y_val, selector), "y_val": y_val}
    inputs = Inputs.weighted(
        X, y, sample_weight, estimator, scoring, groups=groups, **held
    )
    problem = _read_problem(inputs, estimator, scoring, seed)
    problem = _with_new_splits(problem, inputs, search, seed)
    features, names = _list_features(columns, search)
    problem = with_scoring(problem, inputs, scoring, estimator).vary(features=features)

    kept = np.sort(features.containing(np.flatnonzero(selector.get_support())))
    notes = _write_notes(problem, X, names, kept)
    likeness, related = rate_likeness(X, problem.rows.truth, features, kept, seed)
    likeness[:, notes == "row number"] = 0
    with run_trials(problem, kept, getattr(search, "engine", "auto"), n_jobs) as trials:
        partners, losses = trials.find_stand_ins(likeness, related)
    is_kept = np.isin(np.arange(len(features)), kept)
    failed = np.isnan(trials.gains) & (notes == "")
    notes[failed] = np.where(is_kept, "fails without it", "fails")[failed].tolist()
    fixed = columns.find(getattr(search, "fixed", None), "fixed")
    notes[features.containing(fixed)] = "fixed"

    is_clear = trials.gains > CLEAR * trials.errors
    tiers = np.select([is_kept, is_clear, partners >= 0, notes != ""], range(4), 4)
    order = np.lexsort((np.where(tiers == 2, losses, -trials.gains), tiers))
    table = {
        "feature": names[order].tolist(),
        "kept": is_kept[order],
        "gain": trials.gains[order],
        "gain_error": trials.errors[order],
        "stand_in": [None if j < 0 else names[j] for j in partners[order]],
        "swap_loss": losses[order],
        "note": notes[order].tolist(),
    }
    rows = f"{len(problem.splits)} splits of {len(problem.rows):,} rows"
    if trials.is_one_split:
        rows = f"{len(problem.splits[0][1]):,} validation rows"
    model = type(final_step(problem.estimator)).__name__
    measure = f"{problem.scoring.name} of {model}"
    return Explanation(table=table, score=trials.score, measure=measure, rows=rows)


def _unwrap(given: Estimator) -> tuple[Estimator, Estimator, Estimator]:
    """Return the selector, the one that has its settings, and the user's model."""
    is_model = isinstance(given, SelectedModel)
    valid = is_model or is_selector(given)
    require(valid, "selector", "a fitted selector or SelectedModel", given)
    check_is_fitted(given)
    selector = given.selector_ if is_model else given
    search = find_search(selector)
    own = getattr(search, "estimator", None)
    estimator = given._given_model() if is_model else own
    if estimator is not None:
        require_refittable(estimator)
    return selector, search, estimator


def _read_validation(X_val: Table, y_val: Any, selector: Estimator) -> Table:
    if X_val is None and y_val is None:
        return None
    if X_val is None or y_val is None:
        raise ValueError("X_val and y_val must be given together.")
    X_val = as_table(X_val)
    try:
        Columns.of(X_val).require_same_as(selector, "The selector")
    except ValueError as error:
        raise ValueError(f"X_val cannot be used: {error}") from None
    return X_val


def _scoring_of(search: Estimator) -> Any:
    scoring = getattr(search, "scoring", None)
    if scoring is None and getattr(search, "scoring_", None) in get_scorer_names():
        return search.scoring_  # the default depends on the rows
    return None if Scorer.of(scoring).is_information else scoring


def _read_problem(
    inputs: Inputs, estimator: Estimator, scoring: Any, seed: int
) -> Problem:
    try:
        return read_problem(inputs, estimator, seed, scoring)
    except ValueError as error:
        default = (
            " The selector has none, so that is 1-NN. For another, pass a fitted "
            "SelectedModel(selector, model)."
        )
        error.add_note(
            "explain tries every column, also the dropped ones, in the estimator."
            + default * (estimator is None)
        )
        raise


def _with_new_splits(
    problem: Problem, inputs: Inputs, search: Estimator, seed: int
) -> Problem:
    """Add the splits. A lone one is followed by copies that each lack a fifth of it."""
    classify, groups = problem.classes is not None, problem.groups
    fold = partial(shuffled_folds, classify=classify, random_state=seed)
    if (count := len(problem.held)) < _FEWEST_ROWS:
        raise ValueError(f"explain needs {_FEWEST_ROWS} rows to score on, not {count}.")
    if inputs.X_val is not None:
        cv = groups = None
    elif (cv := own_splits(search)) is None:
        usual = getattr(search, "cv", None)
        if groups is None and needs_groups(usual):
            raise ValueError(f"The selector's cv={usual!r} needs groups: pass them.")
        cv = fold(inputs.X, problem.rows.truth, groups)
    problem = with_splits(problem, inputs, cv, seed)
    if problem.pooled:
        raise ValueError("explain needs more than one validation row in a split.")
    if len(problem.splits) > 1:
        return problem
    ((train, every),) = problem.splits
    held = problem.held.take(every)
    folds = fold(held.X, held.truth, None if groups is None else groups[every])
    parts = [every, *(every[most] for most, _ in folds)]
    return problem.resample([(train, rows) for rows in parts])


def _list_features(columns: Columns, search: Estimator) -> tuple[ColumnMap, Array]:
    features, named = group_columns(columns, getattr(search, "feature_groups", None))
    owners = features.owners(columns.count)
    record = {"owners": owners, "column_names": columns.labels, "group_names": named}
    return features, name_features(record)


def _write_notes(problem: Problem, X: Table, names: Array, kept: Array) -> Array:
    """Say what can be seen of each feature without a fit."""
    features = problem.features
    cells = X if sparse.issparse(X) else code_tables([X]).values
    constant, originals = find_redundant(cells)
    notes, first_with = np.full(len(features), "", dtype=object), dict[Any, int]()
    for j in [*kept, *np.setdiff1d(np.arange(len(features)), kept)]:
        columns = features.columns(np.array([j]))
        content = frozenset(originals[columns[~constant[columns]]].tolist())
        if not content:
            notes[j] = "constant"
        elif (first := first_with.setdefault(content, j)) != j:
            notes[j] = f"copy of {names[first]}"
    if not sparse.issparse(X):
        ids = find_row_counters(X, range(X.shape[1]), problem.rows.truth)
        counters = np.array([*ids, *find_saved_indices(cells, X)], dtype=np.intp)
        notes[features.containing(counters)] = "row number"
    return notes
