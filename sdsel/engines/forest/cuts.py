"""The best of many cuts of one column, a vector of cuts at a time.

A cut is judged by the sums of the rows on its right. There are three ways to get them:

``PAIRWISE``
    Compare every row with every other. In a small node that beats any sort.
``HISTOGRAM``
    Accumulate the bins of a histogram from the top.
``ONE_CUT``
    Add up the rows beyond a given cut, for extra trees.
"""

import math
from typing import Any

import numpy as np

from sdsel.core.compiled import inlined
from sdsel.core.vectors import Vector, add_up, least, load, spread, store, where
from sdsel.engines.forest.instructions import (
    LANES,
    first_lane,
    split_exponent,
    suffix_sums,
)
from sdsel.engines.forest.layout import (
    ENTROPY,
    GINI,
    RESIDUAL,
    WEIGHT,
    WIDTH,
    Rules,
    Workspace,
)
from sdsel.engines.forest.sums import Summary, lanes_below

PAIRWISE, HISTOGRAM, ONE_CUT = range(3)
_OFFSETS = LANES.astype(np.float32)


@inlined
def best_cut(
    rules: Rules,
    work: Workspace,
    summary: Summary,
    method: int,
    span: tuple[int, int],
    lowest: Any,
    given: Any,
) -> tuple[float, Any]:
    """Return the least loss and the lowest cut that has it. With none, it is infinite.

    `span` is the first and last position or bin to try. A cut must exceed `lowest`.
    """
    zero = spread(work.amounts.dtype.type(0), WIDTH)
    best_loss, best = zero + np.inf, spread(np.float32(0), WIDTH)
    least_weight = rules.min_weight_fraction_leaf * work.state[0].sample_weight
    for block in range(span[1] & -WIDTH, span[0] - WIDTH, -WIDTH):
        if method == HISTOGRAM:
            cuts = load(_OFFSETS, (0,), WIDTH) + block
        elif method == PAIRWISE:
            cuts = load(work.values, (block,), WIDTH)
        else:
            cuts = spread(given, WIDTH)
        valid = cuts > lowest
        left_weight = right_weight = left_loss = right_loss = zero
        occupied = zero if method == HISTOGRAM else zero + 1
        for index in range(summary.n_sums):
            record = work.sums[index]
            if method == HISTOGRAM:
                bins = load(work.histogram, (index, block), WIDTH)
                store(work.histogram, (index, block), zero)
                occupied += bins * bins
                right = suffix_sums(bins) + work.above[index]
                work.above[index] = first_lane(right)
            elif method == PAIRWISE:
                right = _sum_pairwise(work, record, cuts, zero)
            else:
                right = _sum_beyond(work, record, cuts, zero)
            left = record.total - right
            if record.kind == WEIGHT:
                if rules.criterion == GINI:  # the weight of the pairs of unlike rows
                    left_loss += 2 * left * left_weight
                    right_loss += 2 * right * right_weight
                elif rules.criterion == ENTROPY:
                    left_loss -= _times_log(left)
                    right_loss -= _times_log(right)
                left_weight += left
                right_weight += right
            elif record.kind == RESIDUAL:
                left_loss -= left * left
                right_loss -= right * right
            else:
                fewest = rules.min_samples_leaf
                valid = valid & (fewest <= left) & (fewest <= right)
        product = left_weight * right_weight
        valid = valid & (product > 0) & (occupied > 0)
        if rules.criterion == ENTROPY:
            left_loss += _times_log(left_weight)
            right_loss += _times_log(right_weight)
            loss = left_loss + right_loss
        else:
            # With one division, cuts that tie on whole weights stay tied.
            both = left_loss * right_weight + right_loss * left_weight
            loss = both / where(valid, product, 1)
        valid = valid & (least_weight <= left_weight) & (least_weight <= right_weight)
        better = valid & ((loss < best_loss) | ((loss == best_loss) & (cuts < best)))
        best_loss, best = where(better, loss, best_loss), where(better, cuts, best)
    least_loss = least(best_loss)
    cut = least(where(best_loss == least_loss, best, np.inf))
    return least_loss + summary.squares, cut


@inlined
def _sum_pairwise(work: Workspace, record: Any, cuts: Vector, right: Vector) -> Vector:
    amounts = work.amounts[record.kind]
    for position in range(np.uint64(record.start), np.uint64(record.stop)):
        right = where(cuts <= work.values[position], right + amounts[position], right)
    return right


@inlined
def _sum_beyond(work: Workspace, record: Any, cuts: Vector, right: Vector) -> Vector:
    for block in range(record.start & -WIDTH, record.stop, WIDTH):
        ahead = load(LANES, (0,), WIDTH) > record.start - block - 1
        beyond = cuts <= load(work.values, (block,), WIDTH)
        counted = ahead & beyond & lanes_below(record.stop - block)
        right += where(counted, load(work.amounts, (record.kind, block), WIDTH), 0)
    return spread(add_up(right), WIDTH)


@inlined
def _times_log(weights: Vector) -> Vector:
    """Return ``w * log2(w)``, or 0 where there is no weight, by the series of atanh."""
    mantissa, exponent = split_exponent(where(weights > 0, weights, 1))
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * 0
    for power in range(17, 0, -2):
        series = series * (ratio * ratio) + 2 / math.log(2) / power
    return weights * (exponent + ratio * series)
