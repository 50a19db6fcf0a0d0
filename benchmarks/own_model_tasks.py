"""Prediction tasks, the models that people deploy on them, and their scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, scale

#: The rankers' constants were chosen on the first list. Of the second, the two widest
#: showed that the lasso needs more ridge where columns outnumber rows.
TUNING = "ad_data", "caravan", "chem_yield", "loans", "meats", "spambase", "madelon"
TUNING += "satellite", "srbct"
UNSEEN = "pd_speech", "cells", "loanapp", "lending_club", "permeability", "chicago"
UNSEEN += "deliveries", "phoneme", "digits"
MODELS = "linear", "forest", "LightGBM"
SIZES = 5, 10, 20
MOST_TRAINING_ROWS = 2000


@dataclass
class Trial:
    """One split of a task. Numbers are standardised, with the median in each gap."""

    name: str
    seed: int
    X: pd.DataFrame
    X_test: pd.DataFrame
    y: np.ndarray
    y_test: np.ndarray

    @property
    def classify(self):
        return self.y.dtype.kind == "i"

    @property
    def scoring(self):
        if not self.classify:
            return "r2"
        return "roc_auc" if self.y.max() == 1 else "roc_auc_ovr"

    @cached_property
    def codes(self):
        """The training and test rows as arrays, with codes for categories."""
        return [
            np.column_stack(
                [c if c.dtype.kind == "f" else c.cat.codes for _, c in items]
            )
            for items in (self.X.items(), self.X_test.items())
        ]

    @cached_property
    def one_hot(self):
        """The standardised one-hot training rows, and the owner of each column."""
        parts = [
            c.to_frame() if c.dtype.kind == "f" else pd.get_dummies(c, dtype=float)
            for _, c in self.X.items()
        ]
        owners = np.arange(len(parts)).repeat([part.shape[1] for part in parts])
        return scale(np.hstack(parts)), owners

    def tables(self, kind):
        """Return the training and test rows in the form that a model takes."""
        mixed = kind == "linear" and (self.X.dtypes == "category").any()
        return (self.X, self.X_test) if mixed else self.codes

    def model(self, kind):
        """Return an unfitted model, for `tables` or any of their columns."""
        bare = self.bare_model(kind)
        if isinstance(self.tables(kind)[0], np.ndarray):
            return bare
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        categories = make_column_selector(dtype_include="category")
        step = make_column_transformer((encoder, categories), remainder="passthrough")
        return make_pipeline(step, bare)

    def bare_model(self, kind):
        """Return an unfitted model for arrays of numbers."""
        if kind == "linear":
            return LogisticRegression(max_iter=1000) if self.classify else Ridge()
        if kind == "forest" and self.classify:
            return RandomForestClassifier(random_state=0)
        if kind == "forest":
            settings = {"min_samples_leaf": 3, "max_features": 1 / 3}
            return RandomForestRegressor(60, random_state=0, **settings)
        cls = LGBMClassifier if self.classify else LGBMRegressor
        settings = {"importance_type": "gain", "n_jobs": 1, "verbose": -1}
        return cls(num_leaves=15, learning_rate=0.05, random_state=0, **settings)

    def score(self, kind, columns):
        """Fit some columns, and return 100 R² or 100 (2 AUC - 1) on the test rows."""
        X, X_test = (side.take(sorted(columns), axis=1) for side in self.tables(kind))
        model = self.model(kind).fit(X, self.y)
        score = get_scorer(self.scoring)(model, X_test, self.y_test)
        return 100 * (2 * score - 1 if self.classify else score)


def trials(data, name):
    """Yield three splits of a task, or eight if it has under 600 rows."""
    X, y = _load(data, name)
    size, strata = min(len(y) * 2 // 3, MOST_TRAINING_ROWS), y.dtype.kind == "i"
    for seed in range(8 if len(y) < 600 else 3):
        *sides, y_train, y_test = train_test_split(
            X, y, train_size=size, stratify=y if strata else None, random_state=seed
        )
        numbers = sides[0].select_dtypes(float)
        mean, spread = numbers.mean(), numbers.std().replace(0, 1)
        sides = [
            ((side[numbers.columns].fillna(numbers.median()) - mean) / spread)
            .fillna(0)
            .join(side.select_dtypes("category"))
            for side in sides
        ]
        yield Trial(name, seed, *sides, y_train, y_test)


def _load(data, name):
    if not (data.folder / f"tasks/{name}.csv.gz").exists():
        X, y = data.load(name)
        return pd.DataFrame(X).add_prefix("x"), y
    frame = data.frame(f"tasks/{name}")
    y = frame.pop("target")
    y = np.unique(y, return_inverse=True)[1] if y.nunique() == 2 else y.to_numpy(float)
    numeric = frame.select_dtypes("number").columns
    types = {column: float if column in numeric else "category" for column in frame}
    return frame.astype(types), y
