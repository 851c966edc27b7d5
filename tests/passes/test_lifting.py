import re

import numpy as np
import pytest
from agreement import assert_agrees

RNG = np.random.default_rng(0)


def whole(*shape, dtype=float):
    """Every order of adding these is exact."""
    return RNG.integers(-4, 5, shape).astype(dtype)


def centred(a):
    for j in range(a.shape[1]):
        a[:, j] -= a[:, j].sum() * 2 - j
    return a


def rescaled(a):
    lows, spans = np.empty(a.shape[1]), np.empty(a.shape[1], np.float32)
    for j in range(1, a.shape[1]):
        column = a[:, j]
        lows[j] = low = column.min()
        spans[j] = column.max() - low
        a[:, j] = np.where(column > 0, (column - low) / (spans[j] + 1), np.arange(len(a)) * j)
    return lows[1:], spans[1:]


def projected(a):
    r = np.zeros((a.shape[1], a.shape[1]), a.dtype)
    for k in range(a.shape[1]):
        q = np.sign(a[:, k])
        for j in range(k + 1, a.shape[1]):
            r[k, j] = q @ a[:, j] % 3
            a[:, j] -= q * r[k, j]
    return r


def channels(a):
    images, out = a.reshape(-1, 2, a.shape[1]), np.empty(a.shape[1], np.int64)
    for c in range(len(out)):
        out[c] = (images[:, :, c] > 0).sum()
    return out


def similarities(a):
    out = np.empty((len(a), len(a)), a.dtype)
    for i in range(len(a)):
        for j in range(len(a)):
            out[i, j] = np.abs(a[i] @ a[j]) + i - j
    return out


def filtered(a):
    x, taps, out = a.ravel(), a[0].copy(), np.zeros(a.size, a.dtype)
    for t in range(a.size - len(taps)):
        out[t] = np.dot(x[t : t + len(taps)], taps)
    return out


def loops_in(compiled, a, stage):
    return len(re.findall(r"array.loop .*trips = <(?!1>)", compiled.ir(a, stage=stage)))


@pytest.mark.parametrize("function", [centred, rescaled, projected, channels, filtered])
@pytest.mark.parametrize("dtype", [float, np.int32])
def test_a_loop_becomes_statements(function, dtype):
    a = whole(100, 40, dtype=dtype)
    compiled = assert_agrees(function, a)
    assert loops_in(compiled, a, "tile") == loops_in(compiled, a, "represent") - 1
    for shape in ((98, 33), (100, 1), (2, 40)):
        assert_agrees(compiled, whole(*shape, dtype=dtype))


def test_two_loops_of_dot_products_become_a_matrix_product():
    a = whole(300, 50)
    assert "array.matmul" in assert_agrees(similarities, a).ir(a, stage="tile")


def running(a):
    for j in range(1, a.shape[1]):
        a[:, j] += a[:, j - 1].max()


def overwritten(a):
    for j in range(a.shape[1]):
        a[:, 0] = a[:, j] + 1


def outer_products(a):
    out = np.empty(a.shape[1])
    for j in range(a.shape[1]):
        out[j] = np.outer(a[:, j], a[:, j]).max()
    return out


def by_rows(a):
    for i in range(len(a)):
        a[i] -= a[i].sum()


@pytest.mark.parametrize("function", [running, overwritten, outer_products, by_rows])
def test_what_stays_a_loop(function):
    a = whole(100, 40)
    compiled = assert_agrees(function, a)
    assert loops_in(compiled, a, "tile") == loops_in(compiled, a, "represent")
