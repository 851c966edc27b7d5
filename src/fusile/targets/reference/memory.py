"""Buffers for programs that Python runs. Every access is checked against the memory that it points into."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fusile.operations import DType
from fusile.runtime.buffers import byte_steps

Elements: TypeAlias = np.ndarray[Any, Any]


class InvalidAccess(RuntimeError):
    """Machine code would have touched memory that is not the program's: a fault of the compiler."""


class Memory:
    """The bytes that an array spans. It counts references, so that a release that comes too soon shows."""

    def __init__(self, owner: Elements, *, counted: bool) -> None:
        self.owner, self.counted, self.references = owner, counted, 1
        self.address, end = byte_bounds(owner)
        interface = {
            "version": 3,
            "typestr": "|u1",
            "shape": (end - self.address if owner.size else 0,),
            "data": (self.address, not owner.flags.writeable),
        }
        self._bytes = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))

    @property
    def bytes(self) -> Elements:
        if self.references <= 0:
            raise InvalidAccess("a buffer is used after its release")
        return self._bytes


class Buffer(NamedTuple):
    memory: Memory | None  # None is a value that nothing will look at
    start: int  # in bytes
    dtype: DType
    whole: bool = False  # it stands for the owner itself, not for a view of it

    @staticmethod
    def of(owner: Elements, *, counted: bool = False) -> Buffer:
        memory = Memory(owner, counted=counted)
        return Buffer(memory, owner.ctypes.data - memory.address, owner.dtype, whole=True)

    @property
    def address(self) -> int:
        return self._bytes().ctypes.data + self.start

    def _bytes(self) -> Elements:
        if self.memory is None:
            raise InvalidAccess("a buffer is used on a path that gave it no value")
        return self.memory.bytes

    def moved(self, offset: int, dtype: DType, same_array: bool = False) -> Buffer:
        return Buffer(self.memory, self.start + offset * dtype.itemsize, dtype, self.whole and same_array)

    def view(self, offset: int = 0, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> Elements:
        """The offset and the strides count elements."""
        size = self.dtype.itemsize
        steps = byte_steps(strides, size)
        if 0 in shape:  # an empty view may point anywhere
            return np.ndarray(shape, self.dtype, np.empty(1, self.dtype), 0, steps)
        memory, first = self._bytes(), self.start + offset * size
        reaches = [(extent - 1) * step for extent, step in zip(shape, steps)]
        low, high = (first + sum(extreme(reach, 0) for reach in reaches) for extreme in (min, max))
        if min(shape, default=0) < 0 or low < 0 or high + size > len(memory):
            raise InvalidAccess(f"a view of shape {tuple(shape)} at offset {offset} leaves its buffer")
        return np.ndarray(shape, self.dtype, memory, first, steps)

    def table(self, offsets: Any) -> tuple[Elements, Any]:
        """A flat array that covers the offsets, and their places in it."""
        if not np.size(offsets):
            return np.empty(0, self.dtype), offsets
        low, high = int(np.min(offsets)), int(np.max(offsets))
        return self.view(low, [high - low + 1], [1]), offsets - low

    def count_reference(self, change: int) -> None:
        if self.memory is not None and self.memory.counted:
            self._bytes()
            self.memory.references += change


def allocate(dtype: DType, shape: Sequence[int], order: Sequence[int], counted: bool = True) -> Buffer:
    """`order` lists the axes, outermost first."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(order):
        strides[axis], stride = stride, stride * shape[axis]
    try:
        owner = np.ndarray(shape, dtype, strides=strides)
    except (ValueError, OverflowError):  # too large even to describe
        raise MemoryError from None
    if dtype.kind in "fc":
        owner[...] = np.nan  # reading an element that was never written then shows
    return Buffer.of(owner, counted=counted)


def absent(dtype: DType) -> Buffer:
    return Buffer(None, 0, dtype)
