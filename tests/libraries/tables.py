"""Data and boosters that these tests share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold

import sdsel

BOOSTERS = ["lightgbm", "xgboost", "catboost"]


def toy(n_rows=300, seed=0):
    """Columns a to e, and a number that follows b and d."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 5)), columns=list("abcde"))
    return X, (X.b + X.d + random.normal(size=n_rows) / 2).to_numpy()


def shops(n_rows=300):
    """The toy with the category shop in place of c, and classes that it bears on."""
    X, y = toy(n_rows)
    codes = np.random.default_rng(1).integers(4, size=n_rows)
    X = X.rename(columns={"c": "shop"}).assign(
        shop=pd.Categorical.from_codes(codes, list("wxyz"))
    )
    return X, (y + 2 * (codes % 2) > 1).astype(int)


def booster(library, kind="Regressor", **params):
    """Make a small and quiet model, or skip the test if its library is absent."""
    prefix, own = {
        "lightgbm": ("LGBM", {"verbose": -1, "n_jobs": 1}),
        "xgboost": ("XGB", {"n_jobs": 1}),
        "catboost": (
            "CatBoost",
            {"verbose": 0, "thread_count": 1, "allow_writing_files": False},
        ),
    }[library]
    small = {
        "n_estimators": 10,
        "max_depth": 3,
        "learning_rate": 0.4,
        "random_state": 0,
    }
    return getattr(pytest.importorskip(library), prefix + kind)(**own | small | params)


def assert_follows(full, by_hand, X, y, columns):
    """Check a subset's score, and ``get_estimator``, against a model made by hand."""
    cv, chosen = KFold(2), X[list(columns)]
    scoring = "neg_log_loss" if is_classifier(by_hand()) else "r2"
    selector = sdsel.ForwardSelector(
        full,
        fixed=list(columns),
        n_features_to_select=len(columns),
        cv=cv,
        scoring=scoring,
    ).fit(X, y)
    models = [by_hand().fit(chosen.iloc[a], y[a]) for a, _ in cv.split(X)]
    scores = [
        get_scorer(scoring)(model, chosen.iloc[b], y[b])
        for model, (_, b) in zip(models, cv.split(X), strict=True)
    ]
    assert selector.best_score_ == pytest.approx(np.mean(scores), rel=1e-6)
    train, held = next(cv.split(X))
    ours = selector.get_estimator().fit(chosen.iloc[train], y[train])
    assert get_scorer(scoring)(ours, chosen.iloc[held], y[held]) == pytest.approx(
        scores[0]
    )
    return selector
