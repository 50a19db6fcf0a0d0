"""Ordinary data on which a default could quietly give a poor subset or estimate."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import (
    accuracy_score,
    fbeta_score,
    make_scorer,
    mean_squared_error,
    roc_auc_score,
)
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import SVC

import sdsel
from tests.helpers import (
    SEARCHES,
    chosen,
    default_score,
    evaluations,
    letters,
    make,
    quick,
    refit_score,
    scripted,
    splits_of,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CHOOSERS = [*SEARCHES, sdsel.RankingSelector, sdsel.TreeSelector]


@settings(max_examples=20)
@given(
    cls=st.sampled_from(CHOOSERS),
    powers=st.lists(st.integers(-12, 12), min_size=5, max_size=5),
    seed=st.integers(0, 99),
)
def test_the_subset_ignores_the_units_of_columns(cls, powers, seed):
    X, y = letters(seed=seed)
    other = (X + 3) * 10.0 ** np.array(powers)
    assert chosen(quick(cls).fit(other, y)) == chosen(quick(cls).fit(X, y))


def test_the_default_is_1nn_on_columns_over_their_deviation():
    X, y = load_wine(return_X_y=True)
    splits = splits_of(X, y)
    selector = sdsel.ForwardSelector(cv=splits).fit(X, y)
    assert selector.support_[12]
    for subset, score in evaluations(selector, most=10):
        expected = default_score(X, y, splits, subset)
        assert score == pytest.approx(expected)
    raw = sdsel.ForwardSelector(KNeighborsClassifier(1), cv=splits).fit(X, y)
    assert not raw.support_[12]


def test_the_components_of_pcacv_stay_unscaled():
    X, y = load_wine(return_X_y=True)
    default, raw = (
        make(sdsel.PCACV, e).fit(X, y) for e in (None, KNeighborsClassifier(1))
    )
    assert_array_equal(default.history_["score"], raw.history_["score"])


@settings(max_examples=20)
@given(
    cls=st.sampled_from(SEARCHES),
    power=st.integers(-12, 12),
    noise=st.sampled_from([0, 0.3]),
    scoring=st.sampled_from(
        [
            None,
            "neg_mean_squared_error",
            "neg_mean_absolute_error",
            make_scorer(mean_squared_error, greater_is_better=False),
        ]
    ),
)
def test_the_subset_ignores_the_scale_of_y(cls, power, noise, scoring):
    X, _ = letters(60)
    y = X["b"] + X["d"] + noise * np.random.default_rng(1).normal(size=60)
    plain, scaled = (
        quick(cls, LinearRegression(), scoring=scoring, cv=2).fit(X, y * factor)
        for factor in (1, 10.0**power)
    )
    assert chosen(plain) == chosen(scaled)
    assert {"b", "d"} <= set(chosen(scaled))


def test_a_tiny_criterion_is_no_tie():
    X, y, criterion = scripted(lambda subset: 1e-15 * sum(subset), 4)
    selector = sdsel.ForwardSelector(criterion=criterion, n_features_to_select=2)
    assert selector.fit(X, y).selected_.tolist() == [3, 2]


def rare_class(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 8))
    return X, random.random(n_rows) < 1 / (1 + np.exp(3.3 - 0.6 * (X[:, 5] + X[:, 7])))


@pytest.mark.parametrize("model", [LogisticRegression(), LDA()])
def test_a_rare_class_is_scored_by_roc_auc(model):
    (X, y), (fresh, truth) = rare_class(3000), rare_class(3000, seed=1)
    model = make_pipeline(StandardScaler(), model)
    selector = make(sdsel.ForwardSelector, model, n_features_to_select=2).fit(X, y)
    assert (selector.scoring_, sorted(selector.selected_)) == ("roc_auc", [5, 7])
    ranking = model.fit(X[:, [5, 7]], y).decision_function(fresh[:, [5, 7]])
    assert selector.best_score_ == pytest.approx(
        roc_auc_score(truth, ranking), abs=0.05
    )


@pytest.mark.parametrize(
    ("estimator", "n_rare", "scoring"),
    [
        (GaussianNB(), 19, "roc_auc"),
        (GaussianNB(), 20, "balanced_accuracy"),
        (None, 10, "balanced_accuracy"),
        (Ridge(), 10, "r2"),
    ],
)
def test_the_default_scorer_is_named(estimator, n_rare, scoring):
    X, _ = letters(100)
    y = (X["b"].rank() <= n_rare) * 1
    assert make(sdsel.IndividualSelector, estimator).fit(X, y).scoring_ == scoring


@pytest.mark.parametrize(
    "scoring", ["balanced_accuracy", "f1", "jaccard", make_scorer(fbeta_score, beta=2)]
)
def test_a_choice_no_better_than_a_constant_is_reported(scoring):
    X, y = rare_class(400)
    selector = make(sdsel.IndividualSelector, LDA(), scoring=scoring, cv=2)
    with pytest.warns(UserWarning, match="no better than a constant") as caught:
        selector.fit(X[:, :3], y * 1)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.IndividualSelector])
@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_the_first_column_does_not_win_where_all_predict_one_class(cls, engine):
    X, _ = letters(600)
    X, random = (X > 0) * 1.0, np.random.default_rng(1)
    y = random.random(600) < 0.03 + 0.2 * X["b"] + 0.2 * X["d"] + 0.3 * X["b"] * X["d"]
    selector = make(cls, LogisticRegression(), n_features_to_select=2, engine=engine)
    assert chosen(selector.set_params(cv=2).fit(X, y)) == ["b", "d"]
    assert selector.history_["score"][0] == 0.5
    selector.set_params(scoring="balanced_accuracy", n_features_to_select=1)
    with pytest.warns(UserWarning, match="no better than a constant"):
        assert chosen(selector.fit(X, y)) == ["a"]


def oversampled(seed):
    random = np.random.default_rng(seed)
    rows = np.append(np.arange(300), random.integers(300, 330, 300))
    return random.normal(size=(330, 6))[rows], rows >= 300


@pytest.mark.usefixtures("recwarn")
@settings(max_examples=5)
@given(seed=st.integers(0, 99), with_id=st.booleans())
def test_copied_rows_do_not_make_noise_look_predictive(seed, with_id):
    X, y = oversampled(seed)
    X = np.c_[X, np.random.default_rng(0).permutation(len(X))] if with_id else X
    result = sdsel.assess(sdsel.ForwardSelector(), X, y, random_state=0)
    assert abs(result.scores.mean() - 0.5) < 0.1
    assert result.selection_scores.mean() < 0.7


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), LeaveOneOut()])
def test_the_users_splits_that_divide_copies_are_reported(cv):
    with pytest.warns(UserWarning, match="class True have an exact copy"):
        sdsel.IndividualSelector(cv=cv).fit(*oversampled(0))


def test_so_is_a_validation_set_with_copies():
    X, y = oversampled(0)
    with pytest.warns(UserWarning, match="class True have an exact copy"):
        sdsel.IndividualSelector().fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])


def test_assess_shuffles_ordered_rows():
    X, _ = letters(300)
    X = X.sort_values("b")
    y = X["b"] + 0.4 * np.random.default_rng(1).normal(size=300)
    selector = sdsel.ForwardSelector(LinearRegression())
    result = sdsel.assess(selector, X, y, random_state=0)
    assert result.scores.mean() == pytest.approx(1 / (1 + 0.4**2), abs=0.05)


@pytest.mark.parametrize(("cv", "folds"), [(5, KFold(5)), (None, TimeSeriesSplit(3))])
def test_assess_keeps_a_count_or_the_order_of_time(cv, folds):
    X, _ = letters(300)
    y = X["b"] + np.tanh(X["d"])
    selector = sdsel.ForwardSelector(LinearRegression(), cv=TimeSeriesSplit(3))
    expected = cross_val_score(LinearRegression(), X, y, cv=folds)
    assert_allclose(sdsel.assess(selector, X, y, cv=cv).baseline_scores, expected)


@pytest.mark.parametrize("cls", [*CHOOSERS, sdsel.PCACV, sdsel.LDA])
@pytest.mark.parametrize("values", [range(18, 61), range(326, 18_000, 17)])
def test_whole_numbers_that_are_a_quantity_are_refused(cls, values):
    X, _ = letters(5000)
    with pytest.raises(ValueError, match="select with a regressor"):
        cls().fit(X, np.resize(values, 5000))


@pytest.mark.parametrize("cls", [sdsel.IndividualSelector, sdsel.TreeSelector])
@pytest.mark.parametrize("first", [0, 1])
def test_a_hundred_class_codes_still_work(cls, first):
    X, _ = letters(500)
    y = np.arange(500) % 100 + first
    assert chosen(make(cls).fit(X.assign(c=y + X["c"] / 10), y))[0] == "c"


@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.TreeSelector])
def test_a_chosen_row_counter_is_named(cls):
    X, y = letters()
    X = X.iloc[np.argsort(y, kind="stable")].assign(id=np.arange(len(y)))
    with pytest.warns(UserWarning, match="'id'"):
        make(cls).fit(X, np.sort(y))


@pytest.mark.usefixtures("recwarn")
@pytest.mark.parametrize("cls", [*CHOOSERS, sdsel.PCACV, sdsel.LDA])
def test_a_shuffled_index_is_named_and_position_rules(cls):
    X, y = letters(60)
    with pytest.warns(UserWarning, match="index"):
        result = make(cls).fit(X, pd.Series(y, index=X.index[::-1])).transform(X)
    assert_array_equal(result, make(cls).fit(X, y).transform(X))


@pytest.mark.parametrize("scaler", [StandardScaler(), MaxAbsScaler()])
def test_a_sum_of_shares_is_not_blown_up(scaler):
    X, y = letters()
    shares = np.random.default_rng(0).dirichlet(np.ones(7), len(y))
    X, splits = np.c_[X, shares.sum(axis=1)], splits_of(X, y)
    model = make_pipeline(scaler, KNeighborsClassifier(1))
    selector = sdsel.BackwardSelector(model, cv=splits, max_steps=2).fit(X, y)
    assert selector.engine_ == "neighbors"
    for subset, score in evaluations(selector):
        expected = refit_score(model, X, y, splits, subset, "balanced_accuracy")
        assert score == pytest.approx(expected)
    assert 5 not in make(sdsel.ForwardSelector).fit(X, y).order_


def test_sparse_input_gives_the_estimators_own_result_or_error():
    X, y = letters(60)
    X, splits = sparse.csr_array(X * [1, 1e3, 1, 1e-3, 1]), splits_of(X, y, 1)
    for model in (Ridge(), LinearRegression()):
        selector = sdsel.BackwardSelector(model, cv=splits, max_steps=1).fit(X, y)
        for subset, score in evaluations(selector):
            expected = refit_score(model, X, y, splits, subset, "r2")
            assert score == pytest.approx(expected, abs=1e-12)
    with pytest.raises(TypeError, match="Sparse data was passed"):
        sdsel.ForwardSelector(LDA()).fit(X, y)


@pytest.mark.usefixtures("recwarn")
@pytest.mark.parametrize("model", [GaussianNB(), LDA(), KNeighborsClassifier(3)])
def test_log_loss_is_clipped_by_the_type_of_the_probabilities(model):
    X, y = letters()
    X, splits = np.float32(X.assign(a=X["a"] + 12 * y)), splits_of(X, y, 1)
    y[splits[0][1][:3]] ^= 1
    selector = sdsel.ForwardSelector(model, scoring="neg_log_loss", cv=splits, fixed=0)
    assert selector.set_params(max_steps=1).fit(X, y).engine_ != "refit"
    for subset, score in evaluations(selector):
        expected = refit_score(model, X, y, splits, subset, "neg_log_loss")
        assert score == pytest.approx(expected, rel=1e-3)


def test_an_invalid_value_in_an_inner_grid_fails_in_every_fit():
    X, y = letters(60)
    grid = GridSearchCV(Ridge(), {"alpha": [1e9, -1e-3]}, cv=2)
    selector = sdsel.IndividualSelector(grid, cv=2)
    with pytest.warns(Warning, match="fits failed|non-finite|no better"):
        scores = selector.fit(X, y).scores_
    with pytest.warns(Warning, match="fits failed|non-finite"):
        expected = [cross_val_score(grid, X[[name]], y, cv=2).mean() for name in X]
    assert_allclose(scores, expected)


def test_weights_that_score_declines_are_not_used():
    (X, y), weights = letters(), np.arange(240.0) ** 3
    ((a, b),) = splits = splits_of(X, y, 1)
    X = X[["b"]].to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression(tol=1e-10).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        selector = sdsel.ForwardSelector(model, scoring="accuracy", cv=splits)
        selector.fit(X, y, sample_weight=weights)
    model.fit(X[a], y[a], sample_weight=weights[a])
    assert selector.best_score_ == pytest.approx(model.score(X[b], y[b]))


def test_a_validation_set_never_gets_the_training_weights():
    (X, y), weights = letters(), np.arange(120.0) ** 3
    X = X[["b"]].to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True)
        scorer = sklearn.metrics.get_scorer("r2").set_score_request(sample_weight=True)
        selector = sdsel.ForwardSelector(model, scoring=scorer)
        selector.fit(
            X[:120], y[:120], X_val=X[120:], y_val=y[120:], sample_weight=weights
        )
    model.fit(X[:120], y[:120], sample_weight=weights)
    assert selector.best_score_ == pytest.approx(model.score(X[120:], y[120:]))


@pytest.mark.usefixtures("recwarn")
@pytest.mark.parametrize("model", [None, KNeighborsClassifier(1), LDA(), GaussianNB()])
@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_ordinary_columns_beside_extreme_ones(model, size):
    X, y = letters()
    selector = make(sdsel.ForwardSelector, model, n_features_to_select=2)
    assert chosen(selector.fit(X * [size, 1, size, 1, size], y)) == ["b", "d"]
    assert selector.best_score_ > 0.9


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV])
def test_a_precomputed_kernel_is_refused(cls):
    X, y = letters(20)
    with pytest.raises(ValueError, match="precomputed"):
        cls(SVC(kernel="precomputed")).fit(X @ X.T, y)
    with pytest.raises(ValueError, match="precomputed"):
        cls(make_pipeline(StandardScaler(), SVC(kernel="precomputed"))).fit(X @ X.T, y)


def test_1se_gets_enough_default_splits_on_tall_data():
    selector = make(sdsel.ForwardSelector, LDA(), parsimony="1se")
    assert chosen(selector.fit(*letters(10_000))) == ["b", "d"]


def test_one_passing_error_is_named_at_the_users_line():
    class Hungry(GaussianNB):
        def fit(self, X, y):
            fits.append(X.shape)
            if len(fits) == 5:
                raise MemoryError("out of memory")
            return super().fit(X, y)

    fits = []
    with pytest.warns(FitFailedWarning, match="MemoryError: out of memory") as caught:
        sdsel.ForwardSelector(Hungry(), cv=2).fit(*letters())
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("selector", "n_rows"),
    [
        (sdsel.ForwardSelector(), 52),
        (sdsel.ForwardSelector(patience=None), 60),
        (sdsel.SequentialFloatingSelector(), 52),
        (sdsel.BackwardSelector(), 60),
        (sdsel.SequentialFloatingSelector(direction="backward"), 60),
    ],
)
def test_only_a_growing_search_loses_patience(selector, n_rows):
    backward = "ackward" in repr(selector)
    X, y, criterion = scripted(lambda s: -abs(len(s) - (60 if backward else 2)), 60)
    assert (
        len(selector.set_params(criterion=criterion).fit(X, y).history_["move"])
        == n_rows
    )


@pytest.mark.parametrize("n_rows", [120, 140])
def test_weights_of_X_that_only_the_scorer_asks_for_do_not_reach_X_val(n_rows):
    X, y = letters()
    data = {"X": X[:n_rows], "y": y[:n_rows], "X_val": X[n_rows:], "y_val": y[n_rows:]}
    plain = sdsel.IndividualSelector(scoring="accuracy").fit(**data)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        weighted = sdsel.IndividualSelector(scoring=scorer)
        weighted.fit(**data, sample_weight=np.arange(n_rows))
    assert weighted.scores_ == pytest.approx(plain.scores_)
