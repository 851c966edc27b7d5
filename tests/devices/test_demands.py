"""OpenCL devices with less arithmetic than NumPy has. Only the kernels that need more stay on the host."""

import dataclasses
import re

import numpy as np
import pytest
from agreement import assert_agrees
from codegen.math import oracle
from devices.checks import Launches, assert_agrees_on_device
from devices.test_operations import loops_of, operands_of, program
from samples import sample

import fusile


@pytest.fixture
def lacking(opencl_device, monkeypatch):
    def lack(*abilities):
        changes = {f"has_{each}": False for each in abilities}
        monkeypatch.setattr(opencl_device, "gpu", dataclasses.replace(opencl_device.gpu, **changes))

    return lack


def test_float32_that_does_not_divide_runs_on_a_laptops_device(lacking):
    lacking("float64", "exact_division")
    x, w = sample((60, 50), "f4"), sample((50, 40), "f4", 1)
    compiled = assert_agrees_on_device(
        "opencl", lambda x, w: np.exp(np.maximum(x @ w, 0) * -0.5).sum(1), x, w
    )
    assert "the device does not" not in compiled.explain(x, w)


@pytest.mark.parametrize(
    ("ability", "dtype", "function", "reason"),
    [
        ("float64", "f8", lambda x, y: (x * 2, y + 1), "has no float64"),
        ("float64", "f8", lambda x, y: (x.T.copy(), y + 1), "has no float64"),
        ("float64", "f4", lambda x, y: (np.abs(x) ** x, y + 1), "has no float64"),
        ("exact_division", "f4", lambda x, y: (1 / x, y + 1), "division and square roots"),
        ("exact_division", "f2", lambda x, y: (np.sqrt(x), y + 1), "division and square roots"),
        ("subnormals", "f4", lambda x, y: (x * x, y + 1), "does not round float32 as"),
    ],
)
def test_the_other_kernels_still_go_to_the_device(lacking, ability, dtype, function, reason):
    lacking(ability)
    x, y = sample((30, 20), dtype), sample(999, "i4")
    with Launches() as launches:
        compiled = assert_agrees(function, x, y, options={"target": "opencl"})
    assert launches and reason in compiled.explain(x, y)
    assert not re.search("double|float", compiled.ir(x, y, stage="asm"))


def test_no_operation_brings_what_the_device_lacks(lacking):
    lacking("float64", "exact_division")
    operands, kept = operands_of("f"), set()
    for loop in (each for each in loops_of("f") if each.name in oracle.REFERENCES):
        text = fusile.jit(program([loop]), target="opencl").ir(*operands, stage="asm")
        floats = set(re.findall(r"float (v\d+);", text))
        assert not re.search(r"double|sqrt", text) and floats.isdisjoint(re.findall(r"(v\d+) = \S+ / ", text))
        kept |= {loop.name} if "__kernel" in text else set()
    assert {"add", "exp", "maximum"} <= kept and "divide" not in kept
