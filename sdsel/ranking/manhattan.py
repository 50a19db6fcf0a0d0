"""The kernel for Manhattan distances, which no matrix product gives."""

from collections.abc import Callable

import numba
import numpy as np
from scipy.spatial.distance import cdist

from sdsel.core.limits import aligned, count_blocks
from sdsel.core.types import Array
from sdsel.kernels.compiled import kernel
from sdsel.kernels.vectors import absolute, load, spread, store

#: The rows of a block, which are measured side by side.
_WIDTH = 32


def measure_to(X: Array) -> Callable[[Array], Array]:
    """Return a function that gives each float32 query's distances to the rows of X."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return lambda queries: np.asarray(cdist(queries, X, "cityblock"))
    packed = _pack(X)

    def measure(queries: Array) -> Array:
        result = aligned((len(queries), len(packed), _WIDTH))
        _measure(queries, packed, result)
        return result.reshape(len(queries), -1)[:, : len(X)]

    return measure


def _pack(X: Array) -> Array:
    """Return the rows in blocks, of shape (blocks, columns, width), zero-padded."""
    padded = np.zeros((count_blocks(len(X), _WIDTH) * _WIDTH, X.shape[1]), np.float32)
    padded[: len(X)] = X
    packed = aligned((len(padded) // _WIDTH, X.shape[1], _WIDTH))
    packed[...] = padded.reshape(-1, _WIDTH, X.shape[1]).transpose(0, 2, 1)
    return packed


@kernel
def _measure(queries: Array, packed: Array, result: Array) -> None:
    """Measure four queries at a time, so that each load serves four sums.

    Blocks are whole vectors, and a query past the end is read as the last one.
    """
    last = len(queries) - 1
    for block in range(len(packed)):
        for i in range(0, len(queries), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            to_i = to_j = to_k = to_m = spread(np.float32(0), _WIDTH)
            for column in range(packed.shape[1]):
                cells = load(packed, (block, column), _WIDTH)
                to_i += absolute(cells - queries[i, column])
                to_j += absolute(cells - queries[j, column])
                to_k += absolute(cells - queries[k, column])
                to_m += absolute(cells - queries[m, column])
            store(result, (i, block), to_i)
            store(result, (j, block), to_j)
            store(result, (k, block), to_k)
            store(result, (m, block), to_m)
