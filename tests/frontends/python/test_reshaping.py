"""A reshape is a view or a copy as in NumPy, also where only the running program can tell which."""

import numpy as np
from agreement import assert_agrees
from watching import runs_in_python


def butterflies(x, levels):
    total = 0.0
    for level in range(levels + 1):
        flat = x.reshape(2**level, 2 ** (levels - level)).T.reshape(-1)
        flat[1] += 1  # reaches `x` on the first trip and on the last
        total += (flat * np.arange(len(x))).sum()
    return total


def joined_heads(x, stop):
    for length in range(1, stop):
        joined = x[:, :length, :, :length].transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)
        joined += 1
    return joined


def test_an_axis_that_is_sometimes_one_element_long():
    for function, args in [
        (butterflies, (np.arange(32.0), 5)),
        (joined_heads, (np.zeros((2, 9, 10, 11)), 4)),
    ]:
        assert not runs_in_python(assert_agrees(function, *args, summed=True), *args)


def heads(x, count):
    return x.reshape(len(x), count, -1).transpose(1, 0, 2).reshape(count, -1)


def test_an_extent_that_works_out_to_one():
    compiled = assert_agrees(heads, np.ones((20, 12)), 3)
    for count in (12, 1, 4):
        assert not runs_in_python(assert_agrees(compiled, np.ones((20, 12)), count), np.ones((20, 12)), count)
