"""Helpers that Numba itself has decorated, under plain `fusile.jit`."""

import numpy as np
import pytest
from agreement import Native, assert_agrees

import fusile

numba = pytest.importorskip("numba")


@numba.njit("int32(int64, float64)")
def scaled(k, x):
    return k * x


@numba.njit(fastmath=False)
def mixed(data, k):
    total = 0
    for i in numba.prange(len(data)):
        total += data[i] * data[i] << 20
    return total + scaled(k, 1.5) + numba.uint8(k)


@numba.njit
def drawn(seed):
    np.random.seed(seed)
    return np.random.random()


def test_a_helper_is_inlined_with_numbas_meaning():
    def function(data, n):
        total = 0
        for k in range(n):
            total += mixed(data, k)
        return total

    assert_agrees(function, np.array([200, 100], np.uint8), 300)


def test_a_helper_that_draws_stays_numbas():
    def function(n):
        total = 0.0
        for k in range(n):
            total += k**0.5
            if k % 1000 == 0:
                total += drawn(k)
        return total, np.random.get_state()[2]

    assert_agrees(function, 20_000, strict=False, native=Native.SOME)


def test_a_helper_keeps_the_globals_that_numba_compiled_it_with():
    step, table = 1, np.ones(3)
    stepped, looked_up = numba.njit(lambda x: x + step), numba.njit(lambda k: table[k])
    assert (stepped(0), looked_up(0)) == (1, 1)
    assert fusile.jit(lambda: stepped(1), strict=True)() == 2
    later = numba.njit("i8(i8)")(stepped.py_func)
    step, table[0] = 5, 5
    assert fusile.jit(lambda: (later(0), looked_up(0)))() == (1, 1)


def test_prange_is_a_range():
    def running_total(x):
        for n in numba.prange(1, len(x)):
            x[n] += x[n - 1]

    assert_agrees(running_total, np.arange(50.0))
