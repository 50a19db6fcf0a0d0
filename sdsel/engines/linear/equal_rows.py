"""Keeping tied the rows that differ only in removed columns.

Subtracting those columns' terms leaves their rounding behind, and a ranking would order
the rows by it. They are found by their fingerprints.
"""

import numpy as np

from sdsel.core.types import Array
from sdsel.kernels.compiled import kernel


def tie_equal_rows(outputs: Array, hashes: Array, base: Array, removed: Array) -> None:
    """Give each row the outputs of the first that equals it.

    `outputs` is (subset, output, row), for `base` less each padded row of `removed`.
    `hashes` is (column, row), and adds up to the fingerprints.
    """
    keys = np.tile(hashes[base].sum(axis=0), (len(removed), 1))
    for columns in removed.T:
        np.subtract(keys, hashes[columns], out=keys, where=columns[:, None] >= 0)
    _tie(outputs, keys, np.empty(4 << keys.shape[1].bit_length(), dtype=np.int32))


@kernel
def _tie(outputs: Array, all_keys: Array, firsts: Array) -> None:
    """Look rows up in `firsts`, a hash table with more slots than there are rows."""
    mask = np.uint64(len(firsts) - 1)
    for subset, keys in enumerate(all_keys):
        firsts[:] = -1
        for row in range(len(keys)):
            slot = (keys[row] >> np.uint64(32)) & mask
            while firsts[slot] >= 0 and keys[firsts[slot]] != keys[row]:
                slot = (slot + np.uint64(1)) & mask
            if firsts[slot] < 0:
                firsts[slot] = row
            else:
                for k in range(outputs.shape[1]):
                    outputs[subset, k, row] = outputs[subset, k, firsts[slot]]
