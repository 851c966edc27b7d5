"""The arrays that programs take as integers: records, times, and numbers that are not aligned."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.runtime import matching
from fusile.runtime import signature as sig

UNITS: dict[int, np.dtype[Any]] = {
    np.dtype(code).itemsize: np.dtype(code) for code in ("u1", "u2", "u4", "i8")
}
TIME_TYPES = np.datetime64, np.timedelta64
LASTING_FLAGS = 0xFF  # of a dtype; NumPy 2.6 has another, which may differ in a copy
ARRAY_TYPES = np.ndarray, np.recarray


def is_readable(dtype: np.dtype[Any]) -> bool:
    """Whether programs can read values of this dtype.

    A record's other fields, such as text, are only copied.
    """
    if dtype.metadata:  # early NumPys give the copy of a time's dtype an empty one
        return False
    if dtype.names is not None:
        return not dtype.hasobject and dtype.itemsize > 0 and dtype.type in (np.void, np.record)
    if dtype.type in TIME_TYPES:
        return dtype.isnative
    return matching.is_compiled(dtype)


def is_encoded(array: NDArray[Any]) -> bool:
    if type(array) is np.recarray and array.dtype.type is not np.record:
        return False
    return is_readable(array.dtype) and not matching.is_compilable(array)


def unit_of(array: NDArray[Any]) -> np.dtype[Any]:
    """The widest integer at which every element starts and ends."""
    steps = (stride for stride, extent in zip(array.strides, array.shape) if extent > 1)
    return UNITS[math.gcd(8, array.itemsize, array.__array_interface__["data"][0], *steps)]


def guard_for(array: NDArray[Any], group: int = 0, *, written: bool = False) -> sig.Array:
    dtype = copy.deepcopy(array.dtype)  # the names of its fields can be assigned
    layout = matching.layout_of(array)
    return sig.Array(
        unit_of(array), *layout, group, written, encoded=dtype, recarray=type(array) is np.recarray
    )


def is_packed(guard: sig.Array) -> bool:
    """Whether an element is several units, or a record, so that its units get an axis of their own."""
    return guard.encoded is not None and (guard.encoded.kind not in "mM" or guard.dtype.itemsize < 8)


def width(guard: sig.Array) -> int:
    """How many units, which are integers of `guard.dtype`, make one element."""
    return 1 if guard.encoded is None else guard.encoded.itemsize // guard.dtype.itemsize


def passes(guard: sig.Array, thing: Any) -> bool:
    assert guard.encoded is not None
    return (
        type(thing) is ARRAY_TYPES[guard.recarray]
        and thing.dtype == guard.encoded
        and thing.dtype.type is guard.encoded.type
        and not (thing.dtype.flags ^ guard.encoded.flags) & LASTING_FLAGS
        and not thing.dtype.metadata
        and thing.ndim == len(guard.order)
        and unit_of(thing) == guard.dtype
        and (thing.flags.writeable or not guard.written)
        and matching.checked_strides(guard, thing) is not None
    )
