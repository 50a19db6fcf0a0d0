"""What the searching selectors share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier

import sdsel
from tests.helpers import (
    SEARCHES,
    awkward,
    default_score,
    evaluations,
    make,
    neighbor_score,
    quick,
    refit_score,
    scripted,
    splits_of,
    toy,
)


@pytest.mark.parametrize("cls", SEARCHES)
def test_fitted_attributes_agree(cls):
    X, y = toy()
    selector = quick(cls).fit(X, y)
    assert_array_equal(np.sort(selector.selected_), np.flatnonzero(selector.support_))
    assert_array_equal(selector.transform(X), X[:, selector.support_])
    leading = ["move", "feature", "subset", "n_features", "score"]
    for table, gain in (selector.history_, ["gain"]), (selector.get_evaluations(), []):
        frame = pd.DataFrame(table)
        assert list(frame) == [*leading, *gain, "std", "error"]
        assert_array_equal(frame.subset.map(len), frame.n_features)
        assert_allclose(frame.error, 1 - frame.score)
    assert (
        dict(evaluations(selector))[tuple(sorted(selector.selected_))]
        == selector.best_score_
    )
    assert selector.summary().startswith(
        f"{cls.__name__} 4 -> {selector.n_features_to_select_} feature"
    )
    assert selector.summary().endswith(
        f", 1-NN error {selector.best_error_:.3f} on validation rows"
    )


def test_a_regressor_is_scored_by_r2_on_unstratified_splits():
    X, y = load_diabetes(return_X_y=True)
    selector = make(sdsel.ForwardSelector, LinearRegression()).fit(X, y)
    splits = sdsel.HoldOut(stratify=False, random_state=0).split(X)
    assert selector.best_score_ == pytest.approx(
        refit_score(LinearRegression(), X, y, splits, selector.selected_, "r2")
    )
    assert "error" not in selector.history_


@pytest.mark.parametrize("cls", SEARCHES)
def test_all_columns_or_the_only_one(cls):
    X = np.random.default_rng(0).uniform(-1, 1, size=(900, 3))
    y = X.prod(axis=1) > 0
    assert quick(cls).fit(X, y).support_.all()
    assert quick(cls).fit(X[:, :1], y).support_.all()


@pytest.mark.parametrize("cls", SEARCHES)
def test_constants_and_copies_come_in_only_when_needed(cls):
    X, y = toy()
    X = np.column_stack([np.ones(40), X[:, 2], X[:, 2], X[:, 0]])
    assert {j for s, _ in evaluations(quick(cls).fit(X, y)) for j in s} == {1, 3}
    assert quick(cls, n_features_to_select=3).fit(X, y).support_.tolist() == [
        0,
        1,
        1,
        1,
    ]
    assert quick(cls, n_features_to_select=1.0).fit(X, y).support_.all()
    assert quick(cls, fixed=[0]).fit(X, y).support_[0]
    assert quick(cls, n_features_to_select=0.01).fit(X, y).selected_.tolist() == [1]


@pytest.mark.parametrize("cls", SEARCHES)
@pytest.mark.parametrize("estimator", [None, LinearDiscriminantAnalysis()])
def test_feature_groups_stay_on_the_fast_engines(cls, estimator):
    X, y = awkward("plain", 700, 7, 3, seed=0)
    splits = splits_of(X, y, 1)
    selector = quick(cls, estimator, feature_groups=[[5, 0], [1, 3, 6]], cv=splits).fit(
        X, y
    )
    assert selector.engine_ != "refit"
    for subset, score in evaluations(selector, most=8):
        if estimator is None:
            assert score == pytest.approx(default_score(X, y, splits, subset))
        else:
            assert score == pytest.approx(
                refit_score(estimator, X, y, splits, subset, "balanced_accuracy")
            )


def test_one_standard_error():
    X, y = awkward("plain", 100, 12, 2, seed=2)
    splits = splits_of(X, y, 5)
    selector = sdsel.ForwardSelector(cv=splits, parsimony="1se").fit(X, y)
    per_split = np.array(
        [
            [default_score(X, y, [s], subset) for s in splits]
            for subset in selector.history_["subset"]
        ]
    )
    means = per_split.mean(axis=1)
    floor = means.max() - per_split[means.argmax()].std(ddof=1) / np.sqrt(5)
    assert (
        selector.n_features_to_select_
        == np.argmax(means >= floor) + 1
        <= means.argmax()
    )


def test_an_initial_selector_is_cloned_and_shares_the_splits():
    X, y = awkward("plain", 80, 8, 2, seed=0)
    first = sdsel.RandomSelector(n_subsets=9)
    selector = sdsel.BackwardSelector(
        initial=first, cv=sdsel.HoldOut(0.4), random_state=5
    ).fit(X, y)
    assert not hasattr(first, "support_")
    first.set_params(cv=sdsel.HoldOut(0.4), random_state=5).fit(X, y)
    assert_array_equal(selector.initial_, first.selected_)
    assert selector.initial_score_ == first.best_score_


def test_an_initial_selector_gets_the_validation_set():
    X, y = awkward("plain", 80, 8, 2, seed=0)
    data = {"X": X[:50], "y": y[:50], "X_val": X[50:], "y_val": y[50:]}
    selector = sdsel.FloatingSelector(initial=sdsel.ForwardSelector()).fit(**data)
    assert selector.initial_score_ == sdsel.ForwardSelector().fit(**data).best_score_


def test_frozen_and_foreign_initial_selectors():
    X, y = toy()
    frozen = FrozenEstimator(sdsel.ManualSelector([3, 0]).fit(X))
    assert sdsel.ForwardSelector(initial=frozen).fit(X, y).initial_.tolist() == [3, 0]
    assert sdsel.ForwardSelector(initial=SelectKBest(k=1)).fit(
        X, y
    ).initial_.tolist() == [2]
    with pytest.raises(ValueError, match="4 columns that are not the 3"):
        sdsel.ForwardSelector(initial=frozen).fit(X[:, :3], y)


def test_nested_parameters_and_fitting_again():
    X, y = awkward("plain", 80, 5, 2, seed=0)
    splits = splits_of(X, y)
    selector = sdsel.ForwardSelector(KNeighborsClassifier(), cv=splits).fit(
        pd.DataFrame(X).add_prefix("c"), y
    )
    selector.set_params(estimator__n_neighbors=7).fit(X[:, :3], y)
    assert not hasattr(selector, "feature_names_in_")
    assert not hasattr(selector.estimator, "classes_")
    assert selector.best_score_ == pytest.approx(
        neighbor_score(X, y, splits, selector.selected_, 7)
    )


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (sdsel.ForwardSelector(n_features_to_select=9), "9, but X has only 4"),
        (sdsel.ForwardSelector(n_features_to_select=(2, 9)), "9.*only 4"),
        (sdsel.ForwardSelector(n_features_to_select=(3, 2)), "min <= max"),
        (sdsel.ForwardSelector(n_features_to_select=0), "n_features_to_select must"),
        (sdsel.ForwardSelector(n_features_to_select=True), "n_features_to_select must"),
        (
            sdsel.ForwardSelector(n_features_to_select=1, fixed=[0, 1]),
            "fixed.*n_features_to_select",
        ),
        (
            sdsel.ForwardSelector(n_features_to_select=1, initial=[0, 1]),
            "initial.*n_features_to_select",
        ),
        (
            sdsel.BackwardSelector(n_features_to_select=3, initial=[0, 1]),
            "initial.*n_features_to_select",
        ),
        (
            sdsel.ForwardSelector(n_features_to_select=3, max_steps=2),
            "max_steps.*n_features_to_select",
        ),
        (
            sdsel.BackwardSelector(n_features_to_select=1, max_steps=2),
            "max_steps.*n_features_to_select",
        ),
        (
            sdsel.FloatingSelector(
                n_features_to_select=3, initial=[0, 1], max_sweeps=1
            ),
            "max_sweeps.*n_features_to_select",
        ),
        (sdsel.BackwardSelector(initial=[]), "initial has 0"),
        (sdsel.ForwardSelector(feature_groups=[[0, 1], [1, 2]]), "Column 1 is in more"),
        (sdsel.ForwardSelector(feature_groups=[0, 0, 1, 1]), "lists of features"),
        (
            sdsel.ForwardSelector(parsimony="1se", cv=sdsel.HoldOut(n_repeats=1)),
            "two splits",
        ),
        (sdsel.ForwardSelector(parsimony="1se", cv=LeaveOneOut()), "two splits"),
        (sdsel.ForwardSelector(parsimony=-1), "parsimony must"),
        (sdsel.ForwardSelector(patience=0), "patience must"),
        (sdsel.ForwardSelector(scoring="acuracy"), "scoring must"),
        (sdsel.ForwardSelector(n_jobs=0), "n_jobs must"),
        (sdsel.ForwardSelector(random_state="a"), "random_state must"),
        (sdsel.ForwardSelector(sdsel.LDA()), "LinearDiscriminantAnalysis"),
        (sdsel.ForwardSelector(KNeighborsClassifier), "estimator must"),
        (sdsel.ForwardSelector(5), "estimator must"),
        (sdsel.RandomSelector(n_subsets=0), "n_subsets must"),
        (sdsel.SequentialFloatingSelector(direction="up"), "direction must"),
        (sdsel.GeneticSelector(population_size=1), "population_size must"),
    ],
)
def test_refusals_name_their_cause(selector, message):
    with pytest.raises(ValueError, match=message):
        selector.fit(*toy())
    assert not hasattr(selector, "n_features_in_")
    assert not hasattr(selector, "history_")


@pytest.mark.parametrize(
    ("n_columns", "count"), [(60, f"{2**60 - 1:,}"), (20_000, r"3\.98e\+6020")]
)
def test_an_exhaustive_search_that_is_too_large(n_columns, count):
    with pytest.raises(ValueError, match=f"{count} subsets.*max_subsets"):
        sdsel.ExhaustiveSelector().fit(*toy(n_columns))


def test_a_table_that_is_too_large_can_leave_the_subsets_out(monkeypatch):
    X, y, criterion = scripted(len, 5)
    selector = sdsel.ForwardSelector(criterion=criterion).fit(X, y)
    monkeypatch.setattr("sdsel.search.record._MOST_CELLS", 10)
    with pytest.raises(ValueError, match="subsets=False"):
        selector.get_evaluations()
    assert len(selector.get_evaluations(subsets=False)["score"]) == 15


def test_the_twin_of_a_fixed_copy_is_left_out():
    X, y = toy()
    assert 2 not in sdsel.ForwardSelector(fixed=4).fit(np.c_[X, X[:, 2]], y).order_


def test_only_a_copy_of_a_whole_unit_is_left_out():
    X, y = toy()
    selector = sdsel.ForwardSelector(feature_groups=[[0, 2], [5, 6]])
    assert sorted(selector.fit(np.c_[X, X[:, [2, 2, 0]]], y).order_) == [0, 1, 2, 3, 4]
