"""Logistic regression, support vector machines and forests, on standardised columns."""

from importlib.util import find_spec

from sklearn.ensemble import (
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import sdsel
from benchmarks.contest import Contest, cross_validate
from benchmarks.report import skip
from benchmarks.timing import measure_ours

#: Each set's final size and target for a forward search.
LOGISTIC = {
    "sonar": (20, 300),
    "madelon": (10, 150),
    "spambase": (20, 60),
    "satellite": (10, 60),
}
SVM = {"sonar": (20, 150), "spambase": (8, 30), "madelon": (3, 30), "vehicle": (10, 30)}
FOREST = {
    "sonar": (10, 150),
    "vehicle": (10, 50),
    "spambase": (10, 20),
    "satellite": (8, 20),
    "madelon": (6, 20),
}


def _both_ways(data, label, estimator, sets):
    for name, (size, target) in sets.items():
        contest = Contest.on(data, name, label, estimator, standardised=True)
        yield contest.forward(size, target)
        n_steps = 5 if len(contest.X) < 1000 else 1
        yield contest.backward(contest.X.shape[1] - n_steps, target / 2)


def logistic(data):
    """Logistic regression."""
    return _both_ways(data, "logistic regression", LogisticRegression(), LOGISTIC)


def svm(data):
    """Support vector machines with the RBF kernel."""
    return _both_ways(data, "SVC", SVC(), SVM)


def forest(data):
    """Random forests."""
    estimator = RandomForestClassifier(random_state=0)
    return _both_ways(data, "random forest", estimator, FOREST)


def other_trees(data):
    """Regression forests, extra trees and single trees."""
    for label, cls in [
        ("regression forest", RandomForestRegressor),
        ("extra trees", ExtraTreesClassifier),
        ("one tree", DecisionTreeClassifier),
    ]:
        for name in ("sonar", "vehicle", "spambase"):
            size, target = FOREST[name]
            estimator = cls(random_state=0)
            contest = Contest.on(data, name, label, estimator, standardised=True)
            yield contest.forward(size, target / 2)


def intelex(data):
    """Random forests, against mlxtend's search with scikit-learn-intelex's forest."""
    if not find_spec("sklearnex"):
        return skip("intelex", "scikit-learn-intelex is not installed")
    from sklearnex.ensemble import RandomForestClassifier as IntelForest

    estimator = RandomForestClassifier(random_state=0)
    for name, (size, _) in FOREST.items():
        contest = Contest.on(data, name, "random forest", estimator, standardised=True)
        run = contest.ours(sdsel.ForwardSelector, n_features_to_select=size)
        ours, rows = measure_ours(run), []
        # Its own threads suit one job, and would get in each other's way with two.
        for n_threads in (1, 2):
            peer = IntelForest(n_jobs=n_threads, random_state=0)
            score = contest.scorer(cross_validate, peer)
            label = f"intelex with n_jobs={n_threads}"
            work = f"forward to {size}"
            rows.append(contest.race_sample(work, ours, 3, label, score, step=None))
        yield min(rows, key=lambda row: row.peer_seconds)
