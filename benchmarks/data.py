"""The data sets of the benchmarks: real ones from a folder, or else stand-ins."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.preprocessing import scale

#: Rows, features, informative features and classes of each real set's stand-in.
SHAPES = {
    "tall": (6400, 11, 8, 3),
    "letter": (20_000, 16, 12, 26),
    "satellite": (6435, 36, 10, 6),
    "spambase": (4601, 57, 20, 2),
    "madelon": (2600, 500, 5, 2),
    "sonar": (208, 60, 12, 2),
    "phoneme": (4509, 256, 20, 5),
    "vehicle": (846, 18, 10, 4),
    "vowel": (990, 10, 8, 11),
    "cells": (2019, 56, 20, 2),
}
BUNDLED = {"breast cancer": load_breast_cancer, "digits": load_digits}
#: The target of each mixed table in ``FOLDER/tables``.
TARGETS = {
    "credit_data": "Status",
    "wa_churn": "churn",
    "lending_club": "Class",
    "hitters": "Salary",
}


class Data:
    """Loads ``NAME.csv.gz`` files whose last column is ``class``, if given a folder."""

    def __init__(self, folder):
        self.folder = folder and Path(folder)

    def names(self):
        """List the sets that are real."""
        if not self.folder:
            return list(BUNDLED)
        return sorted(
            path.name.partition(".")[0] for path in self.folder.glob("*.csv.gz")
        )

    def title(self, name):
        """Name a set so that a stand-in cannot be taken for the real one."""
        generated = not self.folder and name in SHAPES and name != "tall"
        return f"generated like {name}" if generated else name

    def frame(self, name):
        """Read a real set as it is stored."""
        return pd.read_csv(self.folder / f"{name}.csv.gz")

    def load(self, name):
        """Return features and class codes. spambase is standardised."""
        if name in BUNDLED:
            return BUNDLED[name](return_X_y=True)
        if name == "tall" or not self.folder:
            return generate(*SHAPES[name])
        frame = self.frame("tasks/cells" if name == "cells" else name)
        frame = frame.drop(columns=["split", "speaker"], errors="ignore")
        y = np.unique(frame.pop(frame.columns[-1]), return_inverse=True)[1]
        X = np.ascontiguousarray(frame, dtype=float)
        return scale(X) if name == "spambase" else X, y

    def has_table(self, name):
        """Tell whether a mixed table is there. Those have no stand-ins."""
        return bool(self.folder) and (self.folder / f"tables/{name}.csv.gz").exists()

    def has_tasks(self):
        """Tell whether the prediction tasks are there. Those have no stand-ins."""
        return bool(self.folder) and (self.folder / "tasks").is_dir()

    def table(self, name):
        """Return a mixed table's features and target, as pandas reads them."""
        frame = self.frame(f"tables/{name}")
        return frame.drop(columns=TARGETS[name]), frame[TARGETS[name]]


def generate(n_rows, n_features, n_informative=8, n_classes=3, **settings):
    """Make a classification problem."""
    return make_classification(
        n_rows,
        n_features,
        n_informative=n_informative,
        n_classes=n_classes,
        **{"random_state": 0, **settings},
    )


def generate_regression(n_rows, n_features, n_informative, correlation):
    """Make a noisy linear target of columns that each correlate with the next."""
    random = np.random.default_rng(0)
    lags = np.abs(np.subtract.outer(range(n_features), range(n_features)))
    X = random.normal(size=(n_rows, n_features))
    X = X @ np.linalg.cholesky(correlation**lags).T
    informative = random.choice(n_features, n_informative, replace=False)
    return X, X[:, informative].sum(axis=1) + random.normal(scale=3, size=n_rows)
