"""Derivatives, integrals, polynomials and windows."""

import math
from typing import Any

import numpy as np

from fusile.frontends.python.prelude.taking import along
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    axis_numbers,
    constant,
    is_c_contiguous,
    leave_to_numpy,
    needs_numpy,
    numpy_is_from,
    static,
)
from fusile.frontends.python.rules.special import scipys


def _fill_evenly(out: Any, y: Any, step: Any, order: int) -> None:
    out[1:-1] = (y[2:] - y[:-2]) / (2.0 * step)
    if order == 1:
        out[0], out[-1] = (y[1] - y[0]) / step, (y[-1] - y[-2]) / step
    else:
        out[0] = -1.5 / step * y[0] + 2.0 / step * y[1] + -0.5 / step * y[2]
        out[-1] = 0.5 / step * y[-3] + -2.0 / step * y[-2] + 1.5 / step * y[-1]


def _fill_unevenly(out: Any, y: Any, gaps: Any, order: int) -> None:
    """The slope of the parabola through three points. `p` and `q` are the gaps between them."""
    column = gaps[(..., *[None] * (y.ndim - 1))]
    p, q = column[:-1], column[1:]
    out[1:-1] = -q / (p * (p + q)) * y[:-2] + (q - p) / (p * q) * y[1:-1] + p / (q * (p + q)) * y[2:]
    if order == 1:
        out[0], out[-1] = (y[1] - y[0]) / gaps[0], (y[-1] - y[-2]) / gaps[-1]
        return
    p, q = gaps[0], gaps[1]
    out[0] = -(2.0 * p + q) / (p * (p + q)) * y[0] + (p + q) / (p * q) * y[1] - p / (q * (p + q)) * y[2]
    p, q = gaps[-2], gaps[-1]
    out[-1] = q / (p * (p + q)) * y[-3] - (p + q) / (p * q) * y[-2] + (2.0 * q + p) / (q * (p + q)) * y[-1]


def _gaps(places: Any) -> Any:
    if places.dtype.kind not in "iu":
        return np.diff(places)
    if not numpy_is_from("2.6"):
        return np.diff(places.astype(np.float64))
    rises = np.diff(places.astype(np.uint64))  # exact, but for the sign
    return np.where(places[1:] < places[:-1], -(-rises).astype(np.float64), rises.astype(np.float64))


def _slope(f: Any, axis: int, spacing: Any, order: int) -> Any:
    if f.shape[axis] < order + 1 or np.shape(spacing) not in ((), (f.shape[axis],)):
        leave_to_numpy()
    result = np.empty_like(f)
    out, y = np.moveaxis(result, axis, 0), np.moveaxis(f, axis, 0)
    if not np.ndim(spacing):
        _fill_evenly(out, y, spacing, order)
        return result
    gaps = _gaps(np.asarray(spacing))
    if np.all(gaps == gaps[0]):
        _fill_evenly(out, y, gaps[0], order)
    else:
        _fill_unevenly(out, y, gaps, order)
    return result


@written_in_numpy("numpy.gradient")
def gradient(f: Any, *steps: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, order = np.asarray(f), constant(edge_order, "edge_order")
    if axis is not None and not np.isscalar(axis):
        axes = tuple([axis_number(each, f.ndim) for each in axis])
        axis_numbers(axis, f.ndim)  # which refuses one that repeats
    else:
        axes = tuple(range(f.ndim)) if axis is None else (axis_number(axis, f.ndim),)
    if order not in (1, 2) or len(steps) not in (0, 1, len(axes)) or f.dtype.kind == "b" or not axes:
        leave_to_numpy()
    if len(steps) == 1 < len(axes) and np.ndim(steps[0]):
        leave_to_numpy()
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    steps = steps if len(steps) == len(axes) else (steps or (1.0,)) * len(axes)
    slopes = tuple([_slope(f, number, step, order) for number, step in zip(axes, steps)])
    return slopes if len(axes) > 1 else slopes[0]


@written_in_numpy("numpy.trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = np.asarray(y)
    number = axis_number(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(..., *[None] * (y.ndim - 1 - number))]
    elif x is not None:
        dx = np.diff(x, axis=axis)
    return (dx * (y[along(number, slice(1, None))] + y[along(number, slice(-1))]) / 2.0).sum(axis)


@written_in_numpy("numpy.unwrap")
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = math.tau) -> Any:
    p = np.asarray(p)
    if np.result_type(p, period).kind != "f":
        unsupported("`np.unwrap` is only compiled for floats")
    number, half = axis_number(axis, p.ndim), period / 2
    if numpy_is_from("2.6"):  # a ufunc, which converts first and lays out each lane in one piece
        if np.ndim(discont if discont is not None else 0) or np.ndim(period):
            unsupported("`np.unwrap` is only compiled for one `discont` and one `period`")
        if p.ndim > 2 and not is_c_contiguous(p):
            unsupported("`np.unwrap` of more than two axes is only compiled in C order")
        p = np.moveaxis(np.moveaxis(p, number, -1).astype(np.result_type(p, period), order="C"), -1, number)
    jumps = np.diff(p, axis=number)
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0), half, wrapped)
    corrections = np.where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    result, later = p.astype(np.result_type(p, period)), along(number, slice(1, None))
    result[later] = p[later] + corrections.cumsum(number)
    return result


@written_in_numpy("numpy.polyval")
def polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@written_in_numpy("numpy.polyder")
def polyder(p: Any, m: Any = 1) -> Any:
    p, times = np.asarray(p), static(m, "`m`")
    if times < 0 or p.ndim != 1:
        leave_to_numpy()
    for _ in tuple(range(times)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@written_in_numpy("numpy.vander")
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        leave_to_numpy()
    table = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, np.int64))
    rising = table if constant(increasing, "increasing") else table[:, ::-1]
    for row in range(len(x)):
        for degree in range(1, table.shape[1]):
            rising[row, degree] = x[row] if degree == 1 else rising[row, degree - 1] * x[row]
    return table


@written_in_numpy("numpy.sinc")
def sinc(x: Any) -> Any:
    angle = math.pi * np.asarray(x)
    if angle.dtype == np.float16:
        needs_numpy("2.3", "`np.sinc` of float16")
    angle = np.where(angle != 0, angle, np.finfo(angle.dtype).eps if angle.dtype.kind == "f" else 1e-20)
    return np.sin(angle) / angle


def _about_the_middle(count: Any) -> Any:
    if not isinstance(count, (int, np.integer)):
        unsupported("a window is only compiled for a whole length")
    return np.arange(1 - int(count), int(count), 2).astype(np.float64)


@written_in_numpy("numpy.bartlett")
def bartlett(M: Any) -> Any:
    return np.where(M == 1, 1.0, 1 - np.abs(_about_the_middle(M)) / (M - 1))


@written_in_numpy("numpy.i0")
def i0(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "biu" and x.dtype != np.float64:
        unsupported("`np.i0` is only compiled for float64 and integers")
    x = np.abs(x.astype(np.float64))
    if not numpy_is_from("2.6"):
        return np.asarray(scipys("i0", x))
    root = np.exp(x / 2)  # overflows no sooner than the result does
    return np.where(np.isinf(x), x, root * scipys("i0e", x) * root)


@written_in_numpy("numpy.kaiser")
def kaiser(M: Any, beta: Any) -> Any:
    if np.ndim(beta) or np.iscomplexobj(beta):
        unsupported("`np.kaiser` is only compiled for one real `beta`")
    places, beta = _about_the_middle(M) / (M - 1), np.float64(beta)
    return np.where(M == 1, 1.0, i0(beta * np.sqrt(1 - places**2)) / i0(beta))


def _raised_cosine(count: Any, mean: float, first: float, second: float) -> Any:
    places = _about_the_middle(count)
    window = mean + first * np.cos(math.pi * places / (count - 1))
    window = window + second * np.cos(math.tau * places / (count - 1)) if second else window
    return np.where(count == 1, 1.0, window)


@written_in_numpy("numpy.hanning")
def hanning(M: Any) -> Any:
    return _raised_cosine(M, 0.5, 0.5, 0.0)


@written_in_numpy("numpy.hamming")
def hamming(M: Any) -> Any:
    return _raised_cosine(M, 0.54, 0.46, 0.0)


@written_in_numpy("numpy.blackman")
def blackman(M: Any) -> Any:
    return _raised_cosine(M, 0.42, 0.5, 0.08)
