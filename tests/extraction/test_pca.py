import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from sdsel import LDA, PCA


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_equals_svd(pca, X, rtol=1e-8):
    centred = X.astype(float) - X[0]
    _, lengths, axes = np.linalg.svd(
        centred - centred.mean(axis=0), full_matrices=False
    )
    count = pca.n_components_
    assert_allclose(
        pca.explained_variance_, lengths[:count] ** 2 / (len(X) - 1), rtol=rtol
    )
    assert_allclose(
        pca.explained_variance_ratio_,
        lengths[:count] ** 2 / (lengths @ lengths),
        rtol=rtol,
    )
    assert_allclose(abs(pca.components_ @ axes[:count].T), np.eye(count), atol=1e-6)
    assert (pca.components_.max(axis=1) >= -pca.components_.min(axis=1) - 1e-9).all()


def test_iris_variances_from_the_textbooks():
    pca = PCA().fit(load_iris().data)
    assert_allclose(
        pca.explained_variance_,
        [4.22824171, 0.24267075, 0.0782095, 0.02383509],
        atol=1e-8,
    )


@given(
    n_rows=st.integers(3, 60),
    n_columns=st.integers(1, 60),
    shift=st.sampled_from([0, 1, 1e6]),
    decades=st.sampled_from([0, 2, 6]),
    size=st.sampled_from([None, 1, 0.9]),
    seed=st.integers(0, 999),
)
def test_agrees_with_a_centred_svd(n_rows, n_columns, shift, decades, size, seed):
    X = noise(n_rows, n_columns, seed=seed) * np.logspace(0, decades, n_columns) + shift
    pca = PCA(size).fit(X)
    assert_equals_svd(pca, X)
    if size is None:
        assert pca.n_components_ == min(n_rows - 1, n_columns)
        assert_allclose(
            pca.inverse_transform(pca.transform(X)), X, atol=1e-12 * abs(X).max()
        )


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("shift", "decades"), [(0, 0), (1e6, 0), (0, 7)])
def test_tall_data_in_blocks(order, shift, decades):
    X = np.asarray(noise(60_000, 12) * np.logspace(0, decades, 12) + shift, order=order)
    pca = PCA().fit(X)
    assert_equals_svd(pca, X)
    assert_allclose(pca.transform(X), (X - pca.mean_) @ pca.components_.T, atol=1e-6)


@pytest.mark.parametrize(
    ("shift", "dtype", "rtol"), [(1e9, np.float64, 1e-6), (1e4, np.float32, 1e-3)]
)
def test_a_shift_changes_nothing(shift, dtype, rtol):
    X = noise(200, 3) * [3, 2, 1]
    shifted = (X + shift).astype(dtype)
    scores = PCA().fit_transform(shifted)
    assert scores.dtype == dtype
    assert_allclose(scores, PCA().fit_transform(X), atol=5 * rtol)


@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (30, 30)])
@pytest.mark.parametrize(
    ("shift", "dtype"),
    [(0, np.float64), (1e9, np.float64), (0, np.float32), (1e3, np.float32)],
)
def test_rounding_noise_is_never_a_component(shape, shift, dtype):
    X = (noise(shape[0], 4) @ noise(4, shape[1], seed=1) + shift).astype(dtype)
    assert PCA().fit(X).n_components_ == PCA(1.0).fit(X).n_components_ == 4
    with pytest.raises(ValueError, match=r"n_components=5.*only 4"):
        PCA(5).fit(X)


@pytest.mark.parametrize("n_rows", [3, 50])
def test_constants_and_copies_are_not_whitened(n_rows):
    a, b = noise(2, n_rows)
    X = np.column_stack([a, np.full(n_rows, 0.1), a, b, np.full(n_rows, 1e18)])
    pca = PCA(whiten=True).fit(X)
    assert_allclose(np.cov(pca.transform(X).T), np.eye(2), atol=1e-10)
    assert_allclose(pca.inverse_transform(pca.transform(X)), X)


def test_a_column_lost_to_scale_is_named():
    X = noise(100, 3) * [1e9, 1, 1e-9]
    with pytest.warns(UserWarning, match="Column 2 varies"):
        pca = PCA().fit(X)
    assert pca.n_components_ == 2
    assert_equals_svd(pca, X, rtol=1e-6)


def test_shares_have_a_rounding_tolerance():
    X = [[1, 0], [-1, 0], [0, 1], [0, -1]]
    assert [PCA(size).fit(X).n_components_ for size in (0.5, 0.51, 1, 1.0)] == [
        1,
        2,
        1,
        2,
    ]


def test_repeatable():
    X = noise(510, 60)
    assert_array_equal(PCA(5).fit_transform(X), PCA(5).fit(X).transform(X))


def test_very_wide_data():
    assert PCA().fit(noise(10, 200_000)).components_.shape == (9, 200_000)


@pytest.mark.parametrize("size", [0, -1, 1.5, True, "mle"])
def test_bad_sizes(size):
    with pytest.raises(ValueError, match="n_components must"):
        PCA(size).fit(noise(9, 3))


def test_values_too_large_to_square():
    with pytest.raises(ValueError, match="overflow"):
        PCA().fit(noise(9, 3) * 1e200)


@pytest.mark.parametrize("transformer", [PCA(1), LDA()])
def test_a_large_column_that_float32_has_worn_away_is_named(transformer):
    X = np.float32(noise(200, 3) * [1, 1, 150] + [0, 0, 1.7e9])
    with pytest.warns(UserWarning, match="Column 2 varies"):
        transformer.fit(X, np.arange(200) % 2)


def test_each_column_of_a_frame_has_its_own_precision():
    frame = pd.DataFrame(np.float32(noise(200, 2) + 100), columns=["a", "b"])
    assert (
        PCA().fit(frame.assign(total=frame.a + frame.b, count=range(200))).n_components_
        == 3
    )
