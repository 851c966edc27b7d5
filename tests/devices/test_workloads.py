"""The benchmark's groups `fusion` and `matmul`: their results on a device, and their PTX."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from devices.checks import Launches, assemble, assert_agrees_on_device

import fusile

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))["WORKLOADS"]
NAMES = [name for name, (group, _, _) in WORKLOADS.items() if group in ("fusion", "matmul")]


class Smaller:
    """A generator of random arrays whose long axes are cut to a fraction, which is no multiple of a tile."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __getattr__(self, name):
        def draw(*arguments, **options):
            *others, shape = arguments
            extents = [n if n <= 100 else min(n // 8 + 4, 2004) for n in np.atleast_1d(shape)]
            return getattr(self.generator, name)(*others, extents, **options)

        return draw


@pytest.mark.parametrize("name", NAMES)
def test_workload_agrees(name, target):
    _, function, inputs = WORKLOADS[name]
    with Launches() as launches:
        assert_agrees_on_device(target, function, *inputs(Smaller()))
    if name in ("polynomial", "gelu", "haversine", "softmax", "layer_norm", "gemm_f32", "nearest_neighbour"):
        assert len(launches) == 1
    if name == "mlp":
        assert len(launches) == 2  # each product takes its bias, and the first its maximum


class Blank:
    """Arrays of the full size, whose memory is never touched."""

    def __getattr__(self, name):
        return lambda *arguments, dtype=np.float64: np.empty(arguments[-1], dtype)


@pytest.mark.needs("ptxas")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", NAMES)
def test_ptxas_takes_it_without_spills(name, architecture, tmp_path):
    _, function, inputs = WORKLOADS[name]
    text = fusile.jit(function, target=f"cuda:{architecture}").ir(*inputs(Blank()), stage="asm")
    registers, spilled = assemble(text, architecture, tmp_path)
    assert f".target {architecture}" in text
    assert registers and spilled == 0
    # Without a rounding mode, `ptxas` may contract an operation.
    assert not re.search(r"\.ftz|\.approx|\.full|\b(add|sub|mul)\.f(32|64)", text)
    if name in ("softmax", "layer_norm"):
        # A warp has a row, in vectors of 128 bits, and reads each once: 1000 or 768 elements, gain and bias.
        assert len(registers) == 1 and "bar.sync" not in text and "shfl.sync.bfly" in text
        assert re.findall(r"ld\.global\S*", text) == ["ld.global.nc.v4.b32"] * (
            8 if name == "softmax" else 3 * 6
        )
