"""The schedules that suit memory: several streams at once, and blocks for transposes."""

import numpy as np
import pytest
from agreement import assert_agrees

RNG = np.random.default_rng(0)


def whole(*shape, dtype=np.float64):
    return RNG.integers(-4, 5, shape).astype(dtype)


def by_rows(a, x):
    return a @ x


def both_ways(a, x):
    return (np.arange(len(a)) % 3 * (a @ x)) @ a


def first_rows(a, x):
    return (a * x).argmax(axis=0)


@pytest.mark.parametrize(
    ("function", "step"),
    [(by_rows, "vector_sizes [4, "), (both_ways, "interleaved"), (first_rows, "interleaved")],
)
def test_rows_that_lie_far_apart_go_together(function, step):
    compiled = assert_agrees(function, whole(3001, 101), whole(101), summed=True)
    assert step in compiled.ir(whole(3001, 101), whole(101), stage="schedule")
    for rows, columns in [(1, 100), (3, 97), (9, 128), (1030, 2100), (8191, 96)]:
        assert_agrees(compiled, whole(rows, columns), whole(columns), summed=True)


def rotated(a, axes):
    return a.transpose(axes).copy()


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [((131, 259), (1, 0), "u1"), ((3, 21, 300), (0, 2, 1), "f4"), ((19, 5, 130), (2, 1, 0), "f8")],
)
def test_transposes_go_block_by_block(shape, axes, dtype):
    compiled = assert_agrees(rotated, whole(*shape, dtype=dtype), axes)
    assert 'kind = "transpose"' in compiled.ir(whole(*shape, dtype=dtype), axes, stage="schedule")
