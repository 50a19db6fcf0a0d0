"""Every estimator at its defaults, through each way in which users call it."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import TransformerMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sdsel
from benchmarks.data import generate
from benchmarks.report import duration
from benchmarks.timing import timed

COLUMNS = [
    "estimator",
    "data",
    "fit",
    "fit, polars",
    "transform",
    "Pipeline",
    "3-fold grid",
    "assess",
]
#: Rows, columns, and how many of those are categories.
SHAPES = (300, 10, 0), (5000, 20, 0), (80, 400, 0), (300, 10, 4), (5000, 20, 8)


def interfaces(data):
    """Yield a row for each transformer and table."""
    public = [getattr(sdsel, name) for name in sdsel.__all__]
    classes = [
        c for c in public if isinstance(c, type) and issubclass(c, TransformerMixin)
    ]
    for n_rows, n_columns, n_categories in SHAPES:
        X, y = generate(n_rows, n_columns, n_informative=6, random_state=1)
        X = _mix(X, n_categories) if n_categories else X
        kind = "mixed frame" if n_categories else "array"
        for cls in classes:
            too_wide = cls is sdsel.ExhaustiveSelector and n_columns > 12
            if too_wide or (n_categories and not issubclass(cls, SelectorMixin)):
                continue
            label = f"{kind}, {n_rows:,} x {n_columns}"
            yield [cls.__name__, label, *_time_each_way(cls(), X, y)]


def _mix(X, n_categories):
    """Cut some columns into 2 to 30 named levels, and make gaps in the last."""
    frame = pd.DataFrame(X).add_prefix("x")
    for name, n_levels in zip(frame, np.geomspace(2, 30, n_categories), strict=False):
        codes = pd.qcut(frame[name], round(n_levels), labels=False)
        frame[name] = codes.map("level {}".format)
    frame.iloc[::10, -1] = np.nan
    return frame


def _time_each_way(estimator, X, y):
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    in_polars = pl.DataFrame(pd.DataFrame(X).add_prefix("p").to_dict("list"))
    fitted = clone(estimator).fit(X, y)  # which also compiles what is needed
    pipeline = make_pipeline(clone(estimator), DummyClassifier())
    grid = GridSearchCV(pipeline, {}, cv=3, refit=False, error_score="raise")
    runs = [
        partial(estimator.fit, X, y),
        partial(estimator.fit, in_polars, y),
        partial(fitted.transform, X),
        partial(pipeline.fit, X, y),
        partial(grid.fit, X, y),
    ]
    if isinstance(estimator, SelectorMixin | sdsel.PCACV):
        runs.append(partial(sdsel.assess, estimator, X, y))
    cells = [duration(timed(run)[0]) for run in runs]
    return cells + [""] * (len(COLUMNS) - 2 - len(cells))
