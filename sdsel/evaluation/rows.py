"""Pairing the data with its targets, and checking the user's validation set."""

from numbers import Number

import numpy as np
from scipy import sparse

from sdsel.core.messages import listing, warn
from sdsel.core.tables import as_numbers
from sdsel.core.targets import encode_classes, read_targets, require_labels
from sdsel.core.types import Array, Table
from sdsel.engines.folds import Rows


def read_rows(
    X: Table,
    y: object,
    X_val: Table = None,
    y_val: object = None,
    *,
    classify: bool,
    suspect_counts: bool = False,
) -> tuple[Rows, Rows, Array | None]:
    """Return the rows, the validation rows (the same if none) and their classes."""
    targets = read_targets(y, X.shape[0])
    held = targets if X_val is None else read_targets(y_val, X_val.shape[0], "y_val")
    X_val = X if X_val is None else X_val
    if not classify:
        if len(targets) < 2:
            raise ValueError(
                "Cannot validate on 1 sample: at least two rows are needed."
            )
        return _quantities(X, targets, "y"), _quantities(X_val, held, "y_val"), None
    classes, codes = encode_classes(targets, suspect_counts=suspect_counts)
    if held is targets:
        rows = Rows(X, targets, codes)
        return rows, rows, classes
    classes = _with_validation_classes(classes, held)
    return (
        Rows(X, targets, np.searchsorted(classes, targets)),
        Rows(X_val, held, np.searchsorted(classes, held)),
        classes,
    )


def warn_if_untransformed(X: Table, X_val: Table) -> None:
    """Warn if most columns of `X_val` are on another scale than those of `X`."""
    if sparse.issparse(X) or sparse.issparse(X_val):
        return
    try:
        X, X_val = (as_numbers(table, finite=False) for table in (X, X_val))
    except (TypeError, ValueError):  # a pipeline that takes text is not behind a scaler
        return
    with np.errstate(invalid="ignore"):
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        spread = np.fmax.reduce(X_val) - np.fmin.reduce(X_val)
    n_known = (X_val == X_val).sum(axis=0)
    outside = (
        np.maximum((X_val < low).sum(axis=0), (X_val > high).sum(axis=0)) > n_known / 2
    )
    squeezed = (n_known >= 10) & (spread > 0) & (spread < (high - low) / 12)
    if np.mean(outside | squeezed) > 0.5:
        warn(
            "X_val lies far outside the range of X, or on another scale, in most "
            "columns. A Pipeline transforms X_val only with metadata routing on and, "
            "before scikit-learn 1.10, transform_input=['X_val']."
        )


def _quantities(X: Table, y: Array, name: str) -> Rows:
    if y.dtype.kind not in "biuf" and not isinstance(y.flat[0], Number):
        raise ValueError(
            f"A regressor needs numbers, but {name} holds {listing(y.ravel()[:1])}. "
            "To predict classes, select with a classifier."
        )
    y = y.astype(np.float64)
    return Rows(X, y, y)


def _with_validation_classes(classes: Array, y_val: Array) -> Array:
    require_labels(y_val, "y_val")
    if (classes.dtype.kind in "US") != (y_val.dtype.kind in "US"):
        raise ValueError(
            f"y has labels such as {listing(classes[:1])}, but y_val such as "
            f"{listing(y_val[:1])}. Give both the same type."
        )
    unseen = np.setdiff1d(y_val, classes)
    if len(unseen):
        warn(
            f"y_val has class {listing(unseen)}, which y lacks. Those rows count as "
            "wrong."
        )
    return np.union1d(classes, unseen)
