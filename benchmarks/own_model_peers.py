"""The peers of the benchmark under the user's own model.

Each takes a `Trial`, and returns the positions of its columns for each of `SIZES`. A
category is one column: for a linear method, all its one-hot columns together.
"""

import numpy as np
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LassoCV, MultiTaskLassoCV, lars_path, lasso_path
from sklearn.preprocessing import label_binarize, scale

from benchmarks.own_model_tasks import SIZES


def _best(scores, count):
    return np.argsort(-np.nan_to_num(scores), kind="stable")[:count].tolist()


def _fronts(scores):
    return [_best(scores, size) for size in SIZES]


def _targets(trial):
    if not trial.classify:
        return scale(trial.y)
    return scale(label_binarize(trial.y, classes=np.unique(trial.y))).squeeze()


def _by_feature(coefficients, owners):
    return np.bincount(owners, np.square(np.atleast_2d(coefficients)).sum(axis=0))


def lasso(trial):
    """Take the members where the path first has enough, or else has the most."""
    (X, owners), y = trial.one_hot, _targets(trial)
    path = lars_path(X, y, method="lasso")[2] if y.ndim == 1 else lasso_path(X, y)[1]
    points = np.array(
        [_by_feature(point, owners) for point in np.moveaxis(path, -1, 0)]
    )
    counts = np.count_nonzero(points, axis=1)
    return [_best(points[np.minimum(counts, size).argmax()], size) for size in SIZES]


def lasso_cv(trial):
    """Return the one set of columns that ``LassoCV`` keeps, or else its first."""
    (X, owners), y = trial.one_hot, _targets(trial)
    model = LassoCV() if y.ndim == 1 else MultiTaskLassoCV(alphas=20, eps=1e-2)
    weights = _by_feature(model.fit(X, y).coef_, owners)
    return np.flatnonzero(weights).tolist() or lasso(trial)[0][:1]


def importance(trial, kind):
    """Rank by one fit's impurity or gain."""
    return _fronts(_weigh(trial, kind, np.arange(trial.X.shape[1])))


def rfe(trial, kind):
    """Follow ``RFE(step=0.1)``, which could not keep a category's columns together."""
    return _eliminate(trial, lambda left: _weigh(trial, kind, left))


def shap_elimination(trial):
    """Eliminate likewise, by LightGBM's mean absolute SHAP value on 500 rows."""

    def weigh(left):
        X = trial.codes[0][:, left]
        model = trial.bare_model("LightGBM").fit(X, trial.y)
        values = model.predict(X[:500], pred_contrib=True)
        return abs(values).reshape(-1, len(left) + 1).mean(axis=0)[:-1]

    return _eliminate(trial, weigh)


def mrmr(trial):
    """Ask mrmrs for enough one-hot columns to make up the features."""
    import mrmrs
    import polars

    X, owners = trial.one_hot
    varies = np.flatnonzero(X.any(axis=0))
    table, task = polars.DataFrame(X[:, varies]), ["regression", "classification"]
    count = min(len(varies), SIZES[-1] + len(owners) - trial.X.shape[1])
    chosen = mrmrs.mrmr(table, polars.Series(trial.y), count, task[trial.classify])
    order = owners[varies[[table.get_column_index(each.name) for each in chosen]]]
    return [list(dict.fromkeys(order.tolist()))[:size] for size in SIZES]


def f(trial):
    """Rank a category by the F of its best level."""
    X, owners = trial.one_hot
    scores = np.zeros(trial.X.shape[1])
    test = f_classif if trial.classify else f_regression
    np.fmax.at(scores, owners, test(X, trial.y)[0])
    return _fronts(scores)


def _weigh(trial, kind, left):
    model = trial.bare_model(kind)
    if kind != "linear":
        return model.fit(trial.codes[0][:, left], trial.y).feature_importances_
    X, owners = trial.one_hot
    used = np.isin(owners, left)
    return _by_feature(model.fit(X[:, used], trial.y).coef_, owners[used])[left]


def _eliminate(trial, weigh):
    """Drop a tenth of all the columns at a time, and stop at each of the sizes too."""
    width = trial.X.shape[1]
    left, chosen = np.arange(width), {}
    counts = {*range(width, SIZES[0], -max(width // 10, 1)), *SIZES} - {width}
    for count in sorted(counts, reverse=True):
        left = np.sort(left[_best(weigh(left), count)])
        chosen[count] = left.tolist()
    return [chosen[size] for size in SIZES]
