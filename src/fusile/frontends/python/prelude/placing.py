"""Functions that write values at positions, or where a mask says. Each checks everything before it writes."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.taking import brought_inside, key_along
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import are_apart, flat, is_c_contiguous, leave_to_numpy


def _values_for(target: Any, values: Any, casting: str) -> Any:
    """A vector of the target's dtype. Only an array is held to the rule of casting."""
    if not isinstance(target, np.ndarray):
        leave_to_numpy()
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, target.dtype, casting):  # type: ignore[arg-type]
        leave_to_numpy()
    return flat(np.asarray(values, target.dtype))


def _cycled(values: Any, count: Any) -> Any:
    if len(values) == 0:
        leave_to_numpy()
    return values[:count] if len(values) >= count else np.resize(values, count)


def _mask_for(target: Any, mask: Any) -> Any:
    mask = np.asarray(mask, bool)
    if mask.size != target.size:
        leave_to_numpy()
    return mask.reshape(target.shape)


@written_in_numpy("numpy.put", ".put")
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    values, places = _values_for(a, v, "unsafe"), flat(ind)
    if not np.can_cast(places.dtype, np.int64):
        unsupported("`put` is only compiled for integer indices")
    places = places.astype(np.int64)
    if mode != "raise":
        places = brought_inside(places, a.size, mode)
    elif not np.all((places >= -a.size) & (places < a.size)):  # NumPy writes until it meets that one
        leave_to_numpy()
    values = values[0] if np.isscalar(v) else _cycled(values, len(places))
    if a.ndim == 1 or is_c_contiguous(a):
        flat(a)[places] = values
    else:
        a[np.unravel_index(np.where(places < 0, places + a.size, places), a.shape)] = values


@written_in_numpy("numpy.put_along_axis")
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        unsupported("`put_along_axis` is only compiled with an axis")
    arr[key_along(arr, indices, axis)] = values


@written_in_numpy("numpy.putmask")
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    given = _values_for(a, values, "safe")
    chosen = given[0] if np.isscalar(values) else _cycled(given, a.size).reshape(a.shape)
    np.copyto(a, chosen, where=_mask_for(a, mask))


@written_in_numpy("numpy.place")
def place(arr: Any, mask: Any, vals: Any) -> None:
    given, mask = _values_for(arr, vals, "safe"), _mask_for(arr, mask)
    if np.isscalar(vals):
        arr[mask] = given[0]
    elif are_apart(arr, given):
        arr[mask] = _cycled(given, int(np.count_nonzero(mask)))
    else:
        leave_to_numpy()  # which reads values that it has just written
