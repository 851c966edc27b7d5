"""The maximum and minimum filters of `scipy.ndimage`, and its grey and binary morphology."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.prelude.images import (
    as_image,
    comparable,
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
from fusile.frontends.python.rules.primitives import axis_number, leave_to_numpy, static

_WIDEST_SCAN = 8  # a wider window is put together from halves
# Beyond these SciPy may be quicker: it looks only around what has changed, and stops at the first miss.
_MOST_ITERATIONS, _LARGEST_STRUCTURE = 16, 256


def _along(extreme: Any, image: Any, axis: int, width: Any, reach: Any, mode: Any, cval: Any) -> Any:
    padded = extended_along(image, axis, reach, mode, cval)
    if width <= _WIDEST_SCAN:
        return np.ascontiguousarray(extreme.reduce(sliding_window_view(padded, width, axis), -1))
    covered = 1  # each element is by now the extreme of this many neighbours
    while covered < width:
        step, outer = min(covered, width - covered), (slice(None),) * axis
        padded = np.ascontiguousarray(
            extreme(padded[(*outer, slice(-step))], padded[(*outer, slice(step, None))])
        )
        covered += step
    return padded


def _over_box(
    extreme: Any, image: Any, size: Any, mode: Any, cval: Any, origin: Any, axes: Any, flips: bool
) -> Any:
    sizes, modes, origins = [for_each(each, axes) for each in (size, mode, origin)]
    for n, axis in enumerate(axes):
        width = whole(sizes[n])
        image = _along(extreme, image, axis, width, margins(width, origins[n], flips), modes[n], cval)
    return image if axes else image.copy()


def _over_footprint(
    extreme: Any, image: Any, footprint: Any, mode: Any, cval: Any, origin: Any, flips: bool
) -> Any:
    chosen, kind = np.asarray(footprint, bool), image.dtype.kind
    if chosen.ndim != image.ndim or not chosen.any():
        leave_to_numpy()
    if chosen.size > _WIDEST_SCAN**2 and chosen.all():
        return _over_box(extreme, image, chosen.shape, mode, cval, origin, filtered_axes(image, None), flips)
    windows = neighbourhoods(image, chosen.shape, origin, flips, mode, cval)
    if kind in "iu":
        neutral: Any = np.iinfo(image.dtype).min if extreme is np.maximum else np.iinfo(image.dtype).max
    else:
        neutral = extreme is np.minimum if kind == "b" else -np.inf if extreme is np.maximum else np.inf
    terms = np.where(np.flip(chosen).copy() if flips else chosen, windows, image.dtype.type(neutral))
    return np.ascontiguousarray(extreme.reduce(terms, window_axes(image)))


def _extremes(
    extreme: Any,
    flips: bool,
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
    if output is not None or (size is None) == (footprint is None):
        unsupported("this filter is only compiled with either `size` or `footprint`, and without `output`")
    image, cval = comparable(input, cval)
    if footprint is None:
        return _over_box(extreme, image, size, mode, cval, origin, filtered_axes(image, axes), flips)
    if axes is not None:
        unsupported("a footprint is only compiled for all axes")
    return _over_footprint(extreme, image, footprint, mode, cval, origin, flips)


@written_in_numpy("scipy.ndimage.maximum_filter")
def maximum_filter(*arguments: Any, **keywords: Any) -> Any:
    return _extremes(np.maximum, False, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.minimum_filter")
def minimum_filter(*arguments: Any, **keywords: Any) -> Any:
    return _extremes(np.minimum, False, *arguments, **keywords)


def _in_one_axis(
    extreme: Any,
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    axes = (axis_number(axis, np.ndim(input)),)
    return _extremes(extreme, False, input, (size,), None, output, (mode,), cval, (origin,), axes=axes)


@written_in_numpy("scipy.ndimage.maximum_filter1d")
def maximum_filter1d(*arguments: Any, **keywords: Any) -> Any:
    return _in_one_axis(np.maximum, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.minimum_filter1d")
def minimum_filter1d(*arguments: Any, **keywords: Any) -> Any:
    return _in_one_axis(np.minimum, *arguments, **keywords)


def _grey(
    dilates: bool,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    if structure is not None:
        unsupported("grey morphology is not compiled with `structure`; use `size` or `footprint`")
    return _extremes(
        np.maximum if dilates else np.minimum, dilates, input, size, footprint, *arguments, **keywords
    )


@written_in_numpy("scipy.ndimage.grey_erosion")
def grey_erosion(*arguments: Any, **keywords: Any) -> Any:
    return _grey(False, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.grey_dilation")
def grey_dilation(*arguments: Any, **keywords: Any) -> Any:
    return _grey(True, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.grey_opening")
def grey_opening(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return grey_dilation(grey_erosion(input, *arguments, **keywords), *arguments, **keywords)


@written_in_numpy("scipy.ndimage.grey_closing")
def grey_closing(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return grey_erosion(grey_dilation(input, *arguments, **keywords), *arguments, **keywords)


@written_in_numpy("scipy.ndimage.morphological_gradient")
def morphological_gradient(*arguments: Any, **keywords: Any) -> Any:
    return grey_dilation(*arguments, **keywords) - grey_erosion(*arguments, **keywords)


def _difference(first: Any, second: Any) -> Any:
    first, second = np.asarray(first), np.asarray(second)
    return np.ascontiguousarray(first ^ second if first.dtype.kind == "b" else first - second)


@written_in_numpy("scipy.ndimage.white_tophat")
def white_tophat(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return _difference(input, grey_opening(input, *arguments, **keywords))


@written_in_numpy("scipy.ndimage.black_tophat")
def black_tophat(input: Any, *arguments: Any, **keywords: Any) -> Any:
    return _difference(grey_closing(input, *arguments, **keywords), input)


@written_in_numpy("scipy.ndimage.generate_binary_structure")
def generate_binary_structure(rank: Any, connectivity: Any) -> Any:
    rank = static(rank, "the rank")
    if rank < 1:
        leave_to_numpy()
    return np.sum(np.indices((3,) * rank) != 1, 0) <= max(connectivity, 1)


def _binary(
    dilates: bool,
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    mask: Any = None,
    output: Any = None,
    border_value: Any = 0,
    origin: Any = 0,
) -> Any:
    if output is not None or (mask is not None and np.asarray(mask).dtype.kind != "b"):
        unsupported("binary morphology is only compiled with a boolean `mask`, and without `output`")
    image, border = as_image(input).astype(bool, order="C"), whole(border_value) != 0
    structure = generate_binary_structure(image.ndim, 1) if structure is None else structure
    if not 1 <= whole(iterations) <= _MOST_ITERATIONS or (mask is not None and np.shape(mask) != image.shape):
        leave_to_numpy()
    if np.size(structure) > _LARGEST_STRUCTURE and not np.all(structure):
        leave_to_numpy()
    extreme = np.maximum if dilates else np.minimum

    def step(old: Any) -> Any:
        new = _over_footprint(extreme, old, structure, "constant", border, origin, dilates)
        return new if mask is None else np.ascontiguousarray(np.where(mask, new, old))

    if iterations == 1:
        return step(image)
    for _ in range(iterations):
        image = step(image)
    return image


@written_in_numpy("scipy.ndimage.binary_erosion")
def binary_erosion(*arguments: Any, **keywords: Any) -> Any:
    return _binary(False, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.binary_dilation")
def binary_dilation(*arguments: Any, **keywords: Any) -> Any:
    return _binary(True, *arguments, **keywords)


def _there_and_back(
    dilates_first: bool,
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: Any = 0,
) -> Any:
    options = structure, iterations, mask, output, border_value, origin
    return _binary(not dilates_first, _binary(dilates_first, input, *options), *options)


@written_in_numpy("scipy.ndimage.binary_opening")
def binary_opening(*arguments: Any, **keywords: Any) -> Any:
    return _there_and_back(False, *arguments, **keywords)


@written_in_numpy("scipy.ndimage.binary_closing")
def binary_closing(*arguments: Any, **keywords: Any) -> Any:
    return _there_and_back(True, *arguments, **keywords)
