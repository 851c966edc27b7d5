"""The recursive filters of `scipy.signal`, and the linear and extreme ones of `scipy.ndimage`."""

import sys
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import axis_number, leave_to_numpy, read_at, write_at

_NEGLIGIBLE = sys.float_info.epsilon  # SciPy leaves out such weights, and sigmas near it
_WIDEST_SCAN = 12  # SciPy's cost for an extreme does not grow with the window, and ours does


def _doubles(given: Any, rank: int) -> Any:
    values = np.atleast_1d(given)
    if values.ndim != rank or values.dtype.kind == "c":
        unsupported("recursive filters are only compiled for one real signal")
    if values.size == 0:
        leave_to_numpy()
    return values.astype(np.float64, copy=False)


def _signal(x: Any, axis: Any) -> Any:
    if np.asarray(x).dtype != np.float64 or np.ndim(x) != 1:
        unsupported("recursive filters are only compiled for a vector of float64")
    axis_number(axis, 1)
    return _doubles(x, 1)


def _state(zi: Any, shape: Any) -> Any:
    if zi is None:
        return np.zeros(shape)
    if np.shape(zi) != shape:
        leave_to_numpy()
    return _doubles(zi, len(shape)).copy()


@written_in_numpy("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    """In transposed direct form II, rounding for rounding."""
    b, a, x = _doubles(b, 1), _doubles(a, 1), _signal(x, axis)
    if a[0] == 0 or (len(a) == 1 and zi is not None):
        leave_to_numpy()
    if len(a) == 1 and zi is None:
        return np.convolve(b / a[0], x)[: len(x)]
    order = max(len(a), len(b)) - 1
    forward, back, state, y = np.zeros(order + 1), np.zeros(order + 1), _state(zi, (order,)), np.empty(len(x))
    forward[: len(b)], back[: len(a)] = b / a[0], a / a[0]
    for n in range(len(x)):
        y[n] = out = read_at(state, 0) + read_at(forward, 0) * x[n]
        for k in range(1, order):
            write_at(state, k - 1, read_at(state, k) + x[n] * read_at(forward, k) - out * read_at(back, k))
        write_at(state, order - 1, x[n] * read_at(forward, order) - out * read_at(back, order))
    return y if zi is None else (y, state)


@written_in_numpy("scipy.signal.sosfilt")
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, x = _doubles(sos, 2), _signal(x, axis)
    if sos.shape[1] != 6 or not np.all(sos[:, 3] == 1):
        leave_to_numpy()
    state, y = _state(zi, (len(sos), 2)), np.empty(len(x))
    for n in range(len(x)):
        value = x[n]
        for k in range(len(sos)):
            out = sos[k, 0] * value + state[k, 0]
            state[k, 0] = sos[k, 1] * value - sos[k, 4] * out + state[k, 1]
            state[k, 1], value = sos[k, 2] * value - sos[k, 5] * out, out
        y[n] = value
    return y if zi is None else (y, state)


def _image(given: Any, output: Any) -> Any:
    image = np.asarray(given)
    if output is not None or (image.dtype != np.float64 and image.dtype != np.float32):
        unsupported("filters of images are only compiled for floats, without `output`")
    if image.size == 0 or image.ndim == 0:
        leave_to_numpy()
    return image


def _extended(image: Any, axis: int, width: Any, before: Any, mode: Any, cval: Any) -> Any:
    """So that a window of this width fits at each element."""
    count = image.shape[axis]
    if not 0 <= before < width:
        leave_to_numpy()
    places = np.arange(-before, count + width - 1 - before)
    if mode in ("reflect", "mirror"):
        period = 2 * count if mode == "reflect" else max(2 * count - 2, 1)
        sources = np.minimum(places % period, period - int(mode == "reflect") - places % period)
    elif mode in ("nearest", "constant", "wrap"):
        sources = places % count if mode == "wrap" else np.clip(places, 0, count - 1)
    else:
        unsupported('the mode must be "reflect", "mirror", "nearest", "constant" or "wrap"')
    taken = np.take(image, sources, axis).astype(np.float64, order="C")
    is_inside = (places == sources)[(..., *[None] * (image.ndim - 1 - axis))]
    return np.where(is_inside, taken, np.float64(cval)) if mode == "constant" else taken


def _weights(given: Any, rank: int) -> Any:
    weights = np.asarray(given)
    if weights.dtype.kind == "c":
        unsupported("filters of images are only compiled for real weights")
    if weights.ndim != rank or weights.size == 0:
        leave_to_numpy()
    return weights.astype(np.float64)


def _along(image: Any, weights: Any, axis: int, before: Any, mode: Any, cval: Any) -> Any:
    windows = sliding_window_view(
        _extended(image, axis, len(weights), before, mode, cval), len(weights), axis
    )
    return np.sum(windows * weights, -1).astype(image.dtype, order="C", copy=False)


@written_in_numpy("scipy.ndimage.correlate1d")
def correlate1d(
    input: Any, weights: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    image, weights = _image(input, output), _weights(weights, 1)
    return _along(image, weights, axis_number(axis, image.ndim), len(weights) // 2, mode, cval)


@written_in_numpy("scipy.ndimage.convolve1d")
def convolve1d(
    input: Any, weights: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    image, weights = _image(input, output), _weights(weights, 1)
    return _along(
        image, weights[::-1].copy(), axis_number(axis, image.ndim), (len(weights) - 1) // 2, mode, cval
    )


@written_in_numpy("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Any, sigma: Any, axis: Any = -1, *, mode: Any = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Any:
    if not sigma > 5 * _NEGLIGIBLE or not truncate >= 0:
        leave_to_numpy()
    radius = int(truncate * float(sigma) + 0.5)
    bell = np.exp(-0.5 / (sigma * sigma) * np.arange(-radius, radius + 1) ** 2)
    return correlate1d(input, bell / bell.sum(), axis, None, mode, cval)


@written_in_numpy("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any, sigma: Any, *, mode: Any = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Any:
    image = _image(input, None)
    if not np.isscalar(sigma) and len(sigma) != image.ndim:
        leave_to_numpy()
    for axis in tuple(range(image.ndim)):
        own = sigma if np.isscalar(sigma) else sigma[axis]
        if own == 0:
            image = image.copy()
        else:
            image = gaussian_filter1d(image, own, axis, mode=mode, cval=cval, truncate=truncate)
    return image


def _in_all_axes(input: Any, weights: Any, output: Any, mode: Any, cval: Any, flips: bool) -> Any:
    image = padded = _image(input, output)
    weights = _weights(weights, image.ndim)
    weights = np.flip(weights).copy() if flips else weights
    for axis, width in enumerate(weights.shape):
        if width > image.shape[axis]:  # SciPy then reflects in a way of its own
            leave_to_numpy()
        padded = _extended(padded, axis, width, (width - int(flips)) // 2, mode, cval)
    terms = np.where(np.abs(weights) > _NEGLIGIBLE, sliding_window_view(padded, weights.shape) * weights, 0.0)
    return np.sum(terms, tuple(range(image.ndim, 2 * image.ndim))).astype(image.dtype, order="C", copy=False)


@written_in_numpy("scipy.ndimage.correlate")
def correlate(input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _in_all_axes(input, weights, output, mode, cval, False)


@written_in_numpy("scipy.ndimage.convolve")
def convolve(input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _in_all_axes(input, weights, output, mode, cval, True)


def _extremes(input: Any, size: Any, mode: Any, cval: Any, extreme: Any) -> Any:
    """Over a box, one axis after another."""
    image = _image(input, None)
    widths = (size,) * image.ndim if np.isscalar(size) else size
    # What SciPy makes of a NaN depends on its place in the window.
    if len(widths) != image.ndim or np.isnan(image).any() or np.isnan(cval):
        leave_to_numpy()
    for axis in tuple(range(image.ndim)):
        if not 1 <= widths[axis] <= _WIDEST_SCAN:
            leave_to_numpy()
        padded = _extended(image, axis, widths[axis], widths[axis] // 2, mode, cval)
        image = extreme(sliding_window_view(padded, widths[axis], axis), -1).astype(
            image.dtype, order="C", copy=False
        )
    return image


@written_in_numpy("scipy.ndimage.maximum_filter")
def maximum_filter(input: Any, size: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _extremes(input, size, mode, cval, np.max)


@written_in_numpy("scipy.ndimage.minimum_filter")
def minimum_filter(input: Any, size: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _extremes(input, size, mode, cval, np.min)
