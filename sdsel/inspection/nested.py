"""Repeating a whole selection inside outer folds."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from joblib import parallel_config
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit

from sdsel.core.batches import Subsets
from sdsel.core.linalg import project
from sdsel.core.metrics import ACCURACIES
from sdsel.core.parameters import is_whole
from sdsel.core.tables import as_table, column_labels, take_rows
from sdsel.core.targets import read_groups
from sdsel.core.types import Array, Estimator, Seed, Table
from sdsel.engines.base import Job
from sdsel.engines.choose import choose_engine
from sdsel.engines.folds import Folds
from sdsel.engines.workers import Workers
from sdsel.evaluation.rows import read_rows
from sdsel.evaluation.settings import (
    check_settings,
    describe_measure,
    read_for,
    resolve_estimator,
    resolve_scoring,
)
from sdsel.evaluation.splits import draw_splits, is_splitter, takes_groups
from sdsel.extraction.base import Projection
from sdsel.inspection.assessment import Assessment


def assess(
    selector: Estimator,
    X: Table,
    y: Any,
    *,
    estimator: Estimator = None,
    cv: Any = 5,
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
    cv : int, splitter or iterable of splits, default=5
        The outer folds. As in scikit-learn, a count does not shuffle the rows.
    scoring : str or callable, default=None
        None is the selector's own, or else balanced accuracy or R².
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay on one side, in the outer and the inner splits.
    random_state : int, RandomState or None, default=None
        Seeds a selector, estimator or ``HoldOut`` that has no seed.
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
    own = getattr(selector, "estimator", None), getattr(selector, "scoring", None)
    same_measure = estimator is scoring is getattr(selector, "criterion", None) is None
    estimator = own[0] if estimator is None else estimator
    scoring = own[1] if scoring is None else scoring
    check_settings(estimator, scoring, random_state, n_jobs)
    X = as_table(X)
    model = resolve_estimator(estimator, random_state)
    scoring, classify = resolve_scoring(scoring, model), is_classifier(model)
    try:
        data = read_for(estimator, X)
    except ValueError as error:
        error.add_note(
            "assess compares with all columns, so do that before calling it."
        )
        raise
    rows, _, classes = read_rows(
        data, y, classify=classify, suspect_counts=estimator is None
    )
    groups = read_groups(groups, len(rows))
    splits = draw_splits(
        cv, X, rows.y, groups, classify=classify, random_state=random_state
    )
    folds = Folds(rows, rows, splits, classes)
    if folds.pooled:
        raise ValueError(
            "assess scores each outer fold alone, so cv must hold out more than one "
            "row."
        )

    study = _Study(selector, X, groups, Job(model, scoring, folds, 1))
    with closing(Workers(study, n_jobs)) as workers:
        if workers.remote or workers.count > 1:
            results = list(workers.map(_run_alone, range(len(folds))))
        else:
            results = [study.run(index) for index in range(len(folds))]

    scores, baselines, claims, counts, supports = map(
        np.array, zip(*results, strict=True)
    )
    selects = not isinstance(selector, Projection)
    names = column_labels(X) or [f"x{j}" for j in range(X.shape[1])]
    return Assessment(
        scores=scores,
        baseline_scores=baselines,
        selection_scores=claims,
        n_features=counts,
        frequency=supports.mean(axis=0) if selects else None,
        stability=_stability(supports) if selects else np.nan,
        feature_names=np.array([str(name) for name in names], dtype=object),
        measure=describe_measure(model, scoring),
        is_accuracy=scoring in ACCURACIES,
        same_measure=same_measure,
        held_out_ratio=float(
            np.mean([len(held) / len(train) for train, held in splits])
        ),
    )


class _Result(NamedTuple):
    score: float
    baseline: float
    claim: float
    size: int
    support: Array


@dataclass(frozen=True)
class _Study:
    selector: Estimator
    #: As the user gave it, since the selector may refer to columns by name.
    X: Table
    groups: Array | None
    job: Job

    def run(self, index: int) -> _Result:
        train, _ = split = self.job.folds.splits[index]
        fold = replace(self.job.folds, splits=[split])
        selector, given = clone(self.selector), {}
        if self.groups is not None and takes_groups(selector):
            given["groups"] = self.groups[train]
        selector.fit(take_rows(self.X, train), fold.rows.y[train], **given)

        everything = np.arange(self.X.shape[1])
        if isinstance(selector, Projection):
            projection = partial(
                project, mean=selector.mean_, weights=selector._weights()
            )
            reduced, support = replace(fold, projections=[projection]), everything >= 0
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

    def _score(self, fold: Folds, columns: Array, *, required: bool) -> float:
        with closing(choose_engine(replace(self.job, folds=fold))) as engine:
            score = float(engine.score(Subsets.of([columns]))[0, 0])
            if required and np.isnan(score):
                engine.explain(columns)
        return score


def _run_alone(study: _Study, index: int) -> _Result:
    """Run a fold on one core, as the other folds have the rest."""
    with parallel_config(backend="sequential"):
        return study.run(index)


def _fresh_copy(selector: Estimator, random_state: Seed) -> Estimator:
    if isinstance(selector, type) or not (
        hasattr(selector, "get_support") or isinstance(selector, Projection)
    ):
        raise ValueError(
            f"selector must be a feature selector or a PCACV, got {selector!r}."
        )
    parts = selector, *selector.get_params().values()
    if any(isinstance(part, FrozenEstimator) for part in parts):
        raise ValueError(
            "A frozen estimator cannot be refitted, so it may have seen every row. "
            "Pass it unfrozen."
        )
    inner = getattr(selector, "cv", None)
    if isinstance(inner, PredefinedSplit) or not (
        inner is None or is_whole(inner) or is_splitter(inner)
    ):
        raise ValueError(
            "The selector's cv lists rows of the whole data, which an outer fold does "
            "not have. Give it a splitter or a fold count."
        )
    return resolve_estimator(selector, random_state)


def _stability(supports: Array) -> float:
    """Return the index of Nogueira, Sechidis and Brown (2018)."""
    if len(supports) < 2:
        return np.nan
    share = supports.mean()
    disagreement = supports.var(axis=0, ddof=1).mean()
    return float(1 - disagreement / (share * (1 - share))) if disagreement else 1.0
