"""How good each search's choice is, on rows that it never saw."""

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
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdsel

#: scikit-learn's search limits how much we can train on.
MOST_TRAINING_ROWS = 400
#: Splits of a set, and of one so small that a test row is worth several points.
REPEATS, REPEATS_IF_SMALL = 4, 10


def methods(n_features, seed):
    """Return the selectors to compare. Ours are at their defaults."""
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
    limits = {} if n_features <= 60 else {"tol": 1e-4}
    return {
        "all features": sdsel.ManualSelector(),
        **{name: cls and cls(random_state=seed) for name, cls in searches.items()},
        "scikit-learn forward": SequentialFeatureSelector(
            KNeighborsClassifier(1), scoring="balanced_accuracy", **limits
        ),
        "SelectKBest": SelectKBest(k=min(10, n_features)),
        "forest importance": SelectFromModel(RandomForestClassifier(random_state=seed)),
    }


def _trial(data, name, seed, method):
    """Return a method's error and chosen columns on one split, if it can run."""
    X, y = data.load(name)
    selector = methods(X.shape[1], seed)[method]
    if selector is None:
        return None
    size = len(y) * 3 // 4
    size = size if name == "madelon" else min(size, MOST_TRAINING_ROWS)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=size, stratify=y, random_state=seed
    )
    model = make_pipeline(StandardScaler(), selector, KNeighborsClassifier(1))
    error = 1 - balanced_accuracy_score(y_test, model.fit(X, y).predict(X_test))
    return 100 * error, selector.get_support(indices=True)


def _trials(data, name, method):
    small = len(data.load(name)[1]) < MOST_TRAINING_ROWS
    seeds = range(REPEATS_IF_SMALL if small else REPEATS)
    trials = Parallel(-1)(delayed(_trial)(data, name, seed, method) for seed in seeds)
    return [trial for trial in trials if trial]


def _cell(trials):
    if not trials:
        return ""
    errors, subsets = zip(*trials, strict=True)
    size = np.mean([len(subset) for subset in subsets])
    return f"{np.mean(errors):.1f} ± {np.std(errors, ddof=1):.1f} ({size:.0f})"


def _mean(sets):
    if not all(sets):
        return ""
    return f"{np.mean([np.mean([error for error, _ in each]) for each in sets]):.1f}"


def _madelon(data, results):
    """Count the relevant columns, which are the 20 that correlate with another."""
    correlations = np.corrcoef(data.load("madelon")[0].T)
    relevant = (abs(correlations) > 0.5).sum(axis=0) > 1
    for method, sets in results.items():
        if trials := sets["madelon"]:
            count = np.mean([relevant[subset].sum() for _, subset in trials])
            yield [method, _cell(trials), f"{count:.1f}"]


def quality(data):
    """Yield tables as (name, columns, rows)."""
    names, labels = data.names(), list(methods(1, 0))
    results = {
        method: {name: _trials(data, name, method) for name in names}
        for method in labels
    }
    peers = ["all features", "forward", *labels[-3:]]
    for title, chosen in ("quality_searches", labels[:-3]), ("quality_peers", peers):
        rows = [[name, *(_cell(results[m][name]) for m in chosen)] for name in names]
        means = [_mean(results[method].values()) for method in chosen]
        yield title, ["data", *chosen], [*rows, ["mean", *means]]
    if "madelon" in names:
        columns = ["method", "error (features)", "of them relevant"]
        yield "quality_madelon", columns, list(_madelon(data, results))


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
