"""How much the neighbour kernel skips, and how near the machine's peak it runs."""

import time
from collections import Counter
from unittest.mock import patch

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import sdsel
from benchmarks.searches import SEQUENTIAL
from benchmarks.timing import measure
from sdsel.engines.neighbors import fold, kernels
from sdsel.engines.neighbors.layout import LEAF

COLUMNS = [
    "search",
    "row pairs never read",
    "row pairs not taken to the lanes",
    "GFLOP/s",
    "share of the peak",
]
_HELPERS = {
    name: numba.njit(getattr(kernels, name))
    for name in [
        "load_query",
        "rank_boxes",
        "next_box",
        "measure_leaf",
        "pass_rows",
        "sweep",
        "tighten",
        "drop_beyond",
        "search_pile",
        "decide",
    ]
}
_SAMPLE = 40


def _peak():
    """Return one core's GFLOP/s on a float32 matrix product."""
    A = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        return 2 * len(A) ** 3 / measure(lambda: A @ A)[0] / 1e9


def _census(selector, X, y):
    """Time the kernel, and replay some queries of each pass to count its work."""
    totals = Counter()

    def counted(points, tree, lanes, piles, ballot, selves, first, last, sieve):
        start = time.perf_counter()
        kernels.vote_in_tree(
            points, tree, lanes, piles, ballot, selves, first, last, sieve
        )
        totals["seconds"] += time.perf_counter() - start
        totals["pairs"] += (last - first) * len(tree.order)
        starts = np.linspace(first, last - 2, min(_SAMPLE, last - first) // 2).astype(
            int
        )
        weight = (last - first) / (2 * len(starts))

        def measure_leaf(leaves, leaf, size, *rest):
            totals["read"] += weight * size
            totals["flops"] += weight * 3 * LEAF * tree.n_shared
            return _HELPERS["measure_leaf"](leaves, leaf, size, *rest)

        def sweep(lanes, sieve, begin, end, marking):
            totals["swept"] += weight * (end - begin) * (not marking)
            totals["flops"] += weight * 3 * (end - begin) * len(lanes.items)
            _HELPERS["sweep"](lanes, sieve, begin, end, marking)

        scrap = ballot._replace(tally=ballot.tally.copy())
        with patch.multiple(
            kernels, **_HELPERS | {"measure_leaf": measure_leaf, "sweep": sweep}
        ):
            for query in starts:
                kernels.vote_in_tree.py_func(
                    points, tree, lanes, piles, scrap, selves, query, query + 2, sieve
                )

    with patch.object(fold, "vote_in_tree", counted):
        selector.fit(X, y)
    return totals


def efficiency(data):
    """Yield a row for each 1-NN search. A term counts as three operations."""
    peak = _peak()
    for name, (up, _, down, _) in SEQUENTIAL.items():
        for cls, size in (sdsel.ForwardSelector, up), (sdsel.BackwardSelector, down):
            selector = cls(
                n_features_to_select=size, cv=sdsel.HoldOut(n_repeats=1), random_state=0
            )
            totals = _census(selector, *data.load(name))
            rate = totals["flops"] / totals["seconds"] / 1e9
            yield [
                f"{cls.__name__.removesuffix('Selector').lower()} on "
                f"{data.title(name)}",
                f"{1 - totals['read'] / totals['pairs']:.0%}",
                f"{1 - totals['swept'] / totals['pairs']:.1%}",
                f"{rate:.0f}",
                f"{rate / peak:.0%} of {peak:.0f}",
            ]
