"""Each fault has an error that names it, and the process stays usable."""

import os
import subprocess
import sys

import numpy as np
import pytest
from devices.checks import assert_agrees_on_device
from samples import sample

import fusile
from fusile.errors import DeviceError
from fusile.runtime.devices import discovery

WITHOUT_DRIVERS = """
import sys, fusile, numpy as np
from fusile.errors import DeviceError
from fusile.runtime.devices import discovery
for missing in {}, {"pyopencl": None, "cuda.bindings": None}:
    sys.modules.update(missing)
    for target in "cuda", "opencl":
        try:
            fusile.jit(lambda x: x + 1, target=target)(np.ones(99))
        except DeviceError as error:
            print(error)
print(discovery.listing()[0][1][:5], fusile.jit(lambda x: x + 1)(np.ones(99)).sum())
"""


def test_no_driver_and_no_package(tmp_path):
    (tmp_path / "without.py").write_text(WITHOUT_DRIVERS)
    hidden = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": "", "CUDA_VISIBLE_DEVICES": ""}
    output = subprocess.check_output(
        [sys.executable, tmp_path / "without.py"], env=os.environ | hidden, text=True
    )
    starts = (
        "there is no CUDA d",
        "there is no OpenCL driver",
        "CUDA needs cuda-bindings",
        "OpenCL needs PyOpenCL",
    )
    lines = output.splitlines()
    assert len(lines) == 5 and all(map(str.startswith, lines, starts)) and lines[-1] == "none: 198.0"


def test_no_device_of_the_type(opencl_device):
    if any("accelerator" in text for _, text in discovery.listing()):
        pytest.skip("there is one")
    with pytest.raises(DeviceError, match="no OpenCL device of type accelerator; only"):
        fusile.jit(lambda x: x + 1, target="opencl:accelerator")(np.ones(99))


@pytest.mark.parametrize("target", ["gpu", "cuda:90", "cuda:sm_52", "opencl:fpga", 3])
def test_a_target_that_does_not_exist(target):
    with pytest.raises(ValueError, match="choose from"):
        fusile.jit(lambda x: x, target=target)


def test_exhausted_memory(opencl_device):
    def outer(x, y):
        return x[:, None] + y

    compiled = fusile.jit(outer, strict=True, target="opencl")
    with pytest.raises(MemoryError, match="is out of memory: it cannot give") as caught:
        compiled(np.ones(1 << 20), np.ones(1 << 20))
    assert isinstance(caught.value, DeviceError)
    assert_agrees_on_device("opencl", compiled, sample(30), sample(40))


def test_an_index_out_of_range(opencl_device):
    def take(x, index):
        x += 1
        return x[index * 2]

    compiled = assert_agrees_on_device("opencl", take, sample(100), np.arange(-50, 50))
    for wrong in 50, -51, 2**60:
        x = np.zeros(100)
        with pytest.raises(IndexError, match=f"index {2 * wrong} is out of bounds for axis 0 with size 100"):
            compiled(x, np.append(np.arange(99) // 2, wrong))
        assert x.sum() == 100
