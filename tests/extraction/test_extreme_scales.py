"""Near the limits of float64, a projection is right or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdsel import LDA, PCA

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = [(60, 5), (12, 20)]


def data(shape):
    y = np.arange(shape[0]) % 3
    X = np.random.default_rng(0).normal(size=shape) + np.eye(3, shape[1])[y]
    return X * np.linspace(1, 3, shape[1]) + 5, y


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("factor", [1e-152, 1e-120, 1e-100, 1e99, 1e120, 1e152])
def test_pca_follows_a_common_factor(shape, factor):
    X, _ = data(shape)
    _, lengths, axes = np.linalg.svd(X - X.mean(axis=0))
    pca = PCA(4, whiten=True).fit(X * factor)
    assert_allclose(abs(pca.components_), abs(axes[:4]), atol=1e-10)
    assert_allclose(pca.explained_variance_, (lengths[:4] * factor) ** 2 / (len(X) - 1))
    assert_allclose(pca.explained_variance_ratio_, lengths[:4] ** 2 / sum(lengths**2))
    assert_allclose(pca.transform(X * factor).std(axis=0, ddof=1), 1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "factor", [1e-320, 1e-200, 1e-162, 1e-158, 1e155, 1e200, 1e306]
)
def test_pca_refuses_a_variance_that_float64_cannot_hold(shape, factor):
    with pytest.raises(ValueError, match="underflow" if factor < 1 else "overflow"):
        PCA().fit(data(shape)[0] * factor)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [slice(None), slice(1), slice(1, None)])
@pytest.mark.parametrize("factor", [1e-280, 1e-162, 1e-158, 1e153, 1e200, 1e280])
def test_lda_is_the_same_in_any_units(shape, columns, factor):
    X, y = data(shape)
    expected = LDA().fit_transform(X, y)
    X[:, columns] *= factor
    assert_allclose(LDA().fit_transform(X, y), expected, atol=1e-8)


@pytest.mark.parametrize("factor", [1e-315, 1e306])
def test_lda_names_a_column_at_the_limits(factor):
    X, y = data((60, 5))
    X[:, 2] *= factor
    with pytest.raises(ValueError, match="Column 2 has values so near the limits"):
        LDA().fit(X, y)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("transformer", [PCA(2), LDA()])
@pytest.mark.parametrize("value", [1e-200, 1e200, -1.7e308])
@pytest.mark.parametrize("factor", [1, 1e-120])
def test_a_constant_of_any_size_is_ignored(shape, transformer, value, factor):
    X, y = data(shape)
    expected = transformer.fit_transform(X * factor, y)
    actual = transformer.fit_transform(np.c_[X * factor, np.full(len(X), value)], y)
    assert_allclose(actual, expected, atol=1e-8 * abs(expected).max())


def test_pca_names_a_column_whose_squares_vanish():
    X, _ = data((60, 5))
    X[:, 3] *= 1e-170
    with pytest.warns(UserWarning, match="Column 3 varies"):
        assert PCA().fit(X).n_components_ == 4


@pytest.mark.parametrize("transformer", [PCA(), LDA()])
def test_a_column_of_infinities_is_no_constant(transformer):
    X, y = data((60, 5))
    X[:, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity in column\(s\) 1"):
        transformer.fit(X, y)
