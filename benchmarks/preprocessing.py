"""Searches behind imputation, scaling and one-hot encoding, and what those cost."""

from functools import partial
from timeit import repeat

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
    scale,
)
from sklearn.svm import SVC

import sdsel
from benchmarks.contest import Contest, cross_validate
from benchmarks.report import duration, skip, times
from benchmarks.searches import ONE_NN, SEQUENTIAL
from benchmarks.timing import Row, measure_ours

COST_COLUMNS = ["work", "compared with", "without", "with", "cost", "target"]
_SIZE = 10


def _encoder():
    """Choose columns by their type, since the peers cannot cut a list of names."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    categories = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("categories", categories, make_column_selector(dtype_exclude="number")),
        ]
    )


def _mixed_tables(data):
    for name in ("wa_churn", "credit_data"):
        if data.has_table(name):
            yield name, *data.table(name)
        else:
            skip(name, "it is not in FOLDER/tables")


def _forward(contest, size=_SIZE):
    return measure_ours(contest.ours(sdsel.ForwardSelector, n_features_to_select=size))


def mixed_tables(data):
    """Logistic regression behind a ColumnTransformer, scored by ROC AUC."""
    model = make_pipeline(_encoder(), LogisticRegression())
    for name, X, y in _mixed_tables(data):
        title = f"ColumnTransformer and logistic regression on {name}"
        contest = Contest(title, model, X, y, scoring="roc_auc")
        # The peers' selectors make the frame an array, so only their route is timed.
        score, work = contest.scorer(cross_validate), f"forward to {_SIZE}"
        yield contest.race_sample(
            work, _forward(contest), 100, "cross_val_score", score, step=None
        )


def steps_and_scorers(data):
    """Race scorer objects, per-column steps and a log target against a plain loop."""
    X, y = data.load("spambase")
    rows = np.random.default_rng(0).permutation(len(y))[:2000]
    X, y, seed = (
        X[rows, :30],
        np.unique(y, return_inverse=True)[1][rows],
        {"random_state": 0},
    )
    forest, svc = RandomForestClassifier(**seed), make_pipeline(StandardScaler(), SVC())
    f2, log = make_scorer(fbeta_score, beta=2), {"func": np.log, "inverse_func": np.exp}
    counts = np.minimum(X.round(), 9)
    amounts = np.exp(y + np.log1p(X[:, :5]).sum(axis=1))
    cases = {
        "forest by F2": (forest, X, y, f2),
        "forest by the Brier score": (forest, X, y, "neg_brier_score"),
        "SVC by F2": (svc, X, y, f2),
        "SVC by a scorer object": (svc, X, y, get_scorer("accuracy")),
        "TargetEncoder and forest": (
            make_pipeline(TargetEncoder(), forest),
            counts,
            y,
            None,
        ),
        "bins and forest": (
            make_pipeline(KBinsDiscretizer(encode="ordinal"), forest),
            X,
            y,
            None,
        ),
        "splines and SVC": (make_pipeline(SplineTransformer(3), SVC()), X, y, None),
        "log1p and SVC": (
            make_pipeline(FunctionTransformer(np.log1p), svc),
            X,
            y,
            None,
        ),
        "forest on a log target": (
            TransformedTargetRegressor(RandomForestRegressor(**seed), **log),
            X,
            amounts,
            None,
        ),
    }
    for title, (model, table, target, scoring) in cases.items():
        cv = sdsel.HoldOut(n_repeats=1, stratify=is_classifier(model), **seed)
        contest = Contest(title, model, table, target, cv=cv, scoring=scoring)
        yield contest.race(f"forward to {_SIZE}", _forward(contest), 20)
    # A linear model's engine takes less time than the scorer, which is the floor.
    for label, model in {
        "LDA": LinearDiscriminantAnalysis(),
        "logistic regression": LogisticRegression(),
    }.items():
        contest = Contest(f"{label} by F2", model, scale(X), y, scoring=f2)
        ours, ((_, held),) = _forward(contest), contest.shared["cv"]
        n_calls = len(ours.result.get_evaluations()["score"])
        call = partial(fbeta_score, y[held], y[held][::-1], beta=2)
        alone = min(repeat(call, number=n_calls, repeat=3))
        work = f"{contest.title}, forward to {_SIZE}"
        yield Row(work, "the metric's own calls", alone, ours.seconds, 0.5, ours.label)


def preprocessing_cost(data):
    """Yield rows that compare our searches with and without preprocessing."""
    models = {
        "logistic regression": LogisticRegression(),
        "LDA": LinearDiscriminantAnalysis(),
    }
    for name, X, y in _mixed_tables(data):
        encoded, groups = _encode(X)
        for label, model in models.items():
            title, pipeline = f"{label} on {name}", make_pipeline(_encoder(), model)
            plain = Contest(title, model, encoded, y, feature_groups=groups)
            full = Contest(title, pipeline, X, y)
            yield _cost(plain, full, _SIZE, "the encoded array", "2x at most")
    for name, (size, *_) in SEQUENTIAL.items():
        raw = Contest.on(data, name, "1-NN", ONE_NN)
        title = f"the default on {data.title(name)}"
        default = Contest(title, None, raw.X, raw.y, scoring="balanced_accuracy")
        yield _cost(raw, default, size, "1-NN on the raw columns", "about 1x")


def _encode(X):
    """Return the encoded array, and the positions of each input column in it."""
    blocks = [_encoder().fit_transform(X[[column]]) for column in X]
    ends = np.cumsum([block.shape[1] for block in blocks])
    groups = np.split(np.arange(ends[-1]), ends[:-1])
    return np.hstack(blocks), [group.tolist() for group in groups]


def _cost(plain, full, size, baseline, target):
    before, after = (_forward(contest, size).seconds for contest in (plain, full))
    figures = duration(before), duration(after), times(after / before)
    return [f"{full.title}, forward to {size}", baseline, *figures, target]
