"""Everything that can be looped over, as a length and a way to get the item at a position."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fusile.dialects.poly import Poly, axis
from fusile.frontends.python import operators
from fusile.frontends.python.encoded.values import Encoded
from fusile.frontends.python.objects import Iteration, Range, sequence_of
from fusile.frontends.shared import integers, reductions, views
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import (
    Array,
    Raises,
    Unsupported,
    Value,
    is_number,
    narrowed,
    python_int,
    settled,
)
from fusile.operations import INT64
from fusile.runtime import signature as sig

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

MOST_UNROLLED = 64


def over_items(items: Sequence[Value]) -> Iteration:
    return Iteration(Poly.of(len(items)), lambda position: items[position.constant or 0], unrolled=True)


def iterate(t: Tracer, value: Value) -> Iteration:
    value = settled(value)
    return value if isinstance(value, Iteration) else replace(_of_sequence(t, value), recipe=("iter", value))


def _of_sequence(t: Tracer, value: Value) -> Iteration:
    if (items := sequence_of(value)) is not None:
        return over_items(items)
    if isinstance(value, Encoded):
        return narrowed(value.apply(t, "iterate", value), Iteration)
    if isinstance(value, Range):
        length = integers.range_length(t.b, value.start, value.stop, value.step, clamped=False)
        return Iteration(length, lambda position: python_int(_range_item(t, value, position)))
    if isinstance(value, Array) and value.ndim:

        def row(position: Poly) -> Value:
            view = value.view.through(value.shape[1:], [position, *map(axis, range(value.ndim - 1))])
            return reductions.as_result(t.b, value.viewed(view))

        return Iteration(value.shape[0], row)
    if isinstance(value, Array) or is_number(value) or value is None:
        raise Raises
    raise Unsupported(f"looping over {operators.describe(value)} is not compiled")


def _range_item(t: Tracer, values: Range, position: Poly) -> Poly:
    item = values.start + position * values.step
    size = max(t.b.facts.magnitude(values.start), t.b.facts.magnitude(values.stop))
    if t.b.facts.magnitude(item) <= max(4 * size, 2**40) and values.step in (1, -1):
        return item
    if values.step.constant is not None and t.b.facts.hint(values.stop - values.start) is not None:
        return item
    # The polynomial hides that the item lies between the ends.
    ends = [values.start], [values.stop - 1]
    lower, upper = ends if t.b.facts.nonnegative(values.step) else ([], [])
    return integers.bounded(t.b, t.b.apply("positive", [item], INT64), Bounds(-size, size, lower, upper))


def count_of(t: Tracer, items: Iteration) -> int:
    """For unrolling, so it must be small."""
    hint = t.b.facts.hint(items.length)
    count = t.b.facts.specialise(items.length) if hint is not None and hint <= MOST_UNROLLED else None
    if count is None:
        raise Unsupported(
            "a sequence that is long, or whose length depends on the data, is not unrolled; use an array"
        )
    return count


def unpack(t: Tracer, value: Value, count: int | None = None) -> tuple[Value, ...]:
    """All the items, of which there must be `count` or, if that is None, a small constant number."""
    items = iterate(t, value)
    if count is not None:
        views.same_extent(t.b, items.length, Poly.of(count), ValueError, "cannot unpack {} values into {}")
    return tuple(
        items.item(Poly.of(position)) for position in range(count_of(t, items) if count is None else count)
    )


def from_recipe(t: Tracer, source: sig.Source) -> Iteration:
    """The items of `Trips` that Python has begun."""
    slot = t.inputs.container(source)
    kind, *parts = t.inputs.objects[slot]
    t.inputs.pinned(sig.Item(slot, 0))
    sources = [sig.Item(slot, place) for place in range(1, 1 + len(parts))]
    if kind == "iter":
        return iterate(t, t.inputs.read(sources[0], "items"))
    if kind == "reversed":
        return backwards(from_recipe(t, sources[0]))
    given = (
        from_recipe(t, each) if type(part) is tuple else t.inputs.read(each)
        for each, part in zip(sources, parts)
    )
    return narrowed(t.call(zip if kind == "zip" else enumerate, *given), Iteration)


def backwards(items: Iteration) -> Iteration:
    def item(position: Poly) -> Value:
        return items.item(items.length - 1 - position)

    return Iteration(items.length, item, items.unrolled, items.recipe and ("reversed", items.recipe))
