"""Results made of repeated or moved pieces of one array: `repeat`, `tile`, `roll` and `pad`."""

import itertools
from collections.abc import Sequence

import numpy as np

from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import new_shape, shape_argument
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, gathering, integers, reductions, regrouping, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, python_int

_PADDINGS = ("constant", "edge", "wrap", "reflect", "symmetric")


def _replicated(b: Builder, source: Array, counts: Sequence[Poly], *, each_element: bool) -> Array:
    groups = [
        (extent, count) if each_element else (count, extent) for extent, count in zip(source.shape, counts)
    ]
    result = Array.of(b.allocate(tuple(outer * inner for outer, inner in groups), source.dtype))
    target = regrouping.split(result, groups)
    positions = (axis(2 * number + (not each_element)) for number in range(source.ndim))
    elementwise.assign(b, target, Array(source.view.through(target.shape, positions)))
    return result


@rule("numpy.repeat", ".repeat")
def _repeat(t: Tracer, a: Value, repeats: Value, axis: Value = None) -> Value:
    source, repeats = operators.as_array(t, a), operators.numeric(t, repeats)
    if axis is None or not source.ndim:
        source = regrouping.flattened(t.b, source)
    number = 0 if axis is None else views.normal_axis(t.b, axis, source.ndim)
    if not np.can_cast(elementwise.dtype_of(repeats), np.int64):
        raise Unsupported("`repeats` must be signed integers")
    if isinstance(repeats, Array):
        if repeats.ndim > 1:
            raise Raises
        if not t.b.facts.equal(repeats.size, 1):
            counts = Array(views.broadcast_to(t.b, repeats, source.shape[number : number + 1]))
            return t.call(prelude_function("repeat_unevenly"), source, counts, number)
        repeats = views.load(t.b, repeats)
    (count,) = new_shape(t, t.call(int, repeats))
    return _replicated(
        t.b, source, [count if n == number else ONE for n in range(source.ndim)], each_element=True
    )


@rule("numpy.tile")
def _tile(t: Tracer, A: Value, reps: Value) -> Value:
    source, counts = operators.as_array(t, A), new_shape(t, reps)
    source = views.basic_index(t.b, source, [None] * (len(counts) - source.ndim))
    if all(t.b.facts.equal(count, 1) for count in counts):
        return elementwise.copy(t.b, source)
    return _replicated(t.b, source, (ONE,) * (source.ndim - len(counts)) + counts, each_element=False)


def _window(source: Array, spans: dict[int, tuple[Poly, Poly]]) -> Array:
    """`spans` gives the start and the length along some axes."""
    every = [spans.get(number, (ZERO, extent)) for number, extent in enumerate(source.shape)]
    return Array(
        source.view.through((length for _, length in every), (axis(n) + s for n, (s, _) in enumerate(every)))
    )


def _rolled(b: Builder, source: Array, shifts: dict[int, Poly], result: Array) -> None:
    pieces = []
    for number, shift in shifts.items():
        extent = source.shape[number]
        if b.facts.within(shift, 0, extent):
            moved = shift
        elif b.facts.within(shift, -extent, 0):
            moved = shift + extent
        else:
            moved = integers.remainder(b, shift, integers.maximum(b, extent, ONE))
        pieces.append([(ZERO, moved, extent - moved), (extent - moved, ZERO, moved)])
    for piece in itertools.product(*pieces):
        old, new = ({n: (part[side], part[2]) for n, part in zip(shifts, piece)} for side in (0, 1))
        elementwise.assign(b, _window(result, new), _window(source, old))


@rule("numpy.roll")
def _roll(t: Tracer, a: Value, shift: Value, axis: Value = None) -> Value:
    source = operators.as_array(t, a)
    if any(
        is_number(each) and elementwise.dtype_of(each).kind not in "iu" for each in items_of(shift) or [shift]
    ):
        raise Unsupported("the shift of `roll` must be an integer")
    amounts, every = shape_argument(t, shift), range(source.ndim)
    if axis is None:
        result = Array.of(t.b.allocate(source.shape, source.dtype))
        line = regrouping.flattened(t.b, source)
        _rolled(t.b, line, {0: sum(amounts, ZERO)}, regrouping.merged(t.b, result, [every]))
        return result
    axes = [
        views.normal_axis(t.b, n, source.ndim)
        for n in ([axis] if is_number(axis) else iteration.unpack(t, axis))
    ]
    shifts: dict[int, Poly] = {}
    for place in range(operators.run_now(np.broadcast_shapes, len(amounts), len(axes))[0]):
        number = axes[place % len(axes)]
        shifts[number] = shifts.get(number, ZERO) + amounts[place % len(amounts)]
    result = Array.of(t.b.allocate(source.shape, source.dtype, views.kept_order(t.b, source)))
    _rolled(t.b, source, shifts, result)
    return result


def _pairs(t: Tracer, value: Value, rank: int) -> list[tuple[Value, ...]]:
    """A number, a pair or a pair for each axis, as the last of those."""

    def stretched(each: Value, count: int) -> tuple[Value, ...]:
        scalar = is_number(each) or (isinstance(each, Array) and not each.ndim)
        items = (each,) if scalar else iteration.unpack(t, each)
        if len(items) not in (1, count):
            raise Raises
        return items if len(items) == count else items * count

    flat = is_number(value) or all(map(is_number, iteration.unpack(t, value)))
    pairs = [stretched(row, 2) for row in ([value] * rank if flat else stretched(value, rank))]
    if not all(is_number(each) for pair in pairs for each in pair):
        raise Unsupported("the widths and values of `pad` must be numbers, or pairs of numbers")
    return pairs


def _copied_from(b: Builder, mode: str, start: Poly, width: Poly, extent: Poly) -> Array:
    """The positions in an axis that fill `range(start, start + width)` outside it."""
    outside = reductions.positions(b, (width,), axis(0) + start)
    period = {"wrap": extent, "symmetric": 2 * extent, "reflect": 2 * extent - 2}[mode]
    phase = elementwise.ufunc(b, "remainder", outside, python_int(integers.maximum(b, period, ONE)))
    if mode != "wrap":
        mirrored = elementwise.ufunc(b, "subtract", python_int(period - int(mode == "symmetric")), phase)
        phase = elementwise.ufunc(b, "minimum", phase, mirrored)
    return elementwise.as_array(b, phase)


@rule("numpy.pad")
def _pad(t: Tracer, array: Value, pad_width: Value, mode: Value = "constant", **options: Value) -> Value:
    b, source = t.b, operators.as_array(t, array)
    if not isinstance(mode, str) or mode not in _PADDINGS:
        raise Unsupported(f"`pad` is only compiled for the modes {', '.join(_PADDINGS)}")
    constants = _pairs(t, options.pop("constant_values", 0) if mode == "constant" else 0, source.ndim)
    if options and not (options == {"reflect_type": "even"} and mode in ("reflect", "symmetric")):
        raise Unsupported(f"`pad` is not compiled with `{next(iter(options))}` in this mode")
    pairs = _pairs(t, pad_width, source.ndim)
    if any(elementwise.dtype_of(width).kind != "i" for pair in pairs for width in pair):
        raise Raises
    widths = [new_shape(t, pair) for pair in pairs]
    order = range(source.ndim)
    if not views.is_dense(b, source, order) and views.is_dense(b, source, order[::-1]):
        order = order[::-1]
    shape = tuple(before + extent + after for extent, (before, after) in zip(source.shape, widths))
    result = Array.of(b.allocate(shape, source.dtype, order))
    filled = {number: (widths[number][0], extent) for number, extent in enumerate(source.shape)}
    elementwise.assign(b, _window(result, filled), source)
    for number, (extent, (before, after)) in enumerate(zip(source.shape, widths)):
        inner = _window(result, filled)
        if mode != "constant" and before + after != 0 and not b.facts.nonnegative(extent - 1):
            b.exit_unless(b.at_least(extent, 1))
        for side, (start, width) in enumerate([(-before, before), (extent, after)]):
            if width == 0:
                continue
            value: Value
            if mode == "constant":
                value = elementwise.number(b, constants[number][side])
            elif mode == "edge":
                value = _window(inner, {number: (side * (extent - 1), ONE)})
            else:
                key: list[Value] = [*[slice(None)] * number, _copied_from(b, mode, start, width, extent)]
                value = gathering.gather(b, inner, gathering.offsets_of(b, inner, key, trusted=True))
            elementwise.assign(b, _window(inner, {number: (start, width)}), value)
        del filled[number]
    return result
