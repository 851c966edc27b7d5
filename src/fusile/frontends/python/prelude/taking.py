"""Functions that pick elements by index."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    flat,
    into,
    is_python_number,
    leave_to_numpy,
    needs_numpy,
    numpy_is_from,
    picked,
    within,
)

_SHORT_RUN = 4
_MOST_CHOICES = 64  # NumPy's limit


def along(axis: Any, index: Any) -> Any:
    """The subscript that applies `index` to one axis, and leaves the others whole."""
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
    return result if a.ndim == 1 else np.ascontiguousarray(picked(a, along(axis, result)))


def brought_inside(indices: Any, extent: Any, mode: Any) -> Any:
    if extent == 0 or mode not in ("wrap", "clip"):
        leave_to_numpy()
    return indices % extent if mode == "wrap" else np.minimum(np.maximum(indices, 0), extent - 1)


@written_in_numpy("numpy.take", ".take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, indices = np.asarray(a), np.asarray(indices)
    if indices.dtype.kind not in "biu":
        unsupported("`take` is only compiled for integer indices")
    if axis is None or a.ndim == 0:
        a = flat(a)
    axis = 0 if axis is None else axis_number(axis, a.ndim)
    indices = indices.astype(np.int64)
    if mode == "raise":
        for leading in a.shape[:axis]:
            if leading == 0:  # NumPy then checks no index
                leave_to_numpy()
        result = a[along(axis, indices)]
    else:
        result = picked(a, along(axis, np.asarray(brought_inside(indices, a.shape[axis], mode))))
    return into(out, np.ascontiguousarray(result) if result.ndim else np.asarray(result)[()])


def key_along(arr: Any, indices: Any, axis: Any) -> Any:
    """The subscript that picks by `indices` in each line along the axis."""
    axis = axis_number(axis, arr.ndim)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        leave_to_numpy()

    def every(number: Any) -> Any:
        return np.arange(arr.shape[number])[(slice(None),) + (None,) * (arr.ndim - 1 - number)]

    return tuple(indices if number == axis else every(number) for number in range(arr.ndim))


@written_in_numpy("numpy.take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = ...) -> Any:
    if axis is ...:
        needs_numpy("2.3", "`take_along_axis` with no axis")
        axis = -1
    if axis is None:
        arr, axis = flat(arr), 0
    return arr[key_along(arr, indices, axis)]


@written_in_numpy("numpy.compress")
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    mask, a = np.asarray(condition, bool), np.asarray(a)
    if mask.ndim != 1:
        leave_to_numpy()
    if a.ndim == 1 and axis is None and len(mask) == len(a):
        return into(out, a[mask])
    return take(a, np.flatnonzero(mask), axis, out)


@written_in_numpy(".compress")
def compress_method(a: Any, /, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return compress(condition, a, axis, out)


@written_in_numpy("numpy.choose", ".choose")
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    which, count = np.asarray(a), len(choices)
    if not np.can_cast(which.dtype, np.int64) or not 0 < count < _MOST_CHOICES:
        leave_to_numpy()
    which = which.astype(np.int64) if mode == "raise" else brought_inside(which.astype(np.int64), count, mode)
    if mode == "raise" and not np.all((which >= 0) & (which < count)):
        leave_to_numpy()
    if isinstance(choices, np.ndarray):
        result = picked(choices, (np.asarray(which), *np.indices(choices.shape[1:], sparse=True)))
    else:
        options = [as_operand(each) for each in choices]
        dtype = np.result_type(*options)
        if dtype.kind in "iu" and numpy_is_from("2.6"):  # a Python int must fit
            options = [dtype.type(each) if is_python_number(each) else each for each in options]
        result = np.asarray(options[0]).astype(dtype)
        for number, option in enumerate(options):
            result = np.where(which == number, np.asarray(option).astype(dtype), result)
    return into(out, np.ascontiguousarray(result) if result.ndim else result[()])
