"""OpenCL, through PyOpenCL, which checks the status of every call."""

import functools
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fusile.errors import DeviceError, DeviceMemoryError, install_command
from fusile.lowlevel.gpus import OPENCL, Gpu
from fusile.runtime.devices.queues import Block, Bytes, Device, Queue

KINDS = ("gpu", "accelerator", "cpu")  # in order of preference
_MOST_THREADS, _MOST_SHARED_BYTES = 1024, 48 * 1024


def _library() -> Any:
    try:
        import pyopencl
    except ImportError as error:
        raise DeviceError(f"OpenCL needs PyOpenCL: run {install_command('opencl')} ({error})") from None
    return pyopencl


@contextmanager
def _checked() -> Iterator[Any]:
    cl = _library()
    try:
        yield cl
    except cl.Error as error:
        kind = DeviceMemoryError if isinstance(error, cl.MemoryError) else DeviceError
        raise kind(f"OpenCL: {error}") from None


def devices() -> list["OpenClDevice"]:
    cl = _library()
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise DeviceError(f"there is no OpenCL driver ({error})") from None
    with _checked():
        found = [_device(each) for platform in platforms for each in platform.get_devices() if each.available]
    return sorted((each for each in found if each.kind), key=lambda each: KINDS.index(each.kind))


@functools.cache
def _device(handle: Any) -> "OpenClDevice":
    return OpenClDevice(handle)


def describe(handle: Any) -> Gpu:
    flags = _library().device_fp_config
    standard = flags.DENORM | flags.INF_NAN | flags.ROUND_TO_NEAREST
    threads = min(_MOST_THREADS, handle.max_work_group_size, handle.max_work_item_sizes[0])
    return Gpu(
        OPENCL,
        handle.name.strip(),
        warp=1,
        most_threads=1 << threads.bit_length() - 1,
        shared_bytes=min(_MOST_SHARED_BYTES, handle.local_mem_size - 256),  # OpenCL may keep a little
        parameter_bytes=handle.max_parameter_size,
        has_float64="cl_khr_fp64" in handle.extensions.split(),
        has_subnormals=handle.single_fp_config & standard == standard,
        has_exact_division=bool(handle.single_fp_config & flags.CORRECTLY_ROUNDED_DIVIDE_SQRT),
    )


class OpenClDevice(Device):
    def __init__(self, handle: Any) -> None:
        super().__init__(handle.name.strip(), describe(handle), handle.global_mem_size)
        types, self.handle = _library().device_type, handle
        self.kind = next((kind for kind in KINDS if handle.type & getattr(types, kind.upper())), "")

    @functools.cached_property
    def commands(self) -> Any:
        with _checked() as cl:
            return cl.CommandQueue(cl.Context([self.handle]))

    def _new_queue(self, stream: int) -> Queue:
        return OpenClQueue(self, self.commands)

    def reserve(self, size: int) -> Any:
        if size > self.handle.max_mem_alloc_size:
            return None
        try:
            with _checked() as cl:
                buffer = cl.Buffer(self.commands.context, cl.mem_flags.READ_WRITE, size)
                cl.enqueue_copy(self.commands, buffer, b"\0")  # OpenCL allocates only on first use
        except DeviceMemoryError:
            return None
        return buffer

    def wait(self) -> None:
        self.queue().wait()

    def free(self, handle: Any) -> None:
        with _checked():
            handle.release()

    def load(self, image: bytes, name: str, threads: int, count: int) -> tuple[Any, int]:
        if not self.handle.compiler_available:
            raise DeviceError(
                f"the OpenCL driver of {self.name} cannot compile OpenCL C while a program runs"
            )
        options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * self.gpu.has_exact_division]
        with _checked() as cl, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            kernel = cl.Kernel(cl.Program(self.commands.context, image.decode()).build(options), name)
        return kernel, threads


class OpenClQueue(Queue):
    def __init__(self, device: Device, commands: Any) -> None:
        super().__init__(device)
        self.commands = commands

    def launch(
        self, kernel: tuple[Any, int], blocks: int, memory: Sequence[Block], words: Sequence[int]
    ) -> None:
        function, threads = kernel
        arguments = [*(block.handle for block in memory), *(struct.pack("q", word) for word in words)]
        with self.device.lock, _checked() as cl:  # a kernel holds its arguments
            for position, argument in enumerate(arguments):
                function.set_arg(position, argument)
            cl.enqueue_nd_range_kernel(self.commands, function, (blocks * threads,), (threads,))

    def upload(self, block: Block, offset: int, source: Bytes) -> None:
        with _checked() as cl:
            cl.enqueue_copy(self.commands, block.handle, source, dst_offset=offset)

    def download(self, block: Block, offset: int, target: Bytes) -> None:
        with _checked() as cl:
            cl.enqueue_copy(self.commands, target, block.handle, src_offset=offset)

    def wait(self) -> None:
        with _checked():
            self.commands.finish()
