import numpy as np
import pytest
from from_numba.checks import natively

import fusile
from fusile.numba import get_thread_id, njit, prange

RNG = np.random.default_rng(0)


def is_parallel(function, *args):
    return "parallel native loop" in function.explain(*args)


@njit(parallel=True)
def scatter(values, places):
    out = np.zeros(len(values))
    for i in prange(len(values)):
        out[places[i]] = values[i] / (places[i] + 1)
    return out


@njit(parallel=True)
def totals(a):
    total, product, least, count = 0, 1.0, np.inf, 0
    for i in prange(len(a)):
        total += a[i]
        product = product * (1 + a[i] * 1e-6)
        least = min(least, a[i])
        if a[i] > 0.5:
            count -= 1
    return total, product, least, count


def test_trips_that_cannot_be_proved_independent_run_in_parallel():
    values, places = RNG.random(200_000), RNG.permutation(200_000)
    assert np.array_equal(natively(scatter, values, places)[places], values / (places + 1))
    assert is_parallel(scatter, values, places)


@pytest.mark.parametrize(("place", "error"), [(10**9, IndexError), (-1, ZeroDivisionError)])
def test_an_error_on_any_thread_is_raised(place, error):
    places = np.arange(200_000)
    places[-5] = place
    with pytest.raises(error, match=str(place) if place > 0 else "zero"):
        scatter(np.ones(200_000), places)


@pytest.mark.parametrize("size", [0, 1, 255, 257, 100_003])
def test_reductions(size):
    a = RNG.random(size)
    want = a.sum(), np.prod(1 + a * 1e-6), a.min(initial=np.inf), -np.count_nonzero(a > 0.5)
    assert natively(totals, a) == pytest.approx(want, rel=1e-11)


def test_the_bits_do_not_depend_on_the_threads():
    a = RNG.random(300_000)
    results = {fusile.jit(lambda a: totals(a), threads=count, strict=True)(a) for count in (1, 2, 7)}
    assert len(results) == 1 and is_parallel(totals, a)


def test_a_loop_that_carries_anything_else_runs_in_order():
    @njit(parallel=True)
    def function(a):
        total, last, rows = 0.0, 0, np.zeros(2)
        for i in prange(len(a)):
            total += a[i]
            last = i
        for i in prange(len(a)):
            rows += a[i]
        return total, last, rows[1]

    assert natively(function, np.ones(100_000)) == (100_000, 99_999, 100_000)


def test_python_can_finish_a_reduction():
    seen = []

    @njit(parallel=True)
    def function(a):
        total = 0.0
        for i in prange(len(a)):
            total += a[i]
            if a[i] < 0:
                seen.append(f"{i:>5}")
        return total

    a = np.ones(10_000)
    a[7000] = -1
    assert (function(a), seen) == (9998, [" 7000"])


def test_a_buffer_for_each_thread_is_safe():
    @njit(parallel=True)
    def function(n):
        counts = np.zeros(64, np.int64)
        for _ in prange(n):
            counts[get_thread_id()] += 1
        return counts.sum()

    assert natively(function, 1_000_000) == 1_000_000
