"""Functions that are really called: recursion, and large helpers that are compiled once."""

import sys
import threading
import traceback

import numpy as np
import pytest
from agreement import Native, assert_agrees
from samples import sample

import fusile


def quicksort(a, lo, hi):
    if lo >= hi:
        return
    pivot, k = a[hi], lo
    for i in range(lo, hi):
        if a[i] < pivot:
            a[i], a[k] = a[k], a[i]
            k += 1
    a[hi], a[k] = a[k], a[hi]
    quicksort(a, lo, k - 1)
    quicksort(a, k + 1, hi)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def merge_sort(x):
    if len(x) < 2:
        return x
    left, right = merge_sort(x[: len(x) // 2]), merge_sort(x[len(x) // 2 :])
    out, i, j = np.empty_like(x), 0, 0
    for k in range(len(x)):
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            out[k], i = left[i], i + 1
        else:
            out[k], j = right[j], j + 1
    return out


def coarsen(u):
    if len(u) <= 2:
        return u * 0.5, 0
    below, depth = coarsen(0.5 * (u[::2] + u[1::2]))
    return u + np.repeat(below, 2), depth + 1


def flood(grid):
    rows, columns = grid.shape

    def fill(i, j):
        if not (0 <= i < rows and 0 <= j < columns) or grid[i, j] > 0.5:
            return 0
        grid[i, j] = 1
        return 1 + fill(i + 1, j) + fill(i - 1, j) + fill(i, j + 1) + fill(i, j - 1)

    return fill(0, 0) + fill(rows - 1, 1)


def search(x, wanted, lo, hi):
    if lo >= hi:
        return None
    middle = (lo + hi) // 2
    if x[middle] == wanted:
        return middle
    return search(x, wanted, middle + 1, hi) if x[middle] < wanted else search(x, wanted, lo, middle)


@pytest.mark.parametrize(
    "function, args",
    [
        (quicksort, (sample(500), 0, 499)),
        (fibonacci, (18,)),
        (is_even, (301,)),
        (merge_sort, (sample(300),)),
        (merge_sort, (sample(1),)),
        (coarsen, (sample(256),)),
        (flood, (np.random.default_rng(3).random((15, 15)) * 0.7,)),
        (search, (np.arange(100), 37, 0, 100)),
        (search, (np.arange(100), 137, 0, 100)),
    ],
)
def test_recursion_is_machine_code(function, args):
    assert_agrees(function, *args)


@fusile.jit(strict=True)
def decorated(n):
    return 1 if n < 2 else decorated(n - 1) + decorated(n - 2)


def test_a_decorated_function_may_call_itself():
    assert decorated(20) == 10946
    assert "array.invoke" in decorated.ir(20, stage="parse")


def factorial(n, calls):
    calls[0] += 1
    return 1 if n < 2 else n * factorial(n - 1, calls)


def test_python_finishes_every_frame_after_an_exit():
    assert_agrees(factorial, 40, np.zeros(1), native=Native.SOME)


def descend(x, n):
    x[0] += 1
    return 0 if n == 0 else 1 + descend(x, n - 1)


def test_endless_recursion_is_a_recursion_error():
    with pytest.raises(RecursionError):
        fusile.jit(descend, strict=True)(np.zeros(1), -1)


def test_deep_recursion_never_overflows_the_stack():
    compiled, limit, results, x = fusile.jit(descend, strict=True), sys.getrecursionlimit(), [], np.zeros(1)
    compiled(np.zeros(1), 5)
    sys.setrecursionlimit(10**6)
    size = threading.stack_size(1 << 20)
    try:
        thread = threading.Thread(target=lambda: results.append(compiled(x, 60_000)))
        thread.start()
        thread.join()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)
    assert results == [60_000] and x[0] == 60_001


def test_an_error_in_a_called_function_has_its_line():
    with pytest.raises(IndexError) as raised:
        fusile.jit(search, strict=True)(np.arange(100), 137, 0, 150)
    assert traceback.extract_tb(raised.value.__traceback__)[-1].line == "if x[middle] == wanted:"


def test_a_handler_sees_an_error_of_a_called_function():
    def careful(x):
        try:
            scaled = x * 2
            quicksort(x, 0, len(x) + 5 * int(x[0] < 9))
        except IndexError:
            return scaled

    assert_agrees(careful, sample(50), native=Native.SOME)


def layer(x, w):
    h = x @ w
    for _ in (1, 2, 3):
        h = (h - h.mean(axis=1, keepdims=True)) / np.sqrt(h.var(axis=1, keepdims=True) + 1) + np.tanh(h)
    return x + h


def network(x, weights):
    for w in weights:
        x = layer(x, w)
    return x


def test_a_large_helper_is_compiled_once():
    weights = tuple(sample((16, 16)) / (9 + n) for n in range(12))
    text = assert_agrees(network, sample((20, 16)), weights, summed=True).ir(
        sample((20, 16)), weights, stage="parse"
    )
    assert (text.count("array.invoke"), text.count("array.matmul")) == (12, 1)


@fusile.jit(reassociate=False)
def as_written(a, b, v):
    return a @ b @ v


def test_a_helper_keeps_its_own_options():
    assert_agrees(
        lambda *abv: as_written(*abv) / 2,
        np.full((99, 99), 1e-200),
        np.full((99, 99), 1e200),
        np.full(99, 1e200),
        summed=True,
    )
