"""Steps and wrappers of other libraries, and counts that a subset cannot reach."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

import sdsel
from tests.libraries.tables import assert_follows, booster, shops, toy


def engine(module):
    return pytest.importorskip(f"feature_engine.{module}")


def mlxtend(module="classifier"):
    return pytest.importorskip(f"mlxtend.{module}")


def logistic(*steps):
    return make_pipeline(*steps, LogisticRegression())


@pytest.mark.parametrize("variables", [["shop"], "shop", None])
@pytest.mark.parametrize("encoder", ["OneHotEncoder", "MeanEncoder"])
def test_an_encoder_is_skipped_on_a_subset_without_categories(encoder, variables):
    encoder = getattr(engine("encoding"), encoder)
    full = logistic(encoder(variables=variables))
    assert_follows(full, logistic, *shops(), "bd")
    assert_follows(full, lambda: logistic(encoder()), *shops(), ["b", "shop"])


def test_a_useless_category_does_not_come_first():
    X, (_, y) = shops()[0], toy()
    model = logistic(engine("encoding").OneHotEncoder())
    selector = sdsel.ForwardSelector(model, n_features_to_select=2, cv=2).fit(X, y > 0)
    assert selector.get_feature_names_out().tolist() == ["b", "d"]


@pytest.mark.parametrize(
    ("columns", "kept"),
    [
        (["shop"], "rare woe cap"),
        (["b"], "median bins rare woe cap"),
        (["b", "shop"], "median bins rare woe cap"),
    ],
)
def test_a_scorecard_skips_only_the_steps_that_would_find_nothing(columns, kept):
    def steps():
        return {
            "median": engine("imputation").MeanMedianImputer(),
            "bins": engine("discretisation").EqualFrequencyDiscretiser(
                q=2, return_object=True
            ),
            "rare": engine("encoding").RareLabelEncoder(n_categories=1),
            "woe": engine("encoding").WoEEncoder(fill_value=0.01),
            "again": engine("encoding").MeanEncoder(),
            "cap": engine("outliers").Winsorizer(),
        }

    full = logistic(*steps().values())
    assert_follows(
        full, lambda: logistic(*map(steps().get, kept.split())), *shops(), columns
    )


def test_lists_and_dicts_of_names_follow_after_any_step():
    def model(capped, scaled):
        return logistic(
            engine("encoding").OneHotEncoder(),
            engine("outliers").ArbitraryOutlierCapper(max_capping_dict=capped),
            engine("wrappers").SklearnTransformerWrapper(StandardScaler(), scaled),
        )

    full = model({"a": 1, "b": 0}, ["d", "e"])
    assert_follows(full, lambda: model({"b": 0}, ["d"]), *shops(), ["b", "shop", "d"])


def test_positions_follow_through_an_encoder_that_keeps_the_columns():
    def model(signs):
        last = booster("lightgbm", "Classifier", mc=signs)
        return make_pipeline(engine("encoding").MeanEncoder(), last)

    assert_follows(
        model([0, 0, 1, -1, 0]), lambda: model([1, -1]), *shops(), ["shop", "d"]
    )


def test_an_encoder_is_skipped_after_imputers():
    imputation = engine("imputation")
    X, y = shops()
    X = X.assign(b=X.b.where(X.a < 1))

    def numeric():
        return imputation.AddMissingIndicator(), imputation.MeanMedianImputer()

    full = logistic(
        imputation.CategoricalImputer(), *numeric(), engine("encoding").MeanEncoder()
    )
    assert_follows(full, lambda: logistic(*numeric()), X, y, "bd")


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    "drop",
    [
        lambda: engine("selection").DropFeatures(["shop", "b"]),
        lambda: pytest.importorskip("skrub").DropCols(["shop", "b"]),
    ],
)
def test_columns_that_the_first_step_drops_are_no_candidates(drop):
    selector = sdsel.ForwardSelector(logistic(drop()), cv=2).fit(*shops())
    assert sorted(selector.history_["feature"]) == ["a", "d", "e"]


def test_skrubs_specific_transformers_follow():
    vectorizer = pytest.importorskip("skrub").TableVectorizer
    full = logistic(vectorizer(specific_transformers=[(StandardScaler(), ["a", "b"])]))
    cut = [(StandardScaler(), ["b"])]
    assert_follows(
        full, lambda: logistic(vectorizer(specific_transformers=cut)), *shops(), "bd"
    )
    assert_follows(full, lambda: logistic(vectorizer()), *shops(), "de")


def test_skrubs_cols_follow():
    apply = pytest.importorskip("skrub").ApplyToCols

    def encode():
        return apply(OneHotEncoder(sparse_output=False), cols="shop")

    full = logistic(encode(), apply(StandardScaler(), cols=["a", "b"]))
    assert_follows(full, lambda: logistic(encode()), *shops(), ["shop", "d"])
    assert_follows(
        full, lambda: logistic(apply(StandardScaler(), cols=["b"])), *shops(), "bd"
    )


@pytest.mark.parametrize("categories", [[0], ["a"], "auto"])
@pytest.mark.parametrize(
    ("columns", "sibling"), [("ab", "SMOTENC"), ("bd", "SMOTE"), ("a", "SMOTEN")]
)
def test_smotenc_follows(categories, columns, sibling):
    imblearn = pytest.importorskip("imblearn")
    X, y = toy()
    X, y = (
        X.assign(a=(X.a.rank().astype(int) // 60).astype("category")),
        (y > 1).astype(int),
    )

    def model(name, *categories):
        sampler = getattr(imblearn.over_sampling, name)(
            *categories, k_neighbors=3, random_state=0
        )
        return imblearn.pipeline.make_pipeline(sampler, LogisticRegression())

    cut = [[0]] * (sibling == "SMOTENC")
    assert_follows(
        model("SMOTENC", categories), lambda: model(sibling, *cut), X, y, columns
    )


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: mlxtend().EnsembleVoteClassifier([model], voting="soft"),
        lambda model: mlxtend().StackingClassifier(
            [model], LogisticRegression(), use_probas=True
        ),
    ],
)
def test_settings_follow_inside_any_wrapper(wrap):
    X, y = shops()
    X = X[["shop", *"abde"]]
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    assert_follows(wrap(logistic(encode)), lambda: wrap(logistic()), X, y, "bd")


def test_a_step_that_picks_columns_follows_and_is_never_skipped():
    X, y = toy()
    pick = mlxtend("feature_selection").ColumnSelector
    full = make_pipeline(pick(cols=(0, 3)), Ridge())
    assert_follows(full, lambda: make_pipeline(pick(cols=(1,)), Ridge()), X, y, "bd")
    with pytest.raises(IndexError):
        sdsel.ForwardSelector(full, fixed="b", n_features_to_select=1).fit(X, y)


class Logarithm(TransformerMixin, BaseEstimator):
    def __init__(self, skewed_columns):
        self.skewed_columns = skewed_columns


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Logarithm([0]), "skewed_columns=.0. refers.*Names"),
        (
            lambda: engine("outliers").Winsorizer(variables=["x0"]),
            "variables=..x0.. refers",
        ),
    ],
)
def test_positions_of_unknown_meaning_are_refused(make, message):
    X, y = toy()
    with pytest.raises(ValueError, match=message):
        sdsel.ForwardSelector(make_pipeline(make(), Ridge())).fit(X.to_numpy(), y)


@pytest.mark.parametrize(
    ("make", "cut"),
    [
        (PLSRegression, 2),
        (lambda n: make_pipeline(StandardScaler(), PLSRegression(n)), 2),
        (lambda n: make_pipeline(PCA(n), Ridge()), 2),
        (lambda n: make_pipeline(sdsel.PCA(n), Ridge()), 2),
        (lambda n: make_pipeline(FunctionTransformer(np.diff), PLSRegression(n)), 1),
        (
            lambda n: make_pipeline(
                PolynomialFeatures(interaction_only=True, include_bias=False),
                PCA(n),
                Ridge(),
            ),
            3,
        ),
        (
            lambda n: make_pipeline(
                make_column_transformer((PCA(n), lambda X: list(X))), Ridge()
            ),
            2,
        ),
        (
            lambda n: make_pipeline(
                KernelPCA(n, kernel="rbf", eigen_solver="dense"), Ridge()
            ),
            4,
        ),
        (lambda n: BaggingRegressor(Ridge(), max_features=n, random_state=0), 2),
        (
            lambda n: GridSearchCV(
                PLSRegression(), {"n_components": range(1, n + 1)}, cv=2
            ),
            2,
        ),
    ],
)
def test_a_count_is_capped_at_the_width_that_reaches_it(make, cut):
    assert_follows(make(4), lambda: make(cut), *toy(), "bd")


def test_a_count_is_capped_behind_a_branch_that_needs_the_target():
    X, y = toy()
    X = X[["b", "d"]].round()
    encoder = make_column_transformer((TargetEncoder(), ["b", "d"]))
    model = make_pipeline(encoder, PLSRegression(3))
    selector = sdsel.ForwardSelector(model, n_features_to_select=2, cv=2).fit(X, y)
    assert selector.get_estimator()[-1].n_components == 2


@pytest.mark.parametrize("library", ["feature_engine", "catboost"])
def test_the_estimator_fits_on_a_selection_of_only_numbers(library):
    X, y = shops()
    X["shop"] = X["shop"].cat.codes
    if library == "catboost":
        model = booster(library, "Classifier", cat_features=["shop"])
    else:
        model = logistic(engine("outliers").Winsorizer(variables=["b"]))
    selector = sdsel.ForwardSelector(
        model, fixed=["b", "shop", "d"], n_features_to_select=3, cv=2
    )
    kept = selector.fit_transform(X, y)
    assert cross_val_score(selector.get_estimator(), kept, y, cv=2).min() > 0.7


def test_bins_by_column_follow_the_subset():
    def binned(*n_bins):
        bins = KBinsDiscretizer(list(n_bins), strategy="uniform")
        return make_pipeline(bins, Ridge())

    assert_follows(binned(2, 3, 4, 5, 6), lambda: binned(3, 5), *toy(), "bd")


def test_pls_starts_a_forward_search_and_copies_stay_out():
    X, y = toy()
    selector = sdsel.ForwardSelector(PLSRegression(3), cv=2).fit(X.assign(f=X.b), y)
    assert sorted(selector.history_["feature"][:2]) == ["b", "d"]
    assert "f" not in selector.history_["feature"]
