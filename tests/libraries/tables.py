"""Data and boosters that these tests share."""

import numpy as np
import pandas as pd
import pytest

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
