"""What the filters of `scipy.ndimage` share: their arguments, and what lies beyond an image's border."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import leave_to_numpy

_EXACT_IN_DOUBLES = 2**53


def as_image(given: Any) -> Any:
    image = np.asarray(given)
    if image.dtype.kind == "c":
        unsupported("filters are only compiled for real images")
    if image.size == 0 or image.ndim == 0 or image.dtype == np.float16:
        leave_to_numpy()
    return image


def comparable(input: Any, cval: Any) -> Any:
    """The image and the border's value, in one dtype, for a filter that compares elements.

    Large integers and NaNs are left to SciPy: it compares doubles, and a NaN's effect depends on its place.
    """
    image = as_image(input)
    if image.dtype.kind == "f":
        is_plain = not (np.isnan(image).any() or np.isnan(cval))
    else:
        is_plain = np.float64(cval).astype(image.dtype) == cval
        if image.itemsize == 8:
            is_plain = is_plain and bool(np.all(np.abs(image.astype(np.float64)) < _EXACT_IN_DOUBLES))
    if not is_plain:
        leave_to_numpy()
    return np.ascontiguousarray(image), np.float64(cval).astype(image.dtype)


def dtype_of_output(image: Any, output: Any) -> Any:
    if isinstance(output, np.ndarray):
        unsupported("filters are not compiled with an array as `output`; assign the result")
    dtype = image.dtype if output is None else np.dtype(output)
    if dtype.kind == "c" or dtype == np.float16:
        unsupported("filters are not compiled for this dtype of `output`")
    return dtype


def filtered_axes(image: Any, axes: Any) -> Any:
    return normalize_axis_tuple(range(image.ndim) if axes is None else axes, image.ndim)


def for_each(given: Any, axes: Any) -> Any:
    """A tuple with a value for each axis, from an argument that may be one value for them all."""
    if given is None or np.isscalar(given):
        return (given,) * len(axes)
    if len(given) != len(axes):
        leave_to_numpy()
    return tuple([given[n] for n in tuple(range(len(axes)))])


def whole(number: Any) -> int:
    if not isinstance(number, (int, np.integer)):
        unsupported("a size, a radius or an origin must be an integer")
    return int(number)


def margins(width: Any, origin: Any, flips: bool = False) -> Any:
    """How far a window reaches before its element, and after."""
    before = width // 2 + whole(origin)
    if not 0 <= before < width:
        leave_to_numpy()
    return (width - 1 - before, before) if flips else (before, width - 1 - before)


def extended(image: Any, reach: Any, mode: Any, cval: Any) -> Any:
    """The image, padded as `mode` says. `reach` has the two margins of each axis."""
    if mode in ("constant", "grid-constant"):
        return np.pad(image, reach, constant_values=cval)
    if mode in ("reflect", "grid-mirror", "mirror"):
        return np.pad(image, reach, "reflect" if mode == "mirror" else "symmetric")
    if mode not in ("nearest", "wrap", "grid-wrap"):
        unsupported('the mode must be "reflect", "mirror", "nearest", "constant" or "wrap"')
    return np.pad(image, reach, "edge" if mode == "nearest" else "wrap")


def extended_along(image: Any, axis: int, reach: Any, mode: Any, cval: Any) -> Any:
    return extended(image, [reach if n == axis else (0, 0) for n in tuple(range(image.ndim))], mode, cval)


def extended_for(image: Any, shape: Any, origin: Any, flips: bool, mode: Any, cval: Any) -> Any:
    """The image, padded so that a window of this shape fits at each element."""
    for width, extent in zip(shape, image.shape):
        if width > extent:  # SciPy then reflects in a way of its own
            leave_to_numpy()
    reach = [margins(width, own, flips) for width, own in zip(shape, for_each(origin, shape))]
    return extended(image, reach, mode, cval)


def neighbourhoods(image: Any, shape: Any, origin: Any, flips: bool, mode: Any, cval: Any) -> Any:
    """The window around each element, as further axes."""
    return sliding_window_view(extended_for(image, shape, origin, flips, mode, cval), shape)


def window_axes(image: Any) -> Any:
    return tuple(range(image.ndim, 2 * image.ndim))
