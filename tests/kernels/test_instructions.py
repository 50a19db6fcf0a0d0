import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sdsel.kernels import vectors as v
from sdsel.kernels.instructions import compress, gather, split_exponent, suffix_sums


@pytest.mark.parametrize("width", [8, 16])
def test_instructions_equal_numpy(width):
    @numba.njit
    def exercise(table, positions, floats, integers):
        indices = v.load(positions, (), width)
        values = gather(table, indices)
        mantissas, exponents = split_exponent(values)
        v.store(floats, (0,), suffix_sums(values))
        v.store(floats, (1,), mantissas)
        v.store(floats, (2,), exponents)
        v.store(floats, (3,), v.convert(indices, values))
        v.store(integers, (0,), (indices - 20) >> 28)
        v.store(integers, (1,), indices << (indices & 3))
        return v.first_lane(values), compress(integers[2], 0, indices, values > 50)

    random = np.random.default_rng(0)
    table = np.float32(random.integers(1, 100, 40))
    positions = np.int32(random.integers(40, size=width))
    floats, integers = np.empty((4, width), np.float32), np.empty((3, width), np.int32)
    first, end = exercise(table, positions, floats, integers)
    values = table[positions]
    assert first == values[0]
    assert_array_equal(floats[0], values[::-1].cumsum()[::-1])
    assert_array_equal(floats[1] * 2 ** floats[2], values)
    assert (abs(np.log2(floats[1])) <= 0.5).all()
    assert_array_equal(floats[3], positions)
    assert_array_equal(integers[0], np.where(positions < 20, 15, 0))
    assert_array_equal(integers[1], positions << (positions & 3))
    assert_array_equal(integers[2, :end], positions[values > 50])


@pytest.mark.slow
def test_instructions_follow_the_processor_that_numba_compiles_for():
    code = f"import {__name__} as tests; tests.test_instructions_equal_numpy(16)"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert subprocess.run([sys.executable, "-c", code], env=generic).returncode == 0
