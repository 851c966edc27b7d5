"""What CUDA and OpenCL have in common: a device, its queues of work, and their pools of memory."""

from __future__ import annotations

import abc
import gc
import os
import threading
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusile.errors import DeviceError, DeviceMemoryError
from fusile.lowlevel.gpus import Gpu

Bytes: TypeAlias = NDArray[np.uint8]

_SMALLEST_BLOCK = 512
_IDLE_SHARE = 4  # the pools keep at most a quarter of the device's memory idle


class Block:
    """Memory on a device. It goes back to its pool as soon as nothing refers to it.

    That is safe while a kernel still uses it, because its next user comes later in the same queue.
    """

    __slots__ = ("handle", "pool", "size")

    def __init__(self, handle: Any, size: int, pool: list[Any] | None = None) -> None:
        self.handle, self.size, self.pool = handle, size, pool

    def __del__(self) -> None:
        if self.pool is not None:
            self.pool.append(self.handle)


class Device(abc.ABC):
    def __init__(self, name: str, gpu: Gpu, memory_bytes: int) -> None:
        self.name, self.gpu, self.memory_bytes = name, gpu, memory_bytes
        self.held_bytes = 0
        self.unsettled: dict[int, list[Any]] = {}  # idle handles by size, which any queue may still be using
        self.pools = [self.unsettled]  # and one for each queue
        self.lock = threading.RLock()
        self._queues: dict[int, Queue] = {}
        self._process = os.getpid()

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError(f"{self.name} was opened before a fork; start new processes with `spawn`")

    def queue(self, stream: int = 0) -> Queue:
        self.check_process()
        if stream not in self._queues:
            with self.lock:
                self._queues[stream] = self._queues.get(stream) or self._new_queue(stream)
        return self._queues[stream]

    def release_idle(self) -> None:
        for pool in self.pools:
            for size, handles in list(pool.items()):
                while (handle := take(handles)) is not None:
                    self.held_bytes -= size
                    self.free(handle)

    def new_handle(self, size: int) -> Any:
        with self.lock:
            if self.unsettled.get(size):
                handle = self.unsettled[size].pop()
                self.wait()
                return handle
            idle = sum(size * len(handles) for pool in self.pools for size, handles in list(pool.items()))
            if idle > self.memory_bytes // _IDLE_SHARE:
                self.release_idle()
            if (handle := self._reserve_if_it_fits(size)) is None:
                gc.collect()
                self.release_idle()
                handle = self._reserve_if_it_fits(size)
            if handle is None:
                raise DeviceMemoryError(
                    f"{self.name} is out of memory: it cannot give {size:,} bytes at once, "
                    f"while Fusile holds {self.held_bytes:,} of its {self.memory_bytes:,}"
                )
            self.held_bytes += size
            return handle

    def _reserve_if_it_fits(self, size: int) -> Any:
        return self.reserve(size) if self.held_bytes + size <= self.memory_bytes else None

    @abc.abstractmethod
    def reserve(self, size: int) -> Any:
        """A handle, or None if there is no room."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Waits until every queue of the device is done."""

    @abc.abstractmethod
    def free(self, handle: Any) -> None: ...

    @abc.abstractmethod
    def load(self, image: bytes, name: str, threads: int, count: int) -> Any:
        """Loads a kernel of `count` parameters from PTX or OpenCL C. Gives what `launch` takes."""

    @abc.abstractmethod
    def _new_queue(self, stream: int) -> Queue: ...


def take(handles: list[Any]) -> Any:
    """Removes a handle from a list and gives it, or None if the list is empty. Needs no lock."""
    try:
        return handles.pop()
    except IndexError:
        return None


class Queue(abc.ABC):
    """Work runs in the order in which it is queued. Use it inside `with`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._pool: dict[int, list[Any]] = {}
        device.pools.append(self._pool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def allocate(self, size: int) -> Block:
        """Sizes are rounded up by at most a sixteenth, so that similar requests share blocks."""
        size += -size % max(_SMALLEST_BLOCK, 1 << size.bit_length() >> 5) if size else _SMALLEST_BLOCK
        idle = self._pool.setdefault(size, [])
        handle = take(idle)
        return Block(self.device.new_handle(size) if handle is None else handle, size, idle)

    def share(self, block: Block) -> None:
        """Another queue may use the block, so the whole device must be waited for before it is used again."""
        if block.pool is not None:
            block.pool = self.device.unsettled.setdefault(block.size, [])

    def call_library(self, routine: str, dtype: str, *operands: Any) -> bool:
        """Whether the library took the work."""
        return False

    @abc.abstractmethod
    def launch(self, kernel: Any, blocks: int, memory: Sequence[Block], words: Sequence[int]) -> None: ...

    @abc.abstractmethod
    def upload(self, block: Block, offset: int, source: Bytes) -> None:
        """Returns once the source may be changed."""

    @abc.abstractmethod
    def download(self, block: Block, offset: int, target: Bytes) -> None:
        """Returns once the target is filled."""

    @abc.abstractmethod
    def wait(self) -> None: ...
