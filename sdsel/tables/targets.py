"""Reading class labels and regression targets."""

from typing import Any

import numpy as np

from sdsel.core.messages import listing
from sdsel.core.types import Array
from sdsel.tables.reading import is_missing, narrow_integers

_USE_A_REGRESSOR = (
    "To predict a quantity, select with a regressor, such as "
    "estimator=LinearRegression()."
)


def read_targets(y: Any, n_rows: int, name: str = "y") -> Array:
    """Return one target per row as an array, with none missing."""
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} "
            "is None."
        )
    # In a list, numpy would turn NaN beside text into the label "nan".
    y = np.asarray(narrow_integers(y), object if isinstance(y, list | tuple) else None)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim == 0 or len(y) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {n_rows} rows, but "
            f"{len(y) if y.ndim else 1} values in {name}."
        )
    if y.dtype.kind in "OT":  # objects, or StringDType, which scikit-learn cannot read
        y = _from_objects(y, name)
    if y.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if y.dtype.kind in "fmM" and not np.isfinite(y).all():
        raise _missing(~np.isfinite(y), name)
    return np.asarray(y)


def read_groups(groups: Any, n_rows: int) -> Array | None:
    """Return one group label per row, or None if there are no groups."""
    if groups is None:
        return None
    labels = read_targets(groups, n_rows, "groups")
    if labels.ndim != 1:
        raise ValueError(
            f"groups must have one label per row, not the shape {labels.shape}. Join "
            "several columns into one label."
        )
    return labels


def read_weights(weights: Any, n_rows: int) -> Array | None:
    """Return one weight per row, or None if there are no weights."""
    if weights is None:
        return None
    values = read_targets(weights, n_rows, "sample_weight")
    if values.ndim != 1 or values.dtype.kind not in "biuf" or values.min() < 0:
        raise ValueError("sample_weight must be one number from 0 up for each row.")
    if not values.any():
        raise ValueError("sample_weight is zero in every row.")
    return values.astype(np.float64)


def encode_classes(y: Array, *, suspect_counts: bool = False) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them.

    `suspect_counts` also refuses whole numbers that look like a quantity. It is for
    methods that classify without the user having asked for a classifier.
    """
    require_labels(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {listing(classes)}, in {len(y)} sample(s). "
            "At least two classes are needed."
        )
    if suspect_counts and is_quantity(classes, len(y)):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} different "
            f"numbers in {len(y)} rows. {_USE_A_REGRESSOR} If they are classes, pass "
            "them as strings."
        )
    return classes, codes


def require_labels(y: Array, name: str = "y") -> None:
    """Refuse targets that cannot be class labels."""
    if y.ndim != 1:
        raise ValueError(f"{name} should be a 1d array of labels, not {y.shape}.")
    if not could_be_labels(y):
        raise ValueError(
            f"Unknown label type: {name} is continuous, but classes are needed. "
            + _USE_A_REGRESSOR
        )


def could_be_labels(y: Array) -> bool:
    """Tell whether `y` is one column of anything but fractions and records."""
    if y.dtype.names:  # such as the events and times of survival
        return False
    return y.ndim == 1 and (y.dtype.kind != "f" or bool((y == np.floor(y)).all()))


def is_quantity(numbers: Array, n_rows: int) -> bool:
    """Tell many whole numbers from class codes, which count up from 0 or 1."""
    if numbers.dtype.kind not in "iuf":
        return False
    counts_up = -1 <= numbers[0] <= 1 and numbers[-1] <= 1.25 * len(numbers)
    return len(numbers) > 20 and not (counts_up and n_rows >= 3 * len(numbers))


def _from_objects(y: Array, name: str) -> Array:
    cells = y.ravel().tolist()
    distinct = set(cells)
    if any(map(is_missing, distinct)):
        raise _missing(np.reshape([is_missing(c) for c in cells], y.shape), name)
    if len({isinstance(cell, str) for cell in distinct}) > 1:
        raise ValueError(
            f"{name} mixes text with other values: "
            f"{listing(sorted(distinct, key=repr))}. Give them all one type."
        )
    return np.array(y.tolist())


def _missing(mask: Array, name: str) -> ValueError:
    return ValueError(
        f"Input {name} contains NaN, missing values or infinity in row(s) "
        f"{listing(np.unique(np.nonzero(mask)[0]))}. Drop those rows."
    )
