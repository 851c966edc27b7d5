"""Medians and quantiles."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    as_lanes,
    axis_numbers,
    flat,
    is_python_number,
    leave_to_numpy,
    needs_numpy,
    picked,
)
from fusile.frontends.python.rules.sorting import selected

_LONGEST_MASKED_MEDIAN = 600  # from here on, NumPy's `nanmedian` is in C order and not the input's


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


def _middle(lower: Any, upper: Any, is_single: Any) -> Any:
    """The mean of the one or two middle values. Like `np.mean`'s, the sum starts from 0.0."""
    dtype = lower.dtype if lower.dtype.kind == "f" else np.dtype(np.float64)
    wide = np.result_type(dtype, np.float32)
    lower, upper = lower.astype(wide) + 0.0, upper.astype(wide)
    return np.where(is_single, lower, (lower + upper) / 2).astype(dtype)[()]


@written_in_numpy("numpy.median")
def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axes = axis_numbers(axis, a.ndim)
    lanes = _lanes(a, axes, out, overwrite_input)
    count = lanes.shape[-1]
    pair = selected(lanes, np.array([(count - 1) // 2, count // 2]))
    result = _middle(pair[..., 0], pair[..., 1], count % 2 == 1)
    return _with_kept_axes(result, a, axes) if keepdims else result


def _at_ranks(ordered: Any, ranks: Any) -> Any:
    """The element of each sorted lane at its rank. `ranks` broadcasts against the lanes."""
    rank = ordered.ndim - 1
    every = [np.arange(ordered.shape[n])[(slice(None),) + (None,) * (rank - 1 - n)] for n in range(rank)]
    return picked(ordered, (*every, np.asarray(ranks)))


def _count_of_numbers(ordered: Any) -> Any:
    """How many elements of each lane are not NaN, but at least one, so that a lane of NaNs gives NaN."""
    return np.maximum(np.sum(ordered == ordered, -1), 1)


@written_in_numpy("numpy.nanmedian")
def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axes = axis_numbers(axis, a.ndim)
    ordered = np.sort(_lanes(a, axes, out, overwrite_input))
    count = _count_of_numbers(ordered)
    result = _middle(_at_ranks(ordered, (count - 1) // 2), _at_ranks(ordered, count // 2), count % 2 == 1)
    if result.ndim > 1 and ordered.shape[-1] < _LONGEST_MASKED_MEDIAN:
        like_input = np.empty_like(ordered[..., 0], result.dtype)
        like_input[...] = result
        result = like_input
    return _with_kept_axes(result, a, axes) if keepdims else result


def _quantiles(lanes: Any, q: Any, method: Any, weak: Any, skip_nans: Any) -> Any:
    """By NumPy's formulas, with the same roundings. The axes of `q` come first."""
    lanes = np.sort(lanes) if skip_nans else lanes
    last = _count_of_numbers(lanes) - 1 if skip_nans else np.int64(lanes.shape[-1] - 1)
    place = last.astype(q.dtype) * q[(..., *(None,) * (lanes.ndim - 1) * (q.ndim or skip_nans))]
    if method == "higher":
        place = np.ceil(place)
    elif method == "nearest":
        place = np.rint(place)
    elif method == "midpoint":
        place = 0.5 * (np.floor(place) + np.ceil(place))
    elif method not in ("linear", "lower"):
        unsupported('the method must be "linear", "lower", "higher", "nearest" or "midpoint"')
    rank = np.minimum(place.astype(np.int64), last)
    following = np.minimum(rank + 1, last)
    if skip_nans:
        lower, upper = _at_ranks(lanes, rank), _at_ranks(lanes, following)
    elif q.ndim == 0:
        pair = selected(lanes, np.array([rank, following]))
        lower, upper = pair[..., 0], pair[..., 1]
    else:
        ranks = np.stack((flat(rank), flat(following)), 1)
        pairs = np.moveaxis(selected(lanes, flat(ranks)), -1, 0)
        lower, upper = pairs[::2], pairs[1::2]
    if method in ("lower", "higher", "nearest") or place.dtype.kind != "f":
        return lower
    t, rise = place - np.floor(place), upper - lower
    dtype = np.result_type(lower.dtype, 0.0 if weak else t.dtype)
    return np.where(t >= 0.5, upper - rise * (1 - t).astype(dtype), lower + rise * t.astype(dtype))


def _checked(q: Any, most: Any) -> Any:
    """Numbers are tested one by one. Constants then need no test, and a loop around them may be parallel."""
    for each in q if isinstance(q, (tuple, list)) else (q,):
        if not (0 <= each <= most if np.ndim(each) == 0 else np.all((each >= 0) & (each <= most))):
            leave_to_numpy()
    return q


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
    if q.ndim > 1 or q.dtype not in (np.float32, np.float64, np.int64):
        unsupported("the quantiles must be a float or a vector of floats")
    if a.dtype in (np.float16, np.float32) or q.dtype != np.float64:
        needs_numpy("2.4.1", "a quantile that is not all in float64")
    axes = axis_numbers(axis, a.ndim)
    lanes = _lanes(a, axes, out, overwrite_input)
    result = np.asarray(_quantiles(lanes, q, method, weak, skip_nans))
    result = np.moveaxis(np.moveaxis(result, 0, -1).copy(), -1, 0) if skip_nans and q.ndim else result.copy()
    return _with_kept_axes(result, a, axes) if keepdims else result[()]


@written_in_numpy("numpy.quantile")
def quantile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(_checked(q, 1), is_python_number(q), False, a, *arguments, **keywords)


@written_in_numpy("numpy.percentile")
def percentile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(
        np.true_divide(_checked(q, 100), 100), is_python_number(q), False, a, *arguments, **keywords
    )


@written_in_numpy("numpy.nanquantile")
def nanquantile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(_checked(q, 1), is_python_number(q), True, a, *arguments, **keywords)


@written_in_numpy("numpy.nanpercentile")
def nanpercentile(a: Any, q: Any, *arguments: Any, **keywords: Any) -> Any:
    return _quantile(
        np.true_divide(_checked(q, 100), 100), is_python_number(q), True, a, *arguments, **keywords
    )
