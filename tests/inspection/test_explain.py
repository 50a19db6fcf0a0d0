import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import sdsel
from sdsel import ForwardSelector, ManualSelector, SelectedModel, explain
from tests.helpers import customers, letters

KEPT = ["a", "b", "unique", "luck"]


def planted(n_rows=400, seed=0, n_noise=4):
    """``a`` has a twin and ``b`` a proxy. ``missed`` is a signal of its own."""
    random = np.random.default_rng(seed)
    names = [*KEPT, "missed", *(f"noise{j}" for j in range(n_noise))]
    X = pd.DataFrame(random.normal(size=(n_rows, len(names))), columns=names)
    y = X[["a", "b", "unique", "missed"]].sum(axis=1) + random.normal(0, 0.5, n_rows)
    for name, source, blur in [
        ("twin", "a", 0.02),
        ("proxy", "b", 0.4),
        ("faint", "unique", 2.5),
        ("luck's twin", "luck", 0.02),
    ]:
        X[name] = X[source] + random.normal(0, blur, n_rows)
    return X, y


def keeping(features, estimator, X, y, **params):
    """A fitted selector that was left no choice."""
    return ForwardSelector(
        estimator, fixed=features, n_features_to_select=len(features), **params
    ).fit(X, y)


def by_hand(features, estimator, X, y):
    return SelectedModel(ManualSelector(features), estimator).fit(X, y)


def table_of(*args, **params):
    table = explain(*args, **{"random_state": 0} | params).table
    return pd.DataFrame(table).set_index("feature")


def stand_ins(table):
    return table["stand_in"].dropna().to_dict()


def check_against(table, scores, ratio=None):
    """Compare with `scores`, which refits a set of names on each split."""
    kept = set(table.index[table["kept"]])
    base = scores(kept)
    for name, row in table.iterrows():
        gains = (base - scores(kept ^ {name})) * (1 if row["kept"] else -1)
        assert row["gain"] == pytest.approx(gains.mean(), abs=1e-4)
        if ratio:
            error = gains.std(ddof=1) * np.sqrt(1 / len(gains) + ratio)
            assert row["gain_error"] == pytest.approx(error, abs=1e-4)
        if name in stand_ins(table):
            loss = base - scores(kept ^ {name, row["stand_in"]})
            assert row["swap_loss"] == pytest.approx(loss.mean(), abs=1e-4)


def refits(estimator, X, y, cv, scoring=None, **params):
    def scores(names):
        model = estimator if names else DummyRegressor()
        kept = X[[name for name in X if name in names or not names]]
        return cross_val_score(model, kept, y, cv=cv, scoring=scoring, **params)

    return scores


MODELS = [
    (Ridge(), "r2"),
    (make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8)), "roc_auc"),
    (KNeighborsClassifier(15), "accuracy"),
]


@pytest.mark.parametrize(
    "engine", ["auto", pytest.param("refit", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("model", "scoring"), MODELS)
def test_the_figures_are_those_of_plain_refits(model, scoring, engine):
    X, y = planted(n_noise=0)
    y, kind = (y, KFold) if scoring == "r2" else (y > 0, StratifiedKFold)
    selector = keeping(KEPT, model, X, y, scoring=scoring, engine=engine)
    table = table_of(selector, X, y)
    assert stand_ins(table)
    folds = kind(5, shuffle=True, random_state=0)
    check_against(table, refits(model, X, y, folds, scoring), 1 / 4)


@pytest.mark.parametrize(("model", "scoring"), MODELS)
def test_on_validation_rows_the_figures_are_those_of_one_refit(model, scoring):
    X, y = planted(700, n_noise=0)
    y = y if scoring == "r2" else y > 0
    selector = keeping(KEPT, model, X[:300], y[:300], scoring=scoring)
    table = table_of(selector, X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    assert stand_ins(table)
    split = [(np.arange(300), np.arange(300, 700))]
    check_against(table, refits(model, X, y, split, scoring))


def test_on_validation_rows_the_error_is_that_of_the_mean_over_them():
    X, y = planted(900)
    selector = keeping(KEPT, Ridge(), X, y, scoring="neg_mean_squared_error")
    full, less = (
        (Ridge().fit(X[:300][c], y[:300]).predict(X[300:][c]) - y[300:]) ** 2
        for c in (KEPT, KEPT[1:])
    )
    held = {"X_val": X[300:], "y_val": y[300:]}
    errors = [
        table_of(selector, X[:300], y[:300], random_state=seed, **held)["gain_error"].a
        for seed in range(30)
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(
        (less - full).sem(), 0.2
    )


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(3), PredefinedSplit(np.arange(400) // 200 - 1)]
)
def test_splits_that_keep_a_structure_are_not_shuffled(cv):
    X, y = planted(n_noise=0)
    table = table_of(keeping(KEPT, Ridge(), X, y, cv=cv), X, y)
    check_against(table, refits(Ridge(), X, y, cv))
    assert (table["gain_error"] > 0).all()


@pytest.mark.parametrize("kept", [KEPT, ["a"]])
def test_weights_reach_the_model_and_the_scorer(kept):
    X, y = planted(n_noise=0)
    weights, model = np.where(y > 1, 1, 0.1), make_pipeline(Ridge())

    def scores(names):
        cells = X[list(names) or ["a"]].to_numpy()
        return np.array(
            [
                (Ridge() if names else DummyRegressor())
                .fit(cells[a], y[a], weights[a])
                .score(cells[b], y[b], weights[b])
                for a, b in KFold(5, shuffle=True, random_state=0).split(X)
            ]
        )

    table = table_of(by_hand(kept, model, X, y), X, y, sample_weight=weights)
    check_against(table, scores, 1 / 4)


def test_a_scorer_of_ones_own_gets_the_users_columns():
    def scorer(model, X, y):
        return -np.mean(abs(X["unique"]) * (model.predict(X) - y) ** 2)

    X, y = planted(n_noise=0)
    table = table_of(keeping(KEPT, Ridge(), X, y, scoring=scorer), X, y)
    assert np.isnan(table["gain"]["unique"])
    scores = refits(Ridge(), X, y, KFold(5, shuffle=True, random_state=0), scorer)
    loss = scores(KEPT) - scores(KEPT[1:])
    assert table["gain"]["a"] == pytest.approx(loss.mean())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kept", [["b", "d"], ["b", "d", "time"]])
def test_a_column_that_the_users_solver_cannot_use_gains_nothing(kept):
    X, _ = letters(400)
    y = X["a"] + X["b"] + X["d"] > 0
    X = X[["b", "d"]].assign(time=1.7e9 + 1e6 * X["a"])
    model, folds = (
        LogisticRegression(),
        StratifiedKFold(5, shuffle=True, random_state=0),
    )
    table = table_of(by_hand(kept, model, X, y), X, y)
    check_against(table, refits(model, X, y, folds, "balanced_accuracy"))


def test_a_booster_that_stops_early_is_explained():
    X, y = planted(n_noise=0)
    booster = XGBRegressor(n_estimators=30, max_depth=2, early_stopping_rounds=2)
    X = X[["a", "b", "twin"]]
    table = table_of(by_hand(["a", "b"], booster, X, y), X, y)
    assert stand_ins(table) == {"a": "twin", "twin": "a"}


def test_groups_stay_whole():
    random, groups = np.random.default_rng(0), np.arange(400) // 8
    X = pd.DataFrame({"a": random.normal(size=400), "id": random.random(50)[groups]})
    y = X["a"] + 2 * random.normal(size=50)[groups]
    selector = ForwardSelector(
        DecisionTreeRegressor(), n_features_to_select=2, cv=GroupKFold(2)
    )
    with pytest.warns(UserWarning, match="no better than a constant"):
        selector.fit(X, y, groups=groups)
    assert explain(selector, X, y, groups=groups, random_state=0).score < 0
    with pytest.raises(ValueError, match="needs groups"):
        explain(selector, X, y)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 200]))
def test_twins_and_proxies_are_paired_and_nothing_else(seed, n_noise):
    X, y = planted(1000, seed, n_noise)
    table = table_of(by_hand(KEPT, Ridge(), X, y), X, y, random_state=seed)
    assert stand_ins(table) == {"a": "twin", "twin": "a", "b": "proxy", "proxy": "b"}
    assert table.index[4] == "missed"


def test_a_twin_is_named_even_if_a_coarse_score_leaves_the_loss_unclear():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 40))
    y = X[:, :20].sum(axis=1) + random.normal(size=600) > 0
    X[:, 20:30] = X[:, :10] + random.normal(0, 0.05, (600, 10))
    table = table_of(by_hand(range(20), LogisticRegression(), X, y), X, y)
    kept = table[table["kept"]]
    unclear = kept[kept["gain"] < 2 * kept["gain_error"]]
    assert stand_ins(unclear)
    twins = {f"x{j}": f"x{j + 20}" for j in range(10)}
    assert stand_ins(kept).items() <= twins.items()


def test_a_second_signal_that_resembles_a_kept_one_is_no_stand_in():
    X, _ = letters(1000)
    X["b"] += 0.2 * X["a"]
    y = X["a"] + X["b"] + X["c"]
    assert not stand_ins(
        table_of(by_hand("a", Ridge(), X[["a", "b"]], y), X[["a", "b"]], y)
    )


def test_stand_ins_need_not_be_correlated():
    X, _ = letters(1000)
    X["total"], X["square"] = X["a"] + 50 * X["b"], X["c"] ** 2
    y = X["a"] + X["b"]
    assert (
        stand_ins(table_of(by_hand([0, 1], LinearRegression(), X, y), X, y))["a"]
        == "total"
    )
    y, tree = X["c"].abs(), DecisionTreeRegressor(max_depth=5)
    assert stand_ins(table_of(by_hand("c", tree, X, y), X, y))["c"] == "square"


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("listed", [False, True])
def test_a_category_stands_in_for_another(listed, convert):
    X, y = customers(600)
    plans = {"month": ["a", "f"], "year": ["b", "e"], "two years": ["c", "d"]}
    X["plan"] = [plans[each][i % 2] for i, each in enumerate(X["contract"])]
    columns = make_column_transformer(
        (OneHotEncoder(), ["plan", "contract"]), (StandardScaler(), ["tenure"])
    )
    model = make_pipeline(columns, LogisticRegression()) if listed else None
    selector = keeping(["tenure", "contract"], model, X := convert(X), y)
    assert stand_ins(table_of(selector, X, y)) == {
        "contract": "plan",
        "plan": "contract",
    }


@pytest.mark.parametrize("kept", [["a"], []])
@pytest.mark.filterwarnings("ignore:The selector kept no feature")
def test_no_features_score_as_a_constant(kept):
    X, y = planted(n_noise=0)
    selector = ManualSelector(kept) if kept else SelectKBest(f_regression, k=0)
    table = table_of(SelectedModel(selector, Ridge()).fit(X, y), X, y)
    assert table["kept"].sum() == len(kept)
    check_against(table, refits(Ridge(), X, y, KFold(5, shuffle=True, random_state=0)))


def test_a_feature_group_is_one_row():
    X, y = planted(n_noise=0)
    groups = {"first": ["a", "b"], "second": ["twin", "proxy"]}
    selector = ForwardSelector(
        Ridge(), feature_groups=groups, n_features_to_select=3, random_state=0
    )
    table = table_of(selector.fit(X, y), X, y)
    assert len(table) == X.shape[1] - 2
    assert stand_ins(table) == {"first": "second", "second": "first"}


@pytest.mark.filterwarnings("ignore:Column 'index' only numbers the rows")
def test_a_saved_index_is_noted():
    X, y = letters()
    selector = keeping(["b", "d"], None, X := X.reset_index(), y)
    assert table_of(selector, X, y)["note"]["index"] == "row number"


@pytest.mark.filterwarnings("ignore:Column 'row' only numbers the rows")
def test_the_notes():
    X, y = letters()
    order = np.argsort(y, kind="stable")
    X, y = X.iloc[order].assign(row=range(len(y)), one=1), y[order]
    X.insert(0, "same", X["b"])
    X["gaps"] = X["c"].where(X["c"] > 0)
    model = make_pipeline(
        FunctionTransformer(),  # so that gaps are not refused at once
        LogisticRegression(max_iter=999),
    )
    table = table_of(keeping(["b", "d"], model, X, y), X, y)
    assert table["note"][table["note"] != ""].to_dict() == {
        "b": "fixed",
        "d": "fixed",
        "same": "copy of b",
        "row": "row number",
        "one": "constant",
        "gaps": "fails",
    }
    assert stand_ins(table) == {"b": "same", "same": "b"}
    assert np.isnan(table["gain"]["gaps"])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("selector", "measure"),
    [
        (ManualSelector([0, 1, 2]), "balanced_accuracy of KNeighborsClassifier"),
        (ForwardSelector(criterion="fisher", n_features_to_select=4), "of KNeighbors"),
        (ForwardSelector(LogisticRegression(), scoring="neg_bic"), "balanced_accuracy"),
        (RFE(LogisticRegression(), n_features_to_select=4), "of LogisticRegression"),
        (
            sdsel.StabilitySelector(
                ForwardSelector(LogisticRegression(), scoring="roc_auc"), n_resamples=2
            ),
            "roc_auc of LogisticRegression",
        ),
    ],
)
def test_any_selector_is_explained_by_its_own_measure(selector, measure, convert):
    X, y = planted(200, n_noise=0)
    selector = clone(selector).fit(X.to_numpy(), y > 0)
    result = explain(selector, convert(X), y > 0, random_state=0)
    assert measure in result.measure
    kept = np.array(result.table["feature"])[result.table["kept"]]
    assert set(kept) == set(selector.get_feature_names_out())


class Counted(LinearRegression):
    n_fits = 0

    def fit(self, X, y):
        Counted.n_fits += 1
        return super().fit(X, y)


def test_without_an_engine_the_fits_are_bounded_and_every_twin_is_paired():
    random = np.random.default_rng(0)
    X = np.tile(random.normal(size=(200, 4)), 8) + random.normal(0, 0.05, (200, 32))
    y = X[:, :4].sum(axis=1)
    model = by_hand(range(4), Counted(), X, y)
    Counted.n_fits = 0
    pairs = stand_ins(table_of(model, X, y))
    assert 5 * 32 < Counted.n_fits <= 5 * (2 * (32 + 4) + 1)
    assert all(pairs[f"x{j}"] == f"x{j % 4}" for j in range(4, 32))


@pytest.mark.filterwarnings("ignore:Only one class", "ignore:The least populated")
def test_a_class_of_one_row_leaves_no_error_or_no_score():
    X, y = letters()
    selector, rare = (
        keeping(["b"], LogisticRegression(), X, y, scoring="roc_auc"),
        y * 0,
    )
    rare[3] = 1
    assert "+/- ?" in repr(explain(selector, X, y, X_val=X + 0.1, y_val=rare))
    with pytest.raises(ValueError, match="class"):
        explain(selector, X, rare)


def test_bad_arguments_are_refused():
    X, y = planted()
    selector = keeping(KEPT, Ridge(), X, y)
    frozen = sdsel.TreeSelector(FrozenEstimator(DecisionTreeRegressor().fit(X, y)))
    for args, params, message in [
        ((Ridge(), X, y), {}, "must be a fitted selector"),
        ((selector, X[KEPT], y), {}, "not the 4 of X"),
        ((selector, X, y), {"X_val": X}, "given together"),
        ((selector, X, y), {"X_val": X.iloc[:, ::-1], "y_val": y}, "X_val cannot"),
        ((selector, X[:8], y[:8]), {}, "needs 10 rows"),
        ((frozen.fit(X), X, y), {}, "cannot be refitted"),
        ((ManualSelector(0).fit(X), X, y), {}, "SelectedModel"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(*args, **params)
    with pytest.raises(NotFittedError):
        explain(ForwardSelector(), X, y)


@pytest.fixture(scope="module")
def report():
    X, y = planted(n_noise=30)
    X = X.rename(columns={"a": "<b>$\\x$</b>", "twin": "two\nlines $\\y$"})
    return explain(by_hand([0, 1, 2], Ridge(), X, y), X, y, random_state=0)


def test_the_text_has_a_line_for_each_feature_of_note(report):
    lines = repr(pickle.loads(pickle.dumps(report))).splitlines()
    assert lines[0].startswith("3 of 39 features kept: r2 of Ridge is 0.")
    twins = [line for line in lines if "<b>$\\x$</b>" in line]
    assert len(twins) == 2
    assert all("two\\nlines" in line for line in twins)
    assert "and 28 more, at 0.000 or less" in lines
    assert "flatter" in " ".join(lines)
    assert max(map(len, lines)) <= 80


def test_the_notebook_view_escapes_names(report):
    view = replace(report, measure="<i>")._repr_html_()
    assert view.count("&lt;b&gt;$\\x$&lt;/b&gt;") == 2
    assert "<i>" not in view
    assert view.count("<tr") == 39 + 2


def test_the_plot_shows_the_figures_and_keeps_names_as_text(report):
    ax = report.plot(max_features=4)
    ax.figure.canvas.draw()  # bad mathematics would raise here
    assert_allclose([bar.get_width() for bar in ax.patches], report.table["gain"][:7])
    assert "<b>$\\x$</b>" in [label.get_text() for label in ax.get_yticklabels()]
    remarks = [label.get_text() for label in ax.child_axes[0].get_yticklabels()]
    assert "stand-in: two lines $\\y$" in remarks
    pyplot.close(ax.figure)
