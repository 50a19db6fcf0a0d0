"""Keeping the chosen columns of a table."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdsel.core import html
from sdsel.core.types import Array, Table
from sdsel.evaluation.cells import needs_frame
from sdsel.tables.columns import Columns
from sdsel.tables.reading import frame_cells, is_frame, plain_columns, take_columns
from sdsel.tables.transformer import Transformer


class Selector(SelectorMixin, Transformer):
    """A transformer whose output is some of its input's columns, in their order."""

    support_: Array
    selected_: Array
    n_features_to_select_: int

    def transform(self, X: Table) -> Table:
        """Keep the selected columns.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The columns that ``fit`` saw.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_selected)
            Sparse input stays sparse. A frame stays a frame if a selected column is
            not numeric, or if the estimator may read names or types, as a
            ``ColumnTransformer`` does. With ``set_output``, columns keep their types.
        """
        check_is_fitted(self)
        X = self._match_columns(X)
        self._check_cells(X)
        kept = take_columns(X, np.flatnonzero(self.support_))
        if not is_frame(kept) or isinstance(kept, wanted := self._output_type()):
            return kept
        model = getattr(getattr(self, "selector", self), "estimator", None)
        if plain_columns(kept).all() and not needs_frame(model):
            return frame_cells(kept)
        if wanted is np.ndarray:
            return kept
        frame = nw.from_native(kept, eager_only=True)
        wants_pandas = wanted.__module__.startswith("pandas")
        return frame.to_pandas() if wants_pandas else frame.to_polars()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # Like scikit-learn's, it is absent under ``set_config(display="text")``.
        diagram = super()._repr_html_
        return lambda: self._view() + diagram()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**kwargs)
        if "text/html" in bundle:
            bundle["text/html"] = self._view() + bundle["text/html"]
        return bundle

    def _view(self) -> str:
        """Show the result in a notebook, above scikit-learn's diagram."""
        if not self.__sklearn_is_fitted__():
            return ""
        chosen = html.name_list("Chosen:", self._names()[self.selected_])
        return html.view(self.summary(), chosen, self._details())

    def _details(self) -> str:
        """Return the HTML that says why these features were chosen."""
        return ""

    def _figure_table(self, heading: str, figures: Array, form: str) -> str:
        """Tabulate a figure of each column, for the chosen and any others above 0."""
        others = np.argsort(-figures, kind="stable")
        others = others[~self.support_[others] & (figures[others] > 0)]
        order = np.append(self.selected_, others)
        columns = [
            html.names("feature", self._names()[order]),
            html.numbers(heading, figures[order], form),
            html.bars(figures[order]),
        ]
        return html.table(columns, marked=range(len(self.selected_)))

    def _names(self) -> Array:
        labels = self._columns().labels or self._input_names()
        return np.array(list(map(str, labels)), dtype=object)

    def _check_cells(self, X: Table) -> None:
        """Refuse in ``transform`` the cells that the estimator could not be given."""

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def _outcome(self) -> str:
        count = self.n_features_to_select_
        return f"{count} feature{'s' * (count != 1)}"

    def _columns(self) -> Columns:
        labels = getattr(self, "feature_names_in_", self._other_labels_)
        return Columns(self.n_features_in_, labels)

    def _keep_columns(self, selected: Array) -> None:
        """Set the fitted attributes that every selector has."""
        self.support_ = np.zeros(self.n_features_in_, dtype=bool)
        self.support_[selected] = True
        self.selected_, self.n_features_to_select_ = selected, len(selected)

    def _output_type(self) -> type:
        """Return the kind of table that ``set_output`` asks for.

        scikit-learn has no public way to read that setting, so see what it does.
        """
        probe = _Probe()
        probe.__dict__.update(vars(self))
        return type(probe.transform(None))


class _Probe(TransformerMixin):
    def transform(self, X: None) -> Array:
        return np.zeros((1, 1))

    def get_feature_names_out(self) -> Array:
        return np.array(["x"], dtype=object)
