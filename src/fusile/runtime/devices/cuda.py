"""CUDA, through the driver API of cuda-bindings. It shares the primary context with CuPy and PyTorch."""

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

from fusile.errors import DeviceError, DeviceMemoryError, install_command
from fusile.lowlevel.gpus import ARCHITECTURES, cuda_gpu
from fusile.runtime.devices import cublas
from fusile.runtime.devices.queues import Block, Bytes, Device, Queue, take

LEGACY_STREAM = 1  # the default stream, by the handle that never means anything else
PER_THREAD_STREAM = 2  # one handle, but another stream on each thread
_MOST_BLOCKS = 2**31 - 1


@functools.cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"CUDA needs cuda-bindings: run {install_command('cuda')} ({error})") from None
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise DeviceError(f"there is no CUDA driver ({str(error).splitlines()[0]})") from None
    if status:
        missing = "there is no CUDA device" if status == driver.CUresult.CUDA_ERROR_NO_DEVICE else None
        raise DeviceError(f"{missing or 'the CUDA driver does not start'} (cuInit gave {status.name})")
    return driver


def call(name: str, *arguments: Any) -> Any:
    """Every call of the CUDA driver goes through here. Gives the value, if there is one."""
    driver = _driver()
    status, *values = getattr(driver, name)(*arguments)
    if status:
        failed, text = driver.cuGetErrorString(status)
        kind = DeviceMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        raise kind(f"CUDA: {name} gave {status.name}" + ("" if failed else f" ({text.decode()})"))
    return values[0] if values else None


def devices() -> list["CudaDevice"]:
    return [device(ordinal) for ordinal in range(call("cuDeviceGetCount"))]


@functools.cache
def device(ordinal: int) -> "CudaDevice":
    return CudaDevice(ordinal)


@functools.cache
def only_device() -> "CudaDevice | None":
    return device(0) if call("cuDeviceGetCount") == 1 else None


def device_holding(address: int) -> "CudaDevice":
    attribute = _driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return only_device() or device(int(call("cuPointerGetAttribute", attribute, address)))


class CudaDevice(Device):
    def __init__(self, ordinal: int) -> None:
        names, handle = _driver().CUdevice_attribute, call("cuDeviceGet", ordinal)
        major, minor = (
            call(
                "cuDeviceGetAttribute",
                getattr(names, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"),
                handle,
            )
            for part in ("MAJOR", "MINOR")
        )
        name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
        self.ordinal, self.handle, self.capability = ordinal, handle, 10 * major + minor
        self._of_thread, self._of_ended_threads = threading.local(), list[CudaQueue]()
        gpu = cuda_gpu(max(self.capability, ARCHITECTURES[0]))
        super().__init__(name, gpu, call("cuDeviceTotalMem", handle))

    @functools.cached_property
    def context(self) -> Any:
        if self.capability < ARCHITECTURES[0]:
            raise DeviceError(f"{self.name} is sm_{self.capability}, and Fusile needs sm_{ARCHITECTURES[0]}")
        return call("cuDevicePrimaryCtxRetain", self.handle)

    def queue(self, stream: int = 0) -> "CudaQueue":
        if stream != PER_THREAD_STREAM:
            return cast(CudaQueue, super().queue(stream or LEGACY_STREAM))
        self.check_process()
        if not hasattr(self._of_thread, "loan"):
            if queue := take(self._of_ended_threads):
                with queue:
                    self.wait()  # that thread's kernels may still be using its pool
            self._of_thread.loan = _Loan(queue or self._new_queue(stream), self._of_ended_threads)
        return cast(CudaQueue, self._of_thread.loan.queue)

    def _new_queue(self, stream: int) -> "CudaQueue":
        return CudaQueue(self, stream)

    def order(self, first: int, then: int) -> None:
        """What is queued on the stream `then` from now on comes after all that is on `first` by now."""
        driver = _driver()
        event = call("cuEventCreate", driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            call("cuEventRecord", event, driver.CUstream(first))
            call("cuStreamWaitEvent", driver.CUstream(then), event, 0)
        finally:
            call("cuEventDestroy", event)

    def wait(self) -> None:
        call("cuCtxSynchronize")

    def reserve(self, size: int) -> int | None:
        try:
            return int(call("cuMemAlloc", size))
        except DeviceMemoryError:
            return None

    def free(self, handle: int) -> None:
        self.wait()  # an idle block may be waiting for a kernel on any stream
        call("cuMemFree", handle)

    def load(self, image: bytes, name: str, threads: int, count: int) -> "_Kernel":
        function = call("cuModuleGetFunction", call("cuModuleLoadData", image + b"\0"), name.encode())
        values = (ctypes.c_int64 * count)()
        pointers = (ctypes.c_void_p * count)(
            *(ctypes.addressof(values) + 8 * place for place in range(count))
        )
        return _Kernel(function, threads, struct.Struct(f"{count}q"), values, pointers)


class _Kernel(NamedTuple):
    function: Any
    threads: int
    layout: struct.Struct
    values: Any  # of the parameters
    pointers: Any  # to each of those


class _Loan:
    """Passes a thread's queue on when the thread ends, with its pool and its cuBLAS."""

    def __init__(self, queue: "CudaQueue", spare: list["CudaQueue"]) -> None:
        self.queue, self._spare = queue, spare

    def __del__(self) -> None:
        self._spare.append(self.queue)


class CudaQueue(Queue):
    device: CudaDevice

    def __init__(self, device: CudaDevice, stream: int) -> None:
        super().__init__(device)
        self.number, self.stream, self._context = stream, _driver().CUstream(stream), device.context

    def __enter__(self) -> Self:
        call("cuCtxPushCurrent", self._context)
        return self

    def __exit__(self, *error: object) -> None:
        call("cuCtxPopCurrent")

    def launch(self, kernel: _Kernel, blocks: int, memory: Sequence[Block], words: Sequence[int]) -> None:
        if blocks > _MOST_BLOCKS:
            raise DeviceError(f"a kernel needs {blocks:,} blocks, which is more than CUDA can launch")
        function, threads, layout, values, pointers = kernel
        with self.device.lock:  # the CUDA driver copies the parameters before it returns
            layout.pack_into(values, 0, *[block.handle for block in memory], *words)
            parameters = ctypes.addressof(pointers)
            call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, self.stream, parameters, 0)

    def upload(self, block: Block, offset: int, source: Bytes) -> None:
        with self:
            call("cuMemcpyHtoDAsync", block.handle + offset, source.ctypes.data, source.size, self.stream)
            call("cuStreamSynchronize", self.stream)

    def download(self, block: Block, offset: int, target: Bytes) -> None:
        with self:
            call("cuMemcpyDtoHAsync", target.ctypes.data, block.handle + offset, target.size, self.stream)
            call("cuStreamSynchronize", self.stream)

    def wait(self) -> None:
        with self:
            call("cuStreamSynchronize", self.stream)

    @functools.cached_property
    def _blas(self) -> cublas.Handle | None:
        return cublas.create(self.number)

    def call_library(self, routine: str, dtype: str, *operands: Any) -> bool:
        return self._blas is not None and self._blas.gemm(dtype, *operands)
