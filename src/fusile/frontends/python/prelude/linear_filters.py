"""The linear filters of `scipy.ndimage`. Each pass sums in float64, and rounds to the dtype of the output."""

import sys
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.prelude.images import (
    as_image,
    dtype_of_output,
    extended_along,
    filtered_axes,
    for_each,
    margins,
    neighbourhoods,
    whole,
    window_axes,
)
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import axis_number, leave_to_numpy, read_at, static, write_at

_NEGLIGIBLE = sys.float_info.epsilon  # SciPy leaves out weights up to this size
_LEAST_SIGMA = 1e-15  # SciPy does not filter an axis with a smaller one


def _float_output(image: Any, output: Any) -> Any:
    dtype = dtype_of_output(image, output)
    if dtype.kind != "f":  # truncating would turn a difference in the last bit into a whole one
        unsupported("this filter is only compiled for a result of floats; pass `output=float`")
    return dtype


def _weights(given: Any, rank: int) -> Any:
    weights = np.asarray(given)
    if weights.dtype.kind == "c":
        unsupported("filters of images are only compiled for real weights")
    if weights.ndim != rank or weights.size == 0:
        leave_to_numpy()
    return weights.astype(np.float64)


def _along(
    input: Any, weights: Any, axis: Any, output: Any, mode: Any, cval: Any, origin: Any, flips: bool
) -> Any:
    image, weights = as_image(input), _weights(weights, 1)
    axis, reach = axis_number(axis, image.ndim), margins(len(weights), origin, flips)
    padded = extended_along(np.ascontiguousarray(image, np.float64), axis, reach, mode, cval)
    terms = sliding_window_view(padded, len(weights), axis) * (weights[::-1].copy() if flips else weights)
    return np.sum(terms, -1).astype(_float_output(image, output), order="C", copy=False)


@written_in_numpy("scipy.ndimage.correlate1d")
def correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    return _along(input, weights, axis, output, mode, cval, origin, False)


@written_in_numpy("scipy.ndimage.convolve1d")
def convolve1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    return _along(input, weights, axis, output, mode, cval, origin, True)


def _in_all_axes(
    input: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any, flips: bool
) -> Any:
    image = as_image(input)
    weights = _weights(weights, image.ndim)
    weights = np.flip(weights).copy() if flips else weights
    windows = neighbourhoods(
        np.ascontiguousarray(image, np.float64), weights.shape, origin, flips, mode, cval
    )
    terms = np.where(np.abs(weights) > _NEGLIGIBLE, windows * weights, 0.0)
    return np.sum(terms, window_axes(image)).astype(_float_output(image, output), order="C", copy=False)


@written_in_numpy("scipy.ndimage.correlate")
def correlate(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    return _in_all_axes(input, weights, output, mode, cval, origin, False)


@written_in_numpy("scipy.ndimage.convolve")
def convolve(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    return _in_all_axes(input, weights, output, mode, cval, origin, True)


def _bell(sigma: Any, order: int, radius: int) -> Any:
    """The weights for a derivative of the Gaussian, which is the Gaussian times a Hermite polynomial."""
    places, variance = np.arange(-radius, radius + 1), sigma * sigma
    bell = np.exp(-0.5 / variance * places**2)
    earlier, factor = 0.0, 1.0
    for degree in tuple(range(order)):
        earlier, factor = factor, -(places * factor + degree * earlier) / variance
    return bell / bell.sum() * factor


@written_in_numpy("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    order = static(order, "`order`")
    if not sigma > _LEAST_SIGMA or not truncate >= 0 or order < 0 or (radius is not None and radius < 0):
        leave_to_numpy()
    radius = int(truncate * float(sigma) + 0.5) if radius is None else whole(radius)
    return convolve1d(input, _bell(sigma, order, radius), axis, output, mode, cval)


@written_in_numpy("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    image = as_image(input)
    axes, dtype = filtered_axes(image, axes), _float_output(image, output)
    sigmas, orders, modes, radii = [for_each(each, axes) for each in (sigma, order, mode, radius)]
    for n, axis in enumerate(axes):
        if sigmas[n] > _LEAST_SIGMA:
            image = gaussian_filter1d(
                image, sigmas[n], axis, orders[n], dtype, modes[n], cval, truncate, radius=radii[n]
            )
        elif np.can_cast(image.dtype, dtype):
            image = image.astype(dtype, order="C")
        else:
            leave_to_numpy()
    return image if axes else image.astype(dtype, order="C")


def _derivatives(input: Any, sigma: Any, order: int, output: Any, mode: Any, cval: Any, truncate: Any) -> Any:
    """The Gaussian derivative of this order along each axis, each with that axis's mode."""
    axes = filtered_axes(as_image(input), None)
    return [
        gaussian_filter(input, sigma, [order * (n == axis) for n in axes], output, own, cval, truncate)
        for axis, own in zip(axes, for_each(mode, axes))
    ]


def _total(terms: Any) -> Any:
    return terms[0] if len(terms) == 1 else _total(terms[:-1]) + terms[-1]


@written_in_numpy("scipy.ndimage.gaussian_laplace")
def gaussian_laplace(
    input: Any, sigma: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, truncate: Any = 4.0
) -> Any:
    return _total(_derivatives(input, sigma, 2, output, mode, cval, truncate))


@written_in_numpy("scipy.ndimage.gaussian_gradient_magnitude")
def gaussian_gradient_magnitude(
    input: Any, sigma: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, truncate: Any = 4.0
) -> Any:
    slopes = _derivatives(input, sigma, 1, output, mode, cval, truncate)
    return np.sqrt(_total([each * each for each in slopes]))


def _truncated(values: Any, dtype: Any) -> Any:
    """Cast to the output's dtype. Values out of range are left to SciPy, as C's result varies by machine."""
    if dtype.kind == "b":
        unsupported("this filter is not compiled for a result of booleans")
    if dtype.kind != "f" and not np.all(
        (values >= np.iinfo(dtype).min) & (values < np.iinfo(dtype).max + 1.0)
    ):
        leave_to_numpy()
    return values.astype(dtype, order="C", copy=False)


def _three_point(image: Any, axis: int, sign: int, middle: int, dtype: Any, mode: Any, cval: Any) -> Any:
    """Correlate with `[sign, middle, 1]`, adding in SciPy's order so that integers come out the same too."""
    padded = extended_along(np.ascontiguousarray(image, np.float64), axis, (1, 1), mode, cval)
    near = sliding_window_view(padded, 3, axis)
    return _truncated(near[..., 1] * middle + (near[..., 2] + near[..., 0] * sign), dtype)


def _edges(input: Any, axis: Any, output: Any, mode: Any, cval: Any, middle: int) -> Any:
    image = as_image(input)
    axis, axes, dtype = (
        axis_number(axis, image.ndim),
        filtered_axes(image, None),
        dtype_of_output(image, output),
    )
    modes = for_each(mode, axes)
    image = _three_point(image, axis, -1, 0, dtype, modes[axis], cval)
    for other in axes[:axis] + axes[axis + 1 :]:
        image = _three_point(image, other, 1, middle, dtype, modes[other], cval)
    return image


@written_in_numpy("scipy.ndimage.sobel")
def sobel(input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(input, axis, output, mode, cval, 2)


@written_in_numpy("scipy.ndimage.prewitt")
def prewitt(input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    return _edges(input, axis, output, mode, cval, 1)


@written_in_numpy("scipy.ndimage.laplace")
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    image = as_image(input)
    axes, dtype = filtered_axes(image, axes), dtype_of_output(image, output)
    if not axes:
        leave_to_numpy()
    return _total(
        [_three_point(image, n, 1, -2, dtype, own, cval) for n, own in zip(axes, for_each(mode, axes))]
    )


def _fill_running_means(lines: Any, size: Any, out: Any, axis: int) -> None:
    """A running sum adds one element and drops one, as SciPy's does, so a NaN spoils the rest of its line."""
    if axis > 0:
        for row in range(len(out)):
            _fill_running_means(lines[row], size, out[row], axis - 1)
        return
    if out.ndim > 1:
        totals = np.zeros(out.shape[1:])
        for row in lines[:size]:
            totals[:] += row
        out[0] = totals / size
        for place in range(1, len(out)):
            totals[:] += lines[size:][place - 1] - lines[place - 1]
            out[place] = totals / size
        return
    total = np.float64(0)
    for element in lines[:size]:
        total += element
    write_at(out, 0, total / size)
    for place in range(1, len(out)):
        total += read_at(lines, place - 1 + size) - read_at(lines, place - 1)
        out[place] = total / size


@written_in_numpy("scipy.ndimage.uniform_filter1d")
def uniform_filter1d(
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image, size = as_image(input), whole(size)
    axis, means = axis_number(axis, image.ndim), np.empty(image.shape)
    padded = extended_along(np.ascontiguousarray(image, np.float64), axis, margins(size, origin), mode, cval)
    _fill_running_means(padded, size, means, axis)
    return _truncated(means, dtype_of_output(image, output))


@written_in_numpy("scipy.ndimage.uniform_filter")
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = as_image(input)
    axes, dtype = filtered_axes(image, axes), dtype_of_output(image, output)
    sizes, modes, origins = [for_each(each, axes) for each in (size, mode, origin)]
    for n, axis in enumerate(axes):
        if sizes[n] > 1:
            image = uniform_filter1d(image, sizes[n], axis, dtype, modes[n], cval, origins[n])
        elif np.can_cast(image.dtype, dtype):
            image = image.astype(dtype, order="C")
        else:
            leave_to_numpy()
    return image if axes else image.astype(dtype, order="C")
