"""How much the neighbour kernel skips, and how near the machine's peak it runs."""

import ctypes
import time
from collections import Counter
from types import FunctionType
from unittest.mock import patch

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import sdsel
from benchmarks.searches import ONE_NN, SEQUENTIAL
from benchmarks.timing import measure
from sdsel.engines.neighbors import pruning, tree_search
from sdsel.engines.neighbors.kd_tree import LEAF
from sdsel.engines.neighbors.pruning import measure_leaf, sort_rows
from sdsel.kernels.compiled import inlined

COLUMNS = [
    "search",
    "row pairs never read",
    "row pairs not taken to the lanes",
    "GFLOP/s",
    "share of the peak",
]
_COUNTS = Counter()
_count = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(
    lambda n_read, n_passed: _COUNTS.update(read=n_read, passed=n_passed)
)


@inlined
def _measure_leaf(tree, leaf, query, removing, buffer):
    _count(LEAF, 0)
    return measure_leaf(tree, leaf, query, removing, buffer)


@inlined
def _sort_rows(buffer, count):
    _count(0, count)
    sort_rows(buffer, count)


def _copy(function, **names):
    """Return a function that numba has not seen, with some of its globals replaced."""
    return FunctionType(function.__code__, function.__globals__ | names)


_measure = inlined(_copy(tree_search._list_near_rows))
_counting_kernel = numba.njit(
    _copy(tree_search._search.py_func, _list_near_rows=_measure)
)


def _peak():
    """Return one core's GFLOP/s on a float32 matrix product."""
    A = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        return 2 * len(A) ** 3 / measure(lambda: A @ A)[0] / 1e9


def _census(selector, X, y):
    """Time the kernel, and run a copy of it that counts the rows that it reads."""
    totals, search = Counter(), tree_search._search

    def counted(work, first, stop, most_voters):
        start = time.perf_counter()
        reached = search(work, first, stop, most_voters)
        totals["seconds"] += time.perf_counter() - start
        scrap = work.votes._replace(totals=work.votes.totals.copy())
        _COUNTS.clear()
        with patch.multiple(pruning, measure_leaf=_measure_leaf, sort_rows=_sort_rows):
            _counting_kernel(work._replace(votes=scrap), first, stop, most_voters)
        totals.update(_COUNTS, pairs=(reached - first) * len(work.tree.rows))
        totals["flops"] += 3 * _COUNTS["read"] * work.tree.n_shared
        return reached

    selector.fit(X, y)
    with patch.object(tree_search, "_search", counted):
        selector.fit(X, y)
    return totals


def efficiency(data):
    """Yield a row for each 1-NN search. A term counts as three operations."""
    peak = _peak()
    for name, (up, _, down, _) in SEQUENTIAL.items():
        for cls, size in (sdsel.ForwardSelector, up), (sdsel.BackwardSelector, down):
            selector = cls(
                ONE_NN,
                n_features_to_select=size,
                cv=sdsel.HoldOut(n_repeats=1),
                random_state=0,
            )
            totals = _census(selector, *data.load(name))
            rate = totals["flops"] / totals["seconds"] / 1e9
            yield [
                f"{cls.__name__.removesuffix('Selector').lower()} on "
                f"{data.title(name)}",
                f"{max(1 - totals['read'] / totals['pairs'], 0):.0%}",
                f"{1 - totals['passed'] / totals['pairs']:.1%}",
                f"{rate:.0f}",
                f"{rate / peak:.0%} of {peak:.0f}",
            ]
