from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sdsel import PolynomialExpansion


def names(columns, degree=2):
    frame = pd.DataFrame(np.ones((1, len(columns))), columns=columns)
    return PolynomialExpansion(degree).fit(frame).get_feature_names_out().tolist()


def test_the_manuals_example():
    assert " ".join(names(["a", "b"], 5)) == "a b a^2 b^2 a^3 b^3 a^4 b^4 a^5 b^5 a*b"


@given(
    n_columns=st.integers(1, 6),
    degree=st.integers(1, 5),
    products=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_equals_the_terms_written_out(n_columns, degree, products, dtype):
    X = np.random.default_rng(0).normal(size=(7, n_columns)).astype(dtype)
    terms = [x.astype(float) ** d for d in range(1, degree + 1) for x in X.T]
    terms += [a * b for a, b in combinations(X.T, 2) if products and degree > 1]
    expansion = PolynomialExpansion(degree, products=products)
    result = expansion.fit_transform(X)
    assert result.dtype == dtype
    assert_allclose(result.T, terms, rtol=4 * np.finfo(dtype).eps)
    assert len(expansion.get_feature_names_out()) == len(terms)


def test_names_are_unique_and_unambiguous():
    result = names(["a", "b", "a*b", "a^2", "f(x)", "$cost$"])
    assert len(set(result)) == len(result) == 27
    assert {"(a*b)^2", "a*b (2)", "a^2 (2)", "(f(x))*($cost$)"} <= set(result)


def test_integers_do_not_wrap():
    assert PolynomialExpansion().fit_transform(np.uint8([[200]]))[0, 1] == 40_000


def test_overflow_names_the_term():
    with pytest.raises(ValueError, match=r"'x1\^8' overflows float32"):
        PolynomialExpansion(8).fit_transform(np.float32([[1, -1e5]]))


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"502,500.*max_output_features"):
        PolynomialExpansion(3).fit(np.ones((2, 1000)))
