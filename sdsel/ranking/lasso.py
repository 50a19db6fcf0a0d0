"""Ranking by the lasso: its path picks a pool of columns, and least squares orders it.

The order of entry alone would do worse. The lasso shrinks its members, so what they
leave unexplained lets in their near copies before columns that add more.
"""

import numpy as np
from sklearn import config_context
from sklearn.linear_model import lasso_path

from sdsel.core.scheduler import Scheduler
from sdsel.core.types import Array
from sdsel.ranking.order import best_first
from sdsel.ranking.sample import Sample, as_targets, effective_weights, standardise

#: The path runs on the products of this many columns, the most correlated with `y`.
_MOST_ROWS, _MOST_COLUMNS = 20_000, 300
#: The path's first members that make the pool, and the columns that are ordered one
#: by one. The rest go by what they would add to those.
_POOL, _DEPTH = 40, 60
#: The penalties, as shares of the least that keeps every column out.
_PENALTIES = np.geomspace(0.8, 1e-2, 12)
#: Cells are clipped at this many standard deviations, so that outliers rule nothing.
_CLIP = 3.0
#: The ridge is this share of the likeliest one, and weighs at least this many rows.
_RIDGE, _LEAST_RIDGE = 0.3, 0.3
#: With more columns than rows, chance fits well, so it grows up to this many times.
_WIDE = 10


def rank_by_lasso(sample: Sample, scheduler: Scheduler) -> Array:
    """Order the columns by what each adds to a linear model of those before it."""
    sample = sample.draw(_MOST_ROWS)
    root = np.sqrt(sample.shares())[:, None]
    X = root * sample.beyond_fixed(standardise(sample.X).clip(-_CLIP, _CLIP))
    X[:, sample.fixed] = 0
    y = root * sample.beyond_fixed(as_targets(sample.y))
    products = X.T @ y
    strengths = np.where(X.any(axis=0), np.square(products).sum(axis=1), np.nan)
    order = best_first(strengths)
    kept = np.sort(order[: min(np.count_nonzero(strengths > 0), _MOST_COLUMNS)])
    if len(kept) > 1:
        X, products = X.take(kept, axis=1), products[kept]
        gram, n_rows = X.T @ X, effective_weights(sample.weights, len(X)).sum()
        ridge = _RIDGE * _likeliest_ridge(gram, products, y, n_rows)
        ridge *= np.clip(len(order) / n_rows, 1, _WIDE)
        gram.flat[:: len(gram) + 1] += max(ridge, _LEAST_RIDGE / n_rows)
        scheduler.budget.check()
        pool = first_members(X, y, gram, products)
        order[: len(kept)] = kept[add_greedily(gram, products, pool)]
    return order


def first_members(X: Array, y: Array, gram: Array, products: Array) -> Array:
    """Follow each target's path until there is a pool, and return its columns."""
    coefficients = np.zeros((y.shape[1], len(gram)))
    entered = np.zeros(len(gram), dtype=bool)
    settings = {
        "precompute": gram,
        "tol": 1e-3,
        "max_iter": 10**6,
        "check_input": False,
    }
    with config_context(skip_parameter_validation=True):
        for penalty in _PENALTIES * abs(products).max() / len(X):
            for target, product, own in zip(y.T, products.T, coefficients, strict=True):
                own[:] = lasso_path(
                    X,
                    target.copy(),
                    alphas=[penalty],
                    Xy=product.copy(),
                    coef_init=own,
                    **settings,
                )[1].ravel()
            entered |= coefficients.any(axis=0)
            if entered.sum() >= min(_POOL, len(gram)):
                break
    return np.flatnonzero(entered)


def _likeliest_ridge(gram: Array, products: Array, y: Array, n_rows: float) -> float:
    """Return the penalty under which ridge regression has most marginal likelihood."""
    variances, axes = np.linalg.eigh(gram)
    squares = np.square(axes.T @ products).sum(axis=1) / np.vdot(y, y)
    ridges = np.geomspace(1e-6, 10, 29)[:, None]
    left = np.maximum(1 - (squares / (variances + ridges)).sum(axis=1), 1e-12)
    losses = n_rows * np.log(left) + np.log1p(variances.clip(0) / ridges).sum(axis=1)
    return float(ridges[losses.argmin(), 0])


def add_greedily(gram: Array, products: Array, pool: Array) -> Array:
    """Order columns by forward selection, those of the pool first.

    This is a Cholesky factorisation, which pivots on the fall in squared error.
    """
    factor = np.empty((min(_DEPTH, len(gram)), len(gram)))
    variances, products = gram.diagonal().copy(), products.copy()
    # A bonus beyond any gain puts the pool first, and what is taken out of reach.
    bonus = np.isin(np.arange(len(gram)), pool) * 2.0 * products.shape[1]
    taken = []
    for step in range(len(factor)):
        gains = bonus + np.vecdot(products, products) / variances
        taken.append(best := gains.argmax())
        spread = np.sqrt(variances[best])
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / spread
        products -= factor[step, :, None] * (products[best] / spread)
        variances -= factor[step] ** 2
        bonus[best], variances[best] = -np.inf, np.inf
    return np.append(taken, best_first(gains)[1 : 1 + len(gram) - len(taken)])
