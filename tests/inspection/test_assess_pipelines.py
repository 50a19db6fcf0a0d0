import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    KFold,
    TimeSeriesSplit,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

import sdsel
from tests.evaluation.test_copies import oversampled
from tests.evaluation.test_validation import patients
from tests.helpers import awkward

# GaussianNB divides by zero on a level that one split has never seen.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn.naive_bayes")
FOLDS = KFold(3, shuffle=True, random_state=0)
OUTER = {"cv": FOLDS, "scoring": "balanced_accuracy"}


def customers(frame=pd.DataFrame):
    """Return a mixed table in which only `income` and `region` matter."""
    random = np.random.default_rng(0)
    noise, income = random.normal(size=(2, 240))
    region = random.choice(["north", "south", "west"], 240)
    columns = {
        "noise": noise,
        "plan": ["rare", *random.choice(["a", "b"], 239).tolist()],
        "income": [None] * 5 + income[5:].tolist(),
        "region": region.tolist(),
    }
    return frame(columns), (income + 2 * (region == "south") > 0.7).astype(int)


def prepare(encoder=None):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer((encoder, ["region", "plan"]), remainder=numbers)


def two(model=None):
    return sdsel.ForwardSelector(model or GaussianNB(), n_features_to_select=2, cv=3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "head",
    [
        prepare(),
        prepare().set_output(transform="pandas"),
        prepare().set_output(transform="polars"),
        prepare(TargetEncoder(cv=KFold(3))),
    ],
)
def test_every_step_is_refitted_and_the_original_columns_are_named(frame, head):
    X, y = customers(frame)
    pipeline = make_pipeline(head, "passthrough", two())
    result = sdsel.assess(pipeline, X, y, cv=FOLDS)
    whole = make_pipeline(pipeline, GaussianNB())
    assert_allclose(result.scores, cross_val_score(whole, X, y, **OUTER))
    unselected = make_pipeline(head, GaussianNB())
    assert_allclose(result.baseline_scores, cross_val_score(unselected, X, y, **OUTER))
    assert result.feature_names.tolist() == list(X.columns)
    assert result.subsets == [(2, 3)] * 3
    assert result.frequency.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_mixed_table_needs_no_pipeline(frame, n_jobs):
    selector = sdsel.ForwardSelector(n_features_to_select=2)
    result = sdsel.assess(selector, *customers(frame), random_state=0, n_jobs=n_jobs)
    assert result.subsets == [(2, 3)] * 5


def test_a_column_can_be_left_out_first():
    X, y = customers()
    X.insert(0, "name", [f"customer {i}" for i in range(len(X))])
    selector = sdsel.ForwardSelector(n_features_to_select=2)
    with pytest.raises(ValueError, match="free text"):
        sdsel.assess(selector, X, y)
    pipeline = make_pipeline(sdsel.ManualSelector([1, 2, 3, 4]), selector)
    assert sdsel.assess(pipeline, X, y, random_state=0).subsets == [(3, 4)] * 5


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_filter_in_front_does_not_see_the_held_rows(container):
    X, y = np.random.default_rng(0).normal(size=(60, 500)), np.arange(60) % 2
    X, model = container(X), KNeighborsClassifier(3)
    pipeline = make_pipeline(MaxAbsScaler(), SelectKBest(k=8), two(model))
    result = sdsel.assess(pipeline, X, y, cv=FOLDS)
    whole = make_pipeline(pipeline, model)
    expected = cross_validate(whole, X, y, **OUTER, return_estimator=True)
    assert_allclose(result.scores, expected["test_score"])
    names = [each[0].get_feature_names_out().tolist() for each in expected["estimator"]]
    assert [result.feature_names[list(s)].tolist() for s in result.subsets] == names
    unselected = make_pipeline(MaxAbsScaler(), model)
    assert_allclose(result.baseline_scores, cross_val_score(unselected, X, y, **OUTER))


def test_a_product_counts_for_both_of_its_columns():
    X = np.random.default_rng(0).normal(size=(90, 4))
    selector = sdsel.ForwardSelector(Ridge(), n_features_to_select=1)
    pipeline = make_pipeline(PolynomialFeatures(), selector)
    assert sdsel.assess(pipeline, X, X[:, 1] * X[:, 3]).subsets == [(1, 3)] * 5


@pytest.mark.parametrize(
    ("step", "prefix"), [(sdsel.PCA(0.9), "pca"), (FunctionTransformer(np.tanh), "x")]
)
def test_the_trail_ends_at_a_step_that_does_not_name_its_sources(step, prefix):
    X, y = awkward("plain", 90, 8, 2, seed=0)
    pipeline = make_pipeline(step, SelectKBest(k=3), two())
    result = sdsel.assess(pipeline, X, y, cv=FOLDS)
    for (train, _), subset in zip(FOLDS.split(X), result.subsets, strict=True):
        pipeline.fit(X[train], y[train])
        kept = pipeline[1].get_support(indices=True)[pipeline[2].support_]
        names = result.feature_names[list(subset)].tolist()
        assert names == [f"{prefix}{j}" for j in kept]


def test_columns_that_differ_between_folds_are_matched_by_name():
    X, y = customers()
    head = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["plan", "region"]),
        (make_pipeline(SimpleImputer(), sdsel.PCA(1)), ["income"]),
        sparse_threshold=0,
        verbose_feature_names_out=False,
    )
    result = sdsel.assess(make_pipeline(head, two()), X, y, cv=FOLDS)
    assert set(result.feature_names[result.frequency == 1]) == {"region_south", "pca0"}


@pytest.mark.parametrize("model", [None, GaussianNB()])
def test_a_pipeline_that_ends_in_a_projection(model):
    X, y = customers()
    pipeline = make_pipeline(prepare(), sdsel.PCACV(model, cv=2))
    result = sdsel.assess(pipeline, X, y, cv=FOLDS)
    whole = make_pipeline(pipeline, model or KNeighborsClassifier(1))
    assert_allclose(result.scores, cross_val_score(whole, X, y, **OUTER))
    assert result.subsets is None
    assert "components of 4 features" in str(result)


def test_groups_reach_each_step_that_takes_them():
    X, y, groups = patients()
    pipeline = make_pipeline(
        StandardScaler(), sdsel.IndividualSelector(), sdsel.ForwardSelector()
    )
    result = sdsel.assess(pipeline, X, y, groups=groups, random_state=0)
    assert result.subsets == [(1,)] * 5


def test_the_selectors_time_order_is_kept():
    X, y = awkward("plain", 90, 4, 2, seed=0)
    pipeline = make_pipeline(StandardScaler(), two().set_params(cv=TimeSeriesSplit(2)))
    whole = make_pipeline(pipeline, GaussianNB())
    expected = cross_val_score(whole, X, y, **OUTER | {"cv": TimeSeriesSplit(2)})
    assert_allclose(sdsel.assess(pipeline, X, y).scores, expected)


def test_a_final_model_is_refused_with_advice():
    with pytest.raises(ValueError, match="Pass a final model as estimator"):
        sdsel.assess(make_pipeline(two(), GaussianNB()), *customers())


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("head", [[], [StandardScaler()]])
@pytest.mark.parametrize("selector", [sdsel.ForwardSelector(), SelectKBest(k=1)])
def test_a_chosen_row_counter_is_named_once(selector, head, n_jobs):
    X = pd.DataFrame({"noise": np.sin(np.arange(120)), "id": np.arange(9000, 9120)})
    with pytest.warns(UserWarning, match="Column 'id' was chosen") as caught:
        sdsel.assess(make_pipeline(*head, selector), X, X["id"] // 60, n_jobs=n_jobs)
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:The choice is no better")
def test_oversampled_noise_is_reported_as_chance():
    X, y, _ = oversampled()
    result = sdsel.assess(sdsel.ForwardSelector(), X, y, random_state=0)
    assert result.scores.mean() == pytest.approx(0.5, abs=0.07)
