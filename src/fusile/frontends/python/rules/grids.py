"""Coordinate grids, as formulas of the position, so that they fuse into whatever reads them."""

import math

import numpy as np

from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import flag
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, reductions, regrouping, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, python_int
from fusile.operations import DType


def _line(t: Tracer, key: Value) -> tuple[Poly, Value, Value, list[Value]]:
    """The number of points, the first, the spacing, and the numbers that decide the dtype."""
    if not isinstance(key, slice) or key.stop is None:
        raise Raises
    start, step = 0 if key.start is None else key.start, 1 if key.step is None else key.step
    if not all(map(is_number, (start, key.stop, step))):
        raise Unsupported("the bounds of a grid must be numbers")
    span = t.binary("subtract", key.stop, start)
    if elementwise.dtype_of(step).kind == "c":
        size = t.call(abs, step)
        count = views.as_index(t.b, t.call(int, size))
        gaps = t.call(float, python_int(integers.maximum(t.b, count - 1, ONE)))
        return count, start, t.binary("divide", span, gaps), [start, key.stop, size]
    if type(step) is int and step == 1 and elementwise.dtype_of(span).kind in "iu":
        count = views.as_index(t.b, span)
    else:
        count = views.as_index(t.b, t.call(math.ceil, t.binary("divide", span, step)))
    return count, start, step, [start, key.stop, step]


def _points(
    t: Tracer, shape: tuple[Poly, ...], number: int, start: Value, step: Value, dtype: DType
) -> Array:
    points: Value = elementwise.cast(t.b, reductions.positions(t.b, shape, axis(number)), dtype)
    return operators.as_array(t, t.binary("add", t.binary("multiply", points, step), start))


def _grid(t: Tracer, key: Value, *, sparse: bool) -> Value:
    if isinstance(key, slice) and not (is_number(key.step) and elementwise.dtype_of(key.step).kind == "c"):
        return t.call(
            np.arange, 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step
        )
    lines = [_line(t, each) for each in (key if isinstance(key, tuple) else [key])]
    if not lines:
        raise Unsupported("a grid needs at least one slice")
    dtype = elementwise.supported(elementwise.common_dtype([0, *(n for line in lines for n in line[3])]))
    if sparse or isinstance(key, slice):
        grids = []
        for number, (count, start, step, _) in enumerate(lines):
            shape = tuple(
                integers.maximum(t.b, count, ZERO) if n == number else ONE for n in range(len(lines))
            )
            grids.append(_points(t, shape, number, start, step, dtype))
        return tuple(grids) if isinstance(key, tuple) else grids[0]
    for count, *_ in lines:
        if not t.b.facts.nonnegative(count):
            t.b.require(t.b.at_least(count, 0), ValueError, "negative dimensions are not allowed")
    shape = (Poly.of(len(lines)), *(line[0] for line in lines))
    result: Value = None
    for number, (_, start, step, _) in enumerate(lines):
        points = elementwise.cast(t.b, _points(t, shape, number + 1, start, step, dtype), dtype)
        chosen = elementwise.ufunc(t.b, "equal", reductions.positions(t.b, shape, axis(0)), number)
        result = elementwise.where(t.b, chosen, points, result) if number else points
    return result


@rule("numpy.mgrid[]")
def _mgrid(t: Tracer, key: Value) -> Value:
    return _grid(t, key, sparse=False)


@rule("numpy.ogrid[]")
def _ogrid(t: Tracer, key: Value) -> Value:
    return _grid(t, key, sparse=True)


@rule("numpy.meshgrid")
def _meshgrid(
    t: Tracer, *xi: Value, copy: Value = True, sparse: Value = False, indexing: Value = "xy"
) -> Value:
    if indexing not in ("xy", "ij"):
        raise Raises
    if not flag(t, copy, "copy"):
        raise Unsupported(
            "`meshgrid` is not compiled with `copy=False`; drop it, as the copies are fused away"
        )
    lines = [regrouping.flattened(t.b, operators.as_array(t, each)) for each in xi]
    places = list(range(len(lines)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    thin = flag(t, sparse, "sparse")
    grids = []
    for line, place in zip(lines, places):
        shape = (ONE if thin and n != place else lines[places[n]].shape[0] for n in range(len(lines)))
        grids.append(
            elementwise.copy(t.b, Array(line.view.through(shape, [axis(place)])), order=range(len(lines)))
        )
    return tuple(grids)
