"""``RelevanceSelector``: its false share, its power and its time, beside its peers."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif, f_regression

import sdsel
from benchmarks.relevance_designs import HARD, USUAL, beside_shuffled
from benchmarks.timing import Row, measure, timed

FDR = 0.1
SHARE_COLUMNS = [
    "design",
    "draws",
    "false share",
    "found",
    "F test: false share",
    "F test: found",
]
POWER_COLUMNS = ["design", "real", "sdsel", "F test", "Boruta", "ipss"]


def ours(study, seed):
    """Return the columns that ``RelevanceSelector`` finds."""
    selector = sdsel.RelevanceSelector(fdr=FDR, fixed=study.fixed, random_state=seed)
    selector.fit(study.X, study.y, groups=study.groups)
    return np.setdiff1d(selector.selected_, study.fixed or [])


def f_test(study, seed):
    """Test codes for categories, with the mean in gaps, blind to any structure."""
    X = pd.DataFrame(study.X).drop(columns=study.fixed or []).astype(float)
    test = f_regression if study.y.dtype.kind == "f" else f_classif
    p_values = np.nan_to_num(test(X.fillna(X.mean()).fillna(0), study.y)[1], nan=1)
    return np.flatnonzero(false_discovery_control(p_values) <= FDR)


def boruta(study, seed):
    """Return the columns that Boruta confirms, with the forest that it recommends."""
    from boruta import BorutaPy

    forest = RandomForestClassifier(max_depth=5, class_weight="balanced")
    selector = BorutaPy(forest, n_estimators=200, max_iter=30, random_state=seed)
    return np.flatnonzero(selector.fit(study.X, study.y).support_)


def ipss(study, seed):
    """Return the columns that ipss finds with its default booster."""
    from ipss import ipss

    found = ipss(study.X, study.y, target_fdr=FDR)["selected_features"]
    return np.array(found, dtype=int)


def _draw(design, seed):
    return design(np.random.default_rng(seed))


def _usual(data):
    name = f"600 rows of {data.title('spambase')}, and three shuffled copies"
    X, y = data.load("spambase")
    return USUAL | {name: partial(beside_shuffled, X=X, y=y)}


def _count(method, design, n_draws):
    """Return the numbers of real and of false columns found in each draw."""
    counts = []
    for seed in range(n_draws):
        found = method(study := _draw(design, seed), seed)
        counts.append([np.sum(found < study.n_real), np.sum(found >= study.n_real)])
    return np.transpose(counts)


def false_shares(data):
    """Yield the mean false share, its standard error, and the real columns found."""
    for designs, n_draws in (HARD, 300), (_usual(data), 100):
        for name, design in designs.items():
            cells = [name, str(n_draws)]
            for method in ours, f_test:
                real, false = _count(method, design, n_draws)
                shares = 100 * false / np.maximum(real + false, 1)
                error = shares.std(ddof=1) / np.sqrt(n_draws)
                cells.append(f"{shares.mean():.1f}% ± {error:.1f}")
                cells.append(f"{real.mean():.1f} of {_draw(design, 0).n_real}")
            yield cells


def power(data):
    """Yield the real / false columns that each method finds in the same eight draws."""
    for name, design in _usual(data).items():
        means = [
            _count(f, design, 8).mean(axis=1) for f in (ours, f_test, boruta, ipss)
        ]
        cells = [f"{real:.1f} / {false:.1f}" for real, false in means]
        yield [name, str(_draw(design, 0).n_real), *cells]


def relevance(data):
    """Race against Boruta, with one job each."""
    for name, design in _usual(data).items():
        study = _draw(design, 0)
        seconds = measure(partial(ours, study, 0))[0]
        slow, other = (timed(partial(f, study, 0))[0] for f in (boruta, ipss))
        note = f"ipss: {other:.1f} s"
        yield Row(name, "Boruta, 1 job", slow, seconds, 10, note)
