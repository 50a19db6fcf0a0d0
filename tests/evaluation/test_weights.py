"""Where ``sample_weight`` goes, mostly with metadata routing off."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import sdsel
from tests.helpers import SEARCHES, chosen, letters, make, quick

X, _ = letters(400)
HEAVY = np.arange(400) % 4 == 0
WEIGHTS = np.where(HEAVY, 1, 0.001)
y = np.where(HEAVY, X["c"] + X["e"], X["b"] + X["d"])
SPLIT = tuple(np.split(np.random.default_rng(0).permutation(400), [300]))
SCALED = make_pipeline(StandardScaler(), Ridge())


@pytest.mark.parametrize("cls", SEARCHES)
def test_a_search_follows_the_rows_that_weigh(cls):
    selector = make(cls, SCALED, n_features_to_select=2)
    assert chosen(selector.fit(X, y, sample_weight=WEIGHTS)) == ["c", "e"]
    assert chosen(selector.fit(X, y)) == ["b", "d"]


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (Ridge(), "sample_weight"),
        (SCALED, "ridge__sample_weight"),
        (make_pipeline(Normalizer(), SCALED), "pipeline__ridge__sample_weight"),
        (
            TransformedTargetRegressor(SCALED, transformer=StandardScaler()),
            "ridge__sample_weight",
        ),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=2), "sample_weight"),
        (KNeighborsRegressor(), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_they_go_to_the_model_if_it_takes_them_and_to_the_scorer(model, name, engine):
    a, b = SPLIT
    selector = sdsel.BackwardSelector(model, cv=[SPLIT], max_steps=1, engine=engine)
    selector.fit(X, y, sample_weight=list(WEIGHTS))
    model = selector.estimator.fit(
        X.iloc[a], y[a], **{name: WEIGHTS[a]} if name else {}
    )
    expected = r2_score(y[b], model.predict(X.iloc[b]), sample_weight=WEIGHTS[b])
    assert selector.initial_score_ == pytest.approx(expected)


def test_a_function_gets_them_only_if_it_names_them():
    def weighted(model, X, y, sample_weight):
        return sample_weight.sum()

    for scoring, expected in [(weighted, WEIGHTS[SPLIT[1]].sum()), (lambda *_: 7, 7)]:
        selector = sdsel.IndividualSelector(Ridge(), scoring=scoring, cv=[SPLIT])
        assert selector.fit(X, y, sample_weight=WEIGHTS).best_score_ == expected


@pytest.mark.parametrize(
    "selector",
    [
        sdsel.ForwardSelector(SCALED, n_features_to_select=2),
        RFE(LinearRegression(), n_features_to_select=2),
    ],
    ids=["ours", "RFE"],
)
def test_resampling_passes_them_on(selector):
    stable = make(sdsel.StabilitySelector, selector).fit(X, y, sample_weight=WEIGHTS)
    assert chosen(stable) == ["c", "e"]
    for each in (selector, make_pipeline(StandardScaler(), selector)):
        report = sdsel.assess(each, X, y, sample_weight=WEIGHTS, random_state=0)
        assert set(report.subsets) == {(2, 4)}
        assert min(report.scores.min(), report.baseline_scores.min()) > 0.95


@config_context(enable_metadata_routing=True)
def test_with_routing_they_reach_a_selector_inside_assess_or_a_start():
    ridge = Ridge().set_fit_request(sample_weight=True)
    inner = sdsel.IndividualSelector(ridge, n_features_to_select=2)
    for each in (inner, make(sdsel.StabilitySelector, inner)):
        report = sdsel.assess(each, X, y, sample_weight=WEIGHTS, random_state=0)
        assert set(report.subsets) == {(2, 4)}
    selector = quick(sdsel.ForwardSelector, ridge, initial=inner)
    assert set(selector.fit(X, y, sample_weight=WEIGHTS).initial_) == {2, 4}
    unsaid = Ridge().set_fit_request(sample_weight=None)
    with pytest.raises(UnsetMetadataPassedError, match="Ridge"):
        sdsel.assess(sdsel.ForwardSelector(unsaid), X, y, sample_weight=WEIGHTS)


def test_a_start_and_the_default_tree_get_them():
    start = sdsel.IndividualSelector(Ridge(), n_features_to_select=2)
    selector = quick(sdsel.ForwardSelector, Ridge(), initial=start)
    assert set(selector.fit(X, y, sample_weight=WEIGHTS).initial_) == {2, 4}
    tree = make(sdsel.TreeSelector, n_features_to_select=2)
    assert chosen(tree.fit(X, y > 0, sample_weight=WEIGHTS)) == ["c", "e"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS[1:], "399 values in sample_weight"),
        (-WEIGHTS, "from 0 up"),
        (0 * WEIGHTS, "zero in every row"),
        (np.where(HEAVY, 1, np.nan), "sample_weight contains NaN"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        sdsel.ForwardSelector(Ridge()).fit(X, y, sample_weight=weights)
    with pytest.raises(ValueError, match=message):
        sdsel.assess(sdsel.ForwardSelector(Ridge()), X, y, sample_weight=weights)
