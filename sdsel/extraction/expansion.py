"""Polynomial expansion."""

import math
import re
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdsel.core.limits import blocks
from sdsel.core.parameters import require_count, require_flag
from sdsel.core.types import Array, Table
from sdsel.tables.reading import as_numbers
from sdsel.tables.transformer import Transformer, all_or_nothing


class PolynomialExpansion(Transformer):
    """Add the powers of each feature, and the product of each pair.

    The output has the inputs, then all squares, all cubes and so on, then the plain
    products. Unlike scikit-learn's ``PolynomialFeatures`` it has no constant and no
    mixed terms of higher degree, so its width grows only linearly with `degree`.

    Parameters
    ----------
    degree : int, default=2
        The highest power.
    products : bool, default=True
        Whether to add the products, from degree 2.
    max_output_features : int, default=100_000
        Refuse to produce more columns than this.

    Attributes
    ----------
    n_output_features_ : int
        The number of columns produced.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sdsel import PolynomialExpansion
    >>> expansion = PolynomialExpansion(3)
    >>> expansion.fit_transform([[2, 5]])
    array([[  2.,   5.,   4.,  25.,   8., 125.,  10.]])
    >>> expansion.get_feature_names_out(["a", "b"]).tolist()
    ['a', 'b', 'a^2', 'b^2', 'a^3', 'b^3', 'a*b']
    """

    def __init__(
        self,
        degree: int = 2,
        *,
        products: bool = True,
        max_output_features: int = 100_000,
    ) -> None:
        self.degree = degree
        self.products = products
        self.max_output_features = max_output_features

    @all_or_nothing
    def fit(self, X: Table, y: Any = None) -> Self:
        """Note the columns, and check the size of the expansion.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The data.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        require_count(self.degree, "degree")
        require_flag(self.products, "products")
        require_count(self.max_output_features, "max_output_features")
        X = self._learn_columns(X)
        self._degree_, n_inputs = int(self.degree), X.shape[1]
        self._products_ = bool(self.products) and self._degree_ > 1
        count = n_inputs * self._degree_ + math.comb(n_inputs, 2) * self._products_
        if count > self.max_output_features:
            raise ValueError(
                f"Expanding {n_inputs} features to degree {self.degree} gives "
                f"{count:,} columns, more than "
                f"max_output_features={self.max_output_features:,}. Raise it, select "
                "features first or set products=False."
            )
        _dense_numbers(X)
        self.n_output_features_: int = count
        return self

    def transform(self, X: Table) -> Table:
        """Compute the terms.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_output_features)
            float64, or float32 if `X` is, in column-major order.
        """
        check_is_fitted(self)
        X = _dense_numbers(self._match_columns(X))
        (n_rows, n_inputs), degree = X.shape, self._degree_
        terms = np.empty((self.n_output_features_, n_rows), dtype=X.dtype)
        inputs = terms[:n_inputs]
        # Blocks keep the transposition within the cache.
        for rows in blocks(n_rows, 2**16 // n_inputs + 8):
            inputs[:, rows] = X[rows].T
        self._refuse_overflow(inputs)
        powers = terms[: n_inputs * degree].reshape(degree, n_inputs, n_rows)
        running = inputs
        for power in powers[1:]:
            exact = power if X.dtype == np.float64 else None
            running = np.multiply(running, inputs, out=exact, dtype=np.float64)
            if exact is None:
                power[...] = running
        start = n_inputs * degree
        for i in range((n_inputs - 1) * self._products_):
            stop = start + n_inputs - 1 - i
            np.multiply(inputs[i], inputs[i + 1 :], out=terms[start:stop])
            start = stop
        return terms.T

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the terms.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names. None is those seen in ``fit``, or ``x0, x1, ...``.

        Returns
        -------
        ndarray of str
            A compound input name gets parentheses, as in ``(a*b)^2``. A name that is
            taken gets a number, as in ``a*b (2)``.
        """
        inputs = [str(name) for name in self._input_names(input_features)]
        factors = [_as_factor(name) for name in inputs]
        names = inputs + [
            f"{f}^{d}" for d in range(2, self._degree_ + 1) for f in factors
        ]
        if self._products_:
            names += [f"{a}*{b}" for a, b in combinations(factors, 2)]
        unique: dict[str, None] = {}
        for name in names:
            free, number = name, 1
            while free in unique:
                number += 1
                free = f"{name} ({number})"
            unique[free] = None
        return np.array(list(unique), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _refuse_overflow(self, inputs: Array) -> None:
        """Check the powers. No product exceeds the larger of its two squares."""
        sizes = np.maximum(inputs.max(axis=1), -inputs.min(axis=1)).astype(np.float64)
        with np.errstate(over="ignore"):
            powers = sizes ** np.arange(1, self._degree_ + 1)[:, None]
        overflowing = np.flatnonzero(powers > np.finfo(inputs.dtype).max)
        if len(overflowing):
            term = overflowing[0]
            raise ValueError(
                f"The term {self.get_feature_names_out()[term]!r} overflows "
                f"{inputs.dtype}, as its column reaches "
                f"{sizes[term % len(sizes)]:.3g}. Scale the columns first, or lower "
                "the degree."
            )

    def _outcome(self) -> str:
        return f"{self.n_output_features_}, degree {self._degree_}"


def _dense_numbers(X: Table) -> Array:
    if sparse.issparse(X):
        raise TypeError(
            "PolynomialExpansion does not take sparse input. Pass X.toarray(), or use "
            "scikit-learn's PolynomialFeatures."
        )
    return np.asarray(as_numbers(X))


def _as_factor(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else f"({name})"
