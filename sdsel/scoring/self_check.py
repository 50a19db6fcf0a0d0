"""Checking an engine against a refit, on a scikit-learn newer than the tested ones.

A release may change what an estimator computes and keep all its parameters, as 1.9.1
did for QDA. The check runs the user's own settings on small generated data, where no
tie or poor conditioning can excuse a difference.
"""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from sdsel.core.batches import Prefixes
from sdsel.core.budget import Budget
from sdsel.core.column_map import ColumnMap
from sdsel.core.messages import warn
from sdsel.core.supported import Unsupported
from sdsel.core.types import Array, Estimator
from sdsel.engines.engine import Engine
from sdsel.problem.problem import Problem, Rows
from sdsel.problem.scorer import Scorer
from sdsel.scoring.driver import Driver
from sdsel.scoring.fitting import EstimatorFits
from sdsel.scoring.refit import Refitter

NEWEST_TESTED = (1, 10, 0)
_N_COLUMNS, _N_ROWS, _ROWS_PER_CLASS = 3, 400, 40
#: What a tree's score may differ by where two cuts are equally good.
_TIED_CUTS = 0.03

Drive = Callable[[Problem, int, Budget], tuple[Driver, Engine]]


def is_untested_version() -> bool:
    """Tell whether scikit-learn is newer than any that the engines were tested on."""
    return tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:3])) > NEWEST_TESTED


def check_against_refit(problem: Problem, drive: Drive) -> None:
    """Warn and raise `Unsupported` if the problem's engine differs."""
    if problem.rows.truth is None:
        return
    trial = _easy_problem(problem)
    gaps, engine = _compare(trial, [2, 3], drive)
    # Averaging evens out the luck of a model that draws random numbers.
    agrees = abs(gaps.mean()) <= engine.tolerance
    if _is_made_of_trees(trial.estimator):
        gaps, _ = _compare(_without_luck(trial), [1], drive)
        agrees &= abs(gaps).max() <= _TIED_CUTS
    if not agrees:
        reason = (
            f"the {engine.name} engine differs from a refit on scikit-learn "
            f"{sklearn.__version__}, which is newer than sdsel was tested with"
        )
        warn(f"Refitting every subset, because {reason}. A newer sdsel may be faster.")
        raise Unsupported(reason)


def _compare(trial: Problem, sizes: list[int], drive: Drive) -> tuple[Array, Engine]:
    """Return the engine's scores of the first columns, less those of refits."""
    batch = Prefixes(np.arange(_N_COLUMNS), np.array(sizes))
    driver, engine = drive(trial, 1, Budget())
    with closing(driver):
        ours = driver.score(batch)
    theirs = Refitter(EstimatorFits(trial, whole=True), 1, Budget()).score(batch)
    return np.nan_to_num(ours, nan=-1e9) - np.nan_to_num(theirs, nan=-1e9), engine


def _without_luck(trial: Problem) -> Problem:
    """Pose a tree that draws nothing if given one column."""
    model, (train, validation) = trial.estimator, trial.splits[0]
    if isinstance(model, ExtraTreesClassifier | ExtraTreesRegressor):
        # Their cuts are always drawn, but a full tree knows each of its rows.
        return trial.vary(estimator=type(model)(1), splits=[(train, train)])
    plain = {
        "splitter": "best",
        "bootstrap": False,
        "max_samples": None,
        "oob_score": False,
        "n_estimators": 1,
        "max_features": None,
    }
    known = model.get_params()
    model = clone(model).set_params(**{n: v for n, v in plain.items() if n in known})
    return trial.vary(estimator=model, splits=[(train, validation), (train, train)])


def _is_made_of_trees(model: Estimator) -> bool:
    return hasattr(model, "max_features")


def _easy_problem(problem: Problem) -> Problem:
    """Pose the problem's model with its most telling scorer, on generated rows."""
    random, model = np.random.default_rng(0), problem.stage.model
    classes, n_classes = problem.classes, problem.n_classes
    X = random.normal(size=(max(_N_ROWS, _ROWS_PER_CLASS * n_classes), _N_COLUMNS))
    if classes is None:
        y = truth = X.sum(axis=1) + random.normal(scale=0.5, size=len(X))
        scoring = "r2"
    else:
        # The first class gets twice the rows, so that priors matter.
        truth = np.arange(len(X)) // 2 % (n_classes + 1) % n_classes
        X += 1.5 * random.normal(size=(n_classes, _N_COLUMNS))[truth]
        y, scoring = classes[truth], "roc_auc" if n_classes == 2 else "accuracy"
        if hasattr(model, "predict_proba") and not _is_made_of_trees(model):
            scoring = "neg_log_loss"  # a tree's would depend too much on its seed
    rows = Rows(X, y, truth)
    if problem.stage.wants_weights(model):
        rows = replace(rows, fit_params={"sample_weight": random.random(len(X)) + 0.5})
    halves = np.arange(0, len(X), 2), np.arange(1, len(X), 2)
    if "random_state" in model.get_params():
        model = clone(model).set_params(random_state=0)
    features = ColumnMap.identity(_N_COLUMNS)
    trial = Problem(model, rows, rows, classes, features, scoring=Scorer.of(scoring))
    return trial.resample([halves, halves[::-1]])
