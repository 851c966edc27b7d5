"""The median and other rank filters of `scipy.ndimage` and `scipy.signal`."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fusile.frontends.python.prelude.images import comparable, extended_for
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_numbers,
    leave_to_numpy,
    read_at,
    write_at,
)
from fusile.frontends.python.rules.sorting import selected

# For a wider window over a vector, updating its order as it slides costs less than finding that afresh.
_WIDEST_NETWORK = 40


def _for_each_axis(given: Any, axes: Any, rank: Any, default: Any) -> Any:
    """An integer for each of the image's axes. `given` has one for all `axes`, or one for each of them."""
    if np.ndim(given) > 0 and len(given) != len(axes):
        leave_to_numpy()
    numbers = [given if np.ndim(given) == 0 else given[place] for place in range(len(axes))]
    for number in numbers:
        if np.asarray(number).dtype.kind != "i":
            unsupported("the sizes and origins of a filter must be integers")
    return tuple(int(numbers[axes.index(axis)]) if axis in axes else default for axis in range(rank))


def _footprint(size: Any, footprint: Any, axes: Any, rank: Any) -> Any:
    """The window as a mask, with as many axes as the image."""
    if (size is None) == (footprint is None):
        leave_to_numpy()
    if footprint is None:
        return np.ones(_for_each_axis(size, axes, rank, 1), np.bool_)
    if np.ndim(footprint) != len(axes):
        leave_to_numpy()
    return np.asarray(footprint, np.bool_)[
        tuple(slice(None) if axis in axes else None for axis in range(rank))
    ]


def _padded(image: Any, widths: Any, origins: Any, mode: Any, cval: Any) -> Any:
    image, cval = comparable(image, cval)
    return np.ascontiguousarray(extended_for(image, widths, origins, False, mode, cval))


def _next_present(present: Any, cursor: Any, step: Any) -> Any:
    cursor = cursor + step
    while not read_at(present, cursor):
        cursor = cursor + step
    return cursor


def _slide(result: Any, values: Any, order: Any, rank: Any) -> None:
    """Slide a window over `values`, which are twice its width and which `order` sorts.

    A cursor into `order` stays on the value of the wanted rank among those in the window.
    """
    width = result.shape[0]
    places, present = np.empty(2 * width, np.int64), np.empty(2 * width, np.bool_)
    cursor, seen = np.int64(0), np.int64(0)
    for place in range(2 * width):
        position = read_at(order, place)
        write_at(places, position, place)
        write_at(present, place, position < width)
        seen = seen + (position < width)
        cursor = cursor + (seen <= rank)
    for start in range(width):
        write_at(result, start, read_at(values, read_at(order, cursor)))
        gone, new = read_at(places, start), read_at(places, start + width)
        write_at(present, gone, False)
        write_at(present, new, True)
        change = np.int64(new < cursor) - np.int64(gone < cursor)
        if (change != 0) | (gone == cursor):
            cursor = _next_present(present, cursor, 1 - 2 * np.int64(change > 0))


def _running(padded: Any, width: Any, rank: Any) -> Any:
    count = len(padded) - width + 1
    rows = (count + width - 1) // width
    whole = np.zeros((rows + 1) * width, padded.dtype)
    whole[: len(padded)] = padded
    spans = as_strided(whole, (rows, 2 * width), (width * whole.itemsize, whole.itemsize), writeable=False)
    order, result = np.argsort(spans, stable=True), np.empty((rows, width), padded.dtype)
    for row in range(rows):
        _slide(result[row], spans[row], order[row], rank)
    return result.reshape(-1)[:count].copy()


def _filtered(
    rank_among: Any,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = np.asarray(input)
    if output is not None or image.dtype.kind == "c" or image.dtype == np.float16 or image.ndim == 0:
        unsupported("rank filters are not compiled for complex numbers or float16, or with `output`")
    axes = axis_numbers(axes, image.ndim)
    if axes != tuple(axis for axis in range(image.ndim) if axis in axes):
        unsupported("the axes of a rank filter must be in order")
    window = _footprint(size, footprint, axes, image.ndim)
    padded = _padded(image, window.shape, _for_each_axis(origin, axes, image.ndim, 0), mode, cval)
    places: Any = np.int64(0)  # of the window's elements in memory, from its first
    span = 1
    for width, extent in zip(window.shape, padded.shape):
        places, span = (places * extent)[..., None] + np.arange(width), (span - 1) * extent + width
    places = places.reshape(-1) if footprint is None else places[window]
    rank = rank_among(len(places))
    # In a signal, SciPy ignores the holes of a footprint.
    if not 0 <= rank < len(places) or (image.ndim == 1 and len(places) < span):
        leave_to_numpy()
    if image.ndim == 1 and span > _WIDEST_NETWORK:
        return _running(padded, span, rank)
    spans = as_strided(padded, (*image.shape, span), (*padded.strides, padded.itemsize), writeable=False)
    return selected(spans, np.array([rank]), places)[..., 0]


@written_in_numpy("scipy.ndimage.rank_filter")
def rank_filter(input: Any, rank: Any, *arguments: Any, **keywords: Any) -> Any:
    if np.asarray(rank).dtype.kind != "i":
        unsupported("the rank must be an integer")
    return _filtered(lambda count: int(rank) + count * int(rank < 0), input, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.median_filter")
def median_filter(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return _filtered(lambda count: count // 2, input, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.percentile_filter")
def percentile_filter(input: Any, percentile: Any, *arguments: Any, **keywords: Any) -> Any:
    if not -100 <= percentile <= 100:
        leave_to_numpy()
    share = percentile + 100.0 * int(percentile < 0)

    def rank_among(count: Any) -> Any:
        return count - 1 if share == 100 else int(float(count) * share / 100.0)

    return _filtered(rank_among, input, *arguments, **keywords)


@written_in_numpy("scipy.signal.medfilt")
def medfilt(volume: Any, kernel_size: Any = None) -> Any:
    volume, size = np.asarray(volume), 3 if kernel_size is None else kernel_size
    if volume.dtype == np.bool_ or not np.all(np.asarray(size) % 2 == 1):
        leave_to_numpy()
    return median_filter(volume, size, mode="constant")


@written_in_numpy("scipy.signal.medfilt2d")
def medfilt2d(input: Any, kernel_size: Any = 3) -> Any:
    if np.ndim(input) != 2:
        leave_to_numpy()
    return medfilt(input, kernel_size)
