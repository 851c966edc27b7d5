"""NumPy's functions that call one of the user's."""

import math

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused

X = np.random.default_rng(0).standard_normal((12, 10))


def ramp(value, slope=2):
    return 0 if value < 0 else value * slope


RAMP, REAL_RAMP = np.vectorize(ramp), np.vectorize(ramp, otypes=[float])
CALLS = {
    "vectorize": lambda x: (RAMP(x, x[0]), RAMP(-x), REAL_RAMP(x), RAMP(x[0, 0]), np.vectorize(math.erf)(x)),
    "two_results": lambda x: np.vectorize(lambda v, k: (v * k, v > 0))(x, np.float32(0.1)),
    "along_axis": lambda x: (
        np.apply_along_axis(lambda v: v.max() - v[0], 0, x),
        np.apply_along_axis(np.outer, 1, x[None], x[0, :2]),
        np.apply_along_axis(np.diff, 0, x[0], n=2),
    ),
    "fromfunction": lambda x: np.fromfunction(lambda i, j, k: i * k + j, x.shape, k=x),
    "piecewise": lambda x: np.piecewise(x, [x < 0, x > 1], [lambda v: v * v, 1, np.negative]),
}


@pytest.mark.parametrize("x", [X, np.asfortranarray(X * 4, np.int32)], ids=["f8", "i4"])
@pytest.mark.parametrize("name", CALLS)
def test_agrees(name, x):
    assert_agrees(CALLS[name], x)


def test_each_call_is_made_once_though_python_takes_over():
    def powers(x, calls):
        def digits(n):
            calls[0] += 1
            return 7**n // 10 ** (n // 2) % 1000

        return np.vectorize(digits)(x), np.apply_along_axis(lambda row: digits(int(row[0])), 1, x)

    assert_agrees(powers, np.arange(60).reshape(20, 3), np.zeros(1, int), native=Native.SOME)


def test_draws_follow_the_memory_order():
    def noisy(x, rng):
        return np.vectorize(lambda v: v + rng.random())(x)

    assert_agrees(noisy, X.T, np.random.default_rng(1))


def test_errors():
    assert_raises(ZeroDivisionError, lambda x: np.vectorize(lambda v: 1 / v)(x), np.arange(3.0, -9, -1))
    assert_raises(ValueError, lambda x: RAMP(x), X[:0])
    assert_raises(ValueError, lambda x: np.apply_along_axis(np.sum, 1, x), X[:0])
    assert_raises(ValueError, lambda x: np.apply_along_axis(lambda v: v[v > 0], 1, x), X)


def test_settings_that_change_afterwards():
    scaled = np.vectorize(lambda v, k: v * np.sum(k))

    def apply(x):
        return scaled(x, x)

    compiled = assert_agrees(apply, X[0], strict=False)
    scaled.excluded.add(1)
    assert_agrees(compiled, X[0], native=Native.ANY)
    assert_refused("excluded", apply, X[0])
