"""Small kernels are cut finer for more threads. That does not show in a result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusile
from fusile.errors import ScheduleError
from tests.transform_scripts import script


def relax(x, steps):
    for _ in range(steps):
        y = np.sin(x) + 0.5 * x[::-1]
        x = y / np.abs(y).sum(axis=1, keepdims=True) + (y * y).sum() * 1e-5
    return x


def layers(x, first, second):
    return np.maximum(x @ first, 0) @ second


def class_means(x, label):
    means = np.empty((3, x.shape[1]))
    for j in range(3):
        means[j] = (x * (label == j)[:, None]).sum(axis=0)
    return means


RNG = np.random.default_rng(0)
CASES = {
    relax: (RNG.random((183, 101)), 10),
    layers: tuple(RNG.random(shape, np.float32) for shape in ((203, 64), (64, 96), (96, 40))),
    class_means: (RNG.random((30_000, 8)), RNG.integers(0, 3, 30_000)),
}


@pytest.mark.parametrize("function", CASES)
def test_bits_do_not_depend_on_the_threads(function):
    arguments = CASES[function]
    first, *others = (fusile.jit(function, threads=count, strict=True)(*arguments) for count in (1, 3, 16))
    np.testing.assert_allclose(first, function(*arguments), rtol=1000 * np.finfo(first.dtype).eps)
    assert all(each.tobytes() == first.tobytes() for each in others)


def test_several_callers_at_once():
    compiled = fusile.jit(relax, threads=3, strict=True)
    expected = compiled(*CASES[relax]).tobytes()
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(lambda _: compiled(*CASES[relax]).tobytes(), range(24))) == {expected}


def test_a_script_cannot_make_a_sum_depend_on_the_threads():
    steps = """
        %all = match linalg.generic
        %tiled, %loop, %combiners = split_reduction %all tile_sizes [64] {tiles_per_thread = 2}
    """
    with pytest.raises(ScheduleError, match="tiles_per_thread"):
        fusile.jit(lambda x: x.sum(), schedule=script(steps), strict=True)(np.ones(1000))
