from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sdsel.core.batches import Subsets
from sdsel.engines.linear.lineup import line_up


@given(
    n_subsets=st.sampled_from([1, 2, 63, 64, 65, 200]),
    n_columns=st.integers(1, 70),
    density=st.sampled_from([0.05, 0.5, 0.97]),
    seed=st.integers(0, 999),
)
def test_every_subset_comes_out_once_and_whole(n_subsets, n_columns, density, seed):
    random = np.random.default_rng(seed)
    masks = random.random((n_subsets, n_columns)) < density
    masks[np.arange(n_subsets), random.integers(n_columns, size=n_subsets)] = True
    lined, sources = line_up(Subsets.from_masks(masks))
    assert sorted(sources) == list(range(n_subsets))
    for row, size, mask in zip(lined.items, lined.sizes(), masks[sources], strict=True):
        assert sorted(row[:size]) == np.flatnonzero(mask).tolist()
        assert (row[size:] == -1).all()


def test_what_subsets_have_in_common_comes_first():
    subsets = [[0, 5, 8, 9], [1, 6, 8, 9], [2, 5, 8, 9], [3, 6, 8, 9]]
    lined, _ = line_up(Subsets.of(list(map(np.array, subsets))))
    assert [np.argmin(a == b) for a, b in pairwise(lined.items)] == [3, 2, 3]
