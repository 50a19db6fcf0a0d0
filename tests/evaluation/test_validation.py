"""``cv``, ``X_val``, ``groups`` and metadata routing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import sdsel
from tests.helpers import (
    SEARCHES,
    awkward,
    default_score,
    evaluations,
    make,
    quick,
    splits_of,
    toy,
)

VALIDATED = [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV]


def patients(seed=0):
    """Column 0 tells the patient, and so the class; only column 1 generalises."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), 8)
    y = groups % 2
    return np.column_stack([groups, random.normal(size=len(y)) + 2.5 * y]), y, groups


def test_the_selectors_seed_seeds_the_default_splits():
    X, y = awkward("plain", 60, 4, 2, seed=0)
    splits = list(sdsel.HoldOut(random_state=3).split(X, y))
    selector = sdsel.ForwardSelector(random_state=3).fit(X, y)
    per_split = [default_score(X, y, [s], selector.selected_) for s in splits]
    row = selector.n_features_to_select_ - 1
    assert selector.best_error_ == pytest.approx(1 - np.mean(per_split))
    assert selector.history_["std"][row] == pytest.approx(np.std(per_split))


def test_all_candidates_see_the_same_splits():
    X, y = awkward("plain", 60, 4, 2, seed=0)
    splitter = ShuffleSplit(3, random_state=np.random.RandomState(0))
    splits = list(ShuffleSplit(3, random_state=0).split(X))
    masks = [(np.isin(range(60), a), np.isin(range(60), b)) for a, b in splits]
    expected = evaluations(sdsel.ForwardSelector(cv=splits).fit(X, y))
    for cv in (
        splitter,
        splitter,
        iter(splits),
        zip(*zip(*splits, strict=True), strict=True),
        masks,
    ):
        assert evaluations(sdsel.ForwardSelector(cv=cv).fit(X, y)) == expected


@pytest.mark.parametrize("cls", [*VALIDATED, sdsel.TreeSelector])
@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (iter([]), "spent"),
        ([([0, 1], [])], "empty validation"),
        ([([0, 1], [40])], "40 rows"),
        (1, "cv must"),
        ("loo", "cv must"),
    ],
)
def test_bad_splits(cls, cv, message):
    with pytest.raises(ValueError, match=message):
        cls(cv=cv).fit(*toy())


@pytest.mark.parametrize("cls", SEARCHES)
def test_a_validation_set_equals_one_split(cls):
    X, y = awkward("plain", 90, 4, 3, seed=0)
    ((a, b),) = splits = splits_of(X, y, 1)
    given = quick(cls).fit(X[a], y[a], X_val=X[b], y_val=y[b])
    assert evaluations(given) == evaluations(quick(cls, cv=splits).fit(X, y))


@pytest.mark.parametrize("cls", VALIDATED)
def test_bad_validation_sets(cls):
    X, y = toy()
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="together"):
        cls().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="not both"):
        cls(cv=3).fit(X, y, X_val=X, y_val=y)
    with pytest.raises(ValueError, match=r"X_val.*3 features"):
        cls().fit(X, y, X_val=X[:, :3], y_val=y)
    with pytest.raises(ValueError, match=r"X_val.*should match"):
        cls().fit(frame, y, X_val=frame[list("badc")], y_val=y)
    with pytest.raises(ValueError, match="same type"):
        cls().fit(X, y, X_val=X, y_val=y.astype(str))


@pytest.mark.parametrize("estimator", [None, GaussianNB(), LogisticRegression()])
def test_a_validation_class_that_training_lacks_counts_as_wrong(estimator):
    X, y = toy()
    X[:, 2] += 20 * y
    with pytest.warns(UserWarning, match="class -7"):
        selector = sdsel.ForwardSelector(estimator).fit(
            X, y, X_val=X, y_val=[-7, *y[1:]]
        )
    assert selector.best_score_ == pytest.approx(2 / 3)


def test_a_pipeline_transforms_the_validation_set_only_if_told():
    X, y = toy()
    X = 50 * X + 1000
    steps = [("scale", StandardScaler()), ("select", sdsel.ForwardSelector())]
    with pytest.warns(UserWarning, match="transform_input"):
        Pipeline(steps, transform_input=None).fit(
            X[:20], y[:20], select__X_val=X[20:], select__y_val=y[20:]
        )
    with config_context(enable_metadata_routing=True):
        pipeline = Pipeline(steps, transform_input=["X_val"])
        pipeline.fit(X[:20], y[:20], X_val=X[20:], y_val=y[20:])
    assert pipeline[-1].best_score_ > 0.9


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.TreeSelector])
@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
@pytest.mark.parametrize("routing", [False, True])
def test_a_column_that_identifies_the_patient_is_not_chosen(cls, cv, routing):
    X, y, groups = patients()
    pipeline = Pipeline([("select", make(cls, cv=cv)), ("model", GaussianNB())])
    with config_context(enable_metadata_routing=routing):
        pipeline.fit(X, y, **{"groups" if routing else "select__groups": groups})
        alone = make(cls, cv=cv).fit(X, y, groups=groups.astype(str))
    assert pipeline[0].selected_.tolist() == alone.selected_.tolist() == [1]


def test_without_groups_that_column_wins():
    assert make(sdsel.ForwardSelector).fit(*patients()[:2]).selected_.tolist() == [0]


@pytest.mark.parametrize("routing", [False, True])
def test_groups_through_a_grid_search(routing):
    X, y, groups = patients()
    pipeline = Pipeline(
        [("select", make(sdsel.ForwardSelector)), ("model", GaussianNB())]
    )
    grid = GridSearchCV(
        pipeline, {"select__parsimony": [0, 0.1]}, cv=GroupKFold(3), error_score="raise"
    )
    params = (
        {"groups": groups} if routing else {"groups": groups, "select__groups": groups}
    )
    with config_context(enable_metadata_routing=routing):
        assert grid.fit(X, y, **params).best_estimator_[0].selected_.tolist() == [1]


def test_groups_through_cross_validate():
    X, y, groups = patients()
    pipeline = Pipeline(
        [("select", make(sdsel.ForwardSelector)), ("model", GaussianNB())]
    )
    with config_context(enable_metadata_routing=True):
        results = cross_validate(
            pipeline,
            X,
            y,
            cv=GroupKFold(3),
            params={"groups": groups},
            return_estimator=True,
        )
    assert [p[0].selected_.tolist() for p in results["estimator"]] == [[1]] * 3


@pytest.mark.parametrize("cv", [KFold(3), LeaveOneOut(), [(range(1, 480), [0])]])
def test_a_splitter_that_would_ignore_groups(cv):
    X, y, groups = patients()
    with pytest.raises(ValueError, match="ignore"):
        sdsel.ForwardSelector(cv=cv).fit(X, y, groups=groups)


@pytest.mark.parametrize(
    ("engine", "name"), [("auto", "least_squares"), ("refit", "refit")]
)
def test_routed_weights_reach_the_estimator_and_the_scorer(engine, name):
    X, y = awkward("plain", 60, 3, 2, seed=0)
    weights, ((a, b),) = np.arange(1.0, 61), splits_of(X, y, 1)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        sdsel.ForwardSelector(Ridge()).fit(X, y, costs=weights)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="not routed"):
            sdsel.ForwardSelector().fit(X, y, sample_weight=weights)
        ridge = Ridge().set_fit_request(sample_weight=True)
        selector = sdsel.ForwardSelector(
            ridge, cv=[(a, b)], initial=sdsel.IndividualSelector(ridge)
        )
        selector.set_params(engine=engine)
        Pipeline([("select", selector)]).fit(X, y, sample_weight=weights)
    assert selector.engine_ == name
    for subset, score in evaluations(selector):
        model = Ridge().fit(X[a][:, subset], y[a], sample_weight=weights[a])
        predicted = model.predict(X[b][:, subset])
        assert_allclose(score, r2_score(y[b], predicted, sample_weight=weights[b]))


def test_metadata_that_a_scorer_requests_reaches_the_validation_set():
    X, y = awkward("plain", 60, 1, 2, seed=0)
    weights = np.arange(20.0)
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(r2_score).set_score_request(sample_weight="held")
        selector = sdsel.ForwardSelector(Ridge(), scoring=scorer)
        selector.fit(X[20:], y[20:], X_val=X[:20], y_val=y[:20], held=weights)
    expected = Ridge().fit(X[20:], y[20:]).score(X[:20], y[:20], sample_weight=weights)
    assert selector.best_score_ == pytest.approx(expected)


def test_an_untransformed_frame_with_gaps_is_noticed():
    X, y = toy()
    X[0] = np.nan
    selector = sdsel.IndividualSelector(make_pipeline(SimpleImputer(), GaussianNB()))
    frame = pd.DataFrame(X)
    with pytest.warns(UserWarning, match="transform_input"):
        selector.fit(X, y, X_val=50 * frame + 900, y_val=y)


def test_a_class_within_one_group_is_named():
    X, y, groups = patients()
    with pytest.warns(UserWarning, match="Class 2 has rows in only one group"):
        sdsel.ForwardSelector().fit(X, np.where(groups == 0, 2, y), groups=groups)


def test_a_scorer_that_calls_score_under_leave_one_out():
    ours, named = (
        sdsel.IndividualSelector(GaussianNB(), scoring=scoring, cv=LeaveOneOut()).fit(
            *toy(n_rows=12)
        )
        for scoring in (lambda model, X, y: model.score(X, y), "accuracy")
    )
    assert_allclose(ours.scores_, named.scores_)
