"""With per-column steps, scores and failures are those of ``cross_val_score``."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn import preprocessing as pre
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import (
    fbeta_score,
    get_scorer,
    make_scorer,
    mean_pinball_loss,
    r2_score,
)
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline

import sdsel
from sdsel.core.batches import Subsets
from sdsel.evaluation.inputs import Inputs, read_problem
from sdsel.evaluation.splits import with_scoring
from sdsel.preprocessing.steps import PER_COLUMN
from sdsel.scoring.choose import choose_scorer
from sdsel.scoring.fitting import EstimatorFits
from tests.helpers import evaluations, letters, splits_of

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS, CATEGORIES = ["size", "count", "share"], ["town", "grade", "member"]
N_ROWS = 120
#: The forms in which each library stores a column.
FORMS = {
    "size": ["float64", "Float64", "object"],
    "count": ["int64", "Int64"],
    "share": ["float64"],
    "town": ["object", "category", "string"],
    "grade": ["object", "category"],
    "member": ["bool", "boolean", "object"],
}
INNER_FOLDS = KFold(3, shuffle=True, random_state=0)
NUMBER_STEPS = [
    pre.StandardScaler(),
    pre.MinMaxScaler((-1, 2), clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.PowerTransformer(),
    pre.QuantileTransformer(n_quantiles=20),
    pre.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    pre.SplineTransformer(3, 2, include_bias=False),
    pre.Binarizer(threshold=0.6),
    pre.FunctionTransformer(np.log1p),
]
ENCODERS = [
    pre.OneHotEncoder(sparse_output=False),
    pre.OneHotEncoder(handle_unknown="ignore"),
    pre.OneHotEncoder(drop="first", min_frequency=9, sparse_output=False),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    pre.TargetEncoder(cv=INNER_FOLDS),
]
IMPUTERS = [
    "passthrough",
    SimpleImputer(strategy="most_frequent"),
    SimpleImputer(strategy="most_frequent", add_indicator=True),
    SimpleImputer(strategy="constant"),
]
TIGHT = LogisticRegression(solver="newton-cholesky", tol=1e-12)
LOG_RIDGE = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
MODELS = [
    (Ridge(), "least_squares"),
    (LOG_RIDGE, "least_squares"),
    (TIGHT, "logistic"),
    (GaussianNB(var_smoothing=0.01), "gaussian"),
    (Lasso(0.01, tol=1e-12), "refit"),
]
OF_CLASSES = [
    "neg_log_loss",
    "neg_brier_score",
    get_scorer("balanced_accuracy"),
    make_scorer(fbeta_score, beta=2, pos_label="high"),
]
OF_VALUES = ["r2", "explained_variance", make_scorer(mean_pinball_loss, alpha=0.8)]


def table(seed, forms=None, gaps=("size", "town"), library=pd):
    """Three numbers and three categories, one of which has a rare level."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "town": random.choice(list("canzb"), N_ROWS, p=[0.4, 0.3, 0.2, 0.09, 0.01]),
            "size": random.lognormal(0, 0.5, N_ROWS),
            "grade": random.choice(["good", "bad"], N_ROWS),
            "count": random.poisson(2, N_ROWS),
            "member": random.random(N_ROWS) < 0.5,
            "share": random.random(N_ROWS),
        }
    )
    y = np.exp((X["size"] + (X["grade"] == "good") + random.normal(size=N_ROWS)) / 3)
    cells = {name: column.tolist() for name, column in X.items()}
    for name in gaps:
        for row in random.integers(N_ROWS, size=15):
            cells[name][row] = None
    if library is pl:
        return pl.DataFrame(cells), y.to_numpy()
    forms = forms or dict.fromkeys(FORMS)
    # These types have no way to write a gap.
    forms = {
        n: None if n in gaps and t in ("int64", "bool") else t for n, t in forms.items()
    }
    return pd.DataFrame(
        {n: pd.Series(c, dtype=forms[n]) for n, c in cells.items()}
    ), y.to_numpy()


def by_hand(names, numeric, categorical, model):
    """What a user would write for a table of just these columns."""
    branches = [
        ("numbers", numeric, [n for n in NUMBERS if n in names]),
        ("categories", categorical, [n for n in CATEGORIES if n in names]),
    ]
    return clone(Pipeline([("columns", ColumnTransformer(branches)), ("model", model)]))


def plain_score(pipeline, X, y, splits, scoring, weights=None):
    """``cross_val_score``, which with routing off cannot weight the scorer itself."""

    def weighted(model, X_val, y_val):
        rows = next(held for _, held in splits if (y_val.index == held).all())
        return get_scorer(scoring)(model, X_val, y_val, sample_weight=weights[rows])

    params = None if weights is None else {"model__sample_weight": weights}
    scorer = scoring if weights is None else weighted
    try:
        return cross_val_score(
            pipeline, X, pd.Series(y), cv=splits, scoring=scorer, params=params
        ).mean()
    except ValueError:  # as it raises when every fit has failed
        return np.nan


@contextmanager
def refitted_subsets():
    """Collect the subsets that are not scored by an engine."""
    seen, score = set(), EstimatorFits.score

    def spy(self, subset, which):
        seen.add(tuple(sorted(subset.tolist())))
        return score(self, subset, which)

    with mock.patch.object(EstimatorFits, "score", spy):
        yield seen


def our_scores(pipeline, X, y, splits, scoring, subsets, weights=None):
    """Score given subsets as a search would, and return those that were refitted."""
    inputs = Inputs.weighted(X, y, weights, pipeline, scoring)
    problem = read_problem(inputs, pipeline, None).resample(splits)
    scorer = choose_scorer(with_scoring(problem, inputs, scoring, pipeline))
    with refitted_subsets() as refitted:
        scores = scorer.score(Subsets.of(list(map(np.array, subsets)))).mean(axis=1)
    return scores, scorer.name, refitted


def columns_of(X, subset):
    return X[[X.columns[j] for j in subset]]


def compare(X, y, numeric, categorical, model, scoring, subsets, seed=0, weights=None):
    """Assert equal scores, and return them with the engine and its refits."""
    y = np.where(y > np.median(y), "high", "low") if is_classifier(model) else y
    random = np.random.default_rng(seed)
    orders = [random.permutation(N_ROWS) for _ in range(2)]
    splits = [(order[:80], order[80:]) for order in orders]
    pipeline = by_hand(X.columns, numeric, categorical, model)
    ours = our_scores(pipeline, X, y, splits, scoring, subsets, weights)
    parts = [columns_of(X, subset) for subset in subsets]
    expected = [
        plain_score(
            by_hand(part.columns, numeric, categorical, model),
            part,
            y,
            splits,
            scoring,
            weights,
        )
        for part in parts
    ]
    assert_allclose(ours[0], expected, rtol=1e-5, atol=1e-6)
    return ours


def steps_of(imputers, then):
    return st.builds(make_pipeline, st.sampled_from(imputers), st.sampled_from(then))


def check_drawn_problems(model, engine, n_examples):
    subset = st.sets(st.integers(0, 5), min_size=1).map(sorted).map(tuple)

    @settings(max_examples=n_examples)
    @given(
        forms=st.fixed_dictionaries({n: st.sampled_from(f) for n, f in FORMS.items()}),
        gaps=st.sets(st.sampled_from(["size", "count", "town", "member"])).map(sorted),
        library=st.sampled_from([pd, pl]),
        numeric=steps_of([SimpleImputer(add_indicator=True), *IMPUTERS], NUMBER_STEPS),
        categorical=steps_of(IMPUTERS, ENCODERS),
        scoring=st.sampled_from(OF_CLASSES if is_classifier(model) else OF_VALUES),
        weighted=st.booleans(),
        subsets=st.lists(subset, min_size=3, max_size=3).map(
            lambda some: [*some, tuple(range(6))]
        ),
        seed=st.integers(0, 99),
    )
    def check(
        forms, gaps, library, numeric, categorical, scoring, weighted, subsets, seed
    ):
        X, y = table(seed, forms, gaps, library)
        weights = np.random.default_rng(seed).random(N_ROWS) + 0.1 if weighted else None
        scores, name, refitted = compare(
            X, y, numeric, categorical, model, scoring, subsets, seed, weights
        )
        # Sparse output and a constant's type can make a subset's result its own.
        own = getattr(categorical[1], "sparse_output", False) or "constant" in str(
            [numeric, categorical]
        )
        # The last subset is the whole table, so no step has refused a column.
        if not own and np.isfinite(scores[-1]):
            assert name == engine
            failed = {
                s for s, score in zip(subsets, scores, strict=True) if np.isnan(score)
            }
            assert engine == "refit" or refitted == failed

    check()


@pytest.mark.parametrize(("model", "engine"), MODELS, ids=lambda x: str(x)[:12])
def test_scores_and_failures_are_those_of_cross_val_score(model, engine):
    check_drawn_problems(model, engine, 5)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "engine"), MODELS, ids=lambda x: str(x)[:12])
def test_scores_and_failures_are_those_of_cross_val_score_at_length(model, engine):
    check_drawn_problems(model, engine, 40)


SOME_SUBSETS = [(1,), (0, 3), (1, 2, 5), (0, 1, 2, 3, 5)]
FILL = SimpleImputer(add_indicator=True)
ONE_HOT = pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
EACH_STEP = [
    *((make_pipeline(FILL, step), ONE_HOT) for step in NUMBER_STEPS),
    (FILL, ENCODERS[3]),
    (FILL, ENCODERS[4]),
    (MissingIndicator(features="all"), ONE_HOT),
]


def test_each_listed_class_is_tried_below():
    parts = [
        p for pair in EACH_STEP for p in make_pipeline(*pair).get_params().values()
    ]
    assert set(map(type, parts)) >= set(PER_COLUMN)


@pytest.mark.parametrize(
    ("numeric", "categorical"), EACH_STEP, ids=lambda s: str(s)[-25:]
)
def test_each_step_keeps_every_subset_on_the_engine(numeric, categorical):
    X, y = table(0, gaps=["size"])
    scores, name, refitted = compare(
        X, y, numeric, categorical, Ridge(), "r2", SOME_SUBSETS
    )
    assert (name, refitted) == ("least_squares", set())
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("library", [pd, pl])
def test_none_among_booleans_stays_the_level_that_the_imputer_leaves(library):
    X, y = table(0, dict.fromkeys(FORMS) | {"member": "object"}, ["member"], library)
    y = y + 3 * np.array([cell is None for cell in X["member"]])
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), ONE_HOT)
    scores, _, refitted = compare(X, y, FILL, steps, Ridge(), "r2", [(4,), (1, 4)])
    assert scores.min() > 0.5
    assert not refitted


def test_an_imputer_takes_booleans_beside_text_but_not_alone():
    X, y = table(0, gaps=[])
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), ONE_HOT)
    scores, _, refitted = compare(X, y, FILL, steps, Ridge(), "r2", [(1, 4), (2, 4)])
    assert np.isnan(scores).tolist() == [True, False]
    assert refitted == {(1, 4)}


def test_a_column_that_a_step_refuses_costs_only_its_own_subsets():
    X, y = table(0, gaps=["size"])
    bins = pre.KBinsDiscretizer(3, encode="ordinal")
    scores, _, refitted = compare(X, y, bins, ONE_HOT, Ridge(), "r2", SOME_SUBSETS)
    assert np.isnan(scores).tolist() == [True, False, True, True]
    assert (0, 3) not in refitted


def test_only_subsets_below_the_sparse_threshold_leave_least_squares():
    X, y = table(0, gaps=[])
    encoder = pre.OneHotEncoder(handle_unknown="ignore")
    _, _, refitted = compare(
        X, y, FILL, encoder, Ridge(), "r2", [(0,), (0, 1, 3), (2,)]
    )
    assert refitted == {(0,)}


@pytest.mark.parametrize(
    ("encoder", "later", "model"),
    [
        (pre.OneHotEncoder(), pre.QuantileTransformer(n_quantiles=9), TIGHT),
        ("passthrough", pre.KBinsDiscretizer(2, strategy="uniform"), LDA()),
    ],
    ids=["refuses a sparse matrix with negative cells", "makes a sparse matrix"],
)
def test_sparseness_behind_a_column_transformer(encoder, later, model):
    X, y = letters()
    X = pd.DataFrame({"city": np.arange(len(y)) % 12, "b": X["b"]})
    columns = ColumnTransformer([("city", encoder, [0])], remainder="passthrough")
    pipeline = make_pipeline(columns, later, model)
    ours = our_scores(pipeline, X, y, splits_of(X, y), "accuracy", [(0, 1)])[0]
    assert np.isnan([*ours, plain_score(pipeline, X, y, 2, "accuracy")]).all()


def test_a_forest_takes_gaps_but_not_in_a_sparse_matrix():
    X, y = letters(600)
    X = pd.DataFrame({"city": np.arange(600) % 12, "b": X["b"].mask(X["a"] > 1)})
    columns = ColumnTransformer(
        [("city", pre.OneHotEncoder(), [0])], remainder="passthrough"
    )
    pipeline = make_pipeline(columns, RandomForestClassifier(5))
    selector = sdsel.ExhaustiveSelector(pipeline, cv=2).fit(X, y)
    assert [s for s, score in evaluations(selector) if np.isnan(score)] == [(0, 1)]
    assert selector.engine_ == "forest"
    with pytest.raises(ValueError, match="NaN"):
        pipeline.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(pre.StandardScaler(), LOG_RIDGE),
        TransformedTargetRegressor(transformer=pre.QuantileTransformer(n_quantiles=30)),
        clone(LOG_RIDGE).set_params(
            regressor=make_pipeline(pre.TargetEncoder(cv=INNER_FOLDS), Ridge())
        ),
    ],
    ids=["behind steps", "learned", "around steps"],
)
def test_a_transformed_target_is_scored_on_its_original_scale(model):
    X, y = table(0, gaps=[])
    X = X[NUMBERS].round().to_numpy()
    with refitted_subsets() as refitted:
        selector = sdsel.ExhaustiveSelector(model, cv=3).fit(X, y)
    assert (selector.engine_, refitted) == ("least_squares", set())
    for subset, score in evaluations(selector):
        assert score == pytest.approx(
            cross_val_score(model, X[:, subset], y, cv=3).mean()
        )


def test_steps_behind_a_column_transformer_and_listed_categories():
    X, y = table(0, gaps=["size"])
    levels = [list("abcnz"), ["good", "bad"], [False, True]]
    pipeline = by_hand(X.columns, FILL, pre.OrdinalEncoder(categories=levels), Ridge(9))
    pipeline.steps.insert(1, ("scale", pre.StandardScaler()))
    with refitted_subsets() as refitted:
        ours = sdsel.BackwardSelector(pipeline, cv=2).fit(X, y)
    theirs = clone(ours).set_params(engine="refit").fit(X, y)
    assert_allclose(ours.get_evaluations()["score"], theirs.get_evaluations()["score"])
    assert not refitted


@pytest.mark.parametrize(
    "step", [pre.Normalizer(), pre.FunctionTransformer(lambda X: X - X.mean())]
)
def test_a_step_that_may_mix_columns_is_refitted(step):
    selector = sdsel.IndividualSelector(make_pipeline(step, LDA()), cv=2)
    assert selector.fit(*letters()).engine_ == "refit"


@pytest.mark.parametrize("model", [Ridge(), Lasso(0.01)])
def test_nothing_is_learned_from_validation_rows(model):
    """Scores by some validation rows stay the same, whatever the others hold."""
    X, y = table(0)
    numeric = make_pipeline(SimpleImputer(), pre.MinMaxScaler())
    pipeline = by_hand(X.columns, numeric, ENCODERS[4], model)
    weights, altered = 1.0 * (np.arange(N_ROWS) < 100), X.copy()
    altered.loc[100:, ["size", "town"]] = [1e4, "z"]
    split = np.arange(80), np.arange(80, N_ROWS)
    one, other = (
        sdsel.ForwardSelector(pipeline, cv=[split], max_steps=2)
        .fit(each, targets, sample_weight=weights)
        .get_evaluations()["score"]
        for each, targets in [(X, y), (altered, np.where(weights, y, 50))]
    )
    assert_allclose(one, other)


@pytest.mark.parametrize("scaler_too", [True, False])
def test_routed_weights_reach_just_the_steps_that_ask_with_their_own_rows(scaler_too):
    X, y = table(0, gaps=[])
    X, weights = X[NUMBERS].to_numpy(float), np.arange(1.0, N_ROWS + 1) ** 2
    X *= np.linspace(1, 9, N_ROWS)[:, None]
    a, b = np.split(np.random.default_rng(0).permutation(N_ROWS), [80])
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            pre.StandardScaler().set_fit_request(sample_weight=scaler_too),
            Ridge(1e5).set_fit_request(sample_weight=True),
        )
        selector = sdsel.BackwardSelector(pipeline, cv=[(a, b)])
        assert selector.fit(X, y, sample_weight=weights).engine_ == "least_squares"
        pipeline.fit(X[a], y[a], sample_weight=weights[a])
        expected = r2_score(y[b], pipeline.predict(X[b]), sample_weight=weights[b])
    assert selector.initial_score_ == pytest.approx(expected, rel=1e-9)


def test_refits_do_not_repeat_the_preprocessing():
    X, y = table(0, gaps=[])
    X = X[["town", "size", "grade", "share"]]
    pipeline = by_hand(
        X.columns, FILL, pre.OneHotEncoder(handle_unknown="ignore"), Lasso(0.01)
    )
    fit = pre.OneHotEncoder.fit
    with mock.patch.object(
        pre.OneHotEncoder, "fit", autospec=True, side_effect=fit
    ) as spy:
        sdsel.ExhaustiveSelector(pipeline, cv=2).fit(X, y)
    assert spy.call_count == 2


def test_a_step_that_works_in_place_leaves_the_users_table_alone():
    X, y = letters()
    before = X.copy()
    steps = SimpleImputer(copy=False), pre.StandardScaler(copy=False), LDA()
    sdsel.ForwardSelector(make_pipeline(*steps)).fit(X, y, X_val=X, y_val=y)
    assert X.equals(before)
