"""A fitted reduction as one small map, to ship without pickle."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from sdsel.core.messages import listing
from sdsel.core.parameters import is_real, is_whole
from sdsel.core.types import Array, Estimator, Table
from sdsel.extraction.folding import flatten, fold
from sdsel.tables.reading import (
    as_numbers,
    as_table,
    column_labels,
    plain_label,
    take_columns,
)

_FORMAT, _VERSION = "sdsel.AffineMap", 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AffineMap:
    """The map ``X @ weights + offset``, over only the input columns that matter.

    It is an immutable object and not an estimator. Make one with
    :meth:`from_estimator` or :meth:`from_dict`.

    Attributes
    ----------
    input_indices : ndarray of shape (n_inputs,)
        The positions of the needed columns in the original data, ascending.
    input_names : tuple or None
        Their labels, if the first step kept those of a frame.
    weights : ndarray of shape (n_inputs, n_outputs)
        The matrix.
    offset : ndarray of shape (n_outputs,)
        What is added to the product.

    Examples
    --------
    >>> import json
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sdsel import LDA, AffineMap, ManualSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> pipeline = make_pipeline(ManualSelector([2, 3]), LDA(1)).fit(X, y)
    >>> text = json.dumps(AffineMap.from_estimator(pipeline).to_dict())
    >>> shipped = AffineMap.from_dict(json.loads(text))
    >>> shipped.input_indices
    array([2, 3])
    >>> shipped.transform([[1.4, 0.2]]).round(3)
    array([[-6.042]])
    """

    input_indices: Array
    input_names: tuple[str | float, ...] | None
    weights: Array
    offset: Array

    def __post_init__(self) -> None:
        dtypes = {"input_indices": np.intp, "weights": float, "offset": float}
        for name, dtype in dtypes.items():
            array = np.array(getattr(self, name), dtype=dtype)
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        if self.input_names is not None:
            object.__setattr__(self, "input_names", tuple(self.input_names))

    @classmethod
    def from_estimator(cls, fitted: Estimator) -> Self:
        """Fold a fitted transformer into a map.

        Parameters
        ----------
        fitted : transformer or Pipeline
            Selectors, PCA and LDA (sdsel's or scikit-learn's), and scikit-learn's
            standard, robust, min-max and max-abs scalers, unless they clip.

        Returns
        -------
        AffineMap
            The map, whose output is that of ``fitted.transform``.
        """
        steps = list(flatten(fitted))
        if not steps:
            raise ValueError("The pipeline has no step to fold.")
        columns, weights, offset = fold(steps)
        first = steps[0][1]
        other_labels = getattr(first, "_other_labels_", None)
        names = getattr(first, "feature_names_in_", other_labels)
        names = None if names is None else tuple(names[j] for j in columns)
        return cls(
            input_indices=columns, input_names=names, weights=weights, offset=offset
        )

    def transform(self, X: Table) -> Array:
        """Apply the map.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_inputs), or data frame
            Exactly the columns `input_indices`, or a frame that has `input_names`
            among its columns, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            Computed in float64, and float32 if `X` is.
        """
        X = as_table(X)
        if (labels := column_labels(X)) is not None:
            X = self._needed_columns(X, labels)
        if X.shape[1] != len(self.weights):
            raise ValueError(
                f"X has {X.shape[1]} columns, but the map takes exactly its "
                f"{len(self.weights)} inputs. Pass X[:, map.input_indices]."
            )
        X = as_numbers(X, keep_sparse=True)
        return np.asarray(X @ self.weights + self.offset, dtype=X.dtype)

    def to_dict(self) -> dict[str, Any]:
        """Describe the map in JSON's types, without loss.

        Returns
        -------
        dict
            ``format``, ``version`` and the four attributes.
        """
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "input_indices": self.input_indices.tolist(),
            "input_names": self.input_names and list(self.input_names),
            "weights": self.weights.tolist(),
            "offset": self.offset.tolist(),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Restore a map.

        Parameters
        ----------
        data : dict
            What :meth:`to_dict` returned, in this release or an earlier one.

        Returns
        -------
        AffineMap
            The same map. Damaged data, or that of a newer format, is a ValueError.
        """
        if not isinstance(data, Mapping) or data.get("format") != _FORMAT:
            raise ValueError(
                "This is not a stored AffineMap: expected a dict whose format is "
                f"{_FORMAT!r}."
            )
        version = data.get("version", 0)
        if is_whole(version) and version > _VERSION:
            raise ValueError(
                f"This AffineMap has format version {version}, which is newer than "
                f"version {_VERSION} that this sdsel reads. Upgrade sdsel."
            )
        if damage := _find_damage(data):
            raise ValueError(f"This stored AffineMap is damaged: {damage}.")
        return cls(**{field.name: data[field.name] for field in fields(cls)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AffineMap) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.input_names, self.weights.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        inputs = listing(self.input_names or self.input_indices)
        return f"<AffineMap {len(self.weights)} -> {len(self.offset)}, from {inputs}>"

    def _needed_columns(self, X: Table, labels: list[Any]) -> Table:
        if self.input_names is None:
            in_order = self.input_indices.tolist(), list(range(len(labels)))
            if labels in in_order or all(isinstance(label, str) for label in labels):
                return X
            raise ValueError(
                "The map knows its inputs only by position, so it cannot match the "
                f"columns {listing(labels)}. Pass an array of the columns "
                "input_indices."
            )
        position = {plain_label(label): j for j, label in enumerate(labels)}
        if missing := [name for name in self.input_names if name not in position]:
            raise ValueError(
                f"X lacks the column(s) {listing(missing)}, which the map needs."
            )
        return take_columns(X, np.array([position[name] for name in self.input_names]))


def _find_damage(data: Mapping[str, Any]) -> str | None:
    if not is_whole(data.get("version")) or data["version"] < 1:
        return f"its version is {data.get('version')!r}"
    if missing := [field.name for field in fields(AffineMap) if field.name not in data]:
        return f"it lacks {listing(missing)}"
    indices, names = data["input_indices"], data["input_names"]
    weights, offset = data["weights"], data["offset"]
    if not (
        _list_of(indices, lambda i: is_whole(i) and 0 <= i < 2**62)
        and indices == sorted(set(indices))
    ):
        return "input_indices must be ascending positions"
    if names is not None and not (
        _list_of(names, lambda name: isinstance(name, str) or _is_finite(name))
        and len(set(names)) == len(names) == len(indices)
    ):
        return f"input_names must be {len(indices)} different names"
    if not _list_of(offset, _is_finite):
        return "offset must be a list of finite numbers"
    rows_fit = _list_of(
        weights, lambda row: _list_of(row, _is_finite) and len(row) == len(offset)
    )
    if not rows_fit or len(weights) != len(indices):
        return f"weights must be {len(indices)} rows of {len(offset)} finite numbers"
    return None


def _list_of(value: object, check: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and bool(value) and all(map(check, value))


def _is_finite(value: Any) -> bool:
    return is_real(value) and bool(abs(value) <= sys.float_info.max)
