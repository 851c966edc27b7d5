"""Memory that may have a copy on the host and one on a device.

The `place` stage decides where transfers happen, but each use checks too. So a transfer that is not needed on
some path costs nothing, and code that was not compiled with the program can use the same memory.
"""

from __future__ import annotations

import math
import types
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fusile.runtime.buffers import byte_steps
from fusile.runtime.devices.queues import Block, Bytes, Queue

Elements: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]

ABSENT = object()  # as an owner


def bytes_at(address: int, size: int, owner: object) -> Bytes:
    interface = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))


def dense_array(dtype: DType, shape: Sequence[int], order: Sequence[int]) -> Elements:
    """`order` lists the axes, outermost first."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        strides[axis], stride = stride, stride * shape[axis]
    return np.ndarray(shape, dtype, strides=strides)


class Mirror:
    """Each copy is made when it is first used. New memory is up to date on both sides."""

    __slots__ = (
        "_array",
        "block",
        "form",
        "host",
        "on_device",
        "on_host",
        "queue",
        "references",
        "size",
        "skew",
        "written",
    )

    def __init__(self, queue: Queue, size: int, references: float = math.inf) -> None:
        self.queue, self.size, self.references = queue, size, references
        self.on_host = self.on_device = True
        self.host: Bytes | None = None
        self.block: Block | None = None
        self.skew = 0  # where it starts in the block
        # The caller's arrays, if the memory between their elements is not the program's to write.
        self.written: Sequence[Elements] = ()
        self.form: tuple[DType, Sequence[int], Sequence[int]] | None = None  # what `array.alloc` asked for
        self._array: Any = None

    def allocation(self) -> Elements:
        """The array that owns the host's copy."""
        self.download()
        array: Elements = self._array
        return array

    def download(self) -> Bytes:
        if self.host is None:
            self._array = dense_array(*self.form) if self.form else np.empty(self.size, np.uint8)
            self.host = self._array.ravel("K").view(np.uint8)
        if not self.on_host and self.block is not None and self.size:
            target = np.empty_like(self.host) if self.written else self.host
            self.queue.download(self.block, self.skew, target)
            for array in self.written:
                start = array.ctypes.data - self.host.ctypes.data
                array[...] = np.ndarray(array.shape, array.dtype, target, start, array.strides)
        self.on_host = True
        return self.host

    def upload(self, offset: int = 0) -> tuple[Block, int]:
        """Gives a pointer, as a kernel takes it."""
        if self.block is None:
            self.block = self.queue.allocate(self.skew + self.size)
        if not self.on_device:
            if self.host is not None and self.size:
                self.queue.upload(self.block, self.skew, self.host)
            self.on_device = True
        return self.block, self.skew + offset

    def discard(self, size: int) -> None:
        """A kernel is about to write so many distinct bytes, and to read none."""
        self.on_device |= size == self.size

    def change_on_host(self) -> None:
        self.download()
        self.on_device = False

    def count(self, change: int) -> None:
        self.references += change
        if not self.references:
            self.host = self.block = self._array = None

    def keep(self) -> None:
        """From now on it lasts as long as something refers to it, whatever a program counts."""
        self.references = math.inf


class Buffer:
    """A pointer into a mirror. `owner` is the caller's array that it came from, if any."""

    __slots__ = ("dtype", "mirror", "owner", "start", "whole")

    def __init__(
        self, mirror: Mirror, start: int, dtype: DType, owner: Any = None, whole: bool = False
    ) -> None:
        self.mirror, self.start, self.dtype, self.owner, self.whole = mirror, start, dtype, owner, whole

    def moved(self, offset: int, dtype: DType, same_array: bool = False) -> Buffer:
        start = self.start + offset * dtype.itemsize
        return Buffer(self.mirror, start, dtype, self.owner, self.whole and same_array)

    def address(self, offset: int) -> np.uint64:
        return np.uint64(
            (self.mirror.download().ctypes.data + self.start + offset * self.dtype.itemsize) % 2**64
        )

    def view(self, offset: int = 0, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> Elements:
        size = self.dtype.itemsize
        steps = byte_steps(strides, size)
        if 0 in shape:  # an empty view may point anywhere
            return np.ndarray(shape, self.dtype, np.empty(1, self.dtype), 0, steps)
        return np.ndarray(shape, self.dtype, self.mirror.download(), self.start + offset * size, steps)

    def table(self, offsets: Any) -> tuple[Elements, Any]:
        """A flat array that covers the offsets, and their places in it."""
        start, spare = divmod(self.start, self.dtype.itemsize)
        count = (self.mirror.size - spare) // self.dtype.itemsize
        return self.view(-start, [count], [1]), offsets + start

    def peek(self, offset: int) -> Any:
        """One element, from whichever side has it."""
        if self.mirror.on_host:
            return self.view(offset)[()]
        element = np.empty(1, self.dtype)
        pointer = self.mirror.upload(self.start + offset * self.dtype.itemsize)
        self.mirror.queue.download(*pointer, element.view(np.uint8))
        return element[0]

    def poke(self, offset: int, value: np.generic) -> None:
        if self.mirror.on_host:
            self.mirror.change_on_host()
            self.view(offset).fill(value)
        else:
            pointer = self.mirror.upload(self.start + offset * self.dtype.itemsize)
            self.mirror.queue.upload(*pointer, np.array([value], self.dtype).view(np.uint8))


class Allocator:
    """The `memory` of a host program."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def allocate(self, dtype: DType, shape: Sequence[int], order: Sequence[int], *_: object) -> Buffer:
        size = math.prod(shape) * dtype.itemsize
        if size >= 2**63:
            raise MemoryError(f"an array of shape {tuple(shape)} is too large")
        mirror = Mirror(self.queue, size, 1)
        mirror.form = dtype, shape, order
        return Buffer(mirror, 0, dtype, None, True)

    def absent(self, dtype: DType) -> Buffer:
        """A value that nothing will look at."""
        return Buffer(Mirror(self.queue, 0), 0, dtype, ABSENT)
