"""scikit-learn's ``OneHotEncoder`` and ``OrdinalEncoder``."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from sdsel.core.limits import MEMORY_BUDGET
from sdsel.core.parameters import is_real, is_whole
from sdsel.core.supported import (
    SupportedParameters,
    Unsupported,
    anything,
    count,
    either,
    flag,
    one_of,
)
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.block import Block, Step
from sdsel.tables.reading import is_missing

#: A row's category, if the encoder has not seen it.
_UNKNOWN = -1


class _Categories(NamedTuple):
    """One column, as an encoder has learned it."""

    #: Each row's category. The infrequent ones are merged into the last.
    codes: Array
    number: int
    has_infrequent: bool = False


def one_hot(codes: list[Array], widths: list[int]) -> Array:
    """Set a 1 in each row's column of each block. A negative code sets none."""
    shape = len(codes[0]), sum(widths)
    if 8 * math.prod(shape) > max(MEMORY_BUDGET, 32 * len(codes) * shape[0]):
        raise Unsupported(
            f"one-hot encoding {shape[0]:,} rows into {shape[1]:,} columns would take "
            f"more than {MEMORY_BUDGET >> 20} MB"
        )
    dummies, cells = np.zeros(shape), np.arange(shape[0]) * shape[1]
    for column, width in zip(codes, widths, strict=True):
        dummies.put((cells + column)[column >= 0], 1.0)
        cells += width
    return dummies


def _one_hot(encoder: Estimator, block: Block) -> Block:
    block.require_dense(encoder)
    columns, widths, raises = [], [], []
    for j in range(len(block.sources)):
        codes, width, has_infrequent = _merge_infrequent(
            encoder, _learn(encoder, block, j), block.n_train
        )
        unknown = codes == _UNKNOWN
        raises.append(encoder.handle_unknown == "error" and bool(unknown.any()))
        if has_infrequent and encoder.handle_unknown != "ignore":
            codes[unknown] = width - 1
        dropped = encoder.drop == "first" or (encoder.drop is not None and width == 2)
        columns.append(codes - dropped)
        widths.append(width - dropped)
    return block.decline(raises).with_numbers(
        one_hot(columns, widths), widths, sparse=encoder.sparse_output
    )


def _ordinal(encoder: Estimator, block: Block) -> Block:
    block.require_dense(encoder)
    replaces = encoder.handle_unknown == "use_encoded_value"
    if replaces == (encoder.unknown_value is None):
        raise Unsupported("unknown_value does not suit handle_unknown")
    values, raises = np.empty_like(block.values), []
    for j in range(len(block.sources)):
        codes, number, _ = _learn(encoder, block, j)
        # A gap that was seen is the last category, but is given no code.
        gaps = np.isnan(block.values[:, j]) & (codes != _UNKNOWN)
        known = _Categories(np.where(gaps, _UNKNOWN, codes), number - gaps.any())
        values[:, j] = _merge_infrequent(encoder, known, block.n_train).codes
        values[gaps, j] = encoder.encoded_missing_value
        values[codes == _UNKNOWN, j] = encoder.unknown_value if replaces else np.nan
        spares = encoder.unknown_value or -1, encoder.encoded_missing_value
        raises.append(
            (not replaces and (codes == _UNKNOWN).any())
            or encoder.unknown_value == 0
            or any(0 <= spare < number for spare in spares[: 1 + gaps.any()])
        )
    return block.decline(raises).with_numbers(values)


def _learn(encoder: Estimator, block: Block, j: int) -> _Categories:
    """Find a column's categories: those listed, or else those seen, NaN last."""
    column, labels = block.values[:, j], block.levels[j]
    if labels is None:
        distinct, positions = np.unique(column, return_inverse=True)
        labels = distinct.tolist()
    else:
        positions = np.fmin(column, len(labels)).astype(np.intp)
        labels = [*labels, np.nan]
    if isinstance(encoder.categories, str):
        seen = np.bincount(positions[: block.n_train], minlength=len(labels)) > 0
        codes = np.where(seen, np.cumsum(seen) - 1, _UNKNOWN)
        return _Categories(codes[positions], int(seen.sum()))
    if len(encoder.categories) != len(block.sources):
        raise Unsupported("categories does not match the columns")
    listed = list(encoder.categories[j])
    code_of = {label: code for code, label in enumerate(listed)}
    as_text = {isinstance(label, str) for label in listed} == {True}
    if (
        len(code_of) < len(listed)
        or any(map(is_missing, listed))
        or as_text != (block.levels[j] is not None)
        or not (as_text or listed == sorted(listed))
    ):
        raise Unsupported(f"categories lists {listed[:3]}, which is not reproduced")
    codes = np.array([code_of.get(label, _UNKNOWN) for label in labels])
    return _Categories(codes[positions], len(listed))


def _merge_infrequent(
    encoder: Estimator, categories: _Categories, n_train: int
) -> _Categories:
    least, most = encoder.min_frequency, encoder.max_categories
    if least is None and most is None:
        return categories
    codes, number, _ = categories
    counts = np.bincount(codes[:n_train] + 1, minlength=number + 1)[1:]
    rare = counts < (least if is_whole(least) else n_train * (least or 0))
    if most is not None and np.count_nonzero(~rare) >= most:
        rare[np.argsort(counts, kind="stable")[: number - most + 1]] = True
    if not rare.any():
        return categories
    n_frequent = int(np.count_nonzero(~rare))
    merged = np.append(np.where(rare, n_frequent, np.cumsum(~rare) - 1), _UNKNOWN)
    return _Categories(merged[codes], n_frequent + 1, has_infrequent=True)


def _is_nan(value: Any) -> bool:
    return is_real(value) and math.isnan(value)


_ENCODER = {
    "categories": either(
        one_of("auto"),
        lambda lists: (
            isinstance(lists, list) and all(isinstance(x, Sized) for x in lists)
        ),
    ),
    "min_frequency": either(one_of(None), count, lambda x: is_real(x) and 0 < x < 1),
    "max_categories": either(one_of(None), count),
}

STEPS: dict[type, Step] = {OneHotEncoder: _one_hot, OrdinalEncoder: _ordinal}
SUPPORTED: SupportedParameters = {
    OneHotEncoder: {
        **_ENCODER,
        "drop": one_of(None, "first", "if_binary"),
        "dtype": lambda dtype: dtype in (float, np.float64, int, np.int64),
        "sparse_output": flag,
        "handle_unknown": one_of("error", "ignore", "infrequent_if_exist", "warn"),
        "feature_name_combiner": anything,
    },
    OrdinalEncoder: {
        **_ENCODER,
        "dtype": lambda dtype: dtype in (float, np.float64),
        "handle_unknown": one_of("error", "use_encoded_value"),
        "unknown_value": either(one_of(None), is_whole, _is_nan),
        "encoded_missing_value": either(is_whole, _is_nan),
    },
}
