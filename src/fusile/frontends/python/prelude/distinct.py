"""Distinct values and rows, orders by several keys, and ranks."""

import sys
from typing import Any

import numpy as np
from numpy.lib._arraysetops_impl import UniqueAllResult, UniqueCountsResult, UniqueInverseResult

from fusile.frontends.python.prelude.searching import sorts_before
from fusile.frontends.python.prelude.taking import key_along
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    either,
    flat,
    leave_to_numpy,
    picked,
    primitive,
    read_at,
    write_at,
)
from fusile.frontends.python.rules.sorting import argsort_from
from fusile.frontends.python.tracer import Tracer


def _along(values: Any, order: Any) -> Any:
    """`np.take_along_axis` on the last axis, for positions that are in range."""
    return picked(values, key_along(values, order, -1))


def _refined(order: Any, key: Any) -> Any:
    """The order by this key, in which ties keep the order that they have."""
    # NumPy's radix sort of narrow keys costs so little that the gathers would show.
    if key.ndim == 1 and key.dtype.kind in "biu" and key.itemsize <= 2:
        return argsort_from(key, np.ascontiguousarray(order))
    return _along(order, np.argsort(_along(key, order), stable=True))


@written_in_numpy("numpy.lexsort")
def lexsort(keys: Any, axis: Any = -1) -> Any:
    if isinstance(keys, np.ndarray):
        if keys.ndim < 2:
            unsupported("`lexsort` is not compiled for keys that are single numbers")
    else:
        keys = tuple(np.asarray(key) for key in keys)
    if len(keys) == 0:
        leave_to_numpy()
    first = keys[0]
    axis = axis_number(axis, first.ndim)
    order = np.argsort(np.swapaxes(first, axis, -1), stable=True)
    for key in keys[1:]:
        if key.shape != first.shape:
            leave_to_numpy()
        order = _refined(order, np.swapaxes(key, axis, -1))
    return np.ascontiguousarray(np.swapaxes(order, axis, -1))


def _extras(is_first: Any, origin: Any, shape: Any, index: Any, inverse: Any, counts: Any) -> Any:
    results: Any = (origin[is_first],) if index else ()
    if inverse:
        numbers = np.empty(is_first.shape[0], np.int64)
        numbers[origin] = np.cumsum(is_first) - 1
        results = (*results, numbers.reshape(shape))
    if counts:
        results = (*results, np.diff(np.flatnonzero(is_first), append=is_first.shape[0]))
    return results


def _distinct_values(ar: Any, index: Any, inverse: Any, counts: Any, equal_nan: Any) -> Any:
    values, origin = flat(ar), None
    if not (index or inverse):
        ordered = np.sort(values)
    else:
        origin = _origin(values, index)
        ordered = picked(values, (origin,))
    is_first = np.ones(ordered.shape[0], np.bool_)
    is_first[1:] = sorts_before(ordered[:-1], ordered[1:]) if equal_nan else ordered[:-1] != ordered[1:]
    return ordered[is_first], *_extras(is_first, origin, np.shape(ar), index, inverse, counts)


def _origin(values: Any, index: Any) -> Any:
    """The order that sorts the values. The stable sort is quicker, and is used unless it could be noticed.

    Where NumPy uses the unstable one, that decides which of 0.0 and -0.0 is kept, and the order of NaNs.
    """
    if not index and values.dtype.kind == "f" and _has_visible_ties(values):
        return np.argsort(values)
    return np.argsort(values, stable=True)


def _has_visible_ties(values: Any) -> Any:
    return np.any(((values == 0) & np.signbit(values)) | np.isnan(values))


def _distinct_slices(ar: Any, axis: Any, index: Any, inverse: Any, counts: Any) -> Any:
    moved = np.moveaxis(ar, axis, 0)
    if moved.size == 0:
        leave_to_numpy()
    rows = np.ascontiguousarray(moved).reshape(len(moved), -1)
    if rows.dtype.kind == "f" and (np.isnan(rows).any() if index else _has_visible_ties(rows)):
        leave_to_numpy()
    width, used = rows.shape[1], min(rows.shape[1], 4)
    while True:  # the first few columns often tell all different rows apart
        origin = lexsort(rows[:, :used].T[::-1])
        ordered = picked(rows, (origin,))
        differs = ordered[:-1] != ordered[1:]
        is_first = np.ones(len(rows), np.bool_)
        is_first[1:] = differs[:, :used].any(1)
        if used == width or not np.any(differs.any(1) & ~is_first[1:]):
            break
        used = min(4 * used, width)
    kept = picked(np.ascontiguousarray(moved), (origin[is_first],))
    return np.moveaxis(kept, 0, axis), *_extras(is_first, origin, len(rows), index, inverse, counts)


@written_in_numpy("numpy.unique")
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    ar = np.asarray(ar)
    if ar.dtype.kind == "c":
        unsupported("`unique` is only compiled for real numbers")
    axis = None if axis is None else axis_number(axis, ar.ndim)
    if axis is None or ar.ndim == 1:
        results = _distinct_values(ar, return_index, return_inverse, return_counts, equal_nan)
    else:
        results = _distinct_slices(ar, axis, return_index, return_inverse, return_counts)
    return results if len(results) > 1 else results[0]


@written_in_numpy("numpy.unique_counts")
def unique_counts(x: Any, /) -> Any:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


@written_in_numpy("numpy.unique_inverse")
def unique_inverse(x: Any, /) -> Any:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


@written_in_numpy("numpy.unique_all")
def unique_all(x: Any, /) -> Any:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def _rank_lane(ranks: Any, ordered: Any, order: Any, method: Any) -> None:
    """Rank one sorted lane. A backward pass finds where each run of ties ends, a forward one its start."""
    count, group = order.shape[0], np.int64(1)
    first, last = np.int64(0), np.int64(count - 1)
    lasts = np.empty(count, np.int64)
    if method in ("max", "average"):
        for place in range(count - 1, -1, -1):
            last = either(ordered[place] == read_at(ordered, last), last, np.int64(place))
            write_at(lasts, place, last)
    for place in range(count):
        is_tied = read_at(ordered, place) == read_at(ordered, first)
        first, group = either(is_tied, first, np.int64(place)), group + ~is_tied
        if method == "average":
            rank = (first + lasts[place]) / 2 + 1
        elif method == "dense":
            rank = group
        else:
            rank = (first if method == "min" else lasts[place] if method == "max" else np.int64(place)) + 1
        write_at(ranks, order[place], rank)


@primitive
def _rank_type(t: Tracer, dtype: Any, method: str) -> Any:
    """It differs between releases of SciPy."""
    t.inputs.pin_scipy()
    return sys.modules["scipy.stats"].rankdata(np.zeros(1, dtype), method).dtype


@written_in_numpy("scipy.stats.rankdata")
def rankdata(a: Any, method: Any = "average", *, axis: Any = None, nan_policy: Any = "propagate") -> Any:
    values, axis = (flat(a), -1) if axis is None else (np.asarray(a), axis)
    if values.dtype.kind == "c":
        unsupported("`rankdata` is only compiled for real numbers")
    if method not in ("average", "min", "max", "dense", "ordinal"):
        leave_to_numpy()
    if not (nan_policy in ("propagate", "omit", "raise") and values.size > 0):
        leave_to_numpy()
    if np.isnan(values).any():  # which can change the result's dtype
        leave_to_numpy()
    lanes = np.swapaxes(values, axis, -1)
    order = np.argsort(lanes, stable=True)
    ranks = np.empty(lanes.shape, _rank_type(values.dtype, method))
    if ranks.dtype in (np.float16, np.float32) and lanes.shape[-1] >= 2 ** np.finfo(ranks.dtype).nmant:
        leave_to_numpy()  # the ranks would be rounded
    rows = [
        each.reshape(-1, lanes.shape[-1])
        for each in (ranks, np.ascontiguousarray(_along(lanes, order)), order)
    ]
    for row in range(rows[0].shape[0]):
        _rank_lane(rows[0][row], rows[1][row], rows[2][row], method)
    return np.swapaxes(ranks, axis, -1)
