"""Turning the ways in which users name features into column positions."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, Self

import numpy as np

from sdsel.core.messages import listing
from sdsel.core.parameters import is_whole
from sdsel.core.types import Array, Estimator, Table
from sdsel.tables.reading import column_labels, plain_label


class Columns:
    """The columns of a table, to be looked up by position, name or mask."""

    def __init__(self, count: int, labels: Sequence[Any] | Array | None = None) -> None:
        self.count = count
        # A label of several levels is looked up as text, which is how it is stored.
        labels = [] if labels is None else list(map(plain_label, labels))
        self.labels = labels or None
        named = labels and all(isinstance(label, str) for label in labels)
        self.names = labels if named else None
        self._position_of = {name: j for j, name in enumerate(self.names or ())}

    @classmethod
    def of(cls, X: Table) -> Self:
        """Read the columns of a checked table."""
        return cls(X.shape[1], column_labels(X))

    def find(self, features: Any, parameter: str) -> Array:
        """Return the distinct positions of `features`, in the order given."""
        if features is None:
            return np.empty(0, dtype=np.intp)
        if isinstance(features, np.ndarray):
            features = features.tolist()
        single = isinstance(features, str) or not isinstance(features, Iterable)
        single |= isinstance(features, tuple) and str(features) in self._position_of
        items = [features] if single else list(features)
        if isinstance(features, set | frozenset):
            return np.sort(self.find(items, parameter))
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            return self._find_masked(items, getattr(features, "index", None), parameter)
        positions = dict.fromkeys(self._find_one(item, parameter) for item in items)
        if len(items) == self.count > 2 and all(item in (0, 1) for item in items):
            raise ValueError(
                f"{parameter} is all zeros and ones, which would be read as positions. "
                "Give a mask the type bool."
            )
        return np.array(list(positions), dtype=np.intp)

    def require_names(self, parameter: str) -> list[str]:
        """Return the names, or explain that the table has none."""
        if self.names is None:
            raise ValueError(
                f"{parameter} asks for features by name, but X has no string column "
                "names. Pass a data frame that has them, or give positions."
            )
        return self.names

    def require_same_as(self, fitted: Estimator, subject: str) -> None:
        """Refuse an estimator that was fitted on other columns."""
        count = getattr(fitted, "n_features_in_", self.count)
        names = list(getattr(fitted, "feature_names_in_", ()))
        if count != self.count or (names and self.names and names != self.names):
            raise ValueError(
                f"{subject} was fitted on {count} columns that are not the "
                f"{self.count} of X, or not in their order."
            )

    def suggest(self, text: str) -> str:
        """Return a sentence with the names nearest to a typo, or else the first."""
        names = self.names or []
        near = [name for name in names if name.casefold() == text.casefold()]
        near = near or get_close_matches(text, names)
        return f"Did you mean {listing(near)}?" if near else f"X has {listing(names)}."

    def describe(self, positions: Iterable[int]) -> str:
        """List some columns for a message, by name if they have one."""
        return listing(self.names[j] if self.names else j for j in positions)

    def _find_masked(self, mask: list[Any], index: Any, parameter: str) -> Array:
        if len(mask) != self.count:
            raise ValueError(
                f"{parameter} is a mask of {len(mask)} entries, but X has "
                f"{self.count} feature(s)."
            )
        # A pandas mask labelled by column name may be in another order.
        is_labelled = isinstance(index, Iterable) and isinstance(next(iter(index)), str)
        if self.names and is_labelled:
            chosen = [name for name, on in zip(index, mask, strict=True) if on]
            return np.sort(self.find(chosen, parameter))
        return np.flatnonzero(mask)

    def _find_one(self, item: Any, parameter: str) -> int:
        if is_whole(item):
            if not -self.count <= item < self.count:
                raise ValueError(
                    f"{parameter} has the position {item}, but X has only "
                    f"{self.count} feature(s). Positions start at 0."
                )
            return int(item) % self.count
        item = str(item) if isinstance(item, tuple) and self.names else item
        if not isinstance(item, str):
            raise ValueError(
                f"{parameter} takes positions, column names or a boolean mask, "
                f"got {item!r}."
            )
        self.require_names(parameter)
        if item not in self._position_of:
            raise ValueError(
                f"{parameter} names the unknown column {item!r}. {self.suggest(item)}"
            )
        return self._position_of[item]
