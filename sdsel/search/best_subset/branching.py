"""The kernel that walks the tree of subsets, depth first.

A node has kept some features and dropped others. Its subsets lie between the *small*
model, of the kept features, and the *large* model, of the kept and the free ones.
Dropping features never lowers the residual sum of squares (RSS), so a branch is skipped
if at each size a lower bound is no better than the best subset known. The bound is the
large model's RSS plus the greater of two amounts: the highest cost of one of the drops
alone, and the sum of the least that each of them can cost in any company.

A node branches on the free feature that costs most to drop. Keeping it comes first, and
finds good subsets early. Dropping it raises the bound as far as one drop can. The small
model scores itself and its single additions, which leaves only larger sizes to bound.
"""

from typing import NamedTuple

from sdsel.core.types import Array
from sdsel.kernels.compiled import inlined, kernel
from sdsel.kernels.vectors import add_up, load, spread, store
from sdsel.scoring.design_matrix import COLLINEAR, PERFECT_FIT

#: Rows are padded with zeros to whole vectors of this width.
WIDTH = 8
#: What a node does next. After `_DROP` it is done.
ENTER, _KEEP, _DROP = range(3)
#: A subset must beat the best by this factor, or exact ties would all be visited.
_BETTER = 1 - 1e-11


class SearchTree(NamedTuple):
    """The path from the root, and the best subset so far of each size."""

    #: As in `FullModel`.
    starts: Array
    #: What the RSS is multiplied by, for each rank. The product is the loss.
    penalties: Array
    #: For each depth: the features kept, the next move, and the one last kept.
    n_kept: Array
    move: Array
    kept: Array
    #: For each size: the least loss, or zero if none is wanted, and its features.
    best_loss: Array
    best: Array


class Small(NamedTuple):
    """The small models on the path. The first axis is the number of features kept."""

    #: (:, column, :): what the model leaves of each column and, last, of the target.
    rows: Array
    rank: Array


class Large(NamedTuple):
    """The large models on the path. The first axis is the number dropped."""

    #: (:, column, :): the inverse and, from `null_start`, the null of `FullModel`.
    rows: Array
    coefficients: Array
    rss: Array
    rank: Array
    #: The free features, cheapest first.
    free: Array
    #: (:, feature): lower bounds on what dropping it adds alone, and in any company.
    cost: Array
    least_cost: Array
    null_start: int
    curvatures: Array


@kernel
def explore(
    tree: SearchTree, small: Small, large: Large, depth: int, n_moves: int
) -> int:
    """Make up to `n_moves` moves. Return the depth to go on from, or -1 at the end."""
    for _ in range(n_moves):
        move, n_kept = tree.move[depth], tree.n_kept[depth]
        n_dropped = depth - n_kept
        free = large.free[n_dropped, : len(tree.starts) - 1 - depth]
        tree.move[depth] += 1
        if move == ENTER:
            if depth == 0 or n_kept > tree.n_kept[depth - 1]:
                _score(tree, small, n_kept, free)
            if depth == 0 or n_kept == tree.n_kept[depth - 1]:
                _sort_by_cost(tree, large, n_dropped, free)
        elif move > _DROP or len(free) == 0:
            depth -= 1
            if depth < 0:
                break
        elif _may_improve(tree, large, n_kept, n_dropped, free, move):
            if move == _KEEP:
                _keep(tree, small, n_kept, free)
            else:
                _drop(tree, large, n_dropped, free)
            depth += 1
            tree.move[depth], tree.n_kept[depth] = ENTER, n_kept + (move == _KEEP)
    return depth


@inlined
def _may_improve(
    tree: SearchTree, large: Large, n_kept: int, n_dropped: int, free: Array, move: int
) -> bool:
    """Tell whether the bound leaves room for a better subset after a move."""
    cost, least_cost = large.cost[n_dropped], large.least_cost[n_dropped]
    extra_columns = _count_extra_columns(tree, free)
    size, rank = n_kept + len(free), large.rank[n_dropped] - extra_columns
    highest = total = 0.0
    if move == _DROP:
        size, rank = size - 1, rank - 1
        highest, total = cost[free[-1]], least_cost[free[-1]]
    largest_scored = n_kept + (extra_columns == 0)
    for n_drops in range(size - largest_scored):
        rss = large.rss[n_dropped] + max(highest, total)
        loss = rss * tree.penalties[max(rank - n_drops, 0)]
        if loss < _BETTER * tree.best_loss[size - n_drops]:
            return True
        highest = max(highest, cost[free[n_drops]])
        total += least_cost[free[n_drops]]
    return False


@inlined
def _count_extra_columns(tree: SearchTree, features: Array) -> int:
    """Count the columns of some features beyond one each."""
    count = 0
    if tree.starts[-1] >= len(tree.starts):
        for feature in features:
            count += tree.starts[feature + 1] - tree.starts[feature] - 1
    return count


@inlined
def _score(tree: SearchTree, small: Small, n_kept: int, free: Array) -> None:
    """Score the small model, and its sum with each free feature of one column."""
    rows, rank = small.rows[n_kept], small.rank[n_kept]
    target, end = len(rows) - 1, rows.shape[1]
    rss = _dot(rows, target, target, 0, end)
    _record(tree, n_kept, rss, rank)
    for feature in free:
        column = tree.starts[feature]
        if tree.starts[feature + 1] == column + 1:
            length = _dot(rows, column, column, 0, end)
            is_new = length > COLLINEAR**2
            gain = _dot(rows, column, target, 0, end) ** 2 / length if is_new else 0.0
            tree.kept[n_kept] = feature
            _record(tree, n_kept + 1, rss - gain, rank + is_new)


@inlined
def _record(tree: SearchTree, size: int, rss: float, rank: int) -> None:
    loss = max(rss, PERFECT_FIT) * tree.penalties[rank]
    if loss < _BETTER * tree.best_loss[size]:
        tree.best_loss[size] = loss
        for place in range(size):
            tree.best[size, place] = tree.kept[place]


@inlined
def _sort_by_cost(tree: SearchTree, large: Large, n_dropped: int, free: Array) -> None:
    """Price the free features, and sort them. They come nearly sorted."""
    cost, least_cost = large.cost[n_dropped], large.least_cost[n_dropped]
    for place in range(len(free)):
        feature, alone, least = free[place], 0.0, 0.0
        for column in range(tree.starts[feature], tree.starts[feature + 1]):
            square = large.coefficients[n_dropped, column] ** 2
            start, _, length = _pivot(large.rows[n_dropped], column, large.null_start)
            if start < large.null_start:
                alone = max(alone, square / length)
            least += square * large.curvatures[column]
        cost[feature], least_cost[feature] = max(alone, least), least
        while place > 0 and cost[free[place - 1]] > cost[feature]:
            free[place] = free[place - 1]
            place -= 1
        free[place] = feature
    # Once these ascend too, the first so many have the smallest sum.
    for place in range(len(free) - 1, 0, -1):
        cheaper = free[place - 1]
        least_cost[cheaper] = min(least_cost[cheaper], least_cost[free[place]])


@inlined
def _keep(tree: SearchTree, small: Small, n_kept: int, free: Array) -> None:
    """Make the next small model, by regressing all else on the last free feature."""
    source, rows = small.rows[n_kept], small.rows[n_kept + 1]
    tree.kept[n_kept], small.rank[n_kept + 1] = free[-1], small.rank[n_kept]
    for column in range(tree.starts[free[-1]], tree.starts[free[-1] + 1]):
        length = _dot(source, column, column, 0, rows.shape[1])
        is_new = length > COLLINEAR**2
        small.rank[n_kept + 1] += is_new
        pivot = 0, rows.shape[1] * is_new, max(length, COLLINEAR**2)
        _project(source, rows, len(rows) - 1, column, pivot)
        for feature in free:
            first = column + 1 if feature == free[-1] else tree.starts[feature]
            for other in range(first, tree.starts[feature + 1]):
                _project(source, rows, other, column, pivot)
        source = rows


@inlined
def _drop(tree: SearchTree, large: Large, n_dropped: int, free: Array) -> None:
    """Make the next large model, by setting the last free feature's weights to zero."""
    source, new = n_dropped, n_dropped + 1
    large.rss[new], large.rank[new] = large.rss[source], large.rank[source]
    for column in range(tree.starts[free[-1]], tree.starts[free[-1] + 1]):
        rows, coefficients = large.rows[source], large.coefficients[source]
        pivot = _pivot(rows, column, large.null_start)
        if pivot[0] < large.null_start:
            large.rss[new] += coefficients[column] ** 2 / pivot[2]
            large.rank[new] -= 1
        for place, feature in enumerate(free):
            large.free[new, place] = feature
            first = column + 1 if feature == free[-1] else tree.starts[feature]
            for other in range(first, tree.starts[feature + 1]):
                factor = _project(rows, large.rows[new], other, column, pivot)
                change = factor * coefficients[column]
                large.coefficients[new, other] = coefficients[other] - change
        source = new


@inlined
def _pivot(rows: Array, column: int, null_start: int) -> tuple[int, int, float]:
    """Return the part of a row that meets its constraint, and its squared length.

    That is the null part if other columns can stand in for this one, at no cost.
    """
    variance = _dot(rows, column, column, 0, null_start)
    if null_start < rows.shape[1]:
        null = _dot(rows, column, column, null_start, rows.shape[1])
        if null > COLLINEAR**2 * variance:
            return null_start, rows.shape[1], null
    return 0, null_start, variance


@inlined
def _project(
    rows: Array, out: Array, row: int, onto: int, pivot: tuple[int, int, float]
) -> float:
    """Take a Gram-Schmidt step, and return the multiple that was subtracted."""
    start, stop, length = pivot
    factor = _dot(rows, row, onto, start, stop) / length
    for k in range(0, rows.shape[1], WIDTH):
        step = factor * load(rows, (onto, k), WIDTH)
        store(out, (row, k), load(rows, (row, k), WIDTH) - step)
    return factor


@inlined
def _dot(rows: Array, a: int, b: int, start: int, stop: int) -> float:
    products = spread(0.0, WIDTH)
    for k in range(start, stop, WIDTH):
        products += load(rows, (a, k), WIDTH) * load(rows, (b, k), WIDTH)
    total: float = add_up(products)
    return total
