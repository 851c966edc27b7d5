"""The neural-network built-ins: forward against NumPy and SciPy, backward against differences."""

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import fusile

CHANCE = np.random.default_rng(0)


@pytest.fixture(params=["python", "native"])
def run(request, monkeypatch):
    monkeypatch.setenv("FUSILE_SCRIPT_MODE", request.param)
    return lambda source, **inputs: fusile.run(source=source, inputs=inputs)


def rows(array):
    return array.reshape(len(array), -1)


def assert_is_gradient(found, function, point, upstream):
    """Of `sum(function(point) * upstream)`, along a few directions."""
    assert found.shape == rows(point).shape
    for direction in CHANCE.normal(size=(3, *point.shape)):
        change = (function(point + 1e-7 * direction) - function(point - 1e-7 * direction)) / 2e-7
        assert_allclose((found * rows(direction)).sum(), (change * upstream).sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "are_constant"),
    [
        ((2, 3, 7, 6, 3, 2, 2, 1, 1, 0), True),
        ((2, 3, 7, 6, 3, 2, 2, 3, 2, 1), False),
        ((3, 8, 16, 16, 3, 3, 1, 1, 1, 1), True),
        ((1, 1, 2, 2, 2, 2, 1, 1, 0, 0), True),
    ],
)
def test_convolution_and_pooling(run, sizes, are_constant):
    n, c, h, w, r, s, down, across, top, left = sizes

    def windows(x, border=0):
        padded = np.pad(x, [(0, 0), (0, 0), (top, top), (left, left)], constant_values=border)
        return sliding_window_view(padded, (r, s), (2, 3))[:, :, ::down, ::across]

    def convolved(x, k):
        return np.einsum("ncyxrs,fcrs->nfyx", windows(x), k)

    pools = {"avg": lambda x: windows(x).mean((4, 5)), "max": lambda x: windows(x, -np.inf).max((4, 5))}
    x, k, bias = (
        CHANCE.normal(size=(n, c, h, w)),
        CHANCE.normal(size=(5, c, r, s)),
        CHANCE.normal(size=(5, 1)),
    )
    dy, dp = CHANCE.normal(size=convolved(x, k).shape), CHANCE.normal(size=pools["avg"](x).shape)
    named = dict(zip(["n", "c", "h", "w", "r", "s", "u", "v", "p", "q"], sizes))
    every, backward = ", ".join(named), "dY, u, v, p, q, n, c, h, w, 5, c, r, s"
    found = run(
        "".join(f"{name} = {size};" for name, size in named.items() if are_constant)
        + f"""Y, height, width = conv2d(X, K, {every}, B);
        plain, i, j = conv2d(as.f32(X), as.f32(K), {every});
        dK = conv2d_backward_filter(X, {backward}); dX = conv2d_backward_data(K, {backward});
        avg, i, j = avg_pool2d(X, {every}); davg = avg_pool2d_backward(X, dP, {every});
        max, i, j = max_pool2d(X, {every}); dmax = max_pool2d_backward(X, dP, {every});""",
        **{"X": rows(x), "K": rows(k), "B": bias, "dY": rows(dy), "dP": rows(dp)},
        **({} if are_constant else named),
    )
    assert (found["height"], found["width"]) == (found["i"], found["j"]) == dy.shape[2:]
    assert_allclose(found["Y"], rows(convolved(x, k) + bias[:, :, None]), atol=1e-12)
    assert_allclose(found["plain"], np.float32(rows(convolved(x, k))), atol=1e-4, strict=True)
    assert_is_gradient(found["dK"], lambda k: convolved(x, k), k, dy)
    assert_is_gradient(found["dX"], lambda x: convolved(x, k), x, dy)
    for name, pool in pools.items():
        assert_allclose(found[name], rows(pool(x)), atol=1e-14)
        assert_is_gradient(found[f"d{name}"], pool, x, dp)


def test_the_first_maximum_takes_the_gradient(run):
    found = run("d = max_pool2d_backward(t([1.0, 5, 5, 5]), [3.0], 1, 1, 2, 2, 2, 2, 1, 1, 0, 0);")
    assert found["d"].tolist() == [[0, 3, 0, 0]]


def test_layers(run):
    x, dy = CHANCE.normal(size=(2, 5, 3, 4))
    gamma, beta, weights = CHANCE.normal(size=(3, 1)), CHANCE.normal(size=(3, 1)), CHANCE.normal(size=(12, 3))
    mean, variance = x.mean((0, 2))[:, None], x.var((0, 2))[:, None]

    def normalised(x, gamma=gamma, beta=beta):
        return gamma * (x - x.mean((0, 2))[:, None]) / np.sqrt(x.var((0, 2))[:, None] + 0.01) + beta

    found = run(
        """r = relu(X); s = softmax(X * 900); a = affine(X, W, t(beta)); b = biasAdd(X, beta);
        Y = batch_norm2d(X, gamma, beta, m, v, 0.01);
        dX, dGamma, dBeta = batch_norm2d_backward(m, 1 / sqrt(v + 0.01), X, dY, gamma, 0.01);""",
        **{
            "X": rows(x),
            "dY": rows(dy),
            "W": weights,
            "gamma": gamma,
            "beta": beta,
            "m": mean,
            "v": variance,
        },
    )
    assert_allclose(found["r"], rows(np.maximum(x, 0)))
    assert_allclose(found["s"], scipy.special.softmax(rows(x) * 900, axis=1), atol=1e-300)
    assert_allclose(found["a"], rows(x) @ weights + beta.T)
    assert_allclose(found["b"], rows(x + beta))
    assert_allclose(found["Y"], rows(normalised(x)))
    assert_is_gradient(found["dX"], normalised, x, dy)
    assert_is_gradient(found["dGamma"], lambda gamma: normalised(x, gamma), gamma, dy)
    assert_is_gradient(found["dBeta"], lambda beta: normalised(x, beta=beta), beta, dy)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("conv2d(X, X, 1, 1, 2, 3, 2, 2, 1, 1, 0, 0)", r"1 rows of 1\*2\*3 cells, but is 1x4"),
        ("conv2d(X, X, 1, 1, 2, 2, 1, 2, 1, 1, 0, 0)", "`filter` of `conv2d`"),
        ("conv2d(X, X, 1, 1, 2, 2, 2, 2, 1, 1, 0, 0, X)", "`bias` of `conv2d`"),
        ("max_pool2d(X, 1, 1, 2, 2, 3, 2, 1, 1, 0, 0)", "a window of 3 does not fit a side of 2"),
        ("avg_pool2d(X, 1, 1, 2, 2, 2, 2, 0, 1, 0, 0)", "at least 1"),
        ("avg_pool2d_backward(X, X, 1, 1, 2, 2, 2, 2, 1, 1, 0, 0)", "`dOut`"),
        (
            "conv2d_backward_data(X, [1], 1, 1, 0, 0, 1, 2, 2, 2, 1, 1, 2, 2)",
            "2 channels, but the filters have 1",
        ),
        ("biasAdd(X, [1, 2, 3])", "4 columns of the input cannot be divided among 3"),
        ("affine(X, X, X)", "1x4 input by 1x4"),
        ("batch_norm2d(X, [1], [1, 2], [1], [1], 0.1)", "`beta`"),
        ('relu(["a"])', "matrix of numbers"),
    ],
)
def test_errors(call, message):
    with pytest.raises(fusile.ScriptError, match=message):
        fusile.run(source=f"X = fill(1.0, 1, 4); {call};")
