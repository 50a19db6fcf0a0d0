"""The gain over the estimators that people use, weighted by how often they do."""

import numpy as np
from scipy.stats import gmean
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.contest import Contest
from benchmarks.report import against, duration, times

#: The first three have up to four classes, and the others 6, 11 and 26.
SETS = "vehicle", "spambase", "cells", "satellite", "vowel", "letter"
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
#: Larger sets are sampled down to so many rows, with an engine and without.
_MOST_ROWS, _MOST_REFITTED_ROWS = 2000, 500


def mix(data):
    """Yield a row for each estimator's gains, then one for their geometric means."""
    counts, gains = [count for count, _ in USES.values()], []
    for label, (count, estimator) in USES.items():
        races = [_race(*data.load(name), estimator) for name in SETS]
        gains.append([race.ratio for race in races])
        cells = [f"{times(race.ratio)} ({duration(race.seconds)})" for race in races]
        share, gain = f"{count / sum(counts):.0%}", times(gmean(gains[-1]))
        if isinstance(estimator, _REFITTED):
            note = f"refitted; one step on 4 columns and {_MOST_REFITTED_ROWS} rows"
            yield [label, share, *cells, gain, "", note]
        else:
            yield [label, share, *cells, gain, against(25, min(gains[-1])), ""]
    by_set = gmean(gains, weights=np.c_[counts])
    gain = gmean(by_set)
    note = f"at most {_MOST_ROWS} rows of each set; our time is in brackets"
    note += "" if data.folder else "; generated stand-ins"
    yield ["the mix", "100%", *map(times, by_set), times(gain), against(50, gain), note]


def _race(X, y, estimator):
    """Race a forward search to ten columns, or to all but one, with five folds."""
    n_rows, size = _MOST_ROWS, min(10, X.shape[1] - 1)
    if isinstance(estimator, _REFITTED):
        X, n_rows, size = X[:, :4], _MOST_REFITTED_ROWS, 1
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:n_rows])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return Contest("", estimator, scale(X[rows]), y[rows], cv=folds).forward(size)
