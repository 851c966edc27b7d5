"""Views that cut an array another way: diagonals, sliding windows and splits."""

import numpy as np

from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.python import iteration, limits, operators
from fusile.frontends.python.objects import ListValue
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import flag, new_shape
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, python_int


def _diagonal_view(b: Builder, source: Array, offset: Poly, first: int, second: int) -> Array:
    if first == second:
        raise Raises
    column = integers.maximum(b, offset, ZERO)
    starts = {first: column - offset, second: column}
    length = integers.minimum(b, *(source.shape[number] - start for number, start in starts.items()))
    rest = [number for number in range(source.ndim) if number not in starts]
    positions = (
        axis(len(rest)) + starts[n] if n in starts else axis(rest.index(n)) for n in range(source.ndim)
    )
    shape = (*(source.shape[number] for number in rest), integers.maximum(b, length, ZERO))
    return source.viewed(source.view.through(shape, positions))


@rule("numpy.diagonal", ".diagonal")
def _diagonal(t: Tracer, a: Value, offset: Value = 0, axis1: Value = 0, axis2: Value = 1) -> Value:
    source = operators.as_array(t, a)
    axes = (views.normal_axis(t.b, each, source.ndim) for each in (axis1, axis2))
    return Array(_diagonal_view(t.b, source, views.as_index(t.b, offset), *axes).view, writeable=False)


@rule("numpy.trace", ".trace")
def _trace(
    t: Tracer,
    a: Value,
    offset: Value = 0,
    axis1: Value = 0,
    axis2: Value = 1,
    dtype: Value = None,
    out: Value = None,
) -> Value:
    return t.call(np.sum, _diagonal(t, a, offset, axis1, axis2), -1, dtype, out)


@rule("numpy.diag")
def _diag(t: Tracer, v: Value, k: Value = 0) -> Value:
    source, offset = operators.as_array(t, v), views.as_index(t.b, k)
    if source.ndim == 2:
        return _diagonal(t, source, k)
    if source.ndim != 1:
        raise Raises
    column = integers.maximum(t.b, offset, ZERO)
    side = python_int(source.shape[0] + views.as_index(t.b, t.call(abs, python_int(offset))))
    result = narrowed(t.call(np.zeros, (side, side), source.dtype), Array)
    line = result.view.through(source.shape, [axis(0) + column - offset, axis(0) + column])
    elementwise.assign(t.b, Array(line), source)
    return result


@rule("numpy.fill_diagonal")
def _fill_diagonal(t: Tracer, a: Value, val: Value, wrap: Value = False) -> None:
    if not isinstance(a, Array) or a.ndim < 2:
        raise Raises
    if flag(t, wrap, "wrap"):
        raise Unsupported("`fill_diagonal` is not compiled with `wrap=True`")
    for extent in a.shape[1:] if a.ndim > 2 else ():
        views.same_extent(
            t.b, a.shape[0], extent, ValueError, "All dimensions of input must be of equal length"
        )
    length = integers.minimum(t.b, *a.shape[:2])
    diagonal = a.viewed(a.view.through([length], [axis(0)] * a.ndim))
    val = val if is_number(val) or isinstance(val, Array) else t.call(np.array, val, a.dtype)
    if isinstance(val, Array) and val.ndim and val.dtype == a.dtype and t.inputs.may_overlap(val, a):
        t.call(t.rule("fill in order"), diagonal, val)
        return
    if isinstance(val, Array):
        val = narrowed(t.call(np.ravel, val), Array)
        if not t.b.facts.equal(val.size, length):  # the values repeat, or some are left over
            t.b.exit_unless(t.b.at_least(val.size, 1))
            val = t.call(np.take, val, t.call(np.arange, python_int(length)), mode="wrap")
    elementwise.assign(t.b, diagonal, val)


@rule("numpy.lib.stride_tricks.sliding_window_view")
def _sliding_window_view(
    t: Tracer,
    x: Value,
    window_shape: Value,
    axis: Value = None,
    *,
    subok: Value = False,
    writeable: Value = False,
) -> Value:
    source, window = operators.as_array(t, x), new_shape(t, window_shape)
    if flag(t, writeable, "writeable"):
        raise Unsupported("sliding windows are only compiled as a read-only view")
    given = range(source.ndim) if axis is None else [axis] if is_number(axis) else iteration.unpack(t, axis)
    if len(given) != len(window):
        raise Raises
    return _windows(t.b, source, [(views.normal_axis(t.b, n, source.ndim), e) for n, e in zip(given, window)])


def _windows(b: Builder, source: Array, lengths: list[tuple[int, Poly]]) -> Array:
    shape, positions = list(source.shape), [axis(number) for number in range(source.ndim)]
    for number, length in lengths:
        if not b.facts.nonnegative(shape[number] - length):
            message = "window shape cannot be larger than input array shape"
            b.require(b.at_least(shape[number], length), ValueError, message)
        shape[number] -= length - 1
        positions[number] += axis(len(shape))
        shape.append(length)
    return Array(source.view.through(shape, positions), writeable=False)


def _pieces(t: Tracer, source: Value, cuts: Value, along: Value, *, even: bool) -> ListValue:
    if not isinstance(source, Array):
        raise Unsupported("only arrays are split")
    b, number = t.b, views.normal_axis(t.b, along, source.ndim)
    extent = source.shape[number]
    if is_number(cuts):
        count = views.static_int(b, cuts, "the number of sections")
        if count < 1:
            raise Raises
        if count > limits.MOST_UNROLLED:
            raise Unsupported("a split into this many sections is not compiled; reshape the array instead")
        size = integers.floor_divide(b, extent, Poly.of(count))
        if even:
            views.same_extent(
                b, size * count, extent, ValueError, "array split does not result in an equal division"
            )
        extra = ZERO if even else integers.remainder(b, extent, Poly.of(count))
        starts = [size * place + integers.minimum(b, Poly.of(place), extra) for place in range(count + 1)]
        spans = [(starts[place], starts[place + 1] - starts[place]) for place in range(count)]
    else:
        ends = iteration.unpack(t, cuts)
        spans = [views.slice_of(b, slice(*pair), extent)[::2] for pair in zip((0, *ends), (*ends, None))]

    def piece(start: Poly, length: Poly) -> Array:
        shape = (length if n == number else each for n, each in enumerate(source.shape))
        positions = (axis(n) + (start if n == number else 0) for n in range(source.ndim))
        return source.viewed(source.view.through(shape, positions))

    return ListValue(tuple(piece(*span) for span in spans))


@rule("numpy.array_split")
def _array_split(t: Tracer, ary: Value, indices_or_sections: Value, axis: Value = 0) -> Value:
    return _pieces(t, ary, indices_or_sections, axis, even=False)


@rule("numpy.split")
def _split(t: Tracer, ary: Value, indices_or_sections: Value, axis: Value = 0) -> Value:
    return _pieces(t, ary, indices_or_sections, axis, even=True)


@rule("numpy.hsplit")
def _hsplit(t: Tracer, ary: Value, indices_or_sections: Value) -> Value:
    return _split(t, ary, indices_or_sections, int(operators.as_array(t, ary).ndim > 1))


@rule("numpy.vsplit")
def _vsplit(t: Tracer, ary: Value, indices_or_sections: Value) -> Value:
    if operators.as_array(t, ary).ndim < 2:
        raise Raises
    return _split(t, ary, indices_or_sections, 0)
