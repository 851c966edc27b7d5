"""The memory of a host program that Python runs. A buffer lasts as long as something refers to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Elements: TypeAlias = np.ndarray[Any, Any]


def byte_steps(strides: Sequence[int], itemsize: int) -> list[int]:
    """Slices of slices can give an axis of one element any stride. It wraps, as it does in NumPy."""
    return [(stride * itemsize + 2**63) % 2**64 - 2**63 for stride in strides]


class Buffer:
    __slots__ = ("memory", "start")

    def __init__(self, memory: Elements, start: int = 0) -> None:
        """`memory` is flat. `start`, like every offset and stride here, counts elements."""
        self.memory, self.start = memory, start

    @staticmethod
    def of(array: Any, dtype: np.dtype[Any]) -> Buffer:
        """Copies only an array that is not C-contiguous, aligned and of this dtype."""
        array = np.asarray(array, dtype, "C")
        return Buffer((array if array.flags.aligned else array.copy()).reshape(-1).view(dtype))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.memory.dtype
        return dtype

    def moved(self, offset: int, dtype: np.dtype[Any], same_array: bool = False) -> Buffer:
        if dtype == self.memory.dtype:
            return Buffer(self.memory, self.start + offset)
        start, spare = divmod(self.start * self.memory.itemsize, dtype.itemsize)
        data = self.memory.view(np.uint8)[spare:]
        return Buffer(data[: len(data) - len(data) % dtype.itemsize].view(dtype), start + offset)

    def view(self, offset: int = 0, shape: Sequence[int] = (), strides: Sequence[int] = ()) -> Elements:
        memory = self.memory
        if 0 in shape:  # an empty view may point anywhere
            return np.empty(shape, memory.dtype)
        size = memory.itemsize
        return np.ndarray(
            shape, memory.dtype, memory, (self.start + offset) * size, [*map(size.__mul__, strides)]
        )

    def table(self, offsets: Any) -> tuple[Elements, Any]:
        """A flat array that covers the offsets, and their places in it."""
        return self.memory, offsets + self.start if self.start else offsets


def allocate(dtype: np.dtype[Any], shape: Sequence[int], *_: object) -> Buffer:
    try:
        return Buffer(np.empty(math.prod(shape), dtype))
    except (MemoryError, ValueError, OverflowError):  # the last two: too large even to describe
        raise MemoryError(f"{'x'.join(map(str, shape))} cells of {dtype}") from None


def absent(dtype: np.dtype[Any]) -> Buffer:
    """A value that nothing will look at."""
    return Buffer(np.empty(0, dtype))


def received(results: Any, kinds: Sequence[Any]) -> list[Any]:
    """The values of a `host.call`, given what its routine returned.

    Each of `kinds` is a dtype for a buffer, or else what converts a scalar, or None for an object.
    """
    values: list[Any] = []
    for result in results if isinstance(results, tuple) else (results,):
        kind = kinds[len(values)]
        if isinstance(kind, np.dtype):
            values += [Buffer.of(result, kind), *result.shape]
        else:
            values.append(result if kind is None else kind(result))
    return values
