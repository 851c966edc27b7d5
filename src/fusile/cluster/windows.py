"""Views and scalars of a running program, in which every extent and stride is a number."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.runtime.buffers import Buffer

Cells: TypeAlias = np.ndarray[Any, Any]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Places(NamedTuple):
    """A window as indices: the first element's, and for each axis that moves, a dimension and a step."""

    origin: tuple[int, ...]
    steps: tuple[tuple[int, int] | None, ...]


@dataclass(frozen=True)
class Window:
    of: Any  # a memory, a value, or in a task the number of one
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    is_table: bool = False  # any element may be addressed, from `offset` on
    cut: int | None = None  # the axis of which each task takes its own part
    skew: int = 0  # bytes, where `dtype` is not the array's own and starts within one of its elements

    @staticmethod
    def dense(of: Any, shape: tuple[int, ...]) -> Window:
        return Window(of, 0, shape, dense_strides(shape), of.dtype)

    @property
    def moving(self) -> list[int]:
        """The axes that are not broadcast, outermost first."""
        axes = (axis for axis, extent in enumerate(self.shape) if extent != 1 and self.strides[axis])
        return sorted(axes, key=lambda axis: -abs(self.strides[axis]))

    @property
    def size(self) -> int:
        return math.prod(self.shape[axis] for axis in self.moving)

    @property
    def reach(self) -> tuple[int, int]:
        spans = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides)]
        return self.offset + sum(min(0, s) for s in spans), self.offset + sum(max(0, s) for s in spans)

    @property
    def is_dense(self) -> bool:
        return self.strides_along(self.moving) == dense_strides(self.shape_along(self.moving))

    def shape_along(self, axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in axes)

    def strides_along(self, axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(self.strides[axis] for axis in axes)

    def along(self, axes: Sequence[int]) -> Window:
        return replace(self, shape=self.shape_along(axes), strides=self.strides_along(axes))

    def without(self, axes: Collection[int]) -> Window:
        return self.along([axis for axis in range(len(self.shape)) if axis not in axes])

    def packed(self, of: Any) -> Window:
        """The same elements, in an array that has just those and the moving axes."""
        strides = dict(zip(self.moving, dense_strides(self.shape_along(self.moving))))
        return replace(
            self, of=of, offset=0, skew=0, strides=tuple(strides.get(n, 0) for n in range(len(self.shape)))
        )

    def places(self, shape: Sequence[int]) -> Places | None:
        """None if an axis runs across the dimensions of an array of this shape."""
        sizes = dense_strides(shape)
        if 0 in shape or not 0 <= self.offset < math.prod(shape):
            return None
        origin = tuple(self.offset // size % extent for size, extent in zip(sizes, shape))
        low, high, steps = list(origin), list(origin), list[tuple[int, int] | None]([None] * len(self.shape))
        for axis in self.moving:
            stride = self.strides[axis]
            dimension = next(
                (n for n, size in enumerate(sizes) if shape[n] > 1 and size <= abs(stride)), None
            )
            if dimension is None or stride % sizes[dimension]:
                return None
            steps[axis] = dimension, (step := stride // sizes[dimension])
            (high if step > 0 else low)[dimension] += step * (self.shape[axis] - 1)
        inside = all(first >= 0 and last < extent for first, last, extent in zip(low, high, shape))
        return Places(origin, tuple(steps)) if inside else None

    def over(self, cells: Cells) -> Any:
        """As the statements of `targets.reference` take it."""
        start = Buffer(cells.view(np.uint8), self.skew) if self.skew else Buffer(cells)
        buffer = start.moved(self.offset, self.dtype)
        return buffer if self.is_table else buffer.view(0, self.shape, self.strides)


@dataclass(frozen=True)
class Ramp:
    """An integer that is linear in a statement's axes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    cut: int | None = None


@dataclass(frozen=True)
class Number:
    """A scalar that may be another next time. A constant is a bare NumPy scalar."""

    value: np.generic


def mapped(form: Any, change: Callable[[Any], Any], kinds: Any = Window) -> Any:
    if isinstance(form, tuple):
        return tuple(mapped(part, change, kinds) for part in form)
    return change(form) if isinstance(form, kinds) else form


def windows_in(form: Any) -> list[Window]:
    if isinstance(form, tuple):
        return [window for part in form for window in windows_in(part)]
    return [form] if isinstance(form, Window) else []
