"""scikit-learn's ``SimpleImputer``."""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer

from sdsel.core.parameters import is_real
from sdsel.core.supported import SupportedParameters, Unsupported, flag, one_of
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.block import Block, Step, side_by_side


def _impute(imputer: Estimator, block: Block) -> Block:
    block.require_dense(imputer)
    _require_one_type(imputer, block)
    gaps = np.isnan(block.values)
    unknown = gaps[: block.n_train]
    values, levels = block.values.copy(), list(block.levels)
    for j in np.flatnonzero(gaps.any(axis=0)):
        column = values[:, j]
        known = column[: block.n_train][~unknown[:, j]]
        if imputer.strategy != "constant":
            fill = _STATISTICS[imputer.strategy](known) if len(known) else 0.0
        elif (labels := levels[j]) is None:
            fill = imputer.fill_value or 0.0
        else:
            text = "missing_value" if imputer.fill_value is None else imputer.fill_value
            fill, levels[j] = _add_label(column, labels, text)
        column[gaps[:, j]] = fill
    filled, empty = replace(block, values=values, levels=levels), unknown.all(axis=0)
    if empty.any():
        filled = filled.decline(empty & np.array(list(map(bool, levels))))
        if not imputer.keep_empty_features:
            filled = filled.take(np.flatnonzero(~empty))
    if not imputer.add_indicator:
        return filled
    marked = np.flatnonzero(unknown.any(axis=0))
    indicators = block.take(marked).with_numbers(gaps[:, marked] * 1.0)
    return side_by_side([filled, indicators])


def _require_one_type(imputer: Estimator, block: Block) -> None:
    """Decline where a column's fill would depend on which others are in the subset."""
    is_text = {labels is not None for labels in block.levels}
    if imputer.strategy in ("mean", "median"):
        block.require_numbers(imputer)
    elif imputer.strategy == "constant" and (
        len(is_text) > 1
        or (
            imputer.fill_value is not None and is_text != {_is_text(imputer.fill_value)}
        )
    ):
        raise Unsupported("SimpleImputer fills text and numbers with one constant")


def _add_label(codes: Array, labels: list[Any], label: str) -> tuple[int, list[Any]]:
    """Give a label its place among the others, and move their codes to match."""
    if label in labels:
        return labels.index(label), labels
    code = bisect_left(labels, label, hi=len(labels) - (labels[-1] is None))
    codes[codes >= code] += 1
    return code, [*labels[:code], label, *labels[code:]]


def _most_frequent(known: Array) -> float:
    """Return the commonest value, and of equals the smallest."""
    values, counts = np.unique(known, return_counts=True)
    return float(values[counts.argmax()])


def _is_text(value: object) -> bool:
    return isinstance(value, str)


_STATISTICS: dict[str, Any] = {
    "mean": np.mean,
    "median": np.median,
    "most_frequent": _most_frequent,
}

STEPS: dict[type, Step] = {SimpleImputer: _impute}
SUPPORTED: SupportedParameters = {
    SimpleImputer: {
        "missing_values": lambda value: is_real(value) and math.isnan(value),
        "strategy": one_of("constant", *_STATISTICS),
        "fill_value": lambda value: (
            value is None
            or _is_text(value)
            or (is_real(value) and math.isfinite(value))
        ),
        "copy": flag,
        "add_indicator": flag,
        "keep_empty_features": flag,
    }
}
