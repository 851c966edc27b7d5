"""Convolution and pooling."""

import math
from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted, widened
from fusile.frontends.onnx.operators.normalising import per_channel
from fusile.frontends.onnx.operators.reductions import lowest
from fusile.frontends.onnx.operators.shapes import on_axis
from fusile.frontends.onnx.primitives import Steps, convolved, decided, fixed, pooled, reshaped
from fusile.frontends.onnx.table import Tensor, operator


def _given(values: Any, default: int, count: int) -> Any:
    if values is not None and len(values) != count:
        raise ValueError("an attribute's length does not suit the rank of the input")
    return (default,) * count if values is None else values


def _halves(total: Any, auto_pad: str) -> tuple[Any, Any]:
    return (total // 2, total - total // 2) if auto_pad == "SAME_UPPER" else (total - total // 2, total // 2)


def steps_of(x: Tensor, window: Any, auto_pad: str, pads: Any, strides: Any, dilations: Any) -> Steps:
    rank = len(window)
    if x.ndim != rank + 2:
        raise ValueError("the input must have two more axes than the window")
    strides, dilations, pads = _given(strides, 1, rank), _given(dilations, 1, rank), _given(pads, 0, 2 * rank)
    if min(strides) < 1 or min(dilations) < 1 or min(pads) < 0 or min(window) < 1:
        raise ValueError("a stride, a dilation, a window or a padding is too small")
    if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
        totals = [
            max((size - 1) * dilation + 1 - stride + fixed(-extent % stride), 0)
            for extent, size, stride, dilation in zip(x.shape[2:], window, strides, dilations)
        ]
        sides = [_halves(total, auto_pad) for total in totals]
    else:
        sides = [(0, 0) if auto_pad == "VALID" else (pads[n], pads[n + rank]) for n in range(rank)]
    return tuple([(strides[n], dilations[n], *sides[n]) for n in range(rank)])


def window_of(filters: Tensor) -> tuple[int, ...]:
    return tuple([fixed(each) for each in filters.shape[2:]])


@operator("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    steps = steps_of(x, window_of(w), auto_pad, pads, strides, dilations)
    result = convolved(widened(x), widened(w), group, steps, 0)
    return converted(result if bias is None else result + per_channel(bias, x.ndim), x.dtype)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    """A transposed convolution, as one plain convolution whose channels are then interleaved.

    The outputs whose positions leave one remainder by the strides, a *phase*, have filters of their own.
    """
    window, rank = window_of(w), w.ndim - 2
    strides, dilations, pads = _given(strides, 1, rank), _given(dilations, 1, rank), _given(pads, 0, 2 * rank)
    extra = _given(output_padding, 0, rank)
    spans = tuple([(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)])
    taps = tuple([(span + stride - 1) // stride for span, stride in zip(spans, strides)])
    sides: tuple[Any, ...] = ()
    for n in tuple(range(rank)):
        whole = (x.shape[n + 2] - 1) * strides[n] + spans[n] + extra[n]
        cut = (0, 0) if auto_pad == "VALID" else (pads[n], pads[n + rank])
        if output_shape is not None or auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            wanted = x.shape[n + 2] * strides[n] if output_shape is None else output_shape[n - rank]
            surplus = fixed(whole - wanted)
            cut = _halves(surplus, auto_pad) if surplus > 0 else (0, surplus)
        sides = (*sides, (cut[0], whole - cut[1], max(extra[n] - cut[1], 0)))
    steps = tuple(
        [
            (1, 1, tap - 1, tap - 1 + (side[2] + stride - 1) // stride)
            for tap, side, stride in zip(taps, sides, strides)
        ]
    )
    phases = convolved(widened(x), _phase_filters(w, group, spans, taps, strides, dilations), group, steps, 0)
    images, filters, stops = x.shape[0], w.shape[1] * group, phases.shape[2:]
    phases = reshaped(phases, (images, group, *strides, w.shape[1], *stops))
    phases = phases.transpose(0, 1, rank + 2, *[each for n in range(rank) for each in (rank + 3 + n, 2 + n)])
    result = reshaped(phases, (images, filters, *[stop * stride for stop, stride in zip(stops, strides)]))
    result = result[(..., *[slice(side[0], side[1]) for side in sides])]
    return converted(result if bias is None else result + per_channel(bias, x.ndim), x.dtype)


def _phase_filters(w: Tensor, group: int, spans: Any, taps: Any, strides: Any, dilations: Any) -> Tensor:
    """[c, f, window...] -> [group * strides... * f, c / group, taps...]"""
    channels, filters, rank = w.shape[0] // group, w.shape[1], len(spans)
    spread: Tensor = widened(w)
    if spans != tuple([tap * stride for tap, stride in zip(taps, strides)]) or max(dilations) > 1:
        spread = np.zeros((*w.shape[:2], *[tap * stride for tap, stride in zip(taps, strides)]), spread.dtype)
        places: Any = (..., *[slice(0, span, dilation) for span, dilation in zip(spans, dilations)])
        spread[places] = w
    parts = np.reshape(
        spread, (group, channels, filters, *[each for pair in zip(taps, strides) for each in pair])
    )
    parts = parts.transpose(0, *[4 + 2 * n for n in range(rank)], 2, 1, *[3 + 2 * n for n in range(rank)])
    parts = np.flip(parts, tuple(range(-rank, 0)))
    return np.reshape(parts, (group * math.prod(strides) * filters, channels, *taps))


def _rounded_up(x: Tensor, window: Any, steps: Steps) -> Steps:
    """The steps for `ceil_mode`: padded for a last window that overhangs, unless it starts in the padding."""
    longer: Steps = ()
    for extent, size, (stride, dilation, before, after) in zip(x.shape[2:], window, steps):
        slack = extent + before + after - (size - 1) * dilation - 1
        more = fixed(-slack % stride)
        longer = (
            *longer,
            (stride, dilation, before, after + (more if decided(slack + more < extent + before) else 0)),
        )
    return longer


@operator("MaxPool", applies=lambda node: node["outputs"] == 1)
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
) -> Tensor:
    steps = steps_of(x, kernel_shape, auto_pad, pads, strides, dilations)
    return pooled(
        x, kernel_shape, _rounded_up(x, kernel_shape, steps) if ceil_mode else steps, lowest(x.dtype), True
    )


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    steps = steps_of(x, kernel_shape, auto_pad, pads, strides, dilations)
    longer = _rounded_up(x, kernel_shape, steps) if ceil_mode else steps
    sums = pooled(widened(x), kernel_shape, longer, 0, False)
    counts: Any = 1
    for n, (stride, dilation, before, after) in enumerate(steps):
        # Where `ceil_mode` overhangs the padding, frameworks do not count that. With a dilation, ONNX does.
        if (count_include_pad and dilation > 1) or (
            longer[n][3] == after and (count_include_pad or before + after == 0)
        ):
            counts = counts * kernel_shape[n]
        else:
            places = np.arange(sums.shape[n + 2])[:, None] * stride + np.arange(kernel_shape[n]) * dilation
            first, end = before, before + x.shape[n + 2]
            inside = places < end + after if count_include_pad else (places >= first) & (places < end)
            counts = counts * on_axis(np.sum(inside.astype(sums.dtype), 1), n + 2, x.ndim)
    return converted(sums / counts, x.dtype)


@operator("LpPool", since=2)
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    p: int = 2,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    steps = steps_of(x, kernel_shape, auto_pad, pads, strides, dilations)
    steps = _rounded_up(x, kernel_shape, steps) if ceil_mode else steps
    return converted(pooled(np.abs(widened(x)) ** p, kernel_shape, steps, 0, False) ** (1 / p), x.dtype)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return np.mean(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return np.max(x, tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool", since=2)
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return converted(
        np.sum(np.abs(widened(x)) ** p, tuple(range(2, x.ndim)), keepdims=True) ** (1 / p), x.dtype
    )
