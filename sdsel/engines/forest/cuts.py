"""The best of many cuts of one column, a vector of cuts at a time.

A cut is judged by the sums of the rows on its right. There are three ways to get them:

``PAIRWISE``
    Compare every row with every other. With few rows, that beats any sort.
``HISTOGRAM``
    Accumulate the bins of a histogram from the top.
``ONE_CUT``
    Add up the rows beyond a given cut, for extra trees.
"""

from typing import Any

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.forest.arrays import LANES, RESIDUAL, WEIGHT, WIDTH, Rules, Workspace
from sdsel.engines.forest.criteria import Side, add_class, add_residuals, split_loss
from sdsel.engines.forest.sums import Summary, lanes_below
from sdsel.kernels.compiled import inlined
from sdsel.kernels.instructions import suffix_sums
from sdsel.kernels.vectors import (
    Vector,
    add_up,
    first_lane,
    least,
    load,
    minimum,
    spread,
    store,
    where,
)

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
        left = right = Side(zero, zero)
        occupied = zero if method == HISTOGRAM else zero + 1
        for index in range(summary.n_sums):
            record = work.sums[index]
            if method == HISTOGRAM:
                bins = load(work.histogram, (index, block), WIDTH)
                store(work.histogram, (index, block), zero)
                occupied += bins * bins
                beyond = suffix_sums(bins) + work.above[index]
                work.above[index] = first_lane(beyond)
            elif method == PAIRWISE:
                beyond = _sum_pairwise(work.values, work.amounts, record, cuts, zero)
            else:
                beyond = _sum_beyond(work.values, work.amounts, record, cuts, zero)
            rest = record.total - beyond
            if record.kind == WEIGHT:
                left = add_class(rules.entropy, left, rest)
                right = add_class(rules.entropy, right, beyond)
            elif record.kind == RESIDUAL:
                left, right = add_residuals(left, rest), add_residuals(right, beyond)
            else:
                valid = valid & (rules.min_samples_leaf <= minimum(rest, beyond))
        loss = split_loss(rules.entropy, left, right, least_weight)
        valid = valid & (occupied > 0)
        better = valid & ((loss < best_loss) | ((loss == best_loss) & (cuts < best)))
        best_loss, best = where(better, loss, best_loss), where(better, cuts, best)
    least_loss = least(best_loss)
    cut = least(where(best_loss == least_loss, best, np.inf))
    return least_loss + summary.squares, cut


@inlined
def _sum_pairwise(
    values: Array, amounts: Array, record: Any, cuts: Vector, right: Vector
) -> Vector:
    own = amounts[record.kind]
    for position in range(np.uint64(record.start), np.uint64(record.stop)):
        right = where(cuts <= values[position], right + own[position], right)
    return right


@inlined
def _sum_beyond(
    values: Array, amounts: Array, record: Any, cuts: Vector, right: Vector
) -> Vector:
    for block in range(record.start & -WIDTH, record.stop, WIDTH):
        ahead = load(LANES, (0,), WIDTH) > record.start - block - 1
        beyond = cuts <= load(values, (block,), WIDTH)
        counted = ahead & beyond & lanes_below(record.stop - block)
        right += where(counted, load(amounts, (record.kind, block), WIDTH), 0)
    return spread(add_up(right), WIDTH)
