"""scikit-learn's four scalers, with their rules for constant columns and gaps."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from sdsel.core.parameters import is_real
from sdsel.core.supported import SupportedParameters, flag
from sdsel.core.types import Array, Estimator
from sdsel.preprocessing.block import Block, Step

_EPS = np.finfo(np.float64).eps


def _scaler(scale: Callable[[Estimator, Block], Array]) -> Step:
    """Make a step of a function that returns the scaled values."""

    @wraps(scale)
    def step(scaler: Estimator, block: Block) -> Block:
        block.require_numbers(scaler)
        with np.errstate(all="ignore"):  # the driver declines what is not finite
            values = scale(scaler, block)
        # What an overflow gives is for the scaler itself to say.
        overflowed = np.isnan(values[0]) & ~np.isnan(block.values[0])
        return replace(block, values=values).decline(overflowed)

    return step


@_scaler
def _standard(scaler: Estimator, block: Block) -> Array:
    if scaler.with_mean:
        block.require_dense(scaler)
    weights = np.ones(block.n_train) if block.weights is None else block.weights
    gaps = np.isnan(block.train)
    has_gaps = gaps.any()
    total = weights @ ~gaps if has_gaps else weights.sum()

    def average(values: Array) -> Array:
        known = np.where(gaps, 0, values) if has_gaps else values
        return np.asarray(np.einsum("i,ij->j", weights, known) / total)

    mean = average(block.train)
    centred = block.values - mean
    # The second term takes out what the mean's rounding has left.
    train = centred[: block.n_train]
    variance = average(np.square(train)) - average(train) ** 2
    constant = variance <= total * _EPS * variance + (total * mean * _EPS) ** 2
    scale = np.where(constant | (not scaler.with_std), 1.0, np.sqrt(variance))
    scale[np.isinf(variance)] = np.nan
    np.divide(centred if scaler.with_mean else block.values, scale, out=centred)
    return centred


@_scaler
def _min_max(scaler: Estimator, block: Block) -> Array:
    block.require_dense(scaler)
    low, high = scaler.feature_range
    least = np.fmin.reduce(block.train)
    factor = (high - low) / _unless_tiny(np.fmax.reduce(block.train) - least)
    scaled: Array = (block.values - least) * factor + low
    return scaled.clip(low, high) if scaler.clip else scaled


@_scaler
def _max_abs(scaler: Estimator, block: Block) -> Array:
    scaled: Array = block.values / _unless_tiny(np.fmax.reduce(abs(block.train)))
    return scaled.clip(-1, 1) if scaler.clip else scaled


@_scaler
def _robust(scaler: Estimator, block: Block) -> Array:
    block.require_dense(scaler)
    percentile: Any = np.nanpercentile if np.isnan(block.train).any() else np.percentile
    with warnings.catch_warnings(action="ignore"):  # of a column without any value
        median, low, high = percentile(
            block.train, [50, *scaler.quantile_range], axis=0
        )
    scale = _unless_tiny(high - low)
    if scaler.unit_variance:
        scale /= np.diff(ndtri(np.divide(scaler.quantile_range, 100)))
    centred = block.values - median * scaler.with_centering
    return np.asarray(centred / scale if scaler.with_scaling else centred)


def _unless_tiny(scale: Array) -> Array:
    return np.where(scale < 10 * _EPS, 1.0, scale)


def _is_range(value: Any) -> bool:
    pair = isinstance(value, tuple) and len(value) == 2 and all(map(is_real, value))
    return pair and bool(value[0] < value[1])


STEPS: dict[type, Step] = {
    StandardScaler: _standard,
    MinMaxScaler: _min_max,
    MaxAbsScaler: _max_abs,
    RobustScaler: _robust,
}
SUPPORTED: SupportedParameters = {
    StandardScaler: {"copy": flag, "with_mean": flag, "with_std": flag},
    MinMaxScaler: {"copy": flag, "clip": flag, "feature_range": _is_range},
    MaxAbsScaler: {"copy": flag, "clip": flag},
    RobustScaler: {
        "copy": flag,
        "with_centering": flag,
        "with_scaling": flag,
        "unit_variance": flag,
        "quantile_range": lambda pair: (
            _is_range(pair) and 0 <= pair[0] < pair[1] <= 100
        ),
    },
}
