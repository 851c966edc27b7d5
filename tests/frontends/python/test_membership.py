import numpy as np
import pytest
from agreement import assert_agrees, assert_refused

RNG = np.random.default_rng(0)


def among(values, members):
    return np.isin(values, members), np.isin(values, members, invert=True)


def test_a_list_of_members():
    assert_agrees(
        lambda x: (np.isin(x, [0, 2, 300]), np.isin(x[0, 0], (1, 2.5))), RNG.integers(0, 5, (30, 9), "u1").T
    )


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int8, np.float32])
def test_few_dense_and_scattered_members(dtype):
    extremes = [np.nan, -0.0] if dtype is np.float32 else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    values = np.concatenate([np.array(extremes, dtype), RNG.integers(-100, 100, 300).astype(dtype)])
    compiled = assert_agrees(among, values, values[:20].copy())
    for members in (values[:0], values[2:90], values[:90], values[np.argsort(values)[-40:]]):
        assert_agrees(compiled, values, members.copy())


def test_integers_that_would_be_rounded_are_left_to_numpy():
    assert_refused("one signedness", among, np.array([2**63 + 1], np.uint64), np.array([2**63 - 1]))
