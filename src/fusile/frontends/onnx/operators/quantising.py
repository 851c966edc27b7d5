"""8-bit and 16-bit quantisation."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted, widened
from fusile.frontends.onnx.operators.normalising import per_channel
from fusile.frontends.onnx.operators.shapes import axis_of, on_axis
from fusile.frontends.onnx.operators.windows import steps_of, window_of
from fusile.frontends.onnx.primitives import convolved, decided
from fusile.frontends.onnx.table import ElementType, Tensor, ZeroPoint, operator, passing_on


def _is_single(parameter: Tensor) -> Any:
    return parameter.ndim == 0 or decided(parameter.size == 1)


def _single(parameter: Tensor) -> Tensor:
    return parameter[(0,) * parameter.ndim] if parameter.ndim else parameter


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for the whole tensor, for each position along an axis, or for each block."""
    if _is_single(parameter):
        return _single(parameter)
    axis = axis_of(x, axis)
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    return on_axis(parameter, axis, x.ndim)


def _rounded(levels: Tensor, zero_point: Tensor, dtype: Any) -> Tensor:
    shifted = np.rint(levels) if zero_point is None else np.rint(levels) + zero_point.astype(levels.dtype)
    limits = np.iinfo(dtype)
    inside = np.where(shifted > limits.min, shifted, limits.min)
    return np.where(inside < limits.max, inside, limits.max).astype(np.int32).astype(dtype)


@operator("QuantizeLinear", applies=lambda node: not node.get("precision"))
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: ElementType = np.uint8,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor:
    levels = widened(x / _spread(scale, x, axis, block_size))
    if zero_point is None:
        return _rounded(levels, None, output_dtype)
    return _rounded(levels, _spread(zero_point, x, axis, block_size), zero_point.dtype)


@operator("DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: ZeroPoint = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: ElementType = None,
) -> Tensor:
    levels = x.astype(np.float32)
    if zero_point is not None:
        levels = levels - _spread(zero_point, x, axis, block_size).astype(np.float32)
    return converted(
        levels * _spread(scale, x, axis, block_size), scale.dtype if output_dtype is None else output_dtype
    )


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> Any:
    low, high = np.min(x, initial=0), np.max(x, initial=0)
    scale = np.where(high == low, 255, high - low)[()] / 255
    zero_point = _rounded(-low / scale, None, np.uint8)[()]
    return _rounded(x / scale, zero_point, np.uint8), scale, zero_point


def _as_signed(weights: Tensor, zero_point: ZeroPoint) -> tuple[Tensor, ZeroPoint]:
    """The weights as int8, with their zero point shifted too: CPUs multiply unsigned bytes by signed ones."""
    if weights.dtype == np.int8:
        return weights, None if zero_point is None else zero_point.astype(np.int32)
    shifted = np.int32(-128) if zero_point is None else zero_point.astype(np.int32) - 128
    return (weights ^ 128).astype(np.int8), shifted


def _as_unsigned(activations: Tensor, zero_point: ZeroPoint) -> tuple[Tensor, ZeroPoint]:
    if activations.dtype == np.uint8:
        return activations, zero_point
    shifted = np.uint8(128) if zero_point is None else zero_point.astype(np.uint8) ^ 128
    return activations.astype(np.uint8) ^ 128, shifted


def _by_rows(parameter: Tensor) -> Tensor:
    if _is_single(parameter):
        return _single(parameter)
    return parameter[:, None] if parameter.ndim == 1 else parameter


@operator("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero_point: ZeroPoint = None, b_zero_point: ZeroPoint = None
) -> Tensor:
    """The bytes themselves are multiplied, and the zero points' share is taken off afterwards."""
    (a, a_zero_point), (b, b_zero) = _as_unsigned(a, a_zero_point), _as_signed(b, b_zero_point)
    left, right = a.astype(np.int32), b.astype(np.int32)
    a_zero = 0 if a_zero_point is None else _by_rows(a_zero_point).astype(np.int32)
    if a.ndim < 2 or b.ndim < 2:
        return (left - a_zero) @ (right if b_zero is None else right - b_zero)
    result = left @ right
    if a_zero_point is not None:
        result = result - a_zero * np.sum(b, -2, np.int32, keepdims=True)
    if b_zero is not None:
        result = result - b_zero * (np.sum(a, -1, np.int32, keepdims=True) - a_zero * np.int32(a.shape[-1]))
    return result


def scaled_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: ZeroPoint,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: ZeroPoint,
    bias: Tensor = None,
    *,
    transB: int = 0,
) -> Tensor:
    """`MatMul` or `Gemm` of two dequantised tensors."""
    scale = widened(_by_rows(a_scale)) * widened(_single(b_scale) if _is_single(b_scale) else b_scale)
    result = matmul_integer(a, b.T if transB else b, a_zero_point, b_zero_point).astype(np.float32) * scale
    return result if bias is None else result + bias


@operator("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: ZeroPoint,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: ZeroPoint,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    levels = scaled_matmul(a, widened(a_scale) / widened(y_scale), a_zero_point, b, b_scale, b_zero_point)
    return _rounded(levels, _by_rows(y_zero_point), y_zero_point.dtype)


@operator("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero_point: ZeroPoint = None,
    w_zero_point: ZeroPoint = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    steps = steps_of(x, window_of(w), auto_pad, pads, strides, dilations)
    (x, x_zero_point), (w, w_zero) = _as_unsigned(x, x_zero_point), _as_signed(w, w_zero_point)
    if w_zero is not None:
        w = (w - _spread(w_zero, w, 0)).astype(np.int16)
    if x_zero_point is None:
        return convolved(x, w, group, steps, 0)
    x_zero, sums = _single(x_zero_point), np.sum(w, tuple(range(1, w.ndim)), np.int32)
    return convolved(x, w, group, steps, x_zero) - per_channel(sums * x_zero.astype(np.int32), x.ndim)


@passing_on(conv_integer)
def scaled_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: ZeroPoint,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: ZeroPoint,
    bias: Tensor = None,
    **window: Any,
) -> Tensor:
    """`Conv` of two dequantised tensors."""
    sums = conv_integer(x, w, x_zero_point, w_zero_point, **window)
    result = sums.astype(np.float32) * _spread(_single(x_scale) * w_scale, sums, 1)
    return result if bias is None else result + per_channel(bias, x.ndim)


@operator("QLinearConv")
@passing_on(conv_integer)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: ZeroPoint,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: ZeroPoint,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor = None,
    **window: Any,
) -> Tensor:
    sums = conv_integer(x, w, x_zero_point, w_zero_point, **window)
    sums = sums if bias is None else sums + per_channel(bias, x.ndim)
    scale = _spread(_single(x_scale) * w_scale / _single(y_scale), sums, 1)
    return _rounded(sums.astype(np.float32) * scale, _single(y_zero_point), y_zero_point.dtype)
