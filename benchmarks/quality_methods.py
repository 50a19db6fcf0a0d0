"""The ways to choose columns that the quality benchmark compares."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import sdsel

SCORING = "balanced_accuracy"


@dataclass(frozen=True)
class Method:
    """`choose(X, y, seed)` returns the positions of the columns to keep."""

    name: str
    choose: Callable
    #: Whether it runs on only a quarter of the splits.
    slow: bool = False
    #: ``estimate(X, y, columns)`` gives its time, if `choose` takes a quicker route.
    estimate: Callable | None = None


def _fitting(make):
    return lambda X, y, seed: make(seed).fit(X, y).get_support(indices=True)


def _ours(name, cls, *, slow=False, **params):
    return Method(name, _fitting(lambda seed: cls(random_state=seed, **params)), slow)


def _forest(seed):
    return RandomForestClassifier(random_state=seed)


def _sklearn_forward(X, y, seed):
    """Follow SequentialFeatureSelector's folds and stopping rule with our engine.

    It keeps half of the features. On wide data that would take days, so there it
    stops once a step gains nothing, as with a small ``tol``.
    """
    half = {"n_features_to_select": X.shape[1] // 2}
    rule = half if X.shape[1] <= 60 else {"patience": 1}
    search = sdsel.ForwardSelector(KNeighborsClassifier(1), cv=5, **rule)
    return search.set_params(scoring=SCORING).fit(X, y).get_support(indices=True)


def _sklearn_forward_seconds(X, y, columns):
    """Time a few of its candidates, and multiply by their number."""
    n_steps = len(columns) + (X.shape[1] > 60)
    sizes = np.linspace(1, len(columns), 3).round().astype(int)
    start = time.process_time()
    for size in sizes:
        subset = X[:, columns[:size]]
        cross_val_score(KNeighborsClassifier(1), subset, y, scoring=SCORING)
    each = (time.process_time() - start) / len(sizes)
    return each * sum(X.shape[1] - step for step in range(n_steps))


def _boruta(X, y, seed):
    """Use the forest that its manual recommends, and keep the undecided columns."""
    from boruta import BorutaPy

    forest = RandomForestClassifier(max_depth=5, class_weight="balanced")
    boruta = BorutaPy(forest, n_estimators="auto", max_iter=25, random_state=seed)
    boruta.fit(X, y)
    return np.flatnonzero(boruta.support_ | boruta.support_weak_)


def _mrmr(X, y, seed):
    import mrmrs
    import polars

    table = polars.DataFrame(X)
    chosen = mrmrs.mrmr(table, polars.Series(y), 10, "classification")
    return np.array([table.get_column_index(feature.name) for feature in chosen])


def _relieff(X, y, seed):
    from fast_select import ReliefF

    return ReliefF(10, n_neighbors=10, backend="cpu", n_jobs=1).fit(X, y).top_features_


ALL = Method("all features", lambda X, y, seed: np.arange(X.shape[1]))
RANKING = _ours("RankingSelector", sdsel.RankingSelector)
FORWARD = _ours("ForwardSelector", sdsel.ForwardSelector)
SKLEARN_FORWARD = Method(
    "scikit-learn's forward search", _sklearn_forward, estimate=_sklearn_forward_seconds
)
#: The methods that decide how many features to keep.
ANY_SIZE = [
    ALL,
    RANKING,
    FORWARD,
    _ours("GeneticSelector", sdsel.GeneticSelector),
    _ours("TreeSelector", sdsel.TreeSelector),
    SKLEARN_FORWARD,
    Method("forest importance", _fitting(lambda seed: SelectFromModel(_forest(seed)))),
]
SLOW = [
    _ours("BackwardSelector", sdsel.BackwardSelector, slow=True),
    _ours("FloatingSelector", sdsel.FloatingSelector, slow=True),
    Method(
        "RFECV",
        _fitting(lambda seed: RFECV(_forest(seed), step=0.1, scoring=SCORING)),
        slow=True,
    ),
    Method("Boruta", _boruta, slow=True),
]
TEN = [
    _ours("RankingSelector, ten", sdsel.RankingSelector, n_features_to_select=10),
    _ours("ForwardSelector, ten", sdsel.ForwardSelector, n_features_to_select=10),
    _ours(
        "StabilitySelector, ten",
        sdsel.StabilitySelector,
        selector=sdsel.ForwardSelector(n_features_to_select=10),
    ),
    Method("SelectKBest, ten", _fitting(lambda seed: SelectKBest(k=10))),
    Method("mRMR (mrmrs), ten", _mrmr),
    Method("ReliefF (fast-select), ten", _relieff),
]
