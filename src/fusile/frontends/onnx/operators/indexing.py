"""Operators that read or write elements by index."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.shapes import along, axis_of, on_axis
from fusile.frontends.onnx.primitives import fixed
from fusile.frontends.onnx.table import Number, Tensor, operator


def _places(extent: Any, axis: int, rank: int) -> Tensor:
    return on_axis(np.arange(extent), axis, rank)


def _element_key(x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, ...]:
    if indices.ndim != x.ndim:
        raise ValueError("the indices must have the rank of the data")
    axis = axis_of(x, axis)
    return tuple([indices if n == axis else _places(indices.shape[n], n, x.ndim) for n in range(x.ndim)])


def _tuple_key(indices: Tensor) -> tuple[Tensor, ...]:
    return tuple([indices[..., place] for place in range(fixed(indices.shape[-1]))])


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[along(axis_of(x, axis), indices)]


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x[_element_key(x, indices, axis)]


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batch = tuple([_places(indices.shape[n], n, indices.ndim - 1) for n in range(batch_dims)])
    return x[batch + _tuple_key(indices)]


def _is_plain(node: dict[str, Any]) -> bool:
    return node.get("reduction", "none") in ("none", "add", "mul", "max", "min")


def _scattered(x: Tensor, key: tuple[Tensor, ...], updates: Tensor, reduction: str) -> Tensor:
    result = np.array(x)
    if reduction == "none":
        result[key] = updates
    elif reduction in ("add", "mul"):
        (np.add if reduction == "add" else np.multiply).at(result, key, updates)
    else:
        (np.maximum if reduction == "max" else np.minimum).at(result, key, updates)
    return result


@operator("Scatter")
@operator("ScatterElements", applies=_is_plain)
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(x, _element_key(x, indices, axis), updates, reduction)


@operator("ScatterND", applies=_is_plain)
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(x, _tuple_key(indices), updates, reduction)


@operator("OneHot")
def one_hot(indices: Tensor, depth: Number, values: Tensor, *, axis: int = -1) -> Tensor:
    classes, spread = int(depth), np.expand_dims(indices.astype(np.int64), axis)
    places = _places(classes, axis_of(spread, axis), spread.ndim)
    return np.where(np.where(spread < 0, spread + classes, spread) == places, values[1], values[0])


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return np.stack(np.nonzero(x)) if x.ndim else np.zeros((0, int(x != 0)), np.int64)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = np.flatnonzero(condition)
    return np.ravel(x)[chosen] if axis is None else gather(x, chosen, axis=axis)


@operator("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    times, members = _places(x.shape[time_axis], time_axis, 2), _places(x.shape[batch_axis], batch_axis, 2)
    sources = np.where(times < lengths[members], lengths[members] - 1 - times, times)
    return x[members, sources] if time_axis else x[sources, members]
