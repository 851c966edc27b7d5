import numpy as np
import pytest
from agreement import assert_agrees

RNG = np.random.default_rng(0)


def whole(*shape, dtype=float):
    """Every order of adding these is exact."""
    return RNG.integers(-4, 5, shape).astype(dtype)


def each_row(w, x):
    out = np.empty((len(x), len(w)), x.dtype)
    for i in range(len(x)):
        out[i] = np.abs(w @ x[i]) + x[-1 - i] @ w.T
    return out


def recurrent(w, x):
    state, total = np.zeros(len(w), x.dtype), 0.0
    for row in x:
        state = np.minimum(state, 9) + w @ row
        total += state[0]
    return state, total


def later_rows(w, x):
    out = np.zeros((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        out[i, i + 1 :] = x[i + 1 :] @ x[i]
    return out


def earlier_rows(w, x):
    out = np.zeros((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        out[i, :i] = x[:i] @ x[i]
    return out


def first_rows(w, x):
    out = np.zeros((len(x), len(x)), x.dtype)
    for i in range(len(x)):
        out[i, i:] = x[: len(x) - i] @ x[i]
    return out


def windows(w, x):
    total = np.zeros(80, x.dtype)
    for i in range(len(x) - 79):
        total += x[i : i + 80] @ x[i]
    return total


def is_batched(compiled, *arguments):
    return "array.matmul" in compiled.ir(*arguments, stage="tile")


@pytest.mark.parametrize("function", [each_row, recurrent, later_rows, earlier_rows, first_rows, windows])
def test_the_products_of_many_trips_are_made_at_once(function):
    w, x = whole(70, 100), whole(600, 100)
    compiled = assert_agrees(function, w, x)
    assert is_batched(compiled, w, x)
    for count in (513, 512, 257, 100):
        assert_agrees(compiled, w, x[:count])


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_any_layout_and_few_trips(dtype):
    w, x = whole(100, 70, dtype=dtype).T, whole(300, 200, dtype=dtype)[::-1, ::2]
    compiled = assert_agrees(later_rows, w, x)
    assert is_batched(compiled, w, x)
    for count in (2, 1, 0):
        assert_agrees(compiled, w, x[:count])


def test_infinity_reaches_only_the_trips_that_read_it():
    w, x = whole(70, 100), whole(300, 100)
    x[150, 3] = np.inf
    with np.errstate(all="ignore"):
        assert_agrees(later_rows, w, x)


def feeds_back(w, x):
    for i in range(len(x) - 1):
        x[i + 1] = (w @ x[i]) % 5
    return x


def stops_early(w, x):
    for i in range(len(x) + 9):
        if (w @ x[i]).max() > 0:
            return i
    return -1


def written_as_a_sum(w, x):
    out = np.empty((len(x), len(w)))
    for i in range(len(x)):
        out[i] = (w * x[i]).sum(axis=1)
    return out


@pytest.mark.parametrize("function", [feeds_back, stops_early, written_as_a_sum])
def test_what_cannot_be_computed_ahead(function):
    w, x = whole(100, 100), whole(300, 100)
    assert not is_batched(assert_agrees(function, w, x), w, x)
