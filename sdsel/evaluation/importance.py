"""How much an estimator relies on each feature, from one fit."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from sdsel.core.tables import as_numbers, shuffle_columns
from sdsel.core.types import Array
from sdsel.engines.fitting import EstimatorFits, Fit
from sdsel.engines.information import INFORMATION_CRITERIA, scored_by_loss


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


#: Shuffling this many rows rates a feature well enough.
_MOST_ROWS = 2000


def _permute(fits: EstimatorFits, fit: Fit, random: np.random.Generator) -> Array:
    if fits.problem.scoring in INFORMATION_CRITERIA:
        fits = EstimatorFits(scored_by_loss(fits.problem))
    rows = fit.train.take(random.permutation(len(fit.train))[:_MOST_ROWS])
    order, losses = random.permutation(len(rows)), []
    if fits.problem.held is not fits.problem.rows:  # that metadata is for X_val
        rows = replace(rows, score_params={})
    for feature in np.arange(len(fit.columns))[:, None]:
        X = shuffle_columns(rows.X, fit.columns.columns(feature), order)
        losses.append(-fits.score_model(fit.model, replace(rows, X=X)))
    return np.asarray(np.add(fits.score_model(fit.model, rows), losses))
