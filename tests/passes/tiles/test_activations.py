"""Packed activations: `tile` adds `pack` and `unpack` where they pay, and `fuse` cancels them."""

import numpy as np
import pytest
from agreement import assert_agrees
from ir_checks import opt
from models import compiled, floats

import fusile
from fusile.driver.variants import Variants
from fusile.passes.tiles import activations, cancelling
from fusile.passes.tiles.cancelling import _as_copy

RNG = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return RNG.integers(0, 4, shape).astype(dtype)


def weights(*shape, dtype=np.float32):
    return fusile.constant(whole_numbers(*shape, dtype=dtype))


@pytest.fixture
def always(monkeypatch):
    """Packs whatever the cost, and lets no copy be left."""
    monkeypatch.setattr(cancelling, "_as_copy", None)
    monkeypatch.setattr(activations, "_gain", lambda *_: 1)
    monkeypatch.setattr(Variants, "_key", lambda _: None)


def copies(function, *args):
    """How many times it packs and unpacks before cancelling, and how many other kernels are left."""
    jitted = assert_agrees(function, *args)
    tiled, fused = jitted.ir(*args, stage="tile"), jitted.ir(*args)
    assert opt(opt(tiled)) == opt(tiled) and "ukernel.pack" not in fused and "ukernel.unpack" not in fused
    return tiled.count("ukernel.pack"), tiled.count("ukernel.unpack"), fused.count("array.launch")


def two_layers(x, w, v):
    return np.maximum(x @ w - 40, 0) @ v


@pytest.mark.parametrize(("hidden", "outputs", "count"), [(1024, 20, 1), (1088, 20, 0), (1024, 256, 0)])
def test_only_rows_that_crowd_the_cache_are_packed(hidden, outputs, count, monkeypatch):
    monkeypatch.setenv("FUSILE_CPU", "avx512")
    args = whole_numbers(200, 16), weights(16, hidden), weights(hidden, outputs)
    assert fusile.jit(two_layers).ir(*args, stage="tile").count("ukernel.unpack") == count


def test_a_chain_of_layers_stays_packed(always):
    def chain(x, w, u, v, b):
        hidden = np.minimum(x @ w + b, 9) @ u % 5
        return hidden @ v, hidden @ v[:, :7] + 1

    args = whole_numbers(3, 101, 30), weights(30, 256), weights(256, 256), weights(256, 70), weights(256)
    assert copies(chain, *args) == (3, 2, 0)


def test_the_layout_is_carried_through_elementwise_statements(always):
    def reshaped(x, w, v, y):
        hidden = (x @ w).reshape(4, 25, 256)
        return (np.minimum(hidden, 9) * y + np.arange(256, dtype=np.float32) - hidden) @ v

    args = whole_numbers(100, 30), weights(30, 256), weights(256, 20), whole_numbers(25, 1)
    assert copies(reshaped, *args)[:2] == (1, 1)


def test_bytes_stay_packed(always):
    def requantised(x, w, v):
        hidden = (x.astype(np.int32) @ w.astype(np.int32) >> 1).astype(np.uint8)
        return hidden.astype(np.int32) @ v.astype(np.int32)

    x, w, v = whole_numbers(99, 30, dtype="u1"), weights(30, 256, dtype="i1"), weights(256, 20, dtype="i1")
    assert copies(requantised, x, w, v)[:2] == (1, 1)


def test_a_convolution_writes_strips_for_the_next(always):
    body = "t = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w, b)  u = Relu(t)  y = Conv<strides=[1, 2]>(u, v)"
    feeds, given = (
        {"x": floats(2, 9, 11, 10)},
        {"w": floats(256, 9, 3, 3), "b": floats(256), "v": floats(5, 256, 1, 1)},
    )
    assert "by_strips" in compiled(body, feeds, given).ir(feeds)


@pytest.mark.parametrize(
    "read",
    [lambda t, v: t, lambda t, v: t.sum(1), lambda t, v: t[:, :128] @ v[:128], lambda t, v: t[::-1] + t],
)
def test_any_other_reader_keeps_it_in_rows(always, read):
    def shared(x, w, v):
        hidden = x @ w
        return hidden @ v, read(hidden, v)

    assert copies(shared, whole_numbers(100, 30), weights(30, 256), weights(256, 20))[:2] == (0, 0)


def test_what_does_not_cancel_is_a_copy(always, monkeypatch):
    monkeypatch.setattr(cancelling, "_as_copy", _as_copy)
    monkeypatch.setattr(cancelling, "_forward", lambda _: [])
    packs, unpacks, kernels = copies(two_layers, whole_numbers(100, 30), weights(30, 256), weights(256, 20))
    assert packs == unpacks == 1 and kernels > 0
