"""pandas objects stay pandas', and the arrays that come out of them are compiled."""

import numpy as np
import pandas as pd
import pytest

import fusile

VALUES = np.random.default_rng(0).normal(size=3000)


def tables():
    with_gap = np.where(np.arange(VALUES.size) == 5, np.nan, VALUES)
    return [
        pd.Series(with_gap, index=np.arange(VALUES.size)[::-1], name="x"),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, 2.5, 3], dtype=object),
        pd.DataFrame({"a": VALUES, "b": VALUES[::-1]}),  # its array is read-only, and in Fortran's order
        pd.DataFrame({"a": VALUES, "b": np.arange(VALUES.size)}),
    ]


def by_labels(table):
    table += 1
    return abs(table[1:] - table[:-1]) * np.sum(table, axis=0) + np.square(table)


def standardised(table):
    x = table.to_numpy(dtype=float, na_value=np.nan)
    return np.exp((x - x[0]) * 0.001)


def overwriting(table):
    x = table.to_numpy()
    x *= 2
    return x + 1


def with_norm(frame):
    a, b = frame["a"].to_numpy(), frame.b.values
    frame["norm"] = np.sqrt(a * a + b * b)
    return frame


def outcome(function, table):
    try:
        return function(table)
    except (ValueError, KeyError) as error:
        return type(error)


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, type):
        assert found is expected
    else:
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-13)
    if isinstance(expected, np.ndarray):
        assert found.strides == expected.strides


@pytest.mark.parametrize("function", [by_labels, standardised, overwriting, with_norm])
def test_results_and_updates_are_pandas_own(function):
    compiled = fusile.jit(function)
    for ours, theirs in zip(tables(), tables()):
        assert_alike(outcome(compiled, ours), outcome(function, theirs))
        assert_alike(ours, theirs)


@pytest.mark.parametrize("function", [standardised, with_norm])
def test_what_follows_to_numpy_is_compiled(function):
    compiled, frame = fusile.jit(function), tables()[3]
    compiled(frame)
    assert "= kernel_" in str(compiled.explain(frame))
