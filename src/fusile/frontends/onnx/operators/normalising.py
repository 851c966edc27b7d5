"""Normalisations."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted, widened
from fusile.frontends.onnx.operators.shapes import axis_of, on_axis
from fusile.frontends.onnx.primitives import decided, reshaped
from fusile.frontends.onnx.table import ElementType, Tensor, operator


def per_channel(vector: Tensor, rank: int) -> Tensor:
    return on_axis(vector, 1, rank)


def _check_channels(x: Tensor, *vectors: Tensor) -> None:
    for each in vectors:
        if decided(each.shape[0] != (x.shape[1] if x.ndim > 1 else 1)):
            raise ValueError("the input and the parameters have different numbers of channels")


def _standardised(x: Tensor, axes: tuple[int, ...], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` standardised along the axes, its mean, and the reciprocal of its standard deviation."""
    mean = np.mean(x, axes, keepdims=True)
    centred = x - mean
    reciprocal = 1 / np.sqrt(np.mean(centred * centred, axes, keepdims=True) + epsilon)
    return centred * reciprocal, mean, reciprocal


@operator(
    "BatchNormalization", since=9, applies=lambda node: node["outputs"] == 1 and not node.get("training_mode")
)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    _check_channels(x, scale, bias, mean, variance)
    factor = widened(scale) / np.sqrt(widened(variance) + epsilon)
    return converted(x * per_channel(factor, x.ndim) + per_channel(bias - mean * factor, x.ndim), x.dtype)


@operator("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    _check_channels(x, scale, bias)
    standard = _standardised(widened(x), tuple(range(2, x.ndim)), epsilon)[0]
    return converted(standard * per_channel(scale, x.ndim) + per_channel(bias, x.ndim), x.dtype)


@operator("GroupNormalization", since=21)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    groups = reshaped(widened(x), (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    standard = reshaped(_standardised(groups, tuple(range(2, groups.ndim)), epsilon)[0], x.shape)
    return converted(standard * per_channel(scale, x.ndim) + per_channel(bias, x.ndim), x.dtype)


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: ElementType = np.float32,
    outputs: int,
) -> Any:
    standard, mean, reciprocal = _standardised(widened(x), tuple(range(axis_of(x, axis), x.ndim)), epsilon)
    result = converted(standard * scale if bias is None else standard * scale + bias, x.dtype)
    if outputs == 1:
        return result
    return (result, converted(mean, stash_type), converted(reciprocal, stash_type))[:outputs]


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide = widened(x)
    squares = np.mean(wide * wide, tuple(range(axis_of(x, axis), x.ndim)), keepdims=True)
    return converted(wide * (1 / np.sqrt(squares + epsilon)) * scale, scale.dtype)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    wide = widened(x)
    norm = np.sum(np.abs(wide) ** p, axis, keepdims=True) ** (1 / p)
    return converted(np.where(norm == 0, 0, wide / norm), x.dtype)


@operator("LRN")
def lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    channels, before = x.shape[1], (size - 1) // 2
    squares = np.zeros_like(widened(x), shape=(x.shape[0], channels + size - 1, *x.shape[2:]))
    squares[:, before : before + channels] = np.square(widened(x))
    total = sum([squares[:, first : first + channels] for first in range(size)])
    return converted(x * np.exp(-beta * np.log(bias + alpha / size * total)), x.dtype)
