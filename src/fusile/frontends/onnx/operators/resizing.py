"""`Resize`, one axis after another."""

import math
from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted, widened
from fusile.frontends.onnx.operators.shapes import along, axis_of, on_axis
from fusile.frontends.onnx.primitives import decided
from fusile.frontends.onnx.table import Numbers, Tensor, operator

_COORDINATES = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"


def _sources(extent: Any, length: Any, scale: Any, exact: Any, mode: str, dtype: Any) -> Tensor:
    """Where each of `length` results lies in the input. `exact` is the length before it was rounded."""
    places, scale = np.arange(length).astype(dtype), dtype(scale)
    if mode == "asymmetric":
        return places / scale
    if mode == "align_corners":
        return places * (extent - 1) / max(length - 1, 1)
    if mode == "pytorch_half_pixel" and decided(length == 1):
        return places * 0
    shift = extent / 2 * (1 - length / exact) if mode == "half_pixel_symmetric" else 0.0
    return shift + (places + 0.5) / scale - 0.5


def _picked(x: Tensor, axis: int, places: Tensor) -> Tensor:
    inside = np.minimum(np.maximum(places.astype(np.int64), 0), x.shape[axis] - 1)
    return x[along(axis, inside)]


def _nearest(sources: Tensor, mode: str) -> Tensor:
    if mode == "round_prefer_floor":
        return np.ceil(sources - 0.5)
    return np.ceil(sources) if mode == "ceil" else np.floor(sources if mode == "floor" else sources + 0.5)


def _cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return np.where(distance <= 1, near, ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a)


def _interpolated(x: Tensor, axis: int, sources: Tensor, cubic: Any, exclude_outside: int) -> Tensor:
    places = [np.floor(sources) + step for step in ((0, 1) if cubic is None else (-1, 0, 1, 2))]
    distances = [np.abs(sources - each) for each in places]
    weights = [1 - each if cubic is None else _cubic_weight(each, cubic) for each in distances]
    if exclude_outside:
        weights = [weight * ((at >= 0) & (at < x.shape[axis])) for weight, at in zip(weights, places)]
        weights = [weight / sum(weights) for weight in weights]
    spread = [on_axis(weight.astype(x.dtype), axis, x.ndim) for weight in weights]
    return sum([_picked(x, axis, at) * weight for weight, at in zip(spread, places)])


def _is_plain(node: dict[str, Any]) -> bool:
    return (
        not node.get("antialias") and node.get("coordinate_transformation_mode", "half_pixel") in _COORDINATES
    )


@operator("Resize", since=11, applies=_is_plain)
def resize(
    x: Tensor,
    roi: Tensor = None,
    scales: Numbers = (),
    sizes: Numbers = (),
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    chosen = [axis_of(x, each) for each in (range(x.ndim) if axes is None else axes)]
    extents = [x.shape[axis] for axis in chosen]
    if len(chosen) != (len(sizes) or len(scales)):
        raise ValueError("`scales` or `sizes` must have one element for each axis")
    if len(sizes):
        scales = [size / extent for size, extent in zip(sizes, extents)]
        if keep_aspect_ratio_policy != "stretch":
            scales = [min(scales) if keep_aspect_ratio_policy == "not_larger" else max(scales)] * len(chosen)
            sizes = [math.floor(scales[0] * extent + 0.5) for extent in extents]
    result = x if mode == "nearest" else widened(x) if x.dtype.kind == "f" else x.astype(np.float64)
    for place, axis in enumerate(chosen):
        extent, scale = extents[place], scales[place]
        if not decided(scale == 1):
            exact = sizes[place] if len(sizes) else scale * extent
            length = sizes[place] if len(sizes) else math.floor(np.float32(exact))
            # A scale is a float32, so only in that type is 4 / 0.8 the whole number that it stands for.
            dtype = np.float32 if mode == "nearest" else np.float64
            sources = _sources(extent, length, scale, exact, coordinate_transformation_mode, dtype)
            if mode == "nearest":
                result = _picked(result, axis, _nearest(sources, nearest_mode))
            else:
                cubic = cubic_coeff_a if mode == "cubic" else None
                result = _interpolated(result, axis, sources, cubic, exclude_outside)
    if x.dtype.kind != "f" and mode != "nearest":
        result = np.clip(np.rint(result), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return converted(result, x.dtype)


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(x: Tensor, scales: Numbers, *, mode: str = "nearest") -> Tensor:
    return resize(
        x, None, scales, coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode="floor"
    )
