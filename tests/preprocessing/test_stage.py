"""With per-column steps, every score is that of the whole pipeline refitted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import get_scorer, r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

import sdsel
from sdsel.preprocessing.stage import STEPS, Stage
from sdsel.tables.categories import code_tables
from tests.helpers import SEARCHES, evaluations, quick

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS, CATEGORIES = ["size", "count", "late"], ["town", "grade", "code"]
N_TRAIN, N_ROWS = 60, 90
SPLIT = np.arange(N_TRAIN), np.arange(N_TRAIN, N_ROWS)

scalers = st.sampled_from(
    [
        "passthrough",
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        MinMaxScaler((-1, 2), clip=True),
        MaxAbsScaler(),
        RobustScaler(),
        RobustScaler(with_centering=False, quantile_range=(10, 80), unit_variance=True),
    ]
)
number_imputers = st.builds(
    SimpleImputer,
    strategy=st.sampled_from(["mean", "median", "most_frequent", "constant"]),
    fill_value=st.sampled_from([None, -2]),
    add_indicator=st.booleans(),
    keep_empty_features=st.booleans(),
)
infrequent = {
    "min_frequency": st.sampled_from([None, 5, 0.2]),
    "max_categories": st.sampled_from([None, None, 1, 3]),
}
encoders = st.builds(
    OneHotEncoder,
    drop=st.sampled_from([None, "first", "if_binary"]),
    sparse_output=st.booleans(),
    handle_unknown=st.sampled_from(["error", "ignore", "infrequent_if_exist", "warn"]),
    **infrequent,
) | st.builds(
    OrdinalEncoder,
    handle_unknown=st.just("use_encoded_value"),
    unknown_value=st.sampled_from([-1, 99]),
    encoded_missing_value=st.sampled_from([-2, np.nan]),
    **infrequent,
)
category_imputers = st.sampled_from(
    ["passthrough", SimpleImputer(strategy="most_frequent", add_indicator=True)]
)


def table(seed, library=pd):
    """Gaps, rare and unseen levels, and a column with no value in training."""
    random = np.random.default_rng(seed)
    odds = [0.4, 0.3, 0.2, 0.05, 0.05]
    X = pd.DataFrame(
        {
            "town": random.choice(["c", "a", "n", "z", "b"], N_ROWS, p=odds),
            "size": random.normal(50, 9, N_ROWS),
            "grade": random.choice(["good", "bad"], N_ROWS),
            "count": random.poisson(2, N_ROWS),
            "code": random.choice([7, 3, 11], N_ROWS),
            "late": np.where(
                np.arange(N_ROWS) < N_TRAIN, np.nan, random.random(N_ROWS)
            ),
        }
    )
    y = X["size"] / 9 + (X["grade"] == "good") + random.normal(size=N_ROWS)
    X.loc[random.integers(N_ROWS, size=6), ["size", "town"]] = np.nan
    X.loc[N_ROWS - 1, ["town", "code"]] = ["new", 99] if seed % 2 else ["a", 3]
    return X if library is pd else pl.from_pandas(X), y.to_numpy()


def columns_for(names, numeric, categorical, **settings):
    """What a user would write for a table of just these columns."""
    return ColumnTransformer(
        [
            ("numbers", clone(numeric), [n for n in NUMBERS if n in names]),
            ("categories", clone(categorical), [n for n in CATEGORIES if n in names]),
        ],
        **settings,
    )


def assert_same_outputs(steps, X):
    stage = Stage(make_pipeline(steps, Ridge()), X, weighted=False)
    ours = stage.run(code_tables([X]), N_TRAIN)
    try:
        theirs = clone(steps).fit(X[:N_TRAIN]).transform(X)
    except ValueError:
        assert ours.declined.any()
        return
    assert not ours.declined.any()
    is_sparse = ours.are_sparse(np.arange(ours.values.shape[1])[None])[0]
    assert is_sparse == sparse.issparse(theirs)
    theirs = theirs.toarray() if is_sparse else theirs.astype(float)
    assert_allclose(ours.values, theirs, atol=1e-12)


@settings(max_examples=60)
@given(
    numeric=st.builds(make_pipeline, number_imputers | st.just("passthrough"), scalers),
    categorical=st.builds(make_pipeline, category_imputers, encoders),
    library=st.sampled_from([pd, pl]),
    threshold=st.sampled_from([0.3, 0.7]),
    seed=st.integers(0, 99),
)
def test_the_stage_gives_scikit_learns_output(
    numeric, categorical, library, threshold, seed
):
    X, _ = table(seed, library)
    if categorical[0] != "passthrough" and library is pl:
        X = X.with_columns(pl.col("town").fill_null("c"))  # the imputer chokes on None
    steps = columns_for(X.columns, numeric, categorical, sparse_threshold=threshold)
    assert_same_outputs(steps, X)


@pytest.mark.parametrize("cls", STEPS)
def test_every_step_treats_gaps_as_scikit_learn_does(cls):
    assert_same_outputs(cls(), table(0)[0][["size", "count"]].round(-1))


@pytest.mark.parametrize("fill", [None, "b", "d", "zz"])
@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(),
        OneHotEncoder(categories=[["z", "a", "d"]], handle_unknown="ignore"),
        OrdinalEncoder(categories=[["z", "a", "d"]]),
    ],
)
def test_a_constant_takes_its_place_among_the_levels(fill, encoder):
    imputer = SimpleImputer(strategy="constant", fill_value=fill)
    assert_same_outputs(make_pipeline(imputer, encoder), table(0)[0][["town"]])


def whole_pipeline_score(model, steps, X, y, subset, scoring):
    part = X.iloc[:, list(subset)]
    pipeline = make_pipeline(columns_for(part.columns, *steps), clone(model))
    try:
        pipeline.fit(part[:N_TRAIN], y[:N_TRAIN])
        return get_scorer(scoring)(pipeline, part[N_TRAIN:], y[N_TRAIN:])
    except (ValueError, TypeError):
        return np.nan


def check_scores(model, engine, steps, search, seed):
    X, y = table(seed)
    y, scoring = (y > 6, "neg_log_loss") if is_classifier(model) else (y, "r2")
    pipeline = make_pipeline(columns_for(X.columns, *steps), model)
    selector = quick(search, pipeline, scoring=scoring, cv=[SPLIT], fixed=["count"])
    try:
        selector.fit(X, y)
    except (ValueError, TypeError):  # then even the fullest start must fail
        assert np.isnan(whole_pipeline_score(model, steps, X, y, range(6), scoring))
        return
    assert selector.engine_ == engine
    subsets, scores = zip(*evaluations(selector, most=6), strict=True)
    expected = [whole_pipeline_score(model, steps, X, y, s, scoring) for s in subsets]
    assert_allclose(scores, expected, rtol=1e-6, atol=1e-7)


MODELS = [
    (Ridge(), "least_squares"),
    (LDA(), "gaussian"),
    (GaussianNB(var_smoothing=0.01), "gaussian"),
    (Lasso(0.01, tol=1e-12), "refit"),
]
searches_on_tables = given(
    steps=st.tuples(
        st.builds(make_pipeline, number_imputers, scalers),
        st.builds(make_pipeline, category_imputers, encoders),
    ),
    search=st.sampled_from(SEARCHES),
    seed=st.integers(0, 99),
)


@pytest.mark.parametrize(("model", "engine"), MODELS, ids=repr)
@settings(max_examples=4)
@searches_on_tables
def test_scores_equal_the_whole_pipelines(model, engine, steps, search, seed):
    check_scores(model, engine, steps, search, seed)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "engine"), MODELS, ids=repr)
@settings(max_examples=40)
@searches_on_tables
def test_scores_equal_the_whole_pipelines_at_length(model, engine, steps, search, seed):
    check_scores(model, engine, steps, search, seed)


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.01)])
def test_nothing_is_learned_from_validation_rows(model):
    """Scores by some validation rows stay the same, whatever the others hold."""
    X, y = table(0)
    steps = (
        make_pipeline(SimpleImputer(), MinMaxScaler()),
        OneHotEncoder(handle_unknown="ignore", min_frequency=4, sparse_output=False),
    )
    weights, altered = 1.0 * (np.arange(N_ROWS) < 70), X.copy()
    altered.loc[70:, ["size", "town"]] = [1e4, "z"]
    with config_context(enable_metadata_routing=True):
        model = clone(model).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(columns_for(X.columns, *steps), model)
        one, other = (
            sdsel.ForwardSelector(pipeline, cv=[SPLIT], max_steps=2)
            .fit(each, y, sample_weight=weights)
            .history_["score"]
            for each in (X, altered)
        )
    assert_allclose(one, other)


@pytest.mark.parametrize("scaler_too", [True, False])
def test_weights_reach_just_the_steps_that_ask(scaler_too):
    X, y = table(0)
    X, weights = X[["count", "code"]].to_numpy(float), np.arange(1.0, N_ROWS + 1) ** 2
    a, b = SPLIT
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=scaler_too),
            Ridge(1e4).set_fit_request(sample_weight=True),
        )
        selector = sdsel.BackwardSelector(pipeline, cv=[SPLIT])
        assert selector.fit(X, y, sample_weight=weights).engine_ == "least_squares"
        pipeline.fit(X[a], y[a], sample_weight=weights[a])
        expected = r2_score(y[b], pipeline.predict(X[b]), sample_weight=weights[b])
    assert selector.initial_score_ == pytest.approx(expected, rel=1e-9)


def test_refits_do_not_repeat_the_preprocessing(monkeypatch):
    X, y = table(0)
    steps = SimpleImputer(), OneHotEncoder(handle_unknown="ignore")
    pipeline = make_pipeline(columns_for(X.columns, *steps), Lasso(0.01))
    monkeypatch.delattr(OneHotEncoder, "transform")
    selector = sdsel.ForwardSelector(pipeline, cv=2).fit(X.assign(late=1.0), y)
    assert not np.isnan(selector.get_evaluations()["score"]).any()
