"""Means, variances and other summaries that are made of plain reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import constant, into, leave_to_numpy, numpy_is_from


def _with_axes_kept(reduced: Any, a: Any, axis: Any) -> Any:
    """Sums are taken without `keepdims` and then viewed, so that every form of a mean shares one."""
    if not a.ndim:
        return reduced
    return np.expand_dims(reduced, tuple(range(a.ndim)) if axis is None else axis)


def _count(a: Any, axis: Any, where: Any) -> Any:
    if where is True:
        return np.intp(np.size(a, axis))
    return np.sum(np.broadcast_to(where, a.shape), axis, np.intp)


def _ratio(total: Any, count: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    if constant(keepdims, "keepdims"):
        total = _with_axes_kept(total, a, axis)
        count = _with_axes_kept(count, a, axis) if count.ndim else count
    return (total / count).astype(total.dtype, copy=False)


@written_in_numpy("mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    halves = dtype is None and a.dtype == np.float16
    if dtype is None and (halves or a.dtype.kind in "biu"):
        dtype = np.float32 if halves else np.float64
    result = _ratio(np.sum(a, axis, dtype, where=where), _count(a, axis, where), a, axis, keepdims)
    return into(out, result.astype(np.float16) if halves else result)


def lost_freedom(ddof: Any, correction: Any) -> Any:
    """`ddof`, or its synonym `correction`. NumPy raises if both are given."""
    return ddof if correction is None else correction if ddof == 0 else leave_to_numpy()


@written_in_numpy("var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    ddof = lost_freedom(ddof, correction)
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    count = _count(a, axis, where)
    if mean is None:
        mean = _ratio(np.sum(a, axis, dtype, where=where), count, a, axis, False)
        mean = _with_axes_kept(mean, a, axis) if mean.ndim else mean
    total = np.sum(_squared_magnitude(a - mean), axis, dtype, where=where)
    return into(out, _ratio(total, np.maximum(count - ddof, 0), a, axis, keepdims))


@written_in_numpy("std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    variance = var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    if variance.dtype.kind not in "fc":
        unsupported("`std` is not compiled for an integer `dtype`")
    return into(out, np.sqrt(variance))


def _squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@written_in_numpy("numpy.count_nonzero")
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = np.sum(np.asarray(a, bool), axis, np.intp, keepdims=keepdims)
    return count if numpy_is_from("2.3") or axis is not None or keepdims else int(count)


@written_in_numpy("numpy.ptp")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return into(out, np.subtract(np.max(a, axis, None, keepdims), np.min(a, axis, None, keepdims)))


@written_in_numpy("numpy.average")
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axis = None if axis is None else normalize_axis_tuple(axis, a.ndim)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        scale = result.dtype.type(a.size / result.size)
    else:
        weights = _along(np.asarray(weights), a, axis)
        dtype = np.result_type(a, weights, np.float64 if a.dtype.kind in "biu" else a.dtype)
        scale = np.sum(weights, axis, dtype, keepdims=keepdims)
        if np.any(scale == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    if not constant(returned, "returned"):
        return result
    return result, scale if scale.shape == result.shape else np.broadcast_to(scale, result.shape).copy()


def _along(weights: Any, a: Any, axes: Any) -> Any:
    """The weights with as many axes as `a`."""
    if weights.shape == a.shape:
        return weights
    if axes is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple([a.shape[axis] for axis in axes]):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    leading = tuple(range(len(axes)))
    return np.moveaxis(np.expand_dims(weights, tuple(range(len(axes), a.ndim))), leading, axes)


@written_in_numpy("numpy.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, ord = np.asarray(x), constant(ord, "ord")
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    if isinstance(axis, list | range):
        leave_to_numpy()
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if axis is None and (ord is None or (ord, x.ndim) in (("fro", 2), ("f", 2), (2, 1))):
        # NumPy takes a dot product here, which does not round the squares of halves.
        wide = x.astype(np.float32) if x.dtype == np.float16 else x
        total = np.sum(_squared_magnitude(wide), keepdims=keepdims)
        return np.sqrt(total.astype(x.real.dtype, copy=False))
    if len(axes) == 1:
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord in (None, "fro", "f"):
        return _vector_norm(x, 2, axes, keepdims)
    if ord in (2, -2, "nuc"):
        values = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), compute_uv=False)
        norms = _vector_norm(values, 1 if ord == "nuc" else ord * np.inf, -1, False)
        return np.expand_dims(norms, axes) if keepdims else norms
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = np.sum(np.abs(x), axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
    return _vector_norm(sums, ord * np.inf, axes, keepdims)


@written_in_numpy("numpy.linalg.matrix_norm")
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@written_in_numpy("numpy.linalg.vector_norm")
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = np.asarray(x)
    if isinstance(axis, list | range):
        leave_to_numpy()
    if isinstance(axis, tuple) and x.ndim - len(axis) > 1:
        unsupported("`vector_norm` over several axes is only compiled where at most one other remains")
    inexact = x if x.dtype.kind in "fc" else x.astype(np.float64)
    return _vector_norm(inexact, constant(ord, "ord"), axis, keepdims)


def _vector_norm(x: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    if ord is None or ord == 2:
        return np.sqrt(np.sum(_squared_magnitude(x), axes, keepdims=keepdims))
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if ord == np.inf:
        if not numpy_is_from("2.3") and not x.size:
            leave_to_numpy()
        return np.max(np.abs(x), axes, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return np.sum((x != 0).astype(x.real.dtype), axes, keepdims=keepdims)
    total = np.sum(np.abs(x) if ord == 1 else np.abs(x) ** ord, axes, keepdims=keepdims)
    return total if ord == 1 else total ** np.reciprocal(total.dtype.type(ord))
