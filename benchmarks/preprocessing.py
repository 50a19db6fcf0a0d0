"""Searches behind imputation, scaling and one-hot encoding, and what those cost."""

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sdsel
from benchmarks.contest import Contest, cross_validate
from benchmarks.report import duration, skip, times
from benchmarks.searches import ONE_NN, SEQUENTIAL
from benchmarks.timing import measure_ours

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
