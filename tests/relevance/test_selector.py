import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.relevance_designs import HARD
from sdsel import RelevanceSelector, SelectedModel
from tests.helpers import chosen, customers, letters


def fit(X, y, groups=None, **params):
    selector = RelevanceSelector(**{"fdr": 0.05, "random_state": 0} | params)
    return selector.fit(X, y, groups=groups)


X, y = letters(400)
noise = np.random.default_rng(1).normal(size=400)
UNRELATED = np.arange(400) % 2


@pytest.mark.parametrize(
    "target",
    [
        y,
        X.b + X.d + noise,
        np.exp(3 * (X.b + X.d + noise)),
        X.b**2 + np.cos(2 * X.d) + 0.5 * noise,
        np.array(["north", "east", "south", "west"])[2 * (X.b > 0) + (X.d > 0)],
    ],
    ids=["classes", "numbers", "skewed", "curved", "text"],
)
def test_finds_the_columns_of_any_target(target):
    assert chosen(fit(X, target)) == ["b", "d"]


def test_finds_columns_that_act_only_together():
    table = np.random.default_rng(0).normal(size=(600, 20))
    selector = fit(table, table[:, 3] * table[:, 7] > 0, fdr=0.1, n_repeats=30)
    assert selector.support_[[3, 7]].all()
    assert selector.n_features_to_select_ <= 3


def test_finds_a_weak_trend_in_counts():
    counts = np.random.default_rng(0).poisson(8 * np.exp(0.06 * X.b))
    assert chosen(fit(X, counts)) == ["b"]


def test_keeps_redundant_columns_and_tests_no_constant():
    selector = fit(X.assign(twin=X.b, echo=X.b + noise, same=1.0, blank=np.nan), y)
    assert chosen(selector) == ["b", "d", "twin", "echo"]
    assert selector.p_values_[-2:].tolist() == [1, 1]


def test_categories_and_gaps():
    table, leaves = customers()
    table["ticked"] = np.where((leaves == "yes") ^ (noise[:300] > 0.7), 1, np.nan)
    assert chosen(fit(table, leaves)) == ["tenure", "contract", "ticked"]


@pytest.mark.slow
def test_takes_more_levels_than_one_hot_columns_would_have_room_for():
    shop = np.random.default_rng(0).integers(900, size=40_000)
    table = pd.DataFrame({"shop": pd.Categorical(shop)})
    assert chosen(fit(table, shop % 2, n_repeats=1)) == ["shop"]


@pytest.mark.parametrize("fdr", [0.1, 0.001])
def test_one_column_among_many_reaches_any_rate(fdr):
    table = np.random.default_rng(0).normal(size=(40, 100))
    table[:, 9] += 4 * UNRELATED[:40]
    selector = fit(table, UNRELATED[:40], fdr=fdr)
    assert selector.selected_[0] == 9
    assert selector.q_values_[9] < fdr / 10


def test_fixed_columns_stay_and_their_proxies_go():
    selector = fit(X.assign(proxy=X.b + 0.3 * noise, twin=X.b), y, fixed=["b", "a"])
    assert selector.selected_.tolist() == [1, 0, 3]
    assert np.isnan([selector.p_values_[:2], selector.q_values_[:2]]).all()


@pytest.mark.parametrize("kind", [int, "category", str])
def test_a_fixed_site_hides_what_only_follows_the_site(kind):
    site = np.arange(400) % 8
    level = np.array([0, 3, -2, 1, -3, 2, -1, 4])[site]
    names = np.array(list("stuvwxyz"))[site] if kind is str else site
    table = X.assign(a=X.a + level, site=pd.Series(names).astype(kind))
    assert chosen(fit(table, level + X.d + noise, fixed="site")) == ["d", "site"]


def test_nothing_is_added_to_a_covariate_that_decides_all():
    with pytest.warns(UserWarning, match="only the fixed ones are kept"):
        selector = fit(X.assign(answer=y), y, fixed="answer")
    assert (selector.p_values_[:5] == 1).all()


def test_copies_of_rows_change_nothing():
    rows = np.append(np.arange(400), np.flatnonzero(y)[:50].repeat(5))
    assert_array_equal(fit(X.iloc[rows], y[rows]).p_values_, fit(X, y).p_values_)


def test_copies_that_disagree_on_the_target_are_a_group():
    rows = np.arange(400) % 40
    target = noise[rows] + 0.3 * noise + 2 * X.b.to_numpy()[rows]
    selector = fit(X.iloc[rows], target)
    assert chosen(selector) == ["b"]
    assert_array_equal(selector.p_values_, fit(X.iloc[rows], target, rows).p_values_)


def test_groups_give_a_paired_design_its_power():
    study = HARD["groups, before and after"](np.random.default_rng(1))
    assert set(fit(study.X, study.y, study.groups).selected_[:3]) == {0, 1, 2}


def test_rows_in_runs_are_warned_of_unless_they_are_grouped_or_only_sorted():
    patients = np.arange(400) // 10
    table = X.to_numpy()[patients] + 0.3 * X
    with pytest.warns(UserWarning, match="Neighbouring rows are alike"):
        fit(table, y[patients])
    fit(table, y[patients], patients)
    order = np.argsort(y, kind="stable")
    fit(X.add(3 * y, axis=0).iloc[order], y[order])


def test_a_saved_index_is_not_tested():
    order = np.argsort(y, kind="stable")
    with pytest.warns(UserWarning, match="'row' only numbers the rows"):
        selector = fit(X.iloc[order].assign(row=range(400)), y[order])
    assert chosen(selector) == ["b", "d"]


def test_an_empty_selection_says_so_and_still_serves():
    with pytest.warns(UserWarning, match="No column was found.*none is kept"):
        selector = fit(X, UNRELATED)
    assert "5 -> 0 features" in selector.summary()
    assert selector.transform(X).shape == (400, 0)
    assert selector.set_output(transform="pandas").transform(X).shape == (400, 0)
    assert selector.plot(Figure().subplots()).get_title() == "0 of 5 features found"
    assert "q-value" in selector._repr_html_()
    with pytest.warns(UserWarning, match="No column|no column|no feature"):
        model = SelectedModel(selector, LogisticRegression()).fit(X, UNRELATED)
    assert (model.predict_proba(X) == 0.5).all()


def test_in_a_selected_model_and_with_routed_groups():
    groups, selector = np.arange(400) // 2, RelevanceSelector(fdr=0.05, random_state=0)
    model = SelectedModel(selector, LogisticRegression()).fit(X, y, groups=groups)
    assert model.score(X[["d", "b"]], y) > 0.95
    assert_array_equal(model.selector_.p_values_, fit(X, y, groups).p_values_)
    pipeline = make_pipeline(selector, LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=True):
        routed = clone(pipeline).fit(X, y, groups=groups)[0]
        scores = cross_val_score(
            pipeline, X, y, cv=GroupKFold(2), params={"groups": groups}
        )
    assert_array_equal(routed.p_values_, model.selector_.p_values_)
    assert scores.min() > 0.95


@pytest.mark.parametrize(
    "backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)]
)
def test_the_result_does_not_depend_on_the_workers(backend):
    expected = fit(X, y, np.arange(400) // 3, fixed="a")
    with joblib.parallel_config(backend, n_jobs=2):
        fits = [fit(X, y, np.arange(400) // 3, fixed="a")]
        task = joblib.delayed(clone(expected).fit)(X, y, groups=np.arange(400) // 3)
        fits += joblib.Parallel()([task])
    for each in fits:
        assert_array_equal(each.p_values_, expected.p_values_)


def test_the_plot_shows_the_surest_first_and_names_as_text():
    selector = fit(X.rename(columns={"b": r"$\b$"}), X.b + 0.3 * X.d + noise, fixed="a")
    ax = selector.plot(Figure().subplots(), max_features=3)
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == [r"$\b$", "d"]
    assert_array_equal(ax.lines[0].get_xdata(), selector.q_values_[[1, 3]])
    assert ax.get_title() == "2 of 4 features found"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fdr": 0}, "fdr must be"),
        ({"fdr": 10}, "fdr must be"),
        ({"n_repeats": 0}, "n_repeats must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"fixed": "B"}, "Did you mean 'b'"),
        ({"groups": np.arange(400) % 4}, "4 different.*name it in fixed"),
        ({"fixed": "id"}, "299 or more terms.*as groups"),
        ({"y": np.c_[y, y]}, "one column"),
        ({"y": np.ones(400)}, "one class"),
        ({"y": np.full(400, 0.5)}, "the same"),
    ],
)
def test_refusals(params, message):
    table = X.assign(id=pd.Categorical(np.arange(400) % 300))
    with pytest.raises(ValueError, match=message):
        fit(**{"X": table, "y": y} | params)
