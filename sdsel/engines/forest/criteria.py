"""The loss of a split: the impurity of its two sides, each times its weight.

Each lane of a vector is a split of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import split_exponent
from sdsel.kernels.vectors import Vector, where


class Side(NamedTuple):
    """The rows on one side of a split: their weight, and the criterion's sum."""

    weight: Vector
    terms: Vector


@inlined
def add_class(entropy: bool | None, side: Side, weight: Vector) -> Side:
    """Count the rows of one more class. A regression has one class."""
    if entropy is not None:
        terms = side.terms - _times_log(weight)
    else:
        # Gini's impurity counts the pairs of unlike rows. Unlike the sum of squared
        # shares, that loses nothing to cancellation in a nearly pure node.
        terms = side.terms + (weight + weight) * side.weight
    return Side(side.weight + weight, terms)


@inlined
def add_residuals(side: Side, total: Vector) -> Side:
    """Count the sum of weighted residuals. The caller adds the sum of their squares."""
    return Side(side.weight, side.terms - total * total)


@inlined
def split_loss(
    entropy: bool | None, left: Side, right: Side, least_weight: float
) -> Vector:
    """Return the loss, which is infinite if a side is empty or too light."""
    product = left.weight * right.weight
    valid = (
        (product > 0) & (least_weight <= left.weight) & (least_weight <= right.weight)
    )
    if entropy is not None:
        loss = (
            _times_log(left.weight)
            + left.terms
            + (_times_log(right.weight) + right.terms)
        )
    else:
        # With one division, splits that tie on whole weights stay tied.
        both = left.terms * right.weight + right.terms * left.weight
        loss = both / where(valid, product, 1)
    return where(valid, loss, np.inf)


@inlined
def _times_log(weights: Vector) -> Vector:
    """Return ``w * log2(w)``, or 0 where there is no weight, by the series of atanh."""
    mantissa, exponent = split_exponent(where(weights > 0, weights, 1))
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * 0
    for power in range(17, 0, -2):
        series = series * (ratio * ratio) + 2 / math.log(2) / power
    return weights * (exponent + ratio * series)
