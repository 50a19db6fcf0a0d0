import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from sdsel.core.limits import aligned
from sdsel.kernels import vectors as v

WIDTH = 16


@numba.njit
def exercise(table, out):
    a, b = v.load(table, (0,), WIDTH), v.load(table, (1, 0), WIDTH)
    v.store(out, (0,), 2 * a + b * b - 1)
    v.store(out, (1,), v.minimum(a, b) - v.maximum(a, 0))
    v.store(out, (2,), v.where((a < b) & (a != 1) | (b == 2), a, -3))
    v.store(out, (3,), v.spread(table[0, 5], WIDTH))
    mask = v.bits(a <= b)
    first = v.lowest_bit(mask | 1 << WIDTH)
    return v.least(a), v.greatest(b), v.add_up(a), mask, first


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@settings(max_examples=50)
@given(table=arrays(np.int64, (2, WIDTH), elements=st.integers(-4, 4)))
def test_operations_equal_numpy(dtype, table):
    a, b = table = table.astype(dtype)
    out = np.empty((4, WIDTH), dtype)
    figures = exercise(table, out)
    assert_array_equal(out[0], 2 * a + b * b - 1)
    assert_array_equal(out[1], np.minimum(a, b) - np.maximum(a, 0))
    assert_array_equal(out[2], np.where((a < b) & (a != 1) | (b == 2), a, -3))
    assert_array_equal(out[3], a[5])
    positions = np.flatnonzero(a <= b)
    mask, first = (1 << positions).sum(), positions.min(initial=WIDTH)
    assert figures == (a.min(), b.max(), a.sum(), mask, first)


def test_absolute():
    @numba.njit
    def drop_signs(values):
        v.store(values, (), v.absolute(v.load(values, (), 4)))

    drop_signs(values := np.array([-1.5, 2, -np.inf, -0.0]))
    assert values.tobytes() == np.array([1.5, 2, np.inf, 0]).tobytes()


def test_an_array_with_gaps_is_refused():
    with pytest.raises(numba.TypingError):
        exercise(np.zeros((2, 2 * WIDTH))[:, ::2], np.zeros((4, WIDTH)))


@pytest.mark.parametrize("shape", [(3, 16), (1,), (0, 5)])
def test_aligned_arrays_start_on_a_cache_line(shape):
    array = aligned(shape)
    assert array.shape == shape
    assert array.ctypes.data % 64 == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_expm1_division_and_conversion_equal_numpy(dtype):
    @numba.njit
    def apply(table, exponentials, thirds):
        for row in range(len(table)):
            values = v.load(table, (row,), WIDTH)
            v.store(exponentials, (row,), v.expm1(values))
            v.store(thirds, (row,), v.convert(values / 3, np.float64))

    magnitudes = np.r_[0, np.inf, np.geomspace(1e-30, 1e30, 798), 0:50:8000j]
    table = -magnitudes.astype(dtype).reshape(-1, WIDTH)
    exponentials, thirds = np.empty_like(table), np.empty(table.shape)
    apply(table, exponentials, thirds)
    np.testing.assert_array_max_ulp(exponentials, np.expm1(table), 2)
    assert_array_equal(thirds, table / 3)


def test_reinterpret():
    @numba.njit
    def copy_bits(floats, integers):
        v.store(integers, (), v.reinterpret(v.load(floats, (), 4), np.int32))

    floats, integers = np.float32([-1.5, 2, np.inf, 0]), np.empty(4, np.int32)
    copy_bits(floats, integers)
    assert floats.tobytes() == integers.tobytes()
