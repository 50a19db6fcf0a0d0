"""Data, and naive references that share no code with the package."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedShuffleSplit

import sdsel

# Some tests take only the first few, so add a search at the end.
SEARCHES = [
    sdsel.IndividualSelector,
    sdsel.RandomSelector,
    sdsel.ForwardSelector,
    sdsel.BackwardSelector,
    sdsel.FloatingSelector,
    sdsel.SequentialFloatingSelector,
    sdsel.ExhaustiveSelector,
    sdsel.GeneticSelector,
]
ESTIMATORS = [
    *SEARCHES,
    sdsel.RankingSelector,
    sdsel.RelevanceSelector,
    sdsel.StabilitySelector,
    sdsel.TreeSelector,
    sdsel.ManualSelector,
    sdsel.PCA,
    sdsel.PCACV,
    sdsel.LDA,
    sdsel.PolynomialExpansion,
]


def make(cls, *args, **params):
    """Build an estimator with a seed and few resamples, if it takes those."""
    estimator = cls(*args, **params)
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=0)
    if "n_resamples" in estimator.get_params().keys() - params.keys():
        estimator.set_params(n_resamples=3)
    return estimator


def quick(cls, *args, **params):
    """Build a search that scores few subsets, and covers every size."""
    small = {
        "n_subsets": 12,
        "population_size": 6,
        "n_generations": 2,
        "n_features_to_select": "best",
    }
    known = cls().get_params()
    return make(cls, *args, **{k: v for k, v in small.items() if k in known} | params)


def toy(n_columns=4, n_rows=40, seed=0):
    """Two alternating classes, which only column 2 tells apart."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    y = np.arange(n_rows) % 2
    X[:, 2] += 4 * y
    return X, y


def awkward(kind, n_rows, n_columns, n_classes, seed):
    """Weakly separated classes with one kind of difficulty."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    if kind == "imbalanced":
        y[max(8 * n_classes, n_rows // 4) :] = 0
    X = random.normal(size=(n_rows, n_columns))
    X += 0.7 * random.normal(size=(n_classes, n_columns))[y]
    if kind == "tied":
        X = X.round()
    elif kind == "binary":
        X = (X > 0.5) * 1.0
    elif kind == "mostly zero":
        X *= random.random(X.shape) < 0.15
    elif kind == "duplicate rows":
        X = X[random.integers(n_rows // 4, size=n_rows)]
    elif kind == "shifted":
        X = (4 * X).round() + 1.7e9
    elif kind == "offset":
        X += 1e3
    elif kind == "wild scales":
        X *= 10.0 ** random.integers(-9, 10, n_columns)
    elif kind == "badly scaled":
        X *= 10.0 ** random.integers(-3, 5, n_columns)
    elif kind == "outliers":
        X[random.integers(n_rows, size=3), random.integers(n_columns, size=3)] = 1e12
    elif kind == "collinear":
        X[:, -1] = X[:, 0] + X[:, 1]
        X[:, -2] = X[:, 0] + 1e-3 * X[:, -2]
    return X, y


def splits_of(X, y, count=2):
    splitter = StratifiedShuffleSplit(count, test_size=0.3, random_state=0)
    return list(splitter.split(X, y))


def vote_shares(X, y, split, subset, k=1):
    """Each validation row's share of the votes per class, under the tie rule."""
    train, validation = split
    known, classes = X[np.ix_(train, subset)], np.unique(y)
    shares = []
    for row in X[np.ix_(validation, subset)]:
        distances = ((known - row) ** 2).sum(axis=1)
        kth = np.sort(distances)[k - 1]
        tied = abs(distances - kth) <= 1e-10 * kth
        nearer = (distances < kth) & ~tied
        votes = nearer * tied.sum() + tied * (k - nearer.sum())
        shares.append([votes[y[train] == c].sum() / (k * tied.sum()) for c in classes])
    return np.array(shares)


def neighbor_credit(X, y, split, subset, k=1):
    """How right each validation row is."""
    shares = vote_shares(X, y, split, subset, k)
    if k > 1:
        shares = np.eye(shares.shape[1])[shares.argmax(axis=1)]
    codes = np.unique(y, return_inverse=True)[1]
    return shares[np.arange(len(shares)), codes[split[1]]]


def balanced(credit, y):
    return np.mean([credit[y == c].mean() for c in np.unique(y)])


def neighbor_score(X, y, splits, subset, k=1):
    return np.mean(
        [balanced(neighbor_credit(X, y, s, subset, k), y[s[1]]) for s in splits]
    )


def default_score(X, y, splits, subset):
    """1-NN on the columns over their deviations in each split's training rows."""
    scores = [neighbor_score(X / X[s[0]].std(axis=0), y, [s], subset) for s in splits]
    return np.mean(scores)


def refit_score(estimator, X, y, splits, subset, scoring):
    """A plain loop of fit and score, NaN if it fails."""
    X, scorer = X[:, list(subset)], get_scorer(scoring)
    try:
        return np.mean(
            [scorer(clone(estimator).fit(X[a], y[a]), X[b], y[b]) for a, b in splits]
        )
    except (ValueError, IndexError):
        return np.nan


def evaluations(selector, most=None):
    """The (subset, score) pairs that a selector recorded, or an even sample."""
    table = selector.get_evaluations()
    pairs = list(zip(table["subset"], table["score"], strict=True))
    return pairs if most is None else pairs[:: len(pairs) // most + 1]


def scripted(score, n_columns):
    """Return data and a criterion that gives ``score(frozenset(columns))``."""
    X = np.arange(n_columns) + np.array([[0.0], [0.5], [0.25], [0.75]])

    def criterion(X_subset, y):
        return score(frozenset(X_subset[0].astype(int).tolist()))

    return X, np.array([0, 1, 0, 1]), criterion


def subclassed(estimator):
    """The same estimator in a class that no fast engine takes."""
    return type("Custom", (type(estimator),), {})(**estimator.get_params())


def letters(n_rows=240, seed=0):
    """Standard-normal columns a to e, with the class decided by b + d > 0."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    return pd.DataFrame(X, columns=list("abcde")), (X[:, 1] + X[:, 3] > 0) * 1


def customers(n_rows=300, seed=0):
    """A mixed table with gaps, in which only contract and tenure tell who leaves."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "region": random.choice(["north", "south", "east", "west"], n_rows),
            "tenure": random.uniform(0, 72, n_rows),
            "paperless": random.random(n_rows) < 0.5,
            "contract": random.choice(["month", "year", "two years"], n_rows),
            "income": random.lognormal(10, 0.5, n_rows),
        }
    )
    leaves = X["tenure"] < np.where(X["contract"] == "month", 55, 15)
    X.loc[random.random(n_rows) < 0.1, "income"] = np.nan
    X.loc[random.random(n_rows) < 0.05, "region"] = np.nan
    return X, np.where(leaves, "yes", "no")


def chosen(selector):
    return selector.get_feature_names_out().tolist()
