"""Comprehensions that are too long to unroll."""

import numpy as np
import pytest
from agreement import Native, assert_agrees
from watching import assert_compiled, runs_in_python

X = np.arange(300.0) % 17 - 8


def lagged(x, lags):
    return np.array([(x[k:] * x[: len(x) - k]).sum() for k in range(lags)])


def windows(x, lags):
    return np.stack([x[k : k + 5] for k in range(lags)]), np.asarray([k * k for k in range(lags)])


def by_group(x, lags):
    return np.array([x[x == key].size + np.eye(2) * key for key in np.unique(x[:lags])])


def folded(x, lags):
    return sum(a * b for a, b in zip(x, x[lags:])), max([x[k] - k for k in range(lags)])


@pytest.mark.parametrize("function", [lagged, windows, by_group, folded])
def test_a_long_comprehension_is_a_loop(function):
    compiled = assert_agrees(function, X, 100)
    assert not runs_in_python(compiled, X, 100)
    assert_agrees(compiled, X, 298)  # windows become ragged


def advanced(x):
    x += 1
    return x


def test_later_items_may_change_earlier_ones():
    assert_agrees(lambda x: np.array([advanced(x) for _ in range(100)]), X[:20].copy())
    assert_agrees(lambda x: np.array([advanced(x) * 2 for _ in range(100)]), X[:20].copy())
    assert_agrees(lambda x: sum(advanced(x) for _ in range(100)), X[:20].copy())


def test_items_of_several_types_are_promoted_as_numpy_does():
    assert_agrees(
        lambda x: np.array([x[k] if k else 0 for k in range(100)]), X, strict=False, native=Native.ANY
    )
    assert_agrees(
        lambda x: np.array([k if x[k] < 0 else 0.5 for k in range(100)]), X, strict=False, native=Native.ANY
    )
    assert_agrees(lambda x: np.array([each for each in x[x > 99]]), X, native=Native.SOME)  # noqa: C416


def between_python(x):
    repr(x.shape)
    return np.array([x[k:].sum() for k in range(100)])


def test_it_compiles_in_a_region_too():
    assert_compiled(assert_agrees(between_python, X, strict=False), "x[k:].sum()")


def test_a_short_generator_that_is_unpacked_needs_no_heap():
    def parts(x):
        first, second = (each * 2 for each in np.split(x, 2))
        return np.add(*(each + 1 for each in (first, second)))

    text = assert_agrees(parts, np.arange(400.0)).ir(np.arange(400.0))
    assert "heap." not in text and text.count("array.launch") == 1
