"""These tests use a real GPU where there is one. Otherwise CUDA runs on a mock driver, and OpenCL on PoCL."""

import importlib.util
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from devices import mock_cuda

from fusile.errors import DeviceError
from fusile.runtime.devices import cuda, discovery, opencl

if wheels := importlib.util.find_spec("nvidia"):  # `ptxas`, from the test extra
    folders = (
        each.parent for root in wheels.submodule_search_locations for each in Path(root).glob("*/bin/ptxas")
    )
    os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *map(str, folders)])


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{reason}; see .ci/run")


@pytest.fixture(autouse=True)
def quiet_numpy():

    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session")
def cuda_driver(tmp_path_factory):
    """The mock; None with a real GPU."""
    try:
        discovery.open_device("cuda")
    except DeviceError as error:
        if "there is no CUDA driver" not in str(error) or not shutil.which("cc"):
            missing(f"needs a GPU, or else cuda-bindings and a C compiler ({error})")
        return mock_cuda.Driver(tmp_path_factory.mktemp("cuda"))
    return None


@pytest.fixture
def mock(cuda_driver):
    if cuda_driver is None:
        pytest.skip("the real driver is loaded")
    cuda_driver.calls.clear()
    cuda_driver.streams.clear()
    cuda_driver.orders.clear()
    yield cuda_driver
    cuda_driver.failures.clear()
    assert cuda_driver.depth == 0, "a context was left current"


@pytest.fixture(scope="session")
def opencl_device(tmp_path_factory):
    os.environ.setdefault("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl")))
    try:
        return discovery.open_device("opencl")
    except DeviceError as error:
        missing(str(error))


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    request.getfixturevalue("opencl_device" if request.param == "opencl" else "cuda_driver")
    return request.param


@pytest.fixture
def transfers(monkeypatch):
    """Each copy to ("up") or from ("down") a device, with its bytes."""
    log = []

    def watch(queue, name):
        def watched(self, block, offset, data, copy=getattr(queue, name)):  # noqa: B008
            log.append((name.removesuffix("load"), data.size))
            copy(self, block, offset, data)

        monkeypatch.setattr(queue, name, watched)

    for queue in (opencl.OpenClQueue, cuda.CudaQueue):
        watch(queue, "upload")
        watch(queue, "download")
    return log
