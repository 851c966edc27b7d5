"""Medians, quantiles and distinct values: whatever needs the elements in order."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.searching import sorts_before
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    as_lanes,
    axis_number,
    axis_numbers,
    flat,
    is_python_number,
    leave_to_numpy,
    picked,
    read_at,
    span_of,
    within,
    write_at,
)
from fusile.frontends.python.rules.sorting import sort_by_library

_LONGEST_INSERTION_SORT = 40  # beyond this, NumPy's sort makes up for the cost of calling it
_LONGEST_SELECTION = 400  # likewise
_LONGEST_MASKED_MEDIAN = 600  # from here on, NumPy's `nanmedian` is in C order and not the input's


def _is_short(a: Any) -> Any:
    return a.ndim == 1 and a.dtype.kind != "c" and a.shape[0] <= _LONGEST_INSERTION_SORT


@written_in_numpy(".sort")
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    if not (_is_short(a) and kind is None and order is None and stable is None):
        sort_by_library(a, axis, kind, order, stable)
        return
    axis_number(axis, 1)
    length = a.shape[0]
    for placed in range(1, length):
        value, gap = a[placed], placed
        while gap > 0 and sorts_before(value, a[within(gap - 1, length)]):
            a[within(gap, length)] = a[within(gap - 1, length)]
            gap -= 1
        a[within(gap, length)] = value


@written_in_numpy("numpy.sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    result = np.copy(flat(a) if axis is None else np.asarray(a), order="K")
    sort_in_place(result, -1 if axis is None else axis, kind, order, stable=stable)
    return result


def _lanes(a: Any, axes: Any, out: Any, overwrite_input: Any) -> Any:
    if out is not None or overwrite_input or a.dtype.kind == "c":
        unsupported(
            "medians and quantiles are only compiled for real numbers, without `out` or `overwrite_input`"
        )
    if a.size == 0 or a.ndim == 0:
        leave_to_numpy()
    return as_lanes(a, axes)


def _with_kept_axes(result: Any, a: Any, axes: Any) -> Any:
    return result[(..., *(None if number in axes else slice(None) for number in range(a.ndim)))]


def _moved_ahead(a: Any, start: Any, stop: Any, goes: Any) -> Any:
    """Gives where those that go end. No branch depends on the elements."""
    end = start
    for place in span_of(start, stop):
        value = read_at(a, place)
        write_at(a, place, read_at(a, end))
        write_at(a, end, value)
        end = end + np.int64(goes(value))
    return end


def _select(a: Any, rank: Any) -> None:
    """`a.partition(rank)`, by quickselect."""
    low, high = np.int64(0), np.int64(a.shape[0])
    while high - low > 1:
        pivot = read_at(a, (low + high) >> 1)
        cut = _moved_ahead(a, low, high, lambda value: sorts_before(value, pivot))  # noqa: B023
        if rank < cut:
            high = cut
        elif cut > low:
            low = cut
        else:  # the pivot is the least
            low = _moved_ahead(a, low, high, lambda value: ~sorts_before(pivot, value))  # noqa: B023
            high = high if rank >= low else low


def _neighbours(lanes: Any, rank: Any) -> Any:
    """Each lane's elements of this rank and the next, or NaN if it has one. The lanes are reordered.

    NumPy selects one rank several times faster than two, so the second comes from a reduction.
    """
    if lanes.ndim == 1 and lanes.shape[0] <= _LONGEST_SELECTION:
        _select(lanes, rank)
    else:
        lanes.partition(rank)
    last = lanes.shape[-1] - 1
    lower = lanes[..., within(rank, last + 1)]
    upper = np.min(lanes[..., within(min(rank + 1, last), last + 1) :], -1)
    return (np.where(np.isnan(upper), upper, lower) if lanes.dtype.kind == "f" else lower), upper


def _middle(lower: Any, upper: Any, count: Any) -> Any:
    dtype = lower.dtype if lower.dtype.kind == "f" else np.dtype(np.float64)
    wide = np.result_type(dtype, np.float32)
    lower, upper = lower.astype(wide), upper.astype(wide)
    return np.where(count % 2 == 1, lower, (lower + upper) / 2).astype(dtype)[()]


@written_in_numpy("numpy.median")
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axes = axis_numbers(axis, a.ndim)
    lanes = np.copy(_lanes(a, axes, out, overwrite_input), order="K")
    lower, upper = _neighbours(lanes, (lanes.shape[-1] - 1) // 2)
    result = _middle(lower, upper, lanes.shape[-1])
    return _with_kept_axes(result, a, axes) if keepdims else result


def _at_ranks(ordered: Any, ranks: Any) -> Any:
    """`ranks` broadcasts against the lanes."""
    rank = ordered.ndim - 1
    every = [np.arange(ordered.shape[n])[(slice(None),) + (None,) * (rank - 1 - n)] for n in range(rank)]
    return picked(ordered, (*every, np.asarray(ranks)))


def _count_of_numbers(ordered: Any) -> Any:
    """At least one, so that a lane of nothing but NaN gives NaN."""
    return np.maximum(np.sum(ordered == ordered, -1), 1)


@written_in_numpy("numpy.nanmedian")
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axes = axis_numbers(axis, a.ndim)
    ordered = sort(_lanes(a, axes, out, overwrite_input))
    count = _count_of_numbers(ordered)
    result = _middle(_at_ranks(ordered, (count - 1) // 2), _at_ranks(ordered, count // 2), count)
    if result.ndim > 1 and ordered.shape[-1] < _LONGEST_MASKED_MEDIAN:
        like_input = np.empty_like(ordered[..., 0], result.dtype)
        like_input[...] = result
        result = like_input
    return _with_kept_axes(result, a, axes) if keepdims else result


def _quantiles(lanes: Any, q: Any, method: Any, weak: Any, skip_nans: Any) -> Any:
    """NumPy's formulas, rounding for rounding. The axes of `q` come first."""
    by_selection = q.ndim == 0 and not skip_nans
    if not by_selection:
        sort_in_place(lanes)
    last = _count_of_numbers(lanes) - 1 if skip_nans else np.int64(lanes.shape[-1] - 1)
    place = last.astype(q.dtype) * q[(..., *(None,) * (lanes.ndim - 1) * (not by_selection))]
    if method == "higher":
        place = np.ceil(place)
    elif method == "nearest":
        place = np.rint(place)
    elif method == "midpoint":
        place = 0.5 * (np.floor(place) + np.ceil(place))
    elif method not in ("linear", "lower"):
        unsupported('the method must be "linear", "lower", "higher", "nearest" or "midpoint"')
    rank = np.minimum(place.astype(np.int64), last)
    if by_selection:
        lower, upper = _neighbours(lanes, within(rank, lanes.shape[-1]))
    else:
        lower, upper = _at_ranks(lanes, rank), _at_ranks(lanes, np.minimum(rank + 1, last))
        if lanes.dtype.kind == "f" and not skip_nans:
            lower = np.where(np.isnan(lanes[..., -1]), np.nan, lower)
            upper = np.where(np.isnan(lanes[..., -1]), np.nan, upper)
    if method in ("lower", "higher", "nearest") or place.dtype.kind != "f":
        return lower
    t, rise = place - np.floor(place), upper - lower
    dtype = np.result_type(lower.dtype, 0.0 if weak else t.dtype)
    return np.where(t >= 0.5, upper - rise * (1 - t).astype(dtype), lower + rise * t.astype(dtype))


def _quantile(
    q: Any,
    weak: Any,
    skip_nans: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    a, q = np.asarray(a), np.asarray(q)
    if q.ndim > 1 or not (q.dtype.kind == "f" or q.dtype == np.int64):
        unsupported("the quantiles must be a float or a vector of floats")
    if not np.all((q >= 0) & (q <= 1)):
        leave_to_numpy()
    axes = axis_numbers(axis, a.ndim)
    lanes = np.copy(_lanes(a, axes, out, overwrite_input), order="C")
    result = np.asarray(_quantiles(lanes, q, method, weak, skip_nans))
    result = np.moveaxis(np.moveaxis(result, 0, -1).copy(), -1, 0) if skip_nans and q.ndim else result.copy()
    return _with_kept_axes(result, a, axes) if keepdims else result[()]


@written_in_numpy("numpy.quantile")
def quantile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(q, is_python_number(q), False, a, *arguments, **keywords)


@written_in_numpy("numpy.percentile")
def percentile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(np.true_divide(q, 100), is_python_number(q), False, a, *arguments, **keywords)


@written_in_numpy("numpy.nanquantile")
def nanquantile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(q, is_python_number(q), True, a, *arguments, **keywords)


@written_in_numpy("numpy.nanpercentile")
def nanpercentile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(np.true_divide(q, 100), is_python_number(q), True, a, *arguments, **keywords)


@written_in_numpy("numpy.unique")
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    values = flat(ar)
    if values.dtype.kind == "c":
        unsupported("`unique` is only compiled for real numbers")
    if return_index or return_inverse:
        origin = np.argsort(values, kind="stable" if return_index else None)
        ordered = picked(values, (origin,))
    else:
        ordered = sort(values)
    is_first = np.ones(ordered.shape[0], np.bool_)
    is_first[1:] = sorts_before(ordered[:-1], ordered[1:])
    results: Any = (ordered[is_first],)
    if return_index:
        results = (*results, origin[is_first])
    if return_inverse:
        inverse = np.empty(ordered.shape[0], np.int64)
        inverse[origin] = np.cumsum(is_first) - 1
        results = (*results, inverse.reshape(np.shape(ar)))
    if return_counts:
        results = (*results, np.diff(np.flatnonzero(is_first), append=ordered.shape[0]))
    return results if len(results) > 1 else results[0]
