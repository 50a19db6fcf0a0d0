"""How good each search's choice is, on rows that it never saw."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import (
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
)
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.preprocessing import StandardScaler

import sdsel

REPEATS = 2
#: scikit-learn's search limits how much we can train on.
MOST_TRAINING_ROWS = {"madelon": 2000}
#: The columns of madelon that correlate above 0.5 with another, counted from 1.
RELEVANT = np.array(
    [
        29,
        49,
        65,
        106,
        129,
        154,
        242,
        282,
        319,
        337,
        339,
        379,
        434,
        443,
        452,
        454,
        456,
        473,
        476,
        494,
    ]
)


def methods(n_features, seed):
    """Return the selectors to compare, at their defaults unless the data is wide."""
    searches = {
        "individual": sdsel.IndividualSelector,
        "random": sdsel.RandomSelector,
        "forward": sdsel.ForwardSelector,
        "backward": sdsel.BackwardSelector,
        "floating": sdsel.FloatingSelector,
        "SFFS": sdsel.SequentialFloatingSelector,
        "genetic": sdsel.GeneticSelector,
        "exhaustive": sdsel.ExhaustiveSelector if n_features <= 10 else None,
        "tree": sdsel.TreeSelector,
    }
    # scikit-learn's default, half of the features, would take days on the wide sets.
    limits = {} if n_features <= 60 else {"tol": 1e-4, "cv": 3}
    if limits:
        searches["floating"] = partial(sdsel.FloatingSelector, max_sweeps=2)
        searches["SFFS"] = partial(sdsel.SequentialFloatingSelector, patience=20)
    return {
        "all features": sdsel.ManualSelector(),
        **{name: cls and cls(random_state=seed) for name, cls in searches.items()},
        "scikit-learn forward": SequentialFeatureSelector(
            KNeighborsClassifier(1), scoring="balanced_accuracy", **limits
        ),
        "SelectKBest": SelectKBest(k=min(10, n_features)),
        "forest importance": SelectFromModel(RandomForestClassifier(random_state=seed)),
    }


def _repeat(data, name, seed):
    """Return each method's error and chosen columns on one split."""
    X, y = data.load(name)
    size = min(len(y) * 3 // 4, MOST_TRAINING_ROWS.get(name, 400))
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=size, stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X)
    X, X_test, results = scaler.transform(X), scaler.transform(X_test), {}
    for method, selector in methods(X.shape[1], seed).items():
        if selector is not None:
            kept = selector.fit(X, y).get_support(indices=True)
            predicted = (
                KNeighborsClassifier(1).fit(X[:, kept], y).predict(X_test[:, kept])
            )
            results[method] = (
                100 * (1 - balanced_accuracy_score(y_test, predicted)),
                kept,
            )
    return results


def _cell(repeats, method):
    if method not in repeats[0]:
        return ""
    errors, subsets = zip(*(results[method] for results in repeats), strict=True)
    size = np.mean([len(subset) for subset in subsets])
    return f"{np.mean(errors):.1f} ± {np.std(errors, ddof=1):.1f} ({size:.0f})"


def _relevant(repeats, method):
    counts = [np.isin(results[method][1] + 1, RELEVANT).sum() for results in repeats]
    return f"{np.mean(counts):.1f}"


def quality(data):
    """Yield tables as (name, columns, rows)."""
    names, labels = data.names(), list(methods(1, 0))
    tasks = (
        delayed(_repeat)(data, name, seed) for name in names for seed in range(REPEATS)
    )
    flat = Parallel(-1, batch_size=1)(tasks)
    results = {
        name: flat[i * REPEATS : (i + 1) * REPEATS] for i, name in enumerate(names)
    }
    peers = ["all features", "forward", *labels[-3:]]
    for title, chosen in ("quality_searches", labels[:-3]), ("quality_peers", peers):
        rows = [[name, *map(partial(_cell, results[name]), chosen)] for name in names]
        means = [
            f"{np.mean([r[method][0] for r in flat]):.1f}"
            if all(method in r for r in flat)
            else ""
            for method in chosen
        ]
        yield title, ["data", *chosen], [*rows, ["mean", *means]]
    if "madelon" in results:
        repeats = results["madelon"]
        rows = [
            [
                method,
                _cell(repeats, method),
                _relevant(repeats, method),
            ]
            for method in repeats[0]
        ]
        yield (
            "quality_madelon",
            ["method", "error (features)", "of them relevant"],
            rows,
        )


def known_answers(data):
    """Check LDA against the vowel errors in The Elements of Statistical Learning."""
    frame = data.frame("vowel")
    train, y = frame.pop("split") == "train", frame.pop("class")
    X = frame.drop(columns="speaker")
    for size, rows, label, published in [
        (10, train, "training", 167),
        (10, ~train, "test", 257),
        (2, ~train, "test", 227),
    ]:
        lda = sdsel.LDA(size).fit(X[train], y[train])
        model = NearestCentroid().fit(lda.transform(X[train]), y[train])
        errors = np.sum(model.predict(lda.transform(X[rows])) != y[rows])
        if errors != published:
            raise AssertionError(
                f"{errors} {label} errors in {size} dimensions, not {published}."
            )
        yield [
            f"vowel, {label} errors in {size} dimensions",
            str(errors),
            str(published),
        ]
