"""How much an estimator relies on each feature."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sdsel.core.column_map import ColumnMap
from sdsel.core.types import Array, Estimator
from sdsel.problem.problem import Rows
from sdsel.scoring.fitting import EstimatorFits, Fit
from sdsel.scoring.information import INFORMATION_CRITERIA, scored_by_loss
from sdsel.tables.reading import as_numbers, shuffle_columns

#: Shuffling this many rows rates a feature well enough.
_MOST_ROWS = 2000
_N_FOLDS = 3


def find_importances(
    fits: EstimatorFits, features: Array, index: int, random: np.random.Generator
) -> Array:
    """Fit some features on one split's training rows, and rate each of them.

    That is by ``coef_`` on standardised columns, by ``feature_importances_``, or else
    by the score that is lost when the feature is shuffled among the training rows.
    """
    fit = fits.fit(features, index)
    if (per_column := _read_off(fit)) is not None:
        return fit.columns.add_up(per_column)
    return _permute(fits, fit, random)


def _read_off(fit: Fit) -> Array | None:
    model, X = fit.model, fit.train.X
    if isinstance(model, Pipeline):  # its model's columns are not ours
        return None
    if (coefficients := getattr(model, "coef_", None)) is not None:
        X = as_numbers(X, finite=False, keep_sparse=True)
        if sparse.issparse(X):
            variances = (
                np.ravel(X.power(2).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2
            )
        else:
            variances = np.nanvar(X, axis=0)
        if sparse.issparse(coefficients):
            coefficients = coefficients.toarray()
        return np.asarray(
            np.square(np.atleast_2d(coefficients)).sum(axis=0) * variances
        )
    if hasattr(model, "booster_"):  # LightGBM counts splits, which favours noise
        return np.asarray(model.booster_.feature_importance("gain"))
    return getattr(model, "feature_importances_", None)


def _permute(fits: EstimatorFits, fit: Fit, random: np.random.Generator) -> Array:
    """Shuffle rows that the model has not seen, if the training rows can spare some.

    A model that remembers its rows, as 1-NN does, knows them without any one feature.
    """
    if fits.problem.scoring in INFORMATION_CRITERIA:
        fits = EstimatorFits(scored_by_loss(fits.problem))
    rows = fit.train.take(random.permutation(len(fit.train)))
    if fits.problem.held is not fits.problem.rows:  # that metadata is for X_val
        rows = replace(rows, score_params={})
    losses = []
    with suppress(ValueError):  # too few rows for the model, or a level that is new
        for train, held in _folds(rows, classify=fits.problem.classes is not None):
            model = clone(fit.model).fit(train.X, train.y, **train.fit_params)
            losses.append(_losses(fits, model, held, fit.columns, random))
    if losses and np.isfinite(losses).all():
        return np.asarray(np.mean(losses, axis=0))
    return _losses(fits, fit.model, rows, fit.columns, random)


def _folds(rows: Rows, *, classify: bool) -> Iterator[tuple[Rows, Rows]]:
    """Deal shuffled rows into stratified folds, and yield as many as are needed."""
    strata = np.zeros(len(rows), dtype=np.intp)
    if classify and rows.truth is not None:
        strata = rows.truth
    if np.sort(np.bincount(strata))[-2:].min() < 2 * _N_FOLDS:  # of the largest two
        return
    fold = strata.argsort(kind="stable").argsort() % _N_FOLDS
    for k in range(min(_N_FOLDS, math.ceil(_N_FOLDS * _MOST_ROWS / len(rows)))):
        yield rows.take(np.flatnonzero(fold != k)), rows.take(np.flatnonzero(fold == k))


def _losses(
    fits: EstimatorFits,
    model: Estimator,
    rows: Rows,
    columns: ColumnMap,
    random: np.random.Generator,
) -> Array:
    """Return the score that is lost when each feature is shuffled."""
    rows = rows.take(np.arange(min(len(rows), _MOST_ROWS)))
    order, scores = random.permutation(len(rows)), []
    for feature in np.arange(len(columns))[:, None]:
        X = shuffle_columns(rows.X, columns.columns(feature), order)
        scores.append(fits.score_model(model, replace(rows, X=X)))
    return np.asarray(np.subtract(fits.score_model(model, rows), scores))
