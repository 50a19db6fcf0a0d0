"""``cv=0`` against plain fits, and AIC and BIC against statsmodels' likelihoods."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import sdsel

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")

ENGINES = pytest.mark.parametrize("engine", ["auto", "refit"])
NO_PENALTY = {"alpha": 0} if hasattr(LogisticRegression(), "alpha") else {"C": np.inf}
LOGISTIC = LogisticRegression(**NO_PENALTY, solver="newton-cg", tol=1e-10)


def regression(n_rows=60, n_columns=4):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    return X, X[:, 0] - X[:, 2] + random.normal(size=n_rows) + 3


def evaluations(selector):
    table = selector.get_evaluations()
    return [list(subset) for subset in table["subset"]], table["score"]


def constant_and(X):
    return sm.add_constant(np.asarray(X, dtype=float), has_constant="add")


def least_squares_figure(design, y, scoring, weights=1.0):
    """Return R's value, which unlike statsmodels' counts the variance."""
    fit = sm.WLS(y, design, weights=weights).fit()
    price = 2 if scoring == "neg_aic" else np.log(len(y))
    return 2 * fit.llf - price * (np.linalg.matrix_rank(design) + 1)


@ENGINES
def test_cv_0_scores_the_training_rows(engine):
    X, y = regression()
    selector = sdsel.ForwardSelector(
        Ridge(), cv=0, n_features_to_select=2, engine=engine
    ).fit(X, y)
    subsets, scores = evaluations(selector)
    fits = [Ridge().fit(X[:, s], y).score(X[:, s], y) for s in subsets]
    assert scores == pytest.approx(fits)
    assert selector.summary().endswith("on the training rows")


@ENGINES
@pytest.mark.parametrize("scoring", ["neg_aic", "neg_bic"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("cls", [sdsel.ForwardSelector, sdsel.BackwardSelector])
def test_least_squares_counts_identifiable_coefficients(
    cls, intercept, scoring, engine
):
    X, y = regression()
    X[:, 3] = X[:, 0] + X[:, 1]
    model = LinearRegression(fit_intercept=intercept)
    subsets, scores = evaluations(cls(model, scoring=scoring, engine=engine).fit(X, y))
    designs = [constant_and(X[:, s]) if intercept else X[:, s] for s in subsets]
    assert scores == pytest.approx(
        [least_squares_figure(d, y, scoring) for d in designs]
    )


def test_least_squares_gives_rs_value_in_any_units():
    X, y = regression()
    selector = sdsel.BackwardSelector(LinearRegression(), scoring="neg_bic")
    subsets, scores = evaluations(selector.fit(X * [1e12, 1, 1e-9, 1], y * 1e-200))
    expected = [
        least_squares_figure(constant_and(X[:, s]), y, "neg_bic") for s in subsets
    ]
    assert scores == pytest.approx(
        np.add(expected, 2 * len(y) * np.log(1e200)), abs=1e-6
    )
    assert set(selector.selected_) == {0, 2}


@ENGINES
def test_weights_are_precisions_and_rows_without_any_do_not_count(engine):
    X, y = regression()
    weights = np.arange(len(y)) % 4 / 2
    with config_context(enable_metadata_routing=True):
        model = LinearRegression().set_fit_request(sample_weight=True)
        selector = sdsel.ForwardSelector(model, scoring="neg_bic", engine=engine)
        subsets, scores = evaluations(selector.fit(X, y, sample_weight=weights))
    X, y, weights = (each[weights > 0] for each in (X, y, weights))
    designs = [constant_and(X[:, s]) for s in subsets]
    expected = [least_squares_figure(d, y, "neg_bic", weights) for d in designs]
    assert scores == pytest.approx(expected)


@ENGINES
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_matches_statsmodels(n_classes, engine):
    X, y = regression(150)
    y = pd.qcut(y, n_classes, labels=False)
    selector = sdsel.BackwardSelector(LOGISTIC, scoring="neg_bic", engine=engine)
    subsets, scores = evaluations(selector.fit(X, y))
    fits = [sm.MNLogit(y, constant_and(X[:, s])).fit(disp=0) for s in subsets]
    assert scores == pytest.approx([-fit.bic for fit in fits])
    assert selector.engine_ == ("logistic" if engine == "auto" else "refit")


@ENGINES
def test_a_category_counts_its_levels_but_one(engine):
    X, y = regression()
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    frame["shop"] = np.array(list("pqrs"))[np.arange(len(y)) % 4]
    frame["town"] = np.where(frame["shop"] == "p", "north", "south")
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["shop", "town"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LinearRegression())
    selector = sdsel.BackwardSelector(model, scoring="neg_aic", engine=engine)
    subsets, scores = evaluations(selector.fit(frame, y))
    designs = [constant_and(pd.get_dummies(frame.iloc[:, s])) for s in subsets]
    expected = [least_squares_figure(design, y, "neg_aic") for design in designs]
    assert scores == pytest.approx(expected)


def test_other_preprocessing_counts_the_columns_that_it_makes():
    X, y = regression()
    model = make_pipeline(PolynomialFeatures(2), LinearRegression())
    selector = sdsel.ForwardSelector(model, scoring="neg_aic").fit(X, y)
    subsets, scores = evaluations(selector)
    designs = [PolynomialFeatures(2).fit_transform(X[:, s]) for s in subsets]
    expected = [least_squares_figure(design, y, "neg_aic") for design in designs]
    assert scores == pytest.approx(expected)


@ENGINES
def test_a_perfect_fit_takes_no_more_features_than_it_needs(engine):
    X, _ = regression(n_columns=6)
    selector = sdsel.ForwardSelector(
        LinearRegression(), scoring="neg_aic", engine=engine
    )
    assert selector.fit(X, X[:, 1] + X[:, 4]).selected_.tolist() == [1, 4]


def test_pcacv_counts_its_components():
    X, y = regression()
    pca = sdsel.PCACV(LinearRegression(), scoring="neg_bic").fit(X, y)
    components = sdsel.PCA(4).fit_transform(X)
    designs = [constant_and(components[:, :size]) for size in range(1, 5)]
    expected = [least_squares_figure(design, y, "neg_bic") for design in designs]
    assert pca.history_["score"] == pytest.approx(expected)


def test_assess_judges_a_choice_by_bic_on_unseen_rows():
    X, y = regression(100)
    selector = sdsel.BackwardSelector(LinearRegression(), scoring="neg_bic")
    folds = [(np.arange(70), np.arange(70, 100)), (np.arange(30, 100), np.arange(30))]
    expected = [
        make_pipeline(selector, LinearRegression()).fit(X[a], y[a]).score(X[b], y[b])
        for a, b in folds
    ]
    assert sdsel.assess(selector, X, y, cv=folds).scores == pytest.approx(expected)
    with pytest.raises(ValueError, match="training rows"):
        sdsel.assess(selector, X, y, scoring="neg_bic")


def test_doubtful_choices_are_warned_of():
    X, y = regression(12, 30)
    selector = sdsel.ForwardSelector(LinearRegression(), scoring="neg_bic")
    with pytest.warns(UserWarning, match="features for 12 rows"):
        selector.fit(X, y)
    X, y = regression(200)
    with pytest.warns(UserWarning, match="no better than a constant") as caught:
        selector.fit(X[:, [1, 3]], y)
    null = least_squares_figure(np.ones((200, 1)), y, "neg_bic")
    assert f"against {null:.4g}" in str(caught[0].message)


SCALED_ONE_NN = make_pipeline(StandardScaler(), KNeighborsClassifier(1))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (sdsel.ForwardSelector(LOGISTIC, cv=0), "needs n_features_to_select"),
        (sdsel.PCACV(LOGISTIC, cv=0), "needs sizes"),
        (sdsel.ForwardSelector(cv=0, n_features_to_select=2), "own nearest"),
        (sdsel.ForwardSelector(SCALED_ONE_NN, cv=0), "own nearest"),
        (sdsel.ForwardSelector(scoring="neg_aic"), "needs a likelihood"),
        (sdsel.ForwardSelector(Ridge(), scoring="neg_bic"), "needs a likelihood"),
        (sdsel.ForwardSelector(LOGISTIC, scoring="neg_bic", cv=5), "combined with cv"),
    ],
)
def test_settings_that_cannot_tell_subsets_apart_are_refused(estimator, message):
    X, y = regression()
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y > 3)


@pytest.mark.parametrize("engine", ["auto", "refit"])
@pytest.mark.parametrize("scoring", ["neg_aic", "neg_bic"])
def test_a_start_with_no_residual_degrees_of_freedom_is_refused(scoring, engine):
    X = np.random.default_rng(0).normal(size=(40, 60))
    y = X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=40)
    settings = {"scoring": scoring, "engine": engine}
    for selector in (
        sdsel.BackwardSelector(LinearRegression(), **settings),
        sdsel.SequentialFloatingSelector(
            LinearRegression(), direction="backward", **settings
        ),
        sdsel.ForwardSelector(LinearRegression(), initial=range(39), **settings),
    ):
        with pytest.raises(ValueError, match="no residual degrees of freedom"):
            selector.fit(X, y)
