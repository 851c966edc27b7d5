"""Functions that pick elements by index."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import axis_number, flat, leave_to_numpy, picked, within

_SHORT_RUN = 4


def _along(axis: Any, index: Any) -> Any:
    return (*(slice(None) for _ in range(axis)), index)


@written_in_numpy("repeat_unevenly")
def repeat_unevenly(a: Any, counts: Any, axis: Any) -> Any:
    if np.any((counts < 0) | (counts.astype(np.int64) >= 2**31)):
        leave_to_numpy()
    total = int(np.sum(counts, dtype=np.int64))
    values = a if a.ndim == 1 else np.arange(a.shape[axis])
    result = np.empty(total, values.dtype)
    filled = 0
    for position in range(counts.shape[0]):
        count, value = int(counts[position]), values[position]
        if count <= _SHORT_RUN and filled + _SHORT_RUN <= total:  # a fixed length needs no guess at a branch
            for slot in range(_SHORT_RUN):
                result[within(filled + slot, total)] = value
        else:
            for slot in range(filled, min(filled + count, total)):
                result[within(slot, total)] = value
        filled += count
    return result if a.ndim == 1 else np.ascontiguousarray(picked(a, _along(axis, result)))


@written_in_numpy("numpy.take", ".take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, indices = np.asarray(a), np.asarray(indices)
    if out is not None or indices.dtype.kind not in "biu":
        unsupported("`take` is only compiled for integer indices, and without `out`")
    if axis is None or a.ndim == 0:
        a = flat(a)
    axis = 0 if axis is None else axis_number(axis, a.ndim)
    indices, extent = indices.astype(np.int64), a.shape[axis]
    if mode == "raise":
        for leading in a.shape[:axis]:
            if leading == 0:  # NumPy then checks no index
                leave_to_numpy()
        result = a[_along(axis, indices)]
    else:
        if extent == 0 or mode not in ("wrap", "clip"):
            leave_to_numpy()
        inside = indices % extent if mode == "wrap" else np.minimum(np.maximum(indices, 0), extent - 1)
        result = picked(a, _along(axis, np.asarray(inside)))
    return np.ascontiguousarray(result) if result.ndim else np.asarray(result)[()]


@written_in_numpy("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if axis is None:
        arr, axis = flat(arr), 0
    axis = axis_number(axis, arr.ndim)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        leave_to_numpy()

    def every(number: Any) -> Any:
        return np.arange(arr.shape[number])[(slice(None),) + (None,) * (arr.ndim - 1 - number)]

    return arr[tuple(indices if number == axis else every(number) for number in range(arr.ndim))]
