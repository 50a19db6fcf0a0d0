import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from sdsel import LDA, PCA
from tests.helpers import awkward, toy


def assert_equal_up_to_sign(actual, expected, atol=1e-7):
    assert_allclose(
        actual * np.sign((actual * expected).sum(axis=0)), expected, atol=atol
    )


def test_iris_as_in_r_mass():
    lda = LDA().fit(*load_iris(return_X_y=True))
    first = [0.8293776, 1.5344731, -2.2012117, -2.8104603]
    second = [0.0241021, 2.1645212, -0.9319212, 2.8391879]
    assert_equal_up_to_sign(lda.scalings_, np.transpose([first, second]))
    assert lda.explained_variance_ratio_[0] == pytest.approx(0.9912126, abs=1e-7)


@given(
    n_rows=st.integers(12, 80),
    n_columns=st.integers(2, 40),
    n_classes=st.integers(2, 5),
    shrinkage=st.sampled_from([0, 0.2, 1.0, "ledoit-wolf"]),
    seed=st.integers(0, 999),
)
def test_solves_the_generalised_eigenproblem(
    n_rows, n_columns, n_classes, shrinkage, seed
):
    n_rows += 2 * n_columns * (shrinkage == 0)
    X, y = awkward("badly scaled", n_rows, n_columns, n_classes, seed)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    means = np.array([Z[y == c].mean(axis=0) for c in range(n_classes)])[y]
    amount = shrinkage
    if shrinkage == "ledoit-wolf":
        amount = ledoit_wolf_shrinkage(Z - means, assume_centered=True)
    within = (Z - means).T @ (Z - means) / (n_rows - n_classes)
    within = (1 - amount) * within + amount * np.eye(
        n_columns
    ) * within.trace() / n_columns
    directions = eigh(means.T @ means, within)[1][:, ::-1][:, : n_classes - 1]
    lda = LDA(shrinkage=shrinkage).fit(X, y)
    assert lda.shrinkage_ == pytest.approx(amount)
    assert_equal_up_to_sign(lda.transform(X), Z @ directions, atol=1e-6)


def test_priors_weigh_the_means_as_in_scikit_learn():
    X, y = load_iris(return_X_y=True)
    theirs = LinearDiscriminantAnalysis(priors=[0.1, 0.2, 0.7]).fit(X, y)
    ours = LDA(priors={2: 7, 0: 1, 1: 2}).fit(X, y)
    assert_equal_up_to_sign(ours.transform(X), theirs.transform(X) * np.sqrt(147 / 150))
    assert_allclose(ours.means_, theirs.means_)


@pytest.mark.parametrize(("n_rows", "shrunk"), [(31, True), (32, False)])
def test_auto_shrinks_below_three_rows_a_feature(n_rows, shrunk):
    assert (LDA().fit(*toy(10, n_rows)).shrinkage_ > 0) == shrunk


@pytest.mark.parametrize("n_columns", [3, 300])
@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_shift_scale_and_constants_change_nothing(n_columns, shrinkage):
    X, y = awkward("plain", 200, n_columns, 3, seed=0)
    lda = LDA(shrinkage=shrinkage)
    expected = lda.fit_transform(X, y)
    size = abs(expected).max()
    scaled = X * np.resize([1e-9, -1, 1e9], n_columns)
    for changed, atol in [
        (scaled, 1e-7),
        (np.c_[X, np.full(200, 0.1)], 1e-7),
        (X + 1e9, 1e-5),
        (np.float32(X + 1e4), 1e-2),
    ]:
        result = lda.fit_transform(changed, y)
        assert result.dtype == changed.dtype
        assert_equal_up_to_sign(result, expected, atol * size)


def test_a_copied_column_changes_nothing():
    X, y = toy()
    assert_equal_up_to_sign(
        LDA().fit_transform(np.c_[X, X[:, 2]], y), LDA().fit_transform(X, y)
    )


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.c_[toy()[0][:, :2], toy()[1]], toy()[1]),
        ([[0], [1], [1]], np.array(list("abb"))),
        ([[0, 1], [1, 3]], np.array([0, 1])),
    ],
)
def test_perfect_separation_has_finite_weights(X, y):
    scores = LDA().fit_transform(X, y)[:, 0]
    first, second = scores[y == y[0]], scores[y != y[0]]
    assert abs(first.mean() - second.mean()) > 100 * max(
        np.ptp(first), np.ptp(second), 1
    )


def test_class_means_on_a_line():
    X, y = np.tile(toy(n_rows=10)[0], (3, 1)), np.repeat([0, 1, 2], 10)
    lda = LDA().fit(X + y[:, None], y)
    assert (
        lda.transform(X).shape[1]
        == len(lda.get_feature_names_out())
        == lda.n_components_
        == 2
    )
    assert_allclose(lda.explained_variance_ratio_, [1, 0], atol=1e-12)


@pytest.mark.parametrize("n_columns", [60, 50_000])
def test_generalises_with_no_more_rows_than_features(n_columns):
    X, y = awkward("plain", 120, n_columns, 3, seed=0)
    model = make_pipeline(LDA(), NearestCentroid()).fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.95


def test_the_manuals_examples():
    X, y = awkward("plain", 100, 200, 2, seed=0)
    assert make_pipeline(PCA(10), LDA()).fit_transform(X, y).shape == (100, 1)
    assert LDA().fit(*awkward("plain", 6400, 11, 3, seed=0)).scalings_.shape == (11, 2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 2}, "n_components=2.*only 1"),
        ({"shrinkage": 2}, "shrinkage must"),
        ({"priors": [1]}, "2 positive"),
        ({"priors": [1, -1]}, "2 positive"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        LDA(**params).fit(*toy())
