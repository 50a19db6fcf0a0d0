"""The gain over the estimators that people use, weighted by how often they do."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.contest import Contest
from benchmarks.report import against, duration, times

SETS = "vehicle", "spambase"
COLUMNS = ["estimator", "share of uses", *SETS, "gain", "target", "notes"]
#: How many of 137 public uses of scikit-learn's and mlxtend's selectors had each kind
#: of estimator (model-labelled from code excerpts), and the one that stands for it.
USES = {
    "linear regression": (32, LinearRegression()),
    "random forest": (32, RandomForestClassifier(random_state=0)),
    "logistic regression": (22, LogisticRegression()),
    "k-NN": (15, KNeighborsClassifier()),
    "SVC": (9, SVC()),
    "one tree": (7, DecisionTreeClassifier(random_state=0)),
    "LDA, standing for ridge and naive Bayes": (5, LinearDiscriminantAnalysis()),
    "booster": (5, HistGradientBoostingClassifier(random_state=0)),
    "AdaBoost, standing for all others": (10, AdaBoostClassifier(random_state=0)),
}
#: These have no engine. Their whole searches would take many minutes on both sides.
_REFITTED = HistGradientBoostingClassifier, AdaBoostClassifier


def mix(data):
    """Yield a row for each estimator's gain, then one for their geometric mean."""
    counts, gains = [count for count, _ in USES.values()], []
    for label, (count, estimator) in USES.items():
        races = [_race(data, name, label, estimator) for name in SETS]
        gains.append(_geometric_mean([race.ratio for race in races]))
        cells = [f"{duration(r.peer_seconds)} to {duration(r.seconds)}" for r in races]
        note = "refitted; one step on six columns" * isinstance(estimator, _REFITTED)
        yield [label, f"{count / sum(counts):.0%}", *cells, times(gains[-1]), "", note]
    gain = _geometric_mean(gains, counts)
    note = "forward to 10 with five folds; peers are timed on a sample"
    note += "" if data.folder else "; generated stand-ins"
    yield ["the mix", "100%", *[""] * len(SETS), times(gain), against(50, gain), note]


def _race(data, name, label, estimator):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    contest = Contest.on(data, name, label, estimator, standardised=True, cv=folds)
    if isinstance(estimator, _REFITTED):
        contest.X = contest.X[:, :6]
        return contest.forward(1)
    return contest.forward(10)


def _geometric_mean(values, weights=None):
    return np.exp(np.average(np.log(values), weights=weights))
