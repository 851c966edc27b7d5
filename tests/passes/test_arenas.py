"""Temporaries share one allocation, by their live ranges."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from models import compiled, floats

import fusile
from fusile.analysis.freshness import writes_only_fresh_memory
from fusile.analysis.structure import host_function
from fusile.dialects import array
from fusile.dialects.text import parse_module
from fusile.interpreted import interpreted
from fusile.options import Options


def sample(*shape):
    return np.random.default_rng(0).integers(0, 9, shape)


def placed(jitted, *args):
    """How many arenas it has, and how many other counted allocations."""
    lines = [each for each in jitted.ir(*args, stage="buffers").splitlines() if "array.alloc" in each]
    arenas = sum("%arena" in each.partition("=")[0] for each in lines)
    return arenas, sum("stack" not in each for each in lines) - arenas


def layers(x, y):
    """Which temporary is the largest depends on the sizes, and they differ in type."""
    rows = (x @ x.T % 7).astype(np.int8)
    mixed = (rows.astype(np.int16) @ (x @ y % 5).astype(np.int16)) % 3
    columns = mixed.T @ mixed % 11
    return (x @ y % 3) @ columns + (rows @ rows).sum()


def test_a_plan_made_for_one_size_holds_for_others():
    jitted = assert_agrees(layers, sample(100, 101), sample(101, 102))
    assert placed(jitted, sample(100, 101), sample(101, 102)) == (1, 1)
    for m, k, n in (301, 97, 99), (97, 333, 98), (98, 97, 411):
        x, y = sample(m, k), sample(k, n)
        assert np.array_equal(jitted(x, y), layers(x, y))
    assert np.array_equal(interpreted(layers, Options(), "buffers")(x, y), layers(x, y))


def test_callers_at_the_same_time_have_their_own():
    jitted, inputs = (
        fusile.jit(layers, strict=True),
        [(sample(100 + n, 101), sample(101, 102)) for n in range(8)],
    )
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda args: jitted(*args), inputs))
    assert all(np.array_equal(got, layers(*args)) for got, args in zip(results, inputs))


def test_a_long_kernel_can_still_be_interrupted():
    text = fusile.jit(layers).ir(sample(100, 101), sample(101, 102), stage="buffers")
    ops = [op for op in host_function(parse_module(text)).walk() if isinstance(op, array.MatmulOp)]
    assert ops and all(map(writes_only_fresh_memory, ops))


def cubes(x, n, limit):
    total = (x @ x.T).sum()
    if n > limit:
        raise ValueError("too large")
    a = np.ones((n, n))
    b = a @ a + total
    c = b @ b - 1
    d = c @ c - 1
    return (d @ d).sum()


def test_a_size_is_checked_before_it_is_allocated_and_cannot_overflow():
    x = sample(100, 101)
    jitted = assert_agrees(cubes, x, 100, 1000, summed=True)
    assert placed(jitted, x, 100, 1000)[0] == 1
    assert_raises(ValueError, cubes, x, 2**28, 1000)
    for n in 2**28, 2**29, 2**30 - 1:
        with pytest.raises(MemoryError):
            jitted(x, n, 2**40)


def test_a_write_comes_before_a_later_allocation_fails():
    def writing(x, n):
        x[0] = (x @ x.T % 5 @ x).sum(0)
        a = np.ones((n, n))
        return ((a @ a + 1) @ (a @ a.T - 1) @ a).sum(0).max()

    jitted, x, wanted = fusile.jit(writing, strict=True), sample(100, 101), sample(100, 101)
    jitted(x.copy(), 100)
    writing(wanted, 100)
    with pytest.raises(MemoryError):
        jitted(x, 2**28)
    assert np.array_equal(x, wanted)


def test_equal_large_buffers_are_left_to_the_pool():
    def chain(x):
        for _ in (1, 2, 3, 4, 5):
            x = x @ x
        return x

    assert placed(fusile.jit(chain), np.ones((1000, 1000)))[0] == 0


def test_a_models_activations_share_an_arena():
    body = (
        "a = Conv(x, w)  b = Conv(a, v)  c = MaxPool<kernel_shape=[2, 2]>(b)  d = Conv(c, v)  y = Conv(d, v)"
    )
    feeds, weights = {"x": floats(2, 8, 14, 15)}, {"w": floats(12, 8, 3, 3), "v": floats(12, 12, 3, 3)}
    assert placed(compiled(body, feeds, weights, sizes=True), feeds) == (1, 1)
