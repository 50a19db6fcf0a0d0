"""Turning the arguments of ``fit`` into a study whose groups are independent."""

import numpy as np

from sdsel.core.messages import listing, warn
from sdsel.core.types import Array, Table
from sdsel.evaluation.copies import join_groups
from sdsel.evaluation.default import require_usable
from sdsel.relevance.covariates import normal_scores
from sdsel.relevance.study import Study
from sdsel.tables.categories import Kind, code_tables, name_columns
from sdsel.tables.copies import find_copies
from sdsel.tables.redundancy import find_redundant, require_variation
from sdsel.tables.suspects import find_saved_indices
from sdsel.tables.targets import could_be_labels, encode_classes, is_quantity

_LEAST_GROUPS, _MOST_CLASSES = 10, 32
#: Twice this is the share by which the likeness of neighbours inflates a variance.
_TOLERATED_LIKENESS = 0.25


def read_columns(X: Table, fixed: Array) -> tuple[Array, Array, Array]:
    """Return a table as floats, the mask of its categories, and the columns to test."""
    if X.shape[0] < 2:
        raise ValueError("Cannot test on 1 sample: at least two rows are needed.")
    coded, names = code_tables([X]), name_columns(X)
    require_usable(coded, X, names)
    require_variation(constant := find_redundant(coded.values)[0])
    indices = np.setdiff1d(find_saved_indices(coded.values, X), fixed)
    if len(indices):
        warn(
            f"Column {listing(names[j] for j in indices)} only numbers the rows, as a "
            "saved index does, so it was not tested. To allow for a drift along the "
            "rows, name it in fixed."
        )
    tested = np.setdiff1d(np.flatnonzero(~constant), np.append(fixed, indices))
    return coded.values, np.array(coded.kinds) != Kind.NUMBERS, tested


def as_targets(y: Array) -> Array:
    """Return the normal scores of numbers, and indicators of the largest classes.

    A few whole numbers may be classes or counts, so they get both.
    """
    if y.ndim != 1 or y.dtype.names:
        raise ValueError("y must be one column of classes or numbers.")
    is_continuous = y.dtype.kind in "mM" or not could_be_labels(y)
    if is_continuous or is_quantity(np.unique(y), len(y)):
        if (y == y[0]).all():
            raise ValueError("y is the same in every row, so nothing can bear on it.")
        return normal_scores(y[:, None].astype(np.float64))
    classes, codes = encode_classes(y)
    largest = np.argsort(-np.bincount(codes), kind="stable")
    targets = codes[:, None] == largest[: 1 if len(classes) == 2 else _MOST_CLASSES]
    if len(classes) > 2 and y.dtype.kind in "iuf":
        targets = np.hstack([normal_scores(codes[:, None]), targets])
    return np.asarray(targets / targets.std(axis=0))


def find_units(X: Array, y: Array, groups: Array | None) -> tuple[Array, Array]:
    """Return the rows that are no mere copies, and their groups, numbered from 0."""
    rows = labels = np.arange(len(y))
    if groups is not None:
        labels = np.unique(groups, return_inverse=True)[1]
        if labels.max() + 1 < _LEAST_GROUPS:
            raise ValueError(
                f"groups has {labels.max() + 1} different label(s), but each counts as "
                f"one observation, and {_LEAST_GROUPS} are needed. To allow for a few "
                "sites or batches, make them a column and name it in fixed."
            )
    if (copies := find_copies(X)) is not None:
        firsts = np.unique(copies, return_index=True)[1]
        labels = join_groups(labels, copies, np.zeros_like(labels))
        rows = firsts if np.array_equal(y[firsts][copies], y) else rows
    return rows, np.unique(labels[rows], return_inverse=True)[1]


def warn_of_like_neighbors(X: Array, study: Study) -> None:
    """Warn if the target and most columns go in runs, as repeats and series do."""
    scores = normal_scores(X[:5000, :: X.shape[1] // 50 + 1])
    # Rows that are merely sorted by the target are alike only through it.
    known = np.hstack([study.basis / study.scale, study.residuals])[: len(scores)]
    rest = scores - known @ np.linalg.lstsq(known, scores)[0]
    likeness = _autocorrelation(rest) * _autocorrelation(study.residuals)
    if likeness > max(_TOLERATED_LIKENESS, 3 / np.sqrt(len(scores))):
        warn(
            "Neighbouring rows are alike, in y and in most columns. If they are "
            "repeats or a time series, and not just sorted, the p-values are too low. "
            "Pass as groups what they share, such as the patient or the month."
        )


def _autocorrelation(X: Array) -> float:
    return float(np.median((X[1:] * X[:-1]).sum(0) / (np.square(X).sum(0) + 1e-9)))
