"""Principal component analysis."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sdsel.core.linalg import leading_signs
from sdsel.core.messages import listing, percent
from sdsel.core.parameters import is_share, is_whole, require, require_flag
from sdsel.core.types import Array, Table
from sdsel.extraction.projection import Projection
from sdsel.extraction.spectrum import Spectrum, decompose
from sdsel.tables.reading import as_numbers, as_table, column_labels
from sdsel.tables.transformer import all_or_nothing

#: A share of the variance that falls short by this much is reached.
_ROUNDING = 1e-10


class PrincipalComponents(Projection):
    """A projection on principal axes, however their number was chosen."""

    whiten: bool

    def inverse_transform(self, X: Table) -> Array:
        """Map components back to the original features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Output of :meth:`transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The rows, less what the dropped components held.
        """
        check_is_fitted(self)
        labels, names = column_labels(X), self.get_feature_names_out().tolist()
        if labels and labels != names and set(labels) == set(names):
            raise ValueError(f"The columns of X must be in the order {listing(names)}.")
        X = as_numbers(as_table(X))
        if X.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {X.shape[1]} columns, but there are {self.n_components_} "
                "components."
            )
        scores = X * np.sqrt(self.explained_variance_) if self.whiten else X
        return np.asarray(scores @ self.components_ + self.mean_, dtype=X.dtype)

    def _keep_components(self, spectrum: Spectrum, count: int, n_rows: int) -> None:
        spectrum.warn_of_lost_columns()
        axes, squares = spectrum.axes[:count], spectrum.squares[:count]
        self.mean_, self.n_components_ = spectrum.mean, count
        self.components_: Array = axes * leading_signs(axes)[:, None]
        self.explained_variance_: Array = squares / (n_rows - 1)
        self.explained_variance_ratio_: Array = squares / spectrum.total
        self.preserved_variance_ = min(float(self.explained_variance_ratio_.sum()), 1.0)

    def _weights(self) -> Array:
        weights = self.components_.T
        return weights / np.sqrt(self.explained_variance_) if self.whiten else weights

    def _outcome(self) -> str:
        return f"{self.n_components_}, {percent(self.preserved_variance_)} of variance"


class PCA(PrincipalComponents):
    """Project onto the directions of largest variance.

    The result is repeatable, and agrees with a centred float64 SVD however the data
    is shifted or scaled. Rounding noise never becomes a component.

    Parameters
    ----------
    n_components : int, float or None, default=None
        An integer is a count. A float is the least share of the variance to keep, so
        ``1`` is one component and ``1.0`` is all of them. None keeps every direction
        up to the numerical rank, which only rotates the data.
    whiten : bool, default=False
        Whether to scale each output to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The directions. The largest loading of each is positive.
    mean_ : ndarray of shape (n_features,)
        The mean that is subtracted first.
    n_components_ : int
        The number of components.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each, with the divisor ``n_samples - 1``.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The same as a share of the total.
    preserved_variance_ : float
        The sum of those shares.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    See Also
    --------
    PCACV : Lets a classifier choose the number of components.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sdsel import PCA
    >>> PCA(0.95).fit(load_digits().data).summary()
    'PCA 64 -> 29, 95% of variance'
    """

    def __init__(
        self, n_components: float | None = None, *, whiten: bool = False
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten

    @all_or_nothing
    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The data.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        size = self.n_components
        expected = "None, a positive count or a share in (0, 1]"
        require(size is None or is_size(size), "n_components", expected, size)
        require_flag(self.whiten, "whiten")
        X = self._learn_columns(X)
        count = partial(count_components, size)
        spectrum = decompose(X, as_numbers(X, finite=False), count)
        rank = len(spectrum.squares)
        if is_whole(size) and size != rank:
            raise ValueError(
                f"n_components={size}, but X has only {rank} direction(s) of variance, "
                f"in {X.shape[0]} sample(s) of {X.shape[1]} feature(s)."
            )
        self._keep_components(spectrum, rank, X.shape[0])
        return self


def is_size(size: Any) -> bool:
    """Tell whether `size` is a count of components or a share of the variance."""
    return is_share(size) or (is_whole(size) and size > 0)


def count_components(size: float | None, shares: Array) -> int:
    """Turn a count, a share or None into a count, given each component's share."""
    if size is None or (size == 1 and not is_whole(size)):
        return len(shares)
    if is_whole(size):
        return int(size)
    n_short = int(np.searchsorted(np.cumsum(shares), size - _ROUNDING))
    return min(n_short + 1, len(shares))
