"""Repeating a whole selection inside outer folds."""

from itertools import compress
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from sdsel.core.batches import NOTHING
from sdsel.core.messages import brief
from sdsel.core.parameters import is_selector
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.evaluation.copies import shuffled_folds
from sdsel.evaluation.inputs import Inputs, problem_on, read_problem
from sdsel.evaluation.resampling import (
    Resampling,
    measure_stability,
    require_refittable,
)
from sdsel.evaluation.settings import (
    check_settings,
    describe_measure,
    name_scoring,
    resolve_estimator,
)
from sdsel.evaluation.splits import find_leaking, with_scoring, with_splits
from sdsel.extraction.projection import Projection
from sdsel.inspection.assessment import Assessment
from sdsel.inspection.folds import Chain, FoldResult, FoldScorer, count_preparing_steps
from sdsel.inspection.origins import Choice, name_all
from sdsel.preprocessing.stage import flatten
from sdsel.problem.problem import Problem
from sdsel.problem.scorer import Scorer
from sdsel.tables.reading import as_table, column_labels
from sdsel.tables.suspects import ROW_COUNTER_WARNING, warn_of_row_counters


def assess(
    selector: Estimator,
    X: Table,
    y: Any,
    *,
    estimator: Estimator = None,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Assessment:
    """Estimate how well a selection does on rows that it never saw.

    A search's own score flatters, as it is the best of many. This fits a clone of the
    selector on the training rows of each outer fold, and scores its choice and all
    features on the rest.

    Parameters
    ----------
    selector : selector, projection or Pipeline
        Any of sdsel's selectors, :class:`PCACV`, a scikit-learn selector, or a
        pipeline of transformers that ends in one. All of it is refitted in each fold.
        "All features" are then the columns that reach the selecting steps at its end.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The data.
    y : array-like of shape (n_samples,)
        Class labels or targets.
    estimator : classifier, regressor or pipeline, default=None
        Scores the outer folds. None is the selector's own, or else 1-NN.
    cv : int, splitter or iterable of splits, default=None
        The outer folds. None is five shuffled folds that keep copies of a row together,
        or the selector's own ``TimeSeriesSplit``. As in scikit-learn, a count does not
        shuffle the rows.
    scoring : str or callable, default=None
        None is the selector's own, unless that is AIC or BIC, or else the default of
        the selectors.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side, in the outer and the inner splits.
    sample_weight : array-like of shape (n_samples,), optional
        Weights for the selector, the estimator and the scorer, each if it takes them.
    random_state : int, RandomState or None, default=None
        Seeds the default folds, and a selector, estimator or ``HoldOut`` that
        has no seed.
    n_jobs : int, default=None
        joblib workers for the outer folds.

    Returns
    -------
    Assessment
        The scores, and how often each feature was chosen. It prints as a report.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sdsel import ForwardSelector, assess
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> assess(ForwardSelector(), X, y, random_state=0)
    1-NN error, mean +/- standard deviation of 5 outer folds
      reduced, on unseen rows        0.054 +/- 0.018
      all features, on unseen rows   0.038 +/- 0.029
      claimed by the search          0.017 +/- 0.006
    Kept 7 to 12 of 13 features, with stability 0.13 (1 is always the same choice, 0
    is chance).
    Chosen by most folds: 'total_phenols', 'flavanoids', 'color_intensity',
    'proline', 'alcohol', 'nonflavanoid_phenols', 'malic_acid', 'alcalinity_of_ash'
    and 2 more.
    Selection made no clear difference: 0.016 worse than all features, give or take
    0.040.
    """
    steps = _fresh_steps(selector, random_state)
    # A selector that repeats another, as StabilitySelector does, has its settings.
    search = getattr(steps[-1], "selector", None) or steps[-1]
    own_measure = estimator is scoring is getattr(search, "criterion", None) is None
    estimator, scoring = _read_measure(search, estimator, scoring)
    check_settings(estimator, scoring, random_state, n_jobs)
    inputs = Inputs.weighted(
        X := as_table(X), y, sample_weight, estimator, scoring, groups=groups
    )
    problem = _read_data(steps, inputs, estimator, scoring, random_state)
    problem = _with_folds(problem, inputs, cv, search, random_state)
    problem = with_scoring(problem, inputs, scoring, estimator)

    seeded = None if estimator is None else problem.estimator
    leaking = NOTHING
    if not count_preparing_steps(steps):
        leaking = find_leaking(problem, inputs, getattr(search, "cv", "its own"))
    score = FoldScorer(problem, X, seeded, getattr(search, "engine", "auto"), leaking)
    samples = [train for train, _ in problem.splits]
    # Once for all folds is enough, where the chosen columns can be traced.
    muted = () if isinstance(steps[-1], Projection) else (ROW_COUNTER_WARNING,)
    chain, y, groups = Chain(steps), problem.rows.y, problem.groups
    folds = Resampling(chain, X, y, groups, samples, score, inputs.params, muted)
    assessment = _summarise(folds.run(n_jobs), problem, X, own_measure)
    _warn_of_counters(assessment, X, problem.rows.y)
    return assessment


def _fresh_steps(selector: Estimator, random_state: Seed) -> list[Estimator]:
    """Return seeded clones of a pipeline's steps, or of a selector alone."""
    *before, last = flatten(selector) or [None]
    if not (is_selector(last) or isinstance(last, Projection)):
        hint = " Pass a final model as estimator." * bool(before)
        raise ValueError(
            "selector must be a feature selector, a PCACV, or a Pipeline of "
            f"transformers that ends in one, got {brief(selector)}.{hint}"
        )
    require_refittable(selector)
    return flatten(resolve_estimator(selector, random_state))


def _read_measure(
    search: Estimator, estimator: Estimator, scoring: Any
) -> tuple[Estimator, Any]:
    """Fill in the search's own estimator and scoring where none is given."""
    if Scorer.of(scoring).is_information:
        raise ValueError(
            f"scoring={scoring!r} is a figure of the training rows, but assess scores "
            "unseen ones. Give it to the selector only."
        )
    if estimator is None:
        estimator = getattr(search, "estimator", None)
    if scoring is None:
        scoring = getattr(search, "scoring", None)
    return estimator, None if Scorer.of(scoring).is_information else scoring


def _read_data(
    steps: list[Estimator],
    inputs: Inputs,
    estimator: Estimator,
    scoring: Any,
    random_state: Seed,
) -> Problem:
    if count_preparing_steps(steps):  # the estimator never sees this table
        return problem_on([inputs.X], inputs, estimator, random_state)
    try:
        return read_problem(inputs, estimator, random_state, scoring)
    except ValueError as error:
        error.add_note(
            "assess compares with all columns, so it needs them all usable. It takes "
            "a Pipeline whose first steps prepare them, or leave some out."
        )
        raise


def _with_folds(
    problem: Problem, inputs: Inputs, cv: Any, search: Estimator, random_state: Seed
) -> Problem:
    if cv is None and isinstance(getattr(search, "cv", None), TimeSeriesSplit):
        cv = search.cv
    if cv is None:
        cv = shuffled_folds(
            inputs.X,
            problem.rows.truth,
            problem.groups,
            classify=problem.classes is not None,
            random_state=random_state,
        )
    problem = with_splits(problem, inputs, cv, random_state)
    if problem.pooled:
        raise ValueError(
            "assess scores each outer fold alone, so cv must hold out more than one "
            "row."
        )
    return problem


def _summarise(
    folds: list[FoldResult], problem: Problem, X: Table, own_measure: bool
) -> Assessment:
    names, supports = name_all(column_labels(X), X.shape[1]), None
    if choices := [fold.choice for fold in folds if fold.choice is not None]:
        names, supports = _line_up(choices)
    # A default scorer depends on the classes' sizes, so a fold may have had another.
    claimed_by = {fold.claimed_by for fold in folds} - {None, name_scoring(problem)}
    ratios = [len(held) / len(train) for train, held in problem.splits]
    steps, gains = _average_additions(folds, names, supports)
    return Assessment(
        scores=np.array([fold.score for fold in folds]),
        baseline_scores=np.array([fold.baseline for fold in folds]),
        selection_scores=np.array([fold.claim for fold in folds]),
        n_features=np.array([fold.size for fold in folds]),
        subsets=None if supports is None else list(map(_positions, supports)),
        frequency=None if supports is None else supports.mean(axis=0),
        mean_steps=steps,
        mean_gains=gains,
        stability=np.nan if supports is None else measure_stability(supports),
        feature_names=np.array(names, dtype=object),
        measure=describe_measure(problem),
        is_accuracy=problem.scoring.is_accuracy,
        same_measure=own_measure and not claimed_by,
        held_out_ratio=float(np.mean(ratios)),
    )


def _line_up(choices: list[Choice]) -> tuple[list[str], Array]:
    """Return the names of the features, and each fold's mask of them.

    Where a step gave the folds different columns, those are matched by name.
    """
    names = choices[0].names
    if all(choice.names == names for choice in choices):
        everything = np.arange(len(names))
        return names, np.array([np.isin(everything, c.columns) for c in choices])
    names = list(dict.fromkeys(name for choice in choices for name in choice.names))
    chosen = [{choice.names[j] for j in choice.columns} for choice in choices]
    return names, np.array([[name in some for name in names] for some in chosen])


def _average_additions(
    folds: list[FoldResult], names: list[str], supports: Array | None
) -> Array:
    """Return each feature's mean step and gain, over the folds that chose it."""
    means = np.full((2, len(names)), np.nan)
    if supports is None:
        return means
    for j in np.flatnonzero(supports.any(axis=0)):
        additions = [fold.additions for fold in compress(folds, supports[:, j])]
        if known := [each[names[j]] for each in additions if names[j] in each]:
            means[:, j] = np.mean(known, axis=0)
    return means


def _positions(mask: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(mask).tolist())


def _warn_of_counters(assessment: Assessment, X: Table, y: Any) -> None:
    if assessment.frequency is not None:
        chosen = set(assessment.feature_names[assessment.frequency > 0])
        names = name_all(labels := column_labels(X), X.shape[1])
        columns = [j for j, name in enumerate(names) if name in chosen]
        warn_of_row_counters(X, columns, labels, y)
