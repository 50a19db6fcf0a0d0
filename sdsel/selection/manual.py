"""The selector that is told what to keep."""

import re
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from sdsel.core.parameters import require, require_flag
from sdsel.core.types import Array, Table
from sdsel.selection.selector import Selector
from sdsel.tables.columns import Columns
from sdsel.tables.transformer import all_or_nothing


class ManualSelector(Selector):
    """Keep or drop features by position, name, mask or regular expression.

    It needs no ``y``, and takes NaN and columns of any type. With neither `features`
    nor `pattern` it keeps everything. Output columns keep the input's order.

    Parameters
    ----------
    features : int, str, list of them or boolean mask, default=None
        The features. An integer is always a position, and may be negative. A name
        is taken literally.
    pattern : str or compiled pattern, default=None
        Adds the columns whose name :func:`re.search` matches.
    drop : bool, default=False
        Whether to keep the other features instead.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the kept columns.
    selected_ : ndarray of shape (n_selected,)
        Their positions: `features` as given, then the matches of `pattern`.
    n_features_to_select_ : int
        How many they are.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if those were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdsel import ManualSelector
    >>> X = load_iris(as_frame=True).data
    >>> ManualSelector(0, pattern="^petal").fit(X).get_feature_names_out().tolist()
    ['sepal length (cm)', 'petal length (cm)', 'petal width (cm)']
    """

    def __init__(
        self,
        features: Any = None,
        *,
        pattern: str | re.Pattern[str] | None = None,
        drop: bool = False,
    ) -> None:
        self.features = features
        self.pattern = pattern
        self.drop = drop

    @all_or_nothing
    def fit(self, X: Table, y: Any = None) -> Self:
        """Look the features up.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Only its columns matter.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted selector.
        """
        require_flag(self.drop, "drop")
        self._learn_columns(X)
        columns = self._columns()
        named = columns.find(self.features, "features")
        matched = self._match(columns)
        selected = np.concatenate([named, matched[~np.isin(matched, named)]])
        if self.drop or (self.features is None and self.pattern is None):
            selected = np.setdiff1d(np.arange(columns.count), selected)
        if not len(selected):
            raise ValueError(
                f"{self!r} keeps none of the {columns.count} feature(s) of X."
            )
        self._keep_columns(selected)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _match(self, columns: Columns) -> Array:
        if self.pattern is None:
            return np.empty(0, dtype=np.intp)
        valid = isinstance(self.pattern, str | re.Pattern)
        require(valid, "pattern", "a string", self.pattern)
        try:
            pattern = re.compile(self.pattern)
        except re.error as error:
            raise ValueError(
                f"pattern={self.pattern!r} is no regular expression: {error}."
            ) from None
        names = columns.require_names("pattern")
        matched = np.flatnonzero([bool(pattern.search(name)) for name in names])
        if not len(matched):
            raise ValueError(
                f"pattern={pattern.pattern!r} matches no column. "
                f"{columns.suggest(pattern.pattern)}"
            )
        return matched
