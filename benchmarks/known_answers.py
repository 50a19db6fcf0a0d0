"""Our results beside those of R's ``leaps`` 3.1 and ``step``, on the same tables."""

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.report import skip
from sdsel import BackwardSelector, ExhaustiveSelector, ForwardSelector

COLUMNS = ["search", "features", "figure", "sdsel", "R", "R's features"]
#: The table, selector and figure, then R's features and value.
_CASES = [
    (
        ("hitters", ExhaustiveSelector, "RSS"),
        "Hits Walks CAtBat CHits CHmRun Division PutOuts",
        "25906548",
    ),
    (
        ("hitters", ForwardSelector, "RSS"),
        "AtBat Hits Walks CRBI CWalks Division PutOuts",
        "25954217",
    ),
    (
        ("hitters", BackwardSelector, "RSS"),
        "AtBat Hits Walks CRuns CWalks Division PutOuts",
        "25933487",
    ),
    (
        ("hitters", ExhaustiveSelector, "BIC"),
        "AtBat Hits Walks CRBI Division PutOuts",
        "3817.785",
    ),
    (
        ("hitters", BackwardSelector, "AIC"),
        "AtBat Hits Walks CAtBat CRuns CRBI CWalks Division PutOuts Assists",
        "3779.62",
    ),
    (
        ("credit_data", BackwardSelector, "BIC"),
        "Seniority Home Records Job Expenses Income Assets Debt Amount Price",
        "3540.352",
    ),
]
_MODELS = {"hitters": LinearRegression(), "credit_data": LogisticRegression(C=np.inf)}
_SETTINGS = {
    "RSS": {"scoring": "neg_mean_squared_error", "cv": 0, "n_features_to_select": 7},
    "AIC": {"scoring": "neg_aic"},
    "BIC": {"scoring": "neg_bic"},
}


def stepwise_regression(data):
    """Yield a row for each of R's results."""
    for (name, cls, figure), features, published in _CASES:
        if not data.has_table(name):
            skip(name, "it is not in FOLDER/tables")
            continue
        chosen, value = _select(data, name, cls, figure)
        ours = f"{value:.{len(published.partition('.')[2])}f}"
        same = "the same" if chosen == features else features
        yield [f"{cls.__name__} on {name}", chosen, figure, ours, published, same]


def _select(data, name, cls, figure):
    X, y = data.table(name)
    complete = X.notna().all(axis=1) & y.notna()
    X, y = X[complete], y[complete]
    encoder = make_column_transformer(
        (
            OneHotEncoder(sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder=StandardScaler(),
    )
    selector = cls(make_pipeline(encoder, _MODELS[name]), **_SETTINGS[figure]).fit(X, y)
    value = -selector.best_score_ * (len(y) if figure == "RSS" else 1)
    return " ".join(selector.get_feature_names_out()), value
