"""Every estimator at its defaults, through each way in which users call it."""

from functools import partial

import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import sdsel
from benchmarks.data import generate
from benchmarks.report import duration
from benchmarks.timing import measure

COLUMNS = [
    "estimator",
    "data",
    "fit",
    "pandas",
    "polars",
    "transform",
    "pandas ",
    "polars ",
    "Pipeline",
    "3-fold grid",
]
SHAPES = (150, 10), (6400, 11), (80, 400)


def _time(run):
    return duration(measure(run, seconds=0.1)[0])


def interfaces(data):
    """Yield a row for each estimator and shape."""
    public = [getattr(sdsel, name) for name in sdsel.__all__]
    classes = [
        c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)
    ]
    for shape in SHAPES:
        X, y = generate(*shape)
        frame = pd.DataFrame(X).add_prefix("x")
        tables, label = (X, frame, pl.from_pandas(frame)), "{:,} x {:,}".format(*shape)
        for cls in classes:
            if cls is sdsel.ExhaustiveSelector and shape[1] > 20:
                continue
            estimator = cls()
            if "random_state" in estimator.get_params():
                estimator.set_params(random_state=0)
            fitted = [clone(estimator) for _ in tables]
            pairs = list(zip(fitted, tables, strict=True))
            pipeline = make_pipeline(estimator, GaussianNB())
            grid = GridSearchCV(pipeline, {}, cv=3, refit=False)
            yield [
                cls.__name__,
                label,
                *[_time(partial(each.fit, table, y)) for each, table in pairs],
                *[_time(partial(each.transform, table)) for each, table in pairs],
                *[_time(partial(each.fit, frame, y)) for each in (pipeline, grid)],
            ]
        yield [
            "assess",
            label,
            *[
                _time(partial(sdsel.assess, sdsel.ForwardSelector(), t, y))
                for t in tables
            ],
            *[""] * 5,
        ]
