import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sdsel import PCA, PCACV, HoldOut
from tests.helpers import awkward, splits_of


def refit(model, size, whiten=False):
    return make_pipeline(
        decomposition.PCA(size, whiten=whiten, svd_solver="full"), model
    )


@pytest.mark.parametrize(
    ("model", "scoring", "engine"),
    [
        (KNeighborsClassifier(1), "balanced_accuracy", "neighbors"),
        (
            make_pipeline(StandardScaler(), KNeighborsClassifier(3)),
            "accuracy",
            "neighbors",
        ),
        (LinearDiscriminantAnalysis(), "neg_log_loss", "gaussian"),
        (GaussianNB(), "f1_macro", "gaussian"),
        (Ridge(), "r2", "least_squares"),
        (LogisticRegression(tol=1e-10), "accuracy", "logistic"),
    ],
)
@pytest.mark.parametrize(
    ("shape", "whiten", "rank"), [((400, 14), False, 14), ((20, 30), True, 13)]
)
def test_scores_equal_a_refit_at_each_size(model, scoring, engine, shape, whiten, rank):
    X, y = awkward("offset", *shape, 3, seed=0)
    splits = splits_of(X, y)
    pca = PCACV(model, whiten=whiten, scoring=scoring, cv=splits).fit(X, y)
    assert pca.engine_ == engine
    assert pca.history_["n_components"].tolist() == list(range(1, rank + 1))
    # At full rank, whitened rows are equidistant and leave the models to rounding.
    sizes = range(1, rank + 1 - whiten)
    expected = [
        cross_val_score(
            refit(model, k, whiten), X, y, cv=splits, scoring=scoring
        ).mean()
        for k in sizes
    ]
    assert_allclose(pca.history_["score"][: len(sizes)], expected, atol=1e-6)
    assert pca.n_components_ == np.argmax(pca.history_["score"].round(11)) + 1
    assert_allclose(
        pca.transform(X),
        PCA(pca.n_components_, whiten=whiten).fit_transform(X),
        atol=1e-8,
    )


def test_leave_one_out_learns_each_projection_without_its_row():
    X, y = awkward("plain", 24, 4, 2, seed=0)
    model = KNeighborsClassifier(1)
    expected = [
        np.mean(cross_val_predict(refit(model, k), X, y, cv=LeaveOneOut()) == y)
        for k in range(1, 5)
    ]
    assert_allclose(PCACV(cv=LeaveOneOut()).fit(X, y).history_["score"], expected)


def test_the_validation_set_shapes_no_projection():
    X, y = awkward("plain", 120, 5, 2, seed=0)
    X[80:, 4] *= 30
    pca = PCACV().fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    models = [
        refit(KNeighborsClassifier(1), k).fit(X[:80], y[:80]) for k in range(1, 6)
    ]
    assert_allclose(pca.history_["score"], [m.score(X[80:], y[80:]) for m in models])
    assert_allclose(pca.components_, PCA(pca.n_components_).fit(X[:80]).components_)


def test_the_default_split_is_in_half():
    X, y = awkward("plain", 120, 5, 2, seed=0)
    default, half = PCACV(random_state=1), PCACV(cv=HoldOut(0.5, random_state=1))
    assert_array_equal(
        default.fit(X, y).history_["error"], half.fit(X, y).history_["error"]
    )


def test_sizes_and_parsimony():
    X, y = awkward("plain", 40, 30, 2, seed=0)
    pca = PCACV(sizes=[5, 0.5, 1.0, 2], parsimony=1.0, random_state=0).fit(X, y)
    assert pca.history_["n_components"].tolist() == sorted(
        {2, 5, PCA(0.5).fit(X).n_components_, 19}
    )
    assert pca.n_components_ == 2
    assert pca.history_["preserved_variance"][0] == pytest.approx(
        pca.preserved_variance_
    )
    with pytest.raises(ValueError, match=r"25 components.*only 19"):
        PCACV(sizes=[25]).fit(X, y)
    with pytest.raises(ValueError, match="sizes must"):
        PCACV(sizes=[]).fit(X, y)


def test_splits_of_different_ranks_whose_projections_are_not_all_kept(monkeypatch):
    monkeypatch.setattr("sdsel.extraction.split_projections.MEMORY_BUDGET", 0)
    X, y = awkward("plain", 60, 4, 2, seed=0)
    X[1:, 0], splits = 0, splits_of(X, y, 10)
    pca = PCACV(Ridge(), cv=splits).fit(X, y)
    expected = [cross_val_score(refit(Ridge(), k), X, y, cv=splits) for k in (1, 2, 3)]
    assert pca.history_["score"] == pytest.approx(np.mean(expected, axis=1))


def test_the_default_split_validates_at_most_ten_thousand_rows():
    X, y = awkward("plain", 40_000, 3, 2, seed=0)
    default, quarter = (
        PCACV(GaussianNB(), cv=cv, random_state=0).fit(X, y).history_["score"]
        for cv in (None, HoldOut(0.25))
    )
    assert default.tolist() == quarter.tolist()
