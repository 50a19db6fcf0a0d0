"""What the ``fixed`` columns can explain, as a basis to take off the target."""

from itertools import combinations, islice

import numpy as np
from scipy.linalg import orth
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeRegressor

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.types import Array

#: The curves share one term for every so many rows, and the products and the steps
#: may each have as many. On a tall table, memory sets the limit.
_ROWS_PER_TERM, _MOST_CELLS = 8, 2**23
_MOST_KNOTS, _MOST_STRATA, _LEAST_STRATUM = 30, 16, 10
#: Few numbers may be codes, as of sites, so each gets a term of its own.
_FEW_VALUES = 10
#: The joint effects on this many targets get a curve.
_JOINT = 2


def normal_scores(X: Array) -> Array:
    """Replace values with the normal quantiles of their ranks, and gaps with 0."""
    gaps = np.isnan(X)
    ranks = rankdata(np.where(gaps, np.inf, X), axis=0)
    return np.asarray(ndtri(np.where(gaps, 0.5, ranks / (1 + np.sum(~gaps, axis=0)))))


def model_covariates(
    Z: Array, categorical: Array, targets: Array, scale: Array, n_units: int
) -> tuple[Array, Array]:
    """Return an orthonormal basis of the rows times `scale`, and each row's stratum.

    A proxy of a covariate seems to add whatever the basis misses. So it has a curve in
    each covariate, one in their joint effect, products, and steps. The steps are the
    strata: the leaves of a tree, in which the targets have one mean and spread.
    """
    room = max(min(n_units // _ROWS_PER_TERM, _MOST_CELLS // len(Z)), 2)
    scores, cells = normal_scores(Z), np.zeros(len(Z), np.intp)
    for column in Z.T:
        cells = _codes(cells * len(Z) + _codes(column))
    if cells.max() < room:  # few enough to shuffle within each, which is exact
        return orth(scale * _indicators(cells)), cells
    affordable = min(n_units**0.5, room / Z.shape[1], _MOST_KNOTS)
    n_knots = int(max(affordable, n_units**0.2, 2))
    terms = [np.ones_like(scale)]
    for column, score, is_category in zip(Z.T, scores.T, categorical, strict=True):
        codes = _codes(column)
        if is_category or codes.max() < max(n_knots, _FEW_VALUES):
            _require_room(codes.max(), Z, n_units)
            terms.append(_indicators(codes)[:, 1:])
        else:
            gaps = np.isnan(column)
            terms += [_curves(column, n_knots), score[:, None], gaps[:, None]]
    _require_room(sum(term.any(axis=0).sum() for term in terms) - 1, Z, n_units)
    basis = orth(scale * np.hstack(terms))
    fitted = basis @ (basis.T @ (scale * targets)) / scale
    terms = []
    if Z.shape[1] > 1:
        pairs = islice(combinations(scores.T[..., None], 2), room)
        joint = fitted[:, :_JOINT].round(9)
        terms = [one * other for one, other in pairs]
        terms += [_curves(effect, n_knots) for effect in joint.T if np.ptp(effect)]
        scores = np.hstack([scores, joint])
    tree = DecisionTreeRegressor(
        max_leaf_nodes=min(room, _MOST_STRATA),
        min_samples_leaf=_LEAST_STRATUM * len(Z) // n_units,
        random_state=0,
    ).fit(scores, np.hstack([targets, np.abs(targets - fitted)]))
    strata = _codes(tree.apply(scores))
    terms.append(_indicators(strata))
    return orth(np.hstack([basis, scale * np.hstack(terms)])), strata


def _codes(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def _indicators(codes: Array) -> Array:
    return np.asarray(codes[:, None] == np.arange(codes.max() + 1))


def _curves(values: Array, n_knots: int) -> Array:
    """Return cubic splines whose knots are evenly spaced in the normal scores."""
    known = values[~np.isnan(values)]
    reach = ndtri(len(known) / (len(known) + 1))
    shares = [0, *ndtr(np.linspace(-reach, reach, n_knots)[1:-1]), 1]
    knots = np.unique(np.quantile(known, shares))[:, None]
    splines = SplineTransformer(knots=knots, include_bias=False)
    filled = np.nan_to_num(values, nan=known[0])
    return np.asarray(splines.fit_transform(filled[:, None]))


def _require_room(n_terms: int, Z: Array, n_units: int) -> None:
    most = min(n_units // 2, MEMORY_BUDGET // (8 * len(Z)))
    if n_terms > most:
        raise ValueError(
            f"Allowing for the fixed columns takes {n_terms} or more terms, but these "
            f"{n_units} independent rows or groups have room for {most}. Fix fewer "
            "columns, or merge their levels. Pass an id as groups, not in fixed."
        )
