"""Estimators that are refitted for each candidate, and shortlists for them."""

from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from mlxtend.feature_selection import SequentialFeatureSelector as MlxtendSelector
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split

import sdsel
from benchmarks.contest import Contest
from benchmarks.timing import Row, in_new_process, measure, measure_ours, timed

#: The clock runs from before the selector's library is imported.
_COLD = """
import pickle, sys, time
import sklearn.ensemble, sklearn.feature_selection
X, y = pickle.load(sys.stdin.buffer)
start = time.perf_counter()
pickle.load(sys.stdin.buffer).fit(X, y)
print(time.perf_counter() - start)
"""
_OUTER_SPLITS = 3


def refit(data):
    """Refitted searches: warm, from a cold start, and with a threaded booster."""
    on = partial(Contest.on, data, engine="refit")
    cheap = on("sonar", "logistic regression", LogisticRegression())
    costly = on("tall", "random forest", RandomForestClassifier(20, random_state=0))
    threaded = on("tall", "LightGBM", LGBMClassifier(n_estimators=30, verbose=-1))
    yield _in_full(cheap, 20, 2)
    yield (row := _in_full(costly, 4, 1))
    run = costly.ours(sdsel.ForwardSelector, n_features_to_select=4)
    one_job, _ = measure(partial(run, 1))
    yield Row(row.work, "sdsel, 1 job", one_job, row.seconds, 1.7, "2 jobs")
    yield _in_full(threaded, 3, 1)
    yield _cold(cheap, 5)
    yield _cold(costly, 3)


def _in_full(contest, size, target):
    """Run the peers to the end, as the margin is within a sample's error."""
    ours = measure_ours(contest.ours(sdsel.ForwardSelector, n_features_to_select=size))
    peers = contest.stepwise_peers("forward", size)
    return contest.race_in_full(f"forward to {size}", ours, target, peers)


def _cold(contest, size):
    def seconds(cls, **params):
        selector = cls(contest.estimator, **contest.shared, **params)
        return in_new_process(_COLD, (contest.X, contest.y), selector)[0]

    wanted = {"n_features_to_select": size}
    peers = {
        "scikit-learn, 1 job": seconds(SequentialFeatureSelector, **wanted),
        "mlxtend, 2 jobs": seconds(MlxtendSelector, k_features=size, n_jobs=2),
    }
    ours = seconds(sdsel.ForwardSelector, n_jobs=2, **wanted, **contest.settings)
    peer = min(peers, key=peers.get)
    work = f"{contest.title}, forward to {size}, in a new process"
    return Row(work, peer, peers[peer], ours, 1, "2 jobs; with the import")


def shortlist(data):
    """Eight candidates a step for a booster, against our own full search."""
    X, y = data.load("spambase")
    trials = [_shortlist_trial(X, y, seed) for seed in range(_OUTER_SPLITS)]
    (full, full_error), (short, short_error) = np.mean(trials, axis=0)
    work = f"HistGradientBoostingClassifier on {data.title('spambase')}, forward to 10"
    note = (
        f"shortlist=8, 2 jobs; errs {short_error:.1%} on unseen rows against "
        f"{full_error:.1%}; means of {_OUTER_SPLITS} splits"
    )
    yield Row(work, "sdsel's full search, 2 jobs", full, short, 5, note)


def _shortlist_trial(X, y, seed):
    """Return the seconds and the test error, without a shortlist and with one."""
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=seed)
    booster = HistGradientBoostingClassifier(random_state=seed)
    contest, results = Contest("", booster, X, y), []
    for size in (None, 8):
        run = contest.ours(
            sdsel.ForwardSelector,
            n_features_to_select=10,
            shortlist=size,
            random_state=0,
        )
        seconds, selector = timed(partial(run, 2))
        model = clone(booster).fit(selector.transform(X), y)
        predicted = model.predict(selector.transform(X_test))
        results.append((seconds, 1 - balanced_accuracy_score(y_test, predicted)))
    return results
