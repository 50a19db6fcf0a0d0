"""How much an estimator relies on each feature."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from sdsel.core.budget import Budget
from sdsel.core.column_map import ColumnMap
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.nesting import clone_estimator
from sdsel.problem.problem import Rows
from sdsel.scoring.fitting import EstimatorFits, Fit
from sdsel.scoring.information import scored_by_loss
from sdsel.tables.reading import as_numbers, shuffle_columns

#: Shuffling this many rows rates a feature well enough.
_MOST_ROWS = 2000
_N_FOLDS = 3


def find_importances(
    fits: EstimatorFits, features: Array, random: np.random.Generator, budget: Budget
) -> Array:
    """Fit some features on the first split's training rows, and rate each of them.

    That is by ``coef_`` on standardised columns, by ``feature_importances_``, or else
    by the score that is lost when the feature is shuffled among the training rows.
    """
    fit = fits.fit(features, 0)
    if (per_column := _read_off(fit)) is not None:
        return fit.columns.add_up(per_column)
    return _permute(fits, fit, random, budget)


def _read_off(fit: Fit) -> Array | None:
    model, X = fit.model, fit.train.X
    if isinstance(model, Pipeline):  # its model's columns are not ours
        return None
    if (coefficients := getattr(model, "coef_", None)) is not None:
        X = as_numbers(X, finite=False, keep_sparse=True)
        if sparse.issparse(X):
            means = np.ravel(X.mean(axis=0))
            variances = np.ravel(X.power(2).mean(axis=0)) - means**2
        else:
            variances = np.nanvar(X, axis=0)
        if sparse.issparse(coefficients):
            coefficients = coefficients.toarray()
        squares = np.square(np.atleast_2d(coefficients)).sum(axis=0)
        return np.asarray(squares * variances)
    if hasattr(model, "booster_"):  # LightGBM counts splits, which favours noise
        return np.asarray(model.booster_.feature_importance("gain"))
    return getattr(model, "feature_importances_", None)


def _permute(
    fits: EstimatorFits, fit: Fit, random: np.random.Generator, budget: Budget
) -> Array:
    """Shuffle rows that the model has not seen, if the training rows can spare some.

    A model that remembers its rows, as 1-NN does, knows them without any one feature.
    """
    if fits.problem.scoring.is_information:
        fits = EstimatorFits(scored_by_loss(fits.problem))
    problem, order = fits.problem, random.permutation(len(fit.train))
    rows, positions = fit.train.take(order), problem.splits[0][0][order]
    groups = None if problem.groups is None else problem.groups[positions]
    if problem.held is not problem.rows:  # that metadata is for X_val
        rows = replace(rows, score_params={})
    losses = []
    with suppress(ValueError):  # too few rows for the model, or a level that is new
        for inside in _folds(rows, groups, classify=problem.classes is not None):
            train, held = np.flatnonzero(inside), rows.take(np.flatnonzero(~inside))
            train = train[order[train].argsort()]  # a booster may stop on the last rows
            model = clone_estimator(fit.model)
            own_groups = None if groups is None else groups[train]
            fits.fit_model(model, rows.take(train), own_groups)
            losses.append(_losses(fits, model, held, fit.columns, random, budget))
    if losses and np.isfinite(losses).all():
        return np.asarray(np.mean(losses, axis=0))
    return _losses(fits, fit.model, rows, fit.columns, random, budget)


def _folds(rows: Rows, groups: Array | None, *, classify: bool) -> Iterator[Array]:
    """Deal shuffled rows into folds, by group or class, and mark what trains."""
    strata = np.zeros(len(rows), dtype=np.intp)
    if classify and rows.truth is not None:
        strata = rows.truth
    if np.sort(np.bincount(strata))[-2:].min() < 2 * _N_FOLDS:  # of the largest two
        return
    fold = strata.argsort(kind="stable").argsort() % _N_FOLDS
    if groups is not None:
        fold = np.unique(groups, return_inverse=True)[1] % _N_FOLDS
    for k in range(min(_N_FOLDS, math.ceil(_N_FOLDS * _MOST_ROWS / len(rows)))):
        yield fold != k


def _losses(
    fits: EstimatorFits,
    model: Estimator,
    rows: Rows,
    columns: ColumnMap,
    random: np.random.Generator,
    budget: Budget,
) -> Array:
    """Return the score that is lost when each feature is shuffled."""
    rows = rows.take(np.arange(min(len(rows), _MOST_ROWS)))
    order, scores = random.permutation(len(rows)), []
    for feature in np.arange(len(columns))[:, None]:
        budget.check()
        X = shuffle_columns(rows.X, columns.columns(feature), order)
        scores.append(fits.score_model(model, replace(rows, X=X)))
    return np.asarray(np.subtract(fits.score_model(model, rows), scores))
