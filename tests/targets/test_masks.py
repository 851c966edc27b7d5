import numpy as np
import pytest
from agreement import assert_agrees

import fusile

RNG = np.random.default_rng(0)


def chosen(x, mask):
    return x[mask], np.flatnonzero(mask)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "i8", "c8", "c16"])
@pytest.mark.parametrize("step", [1, -2])
def test_masks_of_every_density_and_length(dtype, step):
    compiled = chosen
    for length in (1000, 0, 1, 63, 64, 65, 128, 200):
        x = RNG.integers(0, 100, length * abs(step)).astype(dtype)[::step]
        for density in (0.5, 0, 0.03, 0.99, 1):
            compiled = assert_agrees(compiled, x, RNG.random(length) < density)
    x = RNG.integers(0, 100, 1000 * abs(step)).astype(dtype)[::step]
    assert "fusile_compress" in compiled.ir(x, x != 0, stage="llvm")


def test_any_byte_but_zero_is_true():
    assert_agrees(chosen, np.arange(500.0), RNG.integers(0, 3, 500).astype(np.uint8).view(bool))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_mask_over_several_axes_selects_in_c_order(order):
    x = np.asarray(RNG.random((30, 41)), order=order)
    assert_agrees(chosen, x, np.ascontiguousarray(x < 0.4))
    assert_agrees(chosen, x, x < 0.4)


@pytest.mark.parametrize("length", [65_536, 70_001, 32 * 64 * 33 - 1])
def test_threads_share_a_long_mask(length):
    compiled, x = fusile.jit(chosen, strict=True, threads=3), RNG.random(length)
    for mask in (x < 0.6, x < 2, np.arange(length) > length // 2):
        assert_agrees(compiled, x, mask)
