"""The CUDA run time, against the mock driver."""

import ctypes
import gc
import sys
import threading
import types

import numpy as np
import pytest
from devices import mock_cuda
from devices.checks import assert_agrees_on_device
from samples import sample

import fusile
from fusile.codegen.gpu import product_strategy
from fusile.errors import DeviceError
from fusile.runtime.devices import cublas, cuda, discovery

COPIES = {"cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuStreamSynchronize", "cuCtxSynchronize"}


class OnDevice:
    """As much of a CuPy array as Fusile may use."""

    def __init__(self, owner, stream=1):
        self.owner, self.interface = owner, {**owner.__cuda_array_interface__, "stream": stream}
        self.shape = self.interface["shape"]

    @property
    def __cuda_array_interface__(self):
        return self.interface


class Tensor(OnDevice):
    device, is_cuda = "cuda:0", True

    def __init__(self, owner, device=None):
        super().__init__(owner)
        del self.interface["stream"]
        assert min(self.interface["strides"] or [0], default=0) >= 0

    def is_conj(self):
        return False

    is_neg = is_conj


def upload(driver, array, skip=0):
    """`skip` leaves out the first elements, which misaligns it."""
    address = [0]
    driver.cuMemAlloc(address, array.nbytes)
    ctypes.memmove(driver.host_address(address[0]), array.ctypes.data, array.nbytes)
    interface = {**array[skip:].__array_interface__, "data": (address[0] + array[:skip].nbytes, False)}
    return types.SimpleNamespace(__cuda_array_interface__=interface)


def read(driver, array):
    interface = array.__cuda_array_interface__
    on_host = {**interface, "data": (driver.host_address(interface["data"][0]), True)}
    return np.array(types.SimpleNamespace(__array_interface__=on_host))


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=OnDevice, asarray=OnDevice))


def test_device_arrays_are_taken_and_returned_without_copies_on_their_stream(mock, cupy):
    def step(x, weights):
        x *= 2
        return x + weights["bias"], x, x[::-2]

    x, bias, compiled = sample(1000, "f4"), sample(1001, "f4", 1), fusile.jit(step, strict=True)
    on_device, weights = OnDevice(upload(mock, x), 77), {"bias": OnDevice(upload(mock, bias, skip=1), 77)}
    for factor in 2, 4:
        total, same, view = compiled(on_device, weights)
        assert type(total) is OnDevice and same is on_device
        assert np.array_equal(read(mock, total), x * factor + bias[1:])
        assert np.array_equal(read(mock, view), x[::-2] * factor)
    assert mock.streams == {77} and COPIES.isdisjoint(mock.calls)
    assert "on the device (cuda" in compiled.explain(on_device, weights)
    assert "device." not in compiled.ir(on_device, weights, stage="place")
    assert type(compiled(x, {"bias": bias[1:]})[0]) is np.ndarray


def test_tensors_use_the_current_stream_and_may_mix_with_numpy(mock, monkeypatch):
    streams = types.SimpleNamespace(current_stream=lambda device: types.SimpleNamespace(cuda_stream=55))
    monkeypatch.setitem(
        sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor, as_tensor=Tensor, cuda=streams)
    )
    x, y = sample((40, 30)), sample(30)
    scaled, total = fusile.jit(lambda x, y: (x.T * y[:, None], x.sum()))(Tensor(upload(mock, x)), y)
    assert type(scaled) is Tensor and np.array_equal(read(mock, scaled), x.T * y[:, None])
    assert type(total) is np.float64 and total == pytest.approx(x.sum())
    assert mock.streams == {55}


def test_other_libraries_arrays_and_work_for_the_host(mock):
    def ordered(x, y):
        x[:] = np.sort(x)
        return x + y

    x = sample(500)
    first, second = (OnDevice(upload(mock, x), stream) for stream in (3, 4))
    result = fusile.jit(ordered, strict=True)(first, second)
    assert np.array_equal(read(mock, first), np.sort(x)) and np.array_equal(
        read(mock, result), np.sort(x) + x
    )
    assert result.__cuda_array_interface__["stream"] == 3
    assert mock.orders == [(4, 3), (3, 4)] and not mock.events
    assert mock.calls.index("cuStreamWaitEvent") < mock.calls.index("cuLaunchKernel")


def test_each_thread_has_its_own_pool_for_the_per_thread_stream(mock):
    double, x = fusile.jit(lambda x: x * 2), OnDevice(upload(mock, sample(7000)), cuda.PER_THREAD_STREAM)
    addresses, kept = [], []

    def run():
        addresses.append(double(x).__cuda_array_interface__["data"][0])

    def on_a_thread(work):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    run()
    on_a_thread(run)
    run()
    assert addresses[0] == addresses[2] != addresses[1] and "cuCtxSynchronize" not in mock.calls
    on_a_thread(run)  # it takes over from the one that has ended, whose kernels it must wait for
    assert addresses[3] == addresses[1] and "cuCtxSynchronize" in mock.calls
    on_a_thread(lambda: kept.append(double(x)))
    assert kept[0].__cuda_array_interface__["stream"] == cuda.LEGACY_STREAM
    assert mock.streams == {cuda.PER_THREAD_STREAM}


def test_memory_is_pooled_but_a_live_result_keeps_its_own(mock):
    double, x = fusile.jit(lambda x: x * 2), OnDevice(upload(mock, sample(7000)))
    kept = double(x)
    double(kept)
    mock.calls.clear()
    for _ in range(5):
        double(kept)
    assert mock.calls == ["cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"] * 5
    assert np.array_equal(read(mock, kept), sample(7000) * 2)


def test_exhausted_memory_is_named_and_idle_blocks_are_given_back_first(mock, monkeypatch):
    compiled = assert_agrees_on_device("cuda", lambda x: x + 1, sample(60_000))
    gc.collect()
    monkeypatch.setattr(mock, "capacity", sum(size for _, size in mock.memory.values()))
    assert_agrees_on_device("cuda", compiled, sample(50_000))
    assert "cuMemFree" in mock.calls
    with pytest.raises(MemoryError, match="Mock H100 is out of memory") as caught:
        compiled(np.zeros(mock.capacity // 8 + 1))
    assert isinstance(caught.value, DeviceError)
    assert_agrees_on_device("cuda", compiled, sample(50_000))


def test_the_status_of_every_call_is_checked(mock):
    def fresh_start():
        for cached in (discovery.open_device, cuda.device, cuda.only_device, cuda._driver):
            cached.cache_clear()
        result = fusile.jit(lambda x: x - 1, target="cuda")(np.ones(100))
        with discovery.open_device("cuda").queue() as queue:
            gc.collect()
            queue.device.release_idle()
            queue.device.order(3, 4)
        return result

    fresh_start()
    names = set(mock.calls)
    assert names == {*mock_cuda.PROTOTYPES, *mock_cuda.IN_A_CONTEXT} - {
        "cuGetErrorString",
        "cuPointerGetAttribute",
    }
    for name in sorted(names):
        mock.failures = {name: mock_cuda.LAUNCH_FAILED}
        with pytest.raises(DeviceError, match=f"{name} gave CUDA_ERROR_LAUNCH_FAILED"):
            fresh_start()
        assert mock.depth == 0 or name == "cuCtxPopCurrent"
        mock.failures, mock.depth = {}, 0
    assert not fresh_start().any()


def test_no_device_and_an_architecture_that_is_too_new(mock, monkeypatch):
    with pytest.raises(DeviceError, match="is sm_90, so it cannot run code for cuda:sm_100"):
        fusile.jit(lambda x: x + 1, target="cuda:sm_100")(np.ones(99))
    assert ("cuda", "Mock H100 (sm_90, 80.0 GiB)") in discovery.listing()
    monkeypatch.setattr(mock, "devices", 0)
    for cached in (discovery.open_device, cuda._driver):
        cached.cache_clear()
    with pytest.raises(DeviceError, match="there is no CUDA device"):
        fusile.jit(lambda x: x + 1, target="cuda")(np.ones(99))


def test_an_array_names_its_gpu_among_several(mock, monkeypatch):
    monkeypatch.setattr(cuda, "only_device", lambda: None)
    result = fusile.jit(lambda x: -x)(OnDevice(upload(mock, np.ones(99))))
    assert read(mock, result).sum() == -99 and "cuPointerGetAttribute" in mock.calls


def test_large_products_go_to_cublas_unless_it_cannot_take_them(mock, monkeypatch):
    def products(a, b, batch):
        return a @ b, np.maximum(b.T @ a.T, 0), batch @ b, a[:, ::2] @ b[::2]

    blas, queue = mock_cuda.Blas(mock, cublas._SIGNATURES), discovery.open_device("cuda").queue()
    monkeypatch.setattr(product_strategy, "_LARGE", 1)
    monkeypatch.setattr(product_strategy, "_LEAST_LIBRARY_SIDE", 1)
    monkeypatch.setattr(cublas, "library", lambda: blas)
    monkeypatch.setitem(vars(queue), "_blas", None)
    args = sample((20, 40), "f4"), sample((40, 30), "f4"), sample((3, 24, 40), "f4")[:, :20]
    compiled = assert_agrees_on_device("cuda", products, *args)
    assert blas.products == 0 and "library call cublas.gemm" in compiled.explain(*args)
    for blas.start_status, blas.product_status in (1, 0), (3, 0), (0, 8), (0, 0):
        assert blas.products == 0
        del queue._blas
        assert_agrees_on_device("cuda", compiled, *args)
    assert (blas.products, blas.stream) == (3, cuda.LEGACY_STREAM)
    blas.product_status = 13
    with pytest.raises(DeviceError, match="cublasSgemmStridedBatched gave status 13"):
        compiled(*args)
