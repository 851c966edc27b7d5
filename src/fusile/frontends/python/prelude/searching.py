"""Searches in sorted tables."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    chunk_of,
    flat,
    in_rows,
    leave_to_numpy,
    picked,
    read_at,
    within,
    write_at,
)

_CHUNK, _FEW_KEYS = 512, 32


def sorts_before(first: Any, second: Any) -> Any:
    """The order of `np.sort` on real numbers: NaN is last."""
    return (first == first) & ~(first >= second) if first.dtype.kind == "f" else first < second


def _count_leading(table: Any, holds: Any) -> Any:
    """A branch-free binary search for how many elements satisfy `holds`. Those must all come first."""
    length = table.shape[0]
    passed, remaining = np.int64(0), np.int64(length)
    while remaining > 0:
        half = (remaining + 1) >> 1
        passed += half * holds(table[within(passed + half - 1, length)])
        remaining -= half
    return passed


def _precedes(entry: Any, key: Any, side: Any) -> Any:
    common = np.result_type(entry.dtype, key.dtype).type
    entry, key = common(entry), common(key)
    return sorts_before(entry, key) if side == "left" else ~sorts_before(key, entry)


def _place_of(table: Any, key: Any, side: Any) -> Any:
    return _count_leading(table, lambda entry: _precedes(entry, key, side))


def places_of(table: Any, keys: Any, side: Any) -> Any:
    """`searchsorted` for one or more keys that fit in cache.

    All take each step together, so that their loads overlap. Keys that are close skip the first steps.
    """
    first = _place_of(table, np.fmin.reduce(keys), side)
    remaining = _place_of(table, np.max(keys), side) - first
    places = np.full(keys.shape[0], first)
    while remaining > 0:
        half = (remaining + 1) >> 1
        places += np.where(_precedes(picked(table, (places + (half - 1),)), keys, side), half, 0)
        remaining -= half
    return places


def _sorter_for(table: Any, sorter: Any) -> Any:
    order = np.asarray(sorter)
    if order.shape != table.shape or order.dtype.kind != "i":
        leave_to_numpy()
    return order.astype(np.int64, copy=False)


def _place_by(table: Any, order: Any, key: Any, side: Any) -> Any:
    def holds(place: Any) -> Any:
        return _precedes(table[place], key, side) if 0 <= place < len(table) else leave_to_numpy()

    return _count_leading(order, holds)


@written_in_numpy("numpy.searchsorted", ".searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, v = np.asarray(a), np.asarray(v)
    if table.ndim != 1 or side not in ("left", "right"):
        leave_to_numpy()
    if table.dtype.kind == "c" or v.dtype.kind == "c":
        unsupported("`searchsorted` is only compiled for real numbers")
    if sorter is not None:
        if v.ndim == 0:
            return _place_by(table, _sorter_for(table, sorter), v[()], side)
        order = _sorter_for(table, sorter)
        if not np.all((order >= 0) & (order < len(table))):
            leave_to_numpy()
        table = picked(table, (order,))
    if v.ndim == 0:
        return _place_of(table, v[()], side)
    result = np.empty(v.shape, np.int64)
    keys, rows = flat(v), in_rows(result, _CHUNK)
    for row in range(rows.shape[0]):
        places = places_of(table, chunk_of(keys, row * _CHUNK, _CHUNK), side)
        for number in range(places.shape[0]):
            rows[row, within(number, _CHUNK)] = places[number]
    return result


@written_in_numpy("numpy.digitize")
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    x, bins = np.asarray(x), np.asarray(bins)
    if bins.ndim != 1 or x.dtype.kind == "c" or bins.dtype.kind == "c":
        leave_to_numpy()
    rising = np.all(bins[:-1] <= bins[1:])
    if not rising and not np.all(bins[:-1] >= bins[1:]):
        leave_to_numpy()
    places = np.searchsorted(np.where(rising, bins, bins[::-1]), x, "left" if right else "right")
    return np.where(rising, places, bins.shape[0] - places)[()]


def _between(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y:  # an infinity; from the other end there may be an answer
        y = slope * (x - x1) + y1
        if y != y and y0 == y1:
            y = y0
    return y0 if x == x0 else y


def _one_period(xp: Any, fp: Any, period: Any) -> Any:
    """The knots in order, with one more from the period on either side."""
    knots = xp.astype(np.float64) % period
    order = np.argsort(knots)
    knots, heights = knots[order], fp[order]
    return np.r_[knots[-1] - period, knots, knots[0] + period], np.r_[heights[-1], heights, heights[0]]


@written_in_numpy("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = np.asarray(x), np.asarray(xp), np.asarray(fp)
    if fp.dtype.kind == "c":
        unsupported("`interp` is only compiled for real values")
    if xp.ndim != 1 or fp.ndim != 1 or x.dtype.kind == "c" or xp.dtype.kind == "c":
        leave_to_numpy()
    length = xp.shape[0]
    if length == 0 or fp.shape[0] != length or period == 0:
        leave_to_numpy()
    if period is not None:
        return interp(x.astype(np.float64) % abs(period), *_one_period(xp, fp, abs(period)))

    def knot(number: Any) -> Any:
        return np.float64(xp[within(number, length)])

    def height(number: Any) -> Any:
        return np.float64(fp[within(number, length)])

    first, last = knot(0), knot(length - 1)
    below = height(0) if left is None else np.float64(left)
    above = height(length - 1) if right is None else np.float64(right)
    result = np.empty(x.shape, np.float64)
    points, values = flat(x), result.reshape(-1)

    def span_near(span: Any, point: Any) -> Any:
        if (knot(span) <= point) & (point < knot(span + 1)):
            return span
        following = np.minimum(span + 1, length - 2)
        if (knot(following) <= point) & (point < knot(following + 1)):
            return following
        return _count_leading(xp[1:-1], lambda entry: np.float64(entry) <= point)

    span, spans = np.int64(0), np.empty(min(len(points), _CHUNK), np.int64)
    for start in range(0, len(points), _CHUNK):
        keys = chunk_of(points, start, _CHUNK)
        # Points that rise mostly share a span with the one before. Others are searched for together.
        are_scattered = x.ndim > 0 and len(keys) > _FEW_KEYS and not np.all(keys[:-1] <= keys[1:])
        if are_scattered:
            spans[: len(keys)] = places_of(xp[1:-1], keys.astype(np.float64), "right")
        for number in range(len(keys)):
            point = np.float64(keys[number])
            if (first <= point) & (point < last):
                span = read_at(spans, number) if are_scattered else span_near(span, point)
                value = _between(point, knot(span), knot(span + 1), height(span), height(span + 1))
            elif point != point and length > 1:
                value = point
            else:
                value = above if point > last else below if point < first else height(length - 1)
            write_at(values, start + number, value)
    return result if x.ndim else result[()]


@written_in_numpy("place_of_time")
def place_of_time(ticks: Any, key: Any, side: Any) -> Any:
    """`searchsorted` for one time. Subtracting one takes NaT from the least integer to the greatest."""
    if ticks.ndim != 1 or side not in ("left", "right"):
        leave_to_numpy()
    return _count_leading(ticks, lambda entry: _precedes(entry - 1, key - 1, side))
