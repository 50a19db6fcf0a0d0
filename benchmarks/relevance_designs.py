"""Generated studies in which it is known which columns bear on the target.

Each design is a function of a random generator, and returns a `Study`.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Study(NamedTuple):
    """One draw of a design. The first `n_real` columns are the real ones."""

    X: Any
    y: Any
    n_real: int
    groups: Any = None
    fixed: Any = None


def shifts(random, sizes=(), shape=(100, 60), noise=None, shares=(0.5, 0.5)):
    """Shift the first columns in the last class."""
    X = (noise or random.normal)(size=shape)
    y = np.searchsorted(np.cumsum(shares), (np.arange(len(X)) + 0.5) / len(X))
    X[:, : len(sizes)] += np.outer(y == y.max(), sizes)
    return Study(X, y, len(sizes))


def blocks(random, shape=(100, 60), n_real=10, correlation=0.8):
    """Correlate the columns in tens. The class follows what the first tens share."""
    shared = random.normal(size=(shape[0], shape[1] // 10))
    X = np.sqrt(correlation) * shared.repeat(10, axis=1)
    X += np.sqrt(1 - correlation) * random.normal(size=shape)
    signal = 0.7 * shared[:, : n_real // 10].sum(axis=1)
    return Study(X, (random.random(len(X)) < expit(signal)) * 1, n_real)


def curves(random):
    """Mix straight effects with a product, squares and flags."""
    X = random.normal(size=(1000, 200))
    flags = np.r_[8, 9, 150:200]
    X[:, flags] = X[:, flags] > 0.5
    signal = X[:, :4] @ [0.8, 0.6, 0.4, 0.3] + 1.2 * X[:, 4] * X[:, 5]
    signal += (X[:, 6:8] ** 2 - 1) @ [0.6, 0.4] + (X[:, 8:10] - 0.3) @ [1.0, 0.7]
    return Study(X, (random.random(len(X)) < expit(signal)) * 1, 10)


def beside_shuffled(random, X, y):
    """Put three shuffled copies beside 600 rows of a real table."""
    rows = random.choice(len(X), 600, replace=False)
    copies = [X[random.permutation(rows)] for _ in range(3)]
    return Study(np.hstack([X[rows], *copies]), y[rows], X.shape[1])


def heavy_tails(random):
    """Draw the columns and the target's noise from Cauchy's distribution."""
    X = random.standard_cauchy((100, 60))
    return Study(X, np.arctan(X[:, :2]).sum(axis=1) + random.standard_cauchy(100), 2)


def flags(random, shares=(0.5, 0.5)):
    """Make most columns flags, some of which are hardly ever set."""
    study = shifts(random, [1.0, 1.0], (150, 60), shares=shares)
    study.X[:, 10:] = random.random((150, 50)) < np.geomspace(0.01, 0.5, 50)
    return study


def categories(random):
    """Make a third of the columns categories, of 3 to 100 levels."""
    X, y, *_ = shifts(random, [1.5, 1.0], (150, 60))
    frame = pd.DataFrame(X)
    frame[0] = pd.Categorical(np.floor(3 * X[:, 0]) * 7 % 23)
    for j, count in enumerate(np.geomspace(3, 100, 20).astype(int), 40):
        frame[j] = pd.Categorical(random.integers(count, size=150))
    return Study(frame, y, 2)


def gaps(random):
    """Leave up to 95% of a column blank. In the first, only that tells the class."""
    X, y, *_ = shifts(random, [0, 1.0], (150, 60))
    X[random.random(X.shape) < np.linspace(0, 0.95, 60)] = np.nan
    X[random.random(150) < 0.2 + 0.4 * y, 0] = np.nan
    return Study(X, y, 2)


def skewed_target(random):
    """Predict a log-normal amount from log-normal columns and rare flags."""
    X = random.normal(size=(100, 60))
    y = np.exp(X[:, 0] + X[:, 1] + 1.5 * random.normal(size=100))
    return Study(np.hstack([np.exp(1.5 * X[:, :30]), X[:, 30:] > 1.7]), y, 2)


def one_decides(random):
    """Let one column decide the class, so that the trees hardly use another."""
    X = random.normal(size=(150, 60))
    X[:, 30:] = X[:, 30:] > 1.5
    return Study(X, (X[:, 0] > 0) * 1, 1)


def visits(random, target):
    """Give 60 patients 1 to 12 rows, with columns of the patient, the row and both."""
    ill = np.arange(60) < (8 if target == "rare" else 24)
    sizes = random.integers(1, 13, 60)
    if target == "patient":  # the ill come more often
        sizes = np.where(ill, sizes, 1 + sizes // 4)
    groups = np.arange(60).repeat(sizes)
    lasting = np.tile([1.0, 0.7, 0.0], 20)
    X = lasting * random.normal(size=(60, 60))[groups]
    X += np.sqrt(1 - lasting**2) * _drift(random, groups, 60)
    if target == "row":
        y = 0.5 * random.normal(size=60)[groups] + _drift(random, groups, 1)[:, 0]
    else:
        y = ill[groups] * 1
    X[:, :3] += (0.6 if target == "row" else 1.3) * y[:, None]
    X[:, 30:] = X[:, 30:] > 1.2
    return Study(X, y, 3, groups)


def _drift(random, groups, width):
    """Draw noise in which each row resembles the one before it in its group."""
    noise = random.normal(size=(len(groups), width))
    for row in np.flatnonzero(np.diff(groups) == 0) + 1:
        noise[row] = 0.8 * noise[row - 1] + 0.6 * noise[row]
    return noise


def pairs(random):
    """Measure 40 patients before and after."""
    X, y, *_ = shifts(random, [1.0] * 3, (80, 60))
    groups = np.arange(80) % 40
    return Study(X + 2 * random.normal(size=(40, 60))[groups], y, 3, groups)


def oversampled(random):
    """Copy the rows of a class of 20 until it matches the other 100."""
    X, y, *_ = shifts(random, [1.2] * 3, (120, 60), shares=(5 / 6, 1 / 6))
    rows = np.append(np.arange(120), random.choice(np.flatnonzero(y), 80))
    return Study(X[rows], y[rows], 3)


#: How age, in standard units, and sex act on the target and on their proxies.
EFFECTS = {
    "straight": lambda age, sex: age,
    "curved": lambda age, sex: (age**2 - 1) / 1.4,
    "step": lambda age, sex: 2.0 * (age > 0.6) - 0.5,
    "joint": lambda age, sex: age * (2 * sex - 1),
}


def proxies(random, effect, numeric=False, rows_each=1):
    """Let 40 columns, loosely or tightly, follow only what age and sex do."""
    groups = np.arange(200 // min(rows_each, 2)).repeat(rows_each)
    age, sex = random.normal(size=200)[groups], random.integers(2, size=200)[groups]
    driver = EFFECTS[effect](age, sex)
    X = random.normal(size=(200, 60))[groups]
    signal = 1.5 * driver + X[:, :3].sum(axis=1) * (0.5 if numeric else 0.9)
    X[:, 10:50] = driver[:, None] + np.tile([1, 0.3, 0.1, 1], 10) * X[:, 10:50]
    X[:, 40:50] = X[:, 40:50] > 0.8
    if rows_each > 1:
        X[:, ::2] += 0.3 * random.normal(size=(len(X), 30))
    if numeric:  # the spread grows with age, in the target and in some other columns
        X[:, 50:] *= np.exp(age / 2)[:, None]
        y = signal + np.exp(age / 2) * random.normal(size=len(X))
    else:
        y = (random.random(200)[groups] < expit(signal)) * 1
    X = np.column_stack([X, 55 + 12 * age, sex])
    return Study(X, y, 3, groups if rows_each > 1 else None, [60, 61])


def sites(random):
    """Give each of 12 sites its own level and spread, in the target and each column."""
    site = random.integers(12, size=240)
    level, spread = random.normal(size=(2, 12, 1))[:, site]
    cells = level + np.exp(0.7 * spread) * random.normal(size=(240, 61))
    X, y = cells[:, :60], cells[:, 60]
    X[:, :3] += 0.3 * y[:, None]
    return Study(np.column_stack([X, site]), y, 3, fixed=[60])


#: Small studies, each with one difficulty, to be drawn many times.
HARD = {
    "pure noise": shifts,
    "heavy tails": heavy_tails,
    "correlated blocks": blocks,
    "correlated blocks of noise": partial(blocks, n_real=0, correlation=0.95),
    "flags beside numbers": flags,
    "categories of up to 100 levels": categories,
    "gaps": gaps,
    "a class of 5%, and flags": partial(flags, shares=(0.95, 0.05)),
    "ten classes": partial(shifts, sizes=[1.8] * 3, shares=[0.1] * 10),
    "a skewed target": skewed_target,
    "one column decides": one_decides,
    "groups, a class for each": partial(visits, target="patient"),
    "groups, a rare class": partial(visits, target="rare"),
    "groups, a number for each row": partial(visits, target="row"),
    "groups, before and after": pairs,
    "oversampled copies": oversampled,
    "proxies, straight effect": partial(proxies, effect="straight"),
    "proxies, curved effect": partial(proxies, effect="curved"),
    "proxies, a step": partial(proxies, effect="step"),
    "proxies of two covariates jointly": partial(proxies, effect="joint"),
    "proxies, uneven spread": partial(proxies, effect="curved", numeric=True),
    "proxies of a site": sites,
    "proxies and groups": partial(proxies, effect="straight", rows_each=3),
}
#: Studies of a usual size, which the peers can take too.
USUAL = {
    "120 x 2000, noise": partial(shifts, shape=(120, 2000)),
    "120 x 2000, six shifts": partial(
        shifts, sizes=np.linspace(0.6, 1, 6), shape=(120, 2000)
    ),
    "300 x 500, correlated blocks": partial(
        blocks, shape=(300, 500), n_real=30, correlation=0.5
    ),
    "1000 x 200, a product, squares and flags": curves,
}
