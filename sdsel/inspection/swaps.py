"""Scoring a selection without each feature, with each other one, and with swaps."""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer_names
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from sdsel.core.batches import Additions, Batch, Removals, Subsets
from sdsel.core.column_map import ColumnMap
from sdsel.core.parameters import require
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.copies import shuffled_folds
from sdsel.evaluation.holdout import HoldOut
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.resampling import require_refittable
from sdsel.evaluation.settings import (
    check_settings,
    draw_seed,
    final_step,
    name_scoring,
)
from sdsel.evaluation.splits import with_scoring, with_splits
from sdsel.inspection.explanation import CLEAR, Explanation
from sdsel.inspection.likeness import rate_likeness
from sdsel.objective.scores import tie_margin
from sdsel.problem.problem import Problem
from sdsel.scoring.batch_scorer import BatchScorer
from sdsel.scoring.choose import choose_scorer
from sdsel.scoring.information import INFORMATION_CRITERIA
from sdsel.search.record import name_features
from sdsel.selection.model import SelectedModel, find_search, own_splits
from sdsel.selection.search_space import group_columns
from sdsel.tables.categories import code_tables
from sdsel.tables.columns import Columns
from sdsel.tables.reading import as_table, column_labels
from sdsel.tables.redundancy import find_redundant
from sdsel.tables.suspects import find_row_counters

#: How many stand-ins are tried for each kept feature, by an engine and by refits.
_TRIED_BY_ENGINE, _TRIED_BY_REFITS = 20, 3


def explain(
    selector: Estimator,
    X: Table,
    y: Any,
    *,
    X_val: Table = None,
    y_val: Any = None,
    groups: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Explanation:
    """Say why each feature of a fitted selector is in or out.

    The model is scored without each kept feature, with each dropped one, and with
    dropped ones in the place of kept ones that they resemble. A dropped feature is a
    *stand-in* if the kept one's loss is over two standard errors, and it recovers over
    half of that, beyond what it would add anyway.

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
    seed, X = draw_seed(random_state), as_table(X)
    columns = Columns(X.shape[1], column_labels(X))
    columns.require_same_as(selector, "The selector")
    inputs = Inputs(X, y, _read_validation(X_val, y_val, selector), y_val, groups)
    features, group_names = group_columns(
        columns, getattr(search, "feature_groups", None)
    )
    problem = _pose(inputs, search, estimator, seed)
    problem = problem.vary(features=features.then(problem.features))
    names = name_features(
        {
            "owners": features.owners(columns.count),
            "column_names": columns.labels,
            "group_names": group_names,
        }
    )
    kept = np.sort(features.containing(np.flatnonzero(selector.get_support())))
    fixed = features.containing(columns.find(getattr(search, "fixed", None), "fixed"))
    notes = _write_notes(problem, X, features, names, kept, fixed)

    engine = getattr(search, "engine", "auto")
    with closing(choose_scorer(problem, engine, n_jobs)) as scorer:
        trials = _Trials(problem, scorer, kept)
        needed = kept[trials.is_clear[kept]]
        likeness = _rate_pairs(X, features, kept, np.random.default_rng(seed))
        likeness[:, notes == "row number"] = 0
        partners, losses = trials.find_stand_ins(
            needed, likeness[trials.is_clear[kept]]
        )
    notes[np.isnan(trials.gains) & (notes == "")] = "fails"

    is_kept = np.isin(np.arange(len(features)), kept)
    tiers = np.select(
        [is_kept, trials.is_clear, partners >= 0, notes != ""], range(4), 4
    )
    order = np.lexsort((-trials.gains, tiers))
    table = {
        "feature": names[order].tolist(),
        "kept": is_kept[order],
        "gain": trials.gains[order],
        "gain_error": trials.errors[order],
        "stand_in": [None if j < 0 else names[j] for j in partners[order]],
        "swap_loss": losses[order],
        "note": notes[order].tolist(),
    }
    model = type(final_step(problem.estimator)).__name__
    return Explanation(
        table=table,
        score=trials.score,
        measure=f"{name_scoring(problem)} of {model}",
        rows=f"{len(problem.splits[0][1]):,} validation rows"
        if trials.is_one_split
        else f"{len(problem.splits)} splits of {len(problem.rows):,} rows",
    )


class _Trials:
    """The scores of the kept features, and of the subsets one feature away."""

    def __init__(self, problem: Problem, scorer: BatchScorer, kept: Array) -> None:
        self._problem, self._scorer, self._kept = problem, scorer, kept
        #: Whether the other splits are only parts of the first one's validation rows.
        self.is_one_split = problem.splits[0][0] is problem.splits[1][0]
        base = self._score(Subsets.of([kept]))
        if len(kept) and np.isnan(base).any():
            scorer.explain(kept)
        dropped = np.setdiff1d(np.arange(len(problem.features)), kept)
        changes = np.empty((len(problem.features), base.shape[1]))
        changes[kept] = base - self._score(Removals(kept, kept))
        changes[dropped] = self._score(Additions(kept, dropped)) - base
        self.score = float(self._pool(base)[0])
        changes[abs(changes) <= tie_margin(base, 0)] = 0
        self.gains, self.errors = self._pool(changes), self._standard_errors(changes)
        self.is_clear = self.gains > CLEAR * self.errors

    def find_stand_ins(self, needed: Array, likeness: Array) -> tuple[Array, Array]:
        """Return each feature's best partner in a swap, or -1, and what that loses.

        Each `needed` feature is tried with those most like it, and each dropped one
        with the needed one that it is most like.
        """
        count = _TRIED_BY_REFITS if self._scorer.name == "refit" else _TRIED_BY_ENGINE
        partners, losses = (
            np.full(len(self.gains), -1),
            np.full(len(self.gains), np.inf),
        )
        for feature, alike in zip(needed, likeness, strict=True):
            tried = alike == likeness.max(axis=0)
            tried[np.argsort(-alike, kind="stable")[:count]] = True
            others = np.flatnonzero(tried & (alike > 0))
            swaps = Additions(self._kept[self._kept != feature], others)
            swap_losses = self.score - self._pool(self._score(swaps))
            swap_losses[abs(swap_losses) <= tie_margin(self.score, 0)] = 0
            # What a feature adds beside the kept one is not a replacement of it.
            stands_in = (
                swap_losses + self.gains[others].clip(0) < self.gains[feature] / 2
            )
            for other, loss in zip(
                others[stands_in], swap_losses[stands_in], strict=True
            ):
                for one, partner in ((feature, other), (other, feature)):
                    if loss < losses[one]:
                        partners[one], losses[one] = partner, loss
        return partners, np.where(partners < 0, np.nan, losses)

    def _score(self, batch: Batch) -> Array:
        problem = self._problem
        if not len(batch):
            return np.empty((0, len(problem.pools)))
        if len(batch.subset(0)):
            return self._scorer.score(batch)
        dummy = DummyRegressor() if problem.classes is None else DummyClassifier()
        with closing(choose_scorer(problem.vary(estimator=dummy), "refit")) as scorer:
            return scorer.score(Subsets.of([np.zeros(1, dtype=np.intp)]))

    def _pool(self, scores: Array) -> Array:
        return np.array(scores[:, 0] if self.is_one_split else scores.mean(axis=1))

    def _standard_errors(self, changes: Array) -> Array:
        n_splits = changes.shape[1]
        if self.is_one_split:  # the jackknife's
            variance = changes[:, 1:].var(axis=1) * (n_splits - 2)
        else:  # with Nadeau and Bengio's correction, as the splits share training rows
            ratios = [len(held) / len(train) for train, held in self._problem.splits]
            variance = changes.var(axis=1, ddof=1) * (1 / n_splits + np.mean(ratios))
        return np.asarray(np.sqrt(variance))


def _unwrap(given: Estimator) -> tuple[Estimator, Estimator, Estimator]:
    """Return the selector, the one that has its settings, and the user's model."""
    is_model = isinstance(given, SelectedModel)
    valid = is_model or (hasattr(given, "get_support") and not isinstance(given, type))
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
    columns = Columns(X_val.shape[1], column_labels(X_val))
    try:
        columns.require_same_as(selector, "The selector")
    except ValueError as error:
        raise ValueError(f"X_val cannot be used: {error}") from None
    return X_val


def _pose(
    inputs: Inputs, search: Estimator, estimator: Estimator, seed: int
) -> Problem:
    """Pose the selector's problem on new splits."""
    try:
        problem = read_problem(inputs, estimator, seed)
    except ValueError as error:
        if estimator is None:
            error.add_note(
                "The selector has no estimator, so explain uses 1-NN. For another "
                "model, give it a fitted SelectedModel(selector, model)."
            )
        raise
    fold = partial(
        shuffled_folds, classify=problem.classes is not None, random_state=seed
    )
    cv = own_splits(search) if inputs.X_val is None else None
    if cv is None and inputs.X_val is None:
        usual = getattr(search, "cv", None)
        if (
            problem.groups is None
            and not isinstance(usual, HoldOut)
            and get_routing_for_object(usual).consumes("split", ["groups"])
        ):
            raise ValueError(
                f"The selector's cv={usual!r} needs groups: pass them too."
            )
        cv = fold(inputs.X, problem.rows.truth, problem.groups)
    problem = with_splits(problem, inputs, cv, seed)
    if problem.pooled:
        raise ValueError("explain needs more than one validation row in a split.")
    if len(problem.splits) == 1:  # for a jackknife, leave out each fifth of its rows
        ((train, every),) = problem.splits
        held = problem.held.take(every)
        groups = (
            None
            if inputs.X_val is not None or problem.groups is None
            else problem.groups[every]
        )
        parts = [every[most] for most, _ in fold(held.X, held.truth, groups)]
        problem = problem.resample([(train, rows) for rows in [every, *parts]])
    scoring = getattr(search, "scoring", None)
    if scoring is None and getattr(search, "scoring_", None) in get_scorer_names():
        scoring = search.scoring_  # the default depends on the rows
    scoring = None if scoring in INFORMATION_CRITERIA else scoring
    return with_scoring(problem, inputs, scoring, estimator)


def _rate_pairs(
    X: Table, features: ColumnMap, kept: Array, random: np.random.Generator
) -> Array:
    """Rate each kept feature's likeness to each dropped one, by their columns'."""
    if not len(kept):
        return np.zeros((0, len(features)))
    likeness = rate_likeness(X, features.columns(kept), random)[:, features.members]
    for axis, widths in enumerate((features.widths[kept], features.widths)):
        likeness = np.maximum.reduceat(likeness, np.cumsum(widths) - widths, axis)
    likeness[:, kept] = 0
    return likeness


def _write_notes(
    problem: Problem,
    X: Table,
    features: ColumnMap,
    names: Array,
    kept: Array,
    fixed: Array,
) -> Array:
    """Say what can be seen of each feature without a fit."""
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
    counters = find_row_counters(X, range(X.shape[1]), problem.rows.truth)
    notes[features.containing(np.array(counters, dtype=np.intp))] = "row number"
    notes[fixed] = "fixed"
    return notes
