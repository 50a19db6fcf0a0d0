"""Repeating a whole selection inside outer folds."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from sdsel.core.batches import Subsets
from sdsel.core.column_map import ColumnMap
from sdsel.core.linalg import project
from sdsel.core.metrics import ACCURACIES
from sdsel.core.tables import as_numbers, as_table, column_labels
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.engines.choose import choose_scorer
from sdsel.engines.information import INFORMATION_CRITERIA
from sdsel.engines.problem import Problem
from sdsel.evaluation.copies import shuffled_folds
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.resampling import (
    Resampling,
    measure_stability,
    require_refittable,
)
from sdsel.evaluation.settings import (
    check_settings,
    describe_measure,
    resolve_estimator,
)
from sdsel.evaluation.splits import with_scoring, with_splits
from sdsel.extraction.projection import Projection
from sdsel.inspection.assessment import Assessment


def assess(
    selector: Estimator,
    X: Table,
    y: Any,
    *,
    estimator: Estimator = None,
    cv: Any = None,
    scoring: Any = None,
    groups: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> Assessment:
    """Estimate how well a selection does on rows that it never saw.

    A search's own score flatters, as it is the best of many. This fits a clone of the
    selector on the training rows of each outer fold, and scores its choice and all
    features on the rest.

    Parameters
    ----------
    selector : selector or projection
        Any of sdsel's selectors, :class:`PCACV`, or a scikit-learn selector.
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
      reduced, on unseen rows        0.064 +/- 0.060
      all features, on unseen rows   0.288 +/- 0.079
      claimed by the search          0.037 +/- 0.013
    Kept 5 to 9 of 13 features, with stability 0.53 (1 is always the same choice, 0
    is chance).
    Chosen by most folds: 'total_phenols', 'flavanoids', 'proanthocyanins',
    'color_intensity', 'alcohol', 'ash', 'nonflavanoid_phenols', 'hue'.
    Selection helped: 0.224 better than all features, give or take 0.212.
    """
    selector = _fresh_copy(selector, random_state)
    inner = getattr(selector, "selector", selector)  # of a StabilitySelector
    own = getattr(inner, "estimator", None), getattr(inner, "scoring", None)
    same_measure = estimator is scoring is getattr(inner, "criterion", None) is None
    if scoring in INFORMATION_CRITERIA:
        raise ValueError(
            f"scoring={scoring!r} is a figure of the training rows, but assess scores "
            "unseen ones. Give it to the selector only."
        )
    if own[1] in INFORMATION_CRITERIA:
        own, same_measure = (own[0], None), False
    estimator = own[0] if estimator is None else estimator
    scoring = own[1] if scoring is None else scoring
    check_settings(estimator, scoring, random_state, n_jobs)
    inputs = Inputs(X := as_table(X), y, groups=groups)
    try:
        problem = read_problem(inputs, estimator, random_state)
    except ValueError as error:
        error.add_note("assess compares with all columns, so it needs them all usable.")
        raise
    if cv is None and isinstance(getattr(selector, "cv", None), TimeSeriesSplit):
        cv = selector.cv
    if cv is None:
        classify, target = problem.classes is not None, problem.rows.truth
        cv = shuffled_folds(
            X, target, groups, classify=classify, random_state=random_state
        )
    problem = with_splits(problem, inputs, cv, random_state)
    problem = with_scoring(problem, inputs, scoring, estimator)
    if problem.pooled:
        raise ValueError(
            "assess scores each outer fold alone, so cv must hold out more than one "
            "row."
        )

    samples = [train for train, _ in problem.splits]
    judge = _Judge(problem, X, getattr(selector, "engine", "auto"))
    resampling = Resampling(selector, X, problem.rows.y, problem.groups, samples, judge)
    scores, baselines, claims, counts, supports = map(
        np.array, zip(*resampling.run(n_jobs), strict=True)
    )
    selects = not isinstance(selector, Projection)
    names = column_labels(X) or [f"x{j}" for j in range(X.shape[1])]
    return Assessment(
        scores=scores,
        baseline_scores=baselines,
        selection_scores=claims,
        n_features=counts,
        frequency=supports.mean(axis=0) if selects else None,
        stability=measure_stability(supports) if selects else np.nan,
        feature_names=np.array([str(name) for name in names], dtype=object),
        measure=describe_measure(problem),
        is_accuracy=problem.scoring in ACCURACIES,
        same_measure=same_measure,
        held_out_ratio=float(
            np.mean([len(held) / len(train) for train, held in problem.splits])
        ),
    )


class _Result(NamedTuple):
    score: float
    baseline: float
    claim: float
    size: int
    support: Array


@dataclass(frozen=True)
class _Judge:
    """Scores what a selector chose in one outer fold, and all features beside it."""

    problem: Problem
    X: Table
    engine: str

    def __call__(self, selector: Estimator, index: int) -> _Result:
        fold = self.problem.resample([self.problem.splits[index]])
        everything = np.arange(self.X.shape[1])
        if isinstance(selector, Projection):
            reduced, support = self._projected(fold, selector), everything >= 0
            kept = np.arange(selector.n_components_)
        else:
            reduced, support = fold, selector.get_support()
            kept = everything[support]
        return _Result(
            self._score(reduced, kept, required=True),
            self._score(fold, everything, required=False),
            getattr(selector, "best_score_", np.nan),
            len(kept),
            support,
        )

    def _projected(self, fold: Problem, projection: Projection) -> Problem:
        rows = replace(fold.rows, X=as_numbers(self.X))
        weights = projection._weights()
        return replace(
            fold,
            rows=rows,
            held=rows,
            features=ColumnMap.identity(projection.n_components_),
            projections=[partial(project, mean=projection.mean_, weights=weights)],
        )

    def _score(self, fold: Problem, features: Array, *, required: bool) -> float:
        with closing(choose_scorer(fold, self.engine)) as scorer:
            score = float(scorer.score(Subsets.of([features]))[0, 0])
            if required and np.isnan(score):
                scorer.explain(features)
        return score


def _fresh_copy(selector: Estimator, random_state: Seed) -> Estimator:
    if isinstance(selector, type) or not (
        hasattr(selector, "get_support") or isinstance(selector, Projection)
    ):
        raise ValueError(
            f"selector must be a feature selector or a PCACV, got {selector!r}."
        )
    require_refittable(selector)
    return resolve_estimator(selector, random_state)
