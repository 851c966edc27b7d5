"""Operators that combine the elements along some axes."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted, widened
from fusile.frontends.onnx.operators.shapes import along, axis_of, flatten, on_axis
from fusile.frontends.onnx.table import Axes, Axis, Number, Tensor, operator


def lowest(dtype: Any) -> Any:
    return -np.inf if dtype.kind == "f" else False if dtype.kind == "b" else np.iinfo(dtype).min


def _highest(dtype: Any) -> Any:
    return np.inf if dtype.kind == "f" else True if dtype.kind == "b" else np.iinfo(dtype).max


def _chosen(axes: Axes, noop_with_empty_axes: int) -> Any:
    return axes if len(axes) else () if noop_with_empty_axes else None


@operator("ReduceSum")
def reduce_sum(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return np.sum(x, _chosen(axes, noop_with_empty_axes), x.dtype, keepdims=bool(keepdims))


@operator("ReduceProd")
def reduce_prod(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return np.prod(x, _chosen(axes, noop_with_empty_axes), x.dtype, keepdims=bool(keepdims))


@operator("ReduceMean")
def reduce_mean(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return converted(np.mean(x, _chosen(axes, noop_with_empty_axes), keepdims=bool(keepdims)), x.dtype)


@operator("ReduceMax")
def reduce_max(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return np.max(x, _chosen(axes, noop_with_empty_axes), keepdims=bool(keepdims), initial=lowest(x.dtype))


@operator("ReduceMin")
def reduce_min(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return np.min(x, _chosen(axes, noop_with_empty_axes), keepdims=bool(keepdims), initial=_highest(x.dtype))


@operator("ReduceL1")
def reduce_l1(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    return reduce_sum(np.abs(x), axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)


@operator("ReduceL2")
def reduce_l2(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    total = reduce_sum(
        np.square(widened(x)), axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes
    )
    return converted(np.sqrt(total), x.dtype)


@operator("ReduceSumSquare")
def reduce_sum_square(
    x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    return reduce_sum(x * x, axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)


@operator("ReduceLogSum")
def reduce_log_sum(x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    total = reduce_sum(widened(x), axes, keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
    return converted(np.log(total), x.dtype)


def _log_of_powers(shifted: Tensor, axes: Any) -> Tensor:
    """`log(sum(exp(shifted)))`. Terms equal to 1 are summed apart, so that small ones survive rounding."""
    ones = np.sum((shifted == 0).astype(shifted.dtype), axes, keepdims=True)
    return np.log1p(np.sum(np.where(shifted == 0, 0, np.exp(shifted)), axes, keepdims=True) + (ones - 1))


@operator("ReduceLogSumExp")
def reduce_log_sum_exp(
    x: Tensor, axes: Axes = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    wide, chosen = (
        widened(x) if x.dtype.kind == "f" else x.astype(np.float64),
        _chosen(axes, noop_with_empty_axes),
    )
    peak = np.max(wide, chosen, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = _log_of_powers(wide - peak, chosen) + peak
    return converted(result if keepdims else np.squeeze(result, chosen), x.dtype)


def _position(find: Any, x: Tensor, axis: int, keepdims: int, last: int) -> Tensor:
    if last:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return find(x, axis, keepdims=bool(keepdims))


@operator("ArgMax")
def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(np.argmax, x, axis, keepdims, select_last_index)


@operator("ArgMin")
def arg_min(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return _position(np.argmin, x, axis, keepdims, select_last_index)


def _running(scan: Any, start: int, x: Tensor, axis: int, exclusive: int, reverse: int) -> Tensor:
    axis = axis_of(x, axis)
    result = scan(np.flip(x, axis) if reverse else x, axis, x.dtype)
    if exclusive:
        inclusive, result = result, np.full(x.shape, start, x.dtype)
        result[along(axis, slice(1, None))] = inclusive[along(axis, slice(None, -1))]
    return np.flip(result, axis) if reverse else result


@operator("CumSum")
def cum_sum(x: Tensor, axis: Axis, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(np.cumsum, 0, x, axis, exclusive, reverse)


@operator("CumProd")
def cum_prod(x: Tensor, axis: Axis, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return _running(np.cumprod, 1, x, axis, exclusive, reverse)


@operator("TopK")
def top_k(x: Tensor, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    axis = axis_of(x, axis)
    if k < 0 or k > x.shape[axis]:
        raise ValueError("k is negative, or larger than the axis")
    if largest:  # of equal elements, the first comes first
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    chosen = order[along(axis, slice(k))]
    return np.take_along_axis(x, chosen, axis), chosen


@operator("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    powers = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
    total = np.sum(powers, axis, keepdims=True)
    return powers / total if x.dtype == np.float16 else powers * (1 / total)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    wide = widened(x)
    shifted = wide - np.max(wide, axis, keepdims=True, initial=-np.inf)
    return converted(shifted - _log_of_powers(shifted, axis), x.dtype)


@operator("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    axis = axis_of(x, axis)
    places = on_axis(np.arange(x.shape[axis]), axis, x.ndim)
    return (places == np.argmax(x, axis, keepdims=True)).astype(x.dtype)


def _over_trailing_axes(normalise: Any, x: Tensor, axis: int) -> Tensor:
    """Before opset 13, `axis` was where the tensor is cut into a matrix."""
    if axis_of(x, axis) == x.ndim - 1:
        return normalise(x)
    return np.reshape(normalise(flatten(x, axis=axis)), x.shape)


@operator("Softmax")
def flat_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return _over_trailing_axes(softmax, x, axis)


@operator("LogSoftmax")
def flat_log_softmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return _over_trailing_axes(log_softmax, x, axis)


@operator("Hardmax")
def flat_hardmax(x: Tensor, *, axis: int = 1) -> Tensor:
    return _over_trailing_axes(hardmax, x, axis)
