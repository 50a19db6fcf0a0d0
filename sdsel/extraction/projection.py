"""What the linear projections share."""

from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdsel.core.types import Array, Table
from sdsel.extraction.row_blocks import project
from sdsel.tables.reading import as_numbers
from sdsel.tables.transformer import Transformer


class Projection(ClassNamePrefixFeaturesOutMixin, Transformer):
    """A transformer that subtracts ``mean_`` and multiplies by a matrix."""

    mean_: Array
    n_components_: int

    def transform(self, X: Table) -> Table:
        """Project rows onto the components.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Computed in float64, and float32 if `X` is.
        """
        check_is_fitted(self)
        X = as_numbers(self._match_columns(X), keep_sparse=True)
        return project(X, self.mean_, self._weights())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _weights(self) -> Array:
        """Return the matrix, (feature, component)."""
        raise NotImplementedError
