"""Operators that make, cut, join and rearrange tensors."""

import math
from typing import Any

import numpy as np

from fusile.frontends.onnx.primitives import decided, fixed, reshaped
from fusile.frontends.onnx.table import Axes, ElementType, Number, Numbers, Tensor, operator

_BEYOND_ANY_EXTENT = 2**48


def axis_of(x: Tensor, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError("the axis is out of range")
    return axis % x.ndim  # type: ignore[no-any-return]


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + (key,)


def on_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A view of the vector that broadcasts along this axis of a tensor of this rank."""
    return vector[(slice(None),) + (None,) * (rank - 1 - axis)]


def declared(x: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    """Makes the extents that the model declares for an input into constants of the compiled code."""
    for extent, given in zip(x.shape, shape):
        if given is not None:
            fixed(extent)
    return x


def output(x: Tensor) -> Tensor:
    """A C-ordered copy, so that what the caller gets shares no memory with an input or a weight."""
    return np.array(x, order="C")


def numbers(x: Tensor) -> Numbers:
    flat = np.ravel(x)
    return tuple([flat[place].item() for place in range(fixed(flat.shape[0]))])


def axes_from(given: Numbers) -> Axes:
    return tuple([fixed(each) for each in given])


def only(given: Numbers) -> Number:
    if len(given) != 1:
        raise ValueError("an input must have exactly one element")
    return given[0]


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def size_of(x: Tensor) -> Tensor:
    return np.int64(x.size)


@operator("Reshape")
def reshape(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    if not allowzero:
        shape = [x.shape[n] if n < x.ndim and decided(each == 0) else each for n, each in enumerate(shape)]
    return reshaped(x, tuple(shape))


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return reshaped(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Axes = None) -> Tensor:
    return np.squeeze(x, axes if axes is None or len(axes) else None)


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Axes) -> Tensor:
    return np.expand_dims(x, axes)


@operator("Transpose")
def transpose(x: Tensor, *, perm: Any = None) -> Tensor:
    return np.transpose(x, perm)


@operator("Expand")
def expand(x: Tensor, shape: Numbers) -> Tensor:
    rank = max(x.ndim, len(shape))
    own, wanted = (1,) * (rank - x.ndim) + x.shape, (1,) * (rank - len(shape)) + shape
    return np.broadcast_to(x, tuple([old if decided(new == 1) else new for old, new in zip(own, wanted)]))


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Numbers) -> Tensor:
    if len(repeats) != x.ndim:
        raise ValueError("`repeats` must have one element for each axis")
    return np.tile(x, repeats)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return np.concatenate(parts, axis)


@operator("Split", since=2)
def split_up(x: Tensor, split: Numbers = None, *, axis: int = 0, num_outputs: int = 0, outputs: int) -> Any:
    axis = axis_of(x, axis)
    extent = x.shape[axis]
    if split is None:
        size = (extent + outputs - 1) // outputs
        split = (size,) * (outputs - 1) + (extent - size * (outputs - 1),)
    if len(split) != outputs or decided(sum(split) != extent) or decided(min(split) < 0):
        raise ValueError("the sizes of the parts do not add up to the axis")
    parts = tuple([x[along(axis, slice(sum(split[:n]), sum(split[: n + 1])))] for n in range(outputs)])
    return parts if outputs > 1 else parts[0]


def _bound(position: Any) -> Any:
    """A slice's bound, clamped to a safe range. Exporters write "to the end" as the largest integer."""
    if decided(position > _BEYOND_ANY_EXTENT):
        return _BEYOND_ANY_EXTENT
    return -_BEYOND_ANY_EXTENT if decided(position < -_BEYOND_ANY_EXTENT) else position


@operator("Slice")
def sliced(x: Tensor, starts: Numbers, ends: Numbers, axes: Axes = None, steps: Axes = None) -> Tensor:
    for place, (first, end) in enumerate(zip(starts, ends)):
        axis, step = axis_of(x, place if axes is None else axes[place]), 1 if steps is None else steps[place]
        start = _bound(first)
        if step < 0 and decided(start < -x.shape[axis]):  # Python would give nothing
            start = 0
        x = x[along(axis, slice(start, _bound(end), step))]
    return x


def _continued(x: Tensor, axis: int, before: Any, after: Any, mode: str) -> Tensor:
    """Pads one axis in the mode "edge", "wrap" or "reflect"."""
    extent = x.shape[axis]
    places = np.arange(-before, extent + after)
    if mode == "edge":
        places = np.minimum(np.maximum(places, 0), extent - 1)
    elif mode == "wrap":
        places = places % extent
    else:
        period = max(2 * extent - 2, 1)
        places = np.minimum(places % period, -places % period)
    return x[along(axis, places)]


@operator(
    "Pad", since=2, applies=lambda node: node.get("mode", "edge") in ("constant", "edge", "reflect", "wrap")
)
def pad(
    x: Tensor, pads: Numbers, value: Tensor = None, axes: Axes = None, *, mode: str = "constant"
) -> Tensor:
    chosen = tuple([axis_of(x, each) for each in (range(x.ndim) if axes is None else axes)])
    if len(pads) != 2 * len(chosen):
        raise ValueError("`pads` must have two elements for each axis")
    widths: tuple[Any, ...] = ((0, 0),) * x.ndim
    for place, axis in enumerate(chosen):
        before, after = pads[place], pads[place + len(chosen)]
        if mode == "constant" and decided(min(before, after) < 0):  # crops, even the other side's padding
            size = x.shape[axis] + before + after
            x = x[along(axis, slice(max(-before, 0), max(size - before, 0)))]
            before = min(max(before, 0), size)
            after = size - before - x.shape[axis]
        elif mode != "constant" and decided((before != 0) | (after != 0)):
            x = x[along(axis, slice(max(-before, 0), x.shape[axis] + min(after, 0)))]
            x = _continued(x, axis, max(before, 0), max(after, 0), mode)
        widths = (*widths[:axis], (before, after), *widths[axis + 1 :])
    if mode != "constant":
        return x
    shape = tuple([extent + before + after for extent, (before, after) in zip(x.shape, widths)])
    result = np.full_like(x, 0 if value is None else np.ravel(value)[0], shape=shape)
    result[tuple([slice(before, before + extent) for extent, (before, _) in zip(x.shape, widths)])] = x
    return result


@operator("ConstantOfShape")
def constant_of_shape(shape: Numbers, *, value: Tensor = None) -> Tensor:
    return np.zeros(shape, np.float32) if value is None else np.full(shape, value, value.dtype)


@operator("Range")
def arange(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: ElementType = np.float32) -> Tensor:
    first, end, step = _item(start), _item(limit), _item(delta)
    if start.dtype.kind != "f":
        return np.arange(first, end, step).astype(start.dtype)
    return (first + np.arange(max(math.ceil((end - first) / step), 0)) * step).astype(start.dtype)


def _item(x: Tensor) -> Any:
    return only(numbers(x)) if x.ndim else x.item()


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: ElementType = None, k: int = 0) -> Tensor:
    return np.eye(x.shape[0], x.shape[1], k, x.dtype if dtype is None else dtype)


@operator("Trilu")
def trilu(x: Tensor, k: Number = 0, *, upper: int = 1) -> Tensor:
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return np.where(above >= k if upper else above <= k, x, x.dtype.type(0))


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    images, channels, height, width = x.shape
    depth = channels // blocksize**2
    if mode == "DCR":
        blocks = reshaped(x, (images, blocksize, blocksize, depth, height, width)).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = reshaped(x, (images, depth, blocksize, blocksize, height, width)).transpose(0, 1, 4, 2, 5, 3)
    return reshaped(blocks, (images, depth, height * blocksize, width * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    images, channels, height, width = x.shape[0], x.shape[1], x.shape[2] // blocksize, x.shape[3] // blocksize
    blocks = reshaped(x, (images, channels, height, blocksize, width, blocksize))
    blocks = blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return reshaped(blocks, (images, channels * blocksize**2, height, width))
