"""Guessing what a search costs, in the terms that brute force would add meanwhile."""

import numpy as np

from sdsel.core.types import Array
from sdsel.engines.neighbors.kd_tree import LEAF
from sdsel.engines.neighbors.tree_search import TASK_TERMS
from sdsel.engines.neighbors.voting import Poll

#: What a tree costs for a pass, a row and a query, besides reading rows.
_PASS_TERMS, _ROW_TERMS, _QUERY_TERMS = 10_000_000, 3500, 18_000
#: What each row within a query's radius costs a pass with many lanes.
_LANES_TERMS = 300


def brute_force(poll: Poll, sizes: Array) -> Array:
    """Estimate measuring every row, for subsets of some sizes."""
    return len(poll.rows) * len(poll.queries) * (sizes + 3.0)


def tree(poll: Poll, sizes: Array) -> Array:
    """Estimate a pass through a tree. Each column adds 40% to the rows read."""
    n_read = np.minimum(LEAF * 1.4 ** np.minimum(sizes, 60), len(poll.rows))
    terms = (_QUERY_TERMS + 3 * sizes * n_read) * len(poll.queries)
    terms += _PASS_TERMS + _ROW_TERMS * len(poll.rows)
    return np.asarray(np.minimum(terms, TASK_TERMS))


def quicker_alone(poll: Poll, base: Array, added: Array) -> Array:
    """Mark the added columns that so dwarf `base` that each needs a tree of its own.

    One radius serves all lanes. If a column has `ratio` times the spread of the `d`
    in `base`, the rows within it grow as ``(ratio**d * rows) ** (1 / (d + 1))``.
    """
    (points, rows, queries), d = poll[:3], len(base)
    alone, marks = tree(poll, np.array(d + 1)), np.zeros(len(added), dtype=bool)
    if not d or _LANES_TERMS * len(rows) * len(queries) < 4 * alone:
        return marks
    sample = points.train[rows[:: len(rows) // LEAF + 1]]
    spreads = sample.std(axis=0)
    spreads[points.n_numeric :] = np.sqrt(sample[:, points.n_numeric :].mean(axis=0))
    if not (unit := spreads[base].max()):
        return marks
    order = np.argsort(-spreads[added], kind="stable")
    ratios = np.append(spreads[added[order]] / unit, 0) * (poll.k + 3)
    n_read = np.minimum(ratios ** (d / (d + 1)) * len(rows) ** (1 / (d + 1)), len(rows))
    terms = alone * np.arange(len(ratios)) + _LANES_TERMS * len(queries) * n_read
    marks[order[: terms.argmin()]] = True
    return marks
