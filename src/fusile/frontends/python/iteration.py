"""Everything that can be looped over, as a length and a way to get the item at a position."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly, axis
from fusile.frontends.python import operators
from fusile.frontends.python.encoded.values import Encoded
from fusile.frontends.python.heap.values import family_of, is_on_heap, is_uniform
from fusile.frontends.python.limits import FEW_ITEMS, MOST_UNROLLED
from fusile.frontends.python.objects import (
    Delegated,
    DictValue,
    DictView,
    Flat,
    Generator,
    Iteration,
    ListValue,
    Range,
    items_of,
    sequence_of,
)
from fusile.frontends.shared import integers, reductions, regrouping, views
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import (
    Array,
    Raises,
    Union,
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


def over_items(items: Sequence[Value]) -> Iteration:
    return Iteration(Poly.of(len(items)), lambda position: items[position.constant or 0], unrolled=True)


def source_of_items(t: Tracer, value: Value) -> Iteration | Generator:
    value = settled(value)
    if isinstance(value, Iteration | Generator):
        return value
    if isinstance(value, Union):
        return source_of_items(t, _one_container(t, value))
    if isinstance(value, DictView):
        return source_of_items(t, t.on(value.mapping, "iter", value.name))
    if isinstance(value, Flat):
        if views.is_dense(t.b, value.array, range(value.array.ndim)):
            return iterate(t, regrouping.flattened(t.b, value.array))
        return narrowed(t.delegate(Delegated("flat", value.array)), Generator)
    if is_on_heap(value) or isinstance(value, DictValue) or _is_better_on_heap(t, value):
        return source_of_items(t, t.on(on_heap(t, value), "iter"))
    return replace(_of_sequence(t, value), recipe=("iter", value))


def _one_container(t: Tracer, value: Union) -> Value:
    def as_list(each: Value) -> Value:
        if each is None or is_number(each):
            raise Raises
        return (
            t.heap.ref(ListValue((), sites=frozenset([t.site()])) if each == () else each)
            if family_of(each)
            else each
        )

    if isinstance(joined := t.split(value, as_list), Union):
        raise Unsupported("a loop is over values of several types")
    return joined


def _is_better_on_heap(t: Tracer, value: Value) -> bool:
    """Whether to move a long sequence to the heap, so that the loop is built once and not unrolled."""
    if isinstance(value, str):
        t.heap.note_text(value)
    items = sequence_of(value)
    if items is None or not t.request.native or t.frame.is_prelude:
        return isinstance(value, bytes)
    inner = sum(len(each.items) for each in items if isinstance(each, ListValue))
    is_long = len(items) > FEW_ITEMS or inner > 2 * FEW_ITEMS
    if not (is_long and can_go_on_heap(value) and t.heap.knowledge.is_eager):
        return False
    t.inputs.was_eager = True
    return True


def can_go_on_heap(value: Value) -> bool:
    """Whether a sequence of known items can move there. A non-constant tuple would be rebuilt at each use."""
    if isinstance(value, ListValue):
        return (bool(value.sites) or value.slot is not None) and is_uniform(value.items)
    return isinstance(value, str) or (
        type(value) is tuple and operators.is_constant(value) and is_uniform(value)
    )


def on_heap(t: Tracer, value: Value) -> Value:
    is_literal = type(value) is tuple and all(t.inputs.slot_with(each) is None for each in value)
    return t.heap.constant(value) if is_literal else value


def iterate(t: Tracer, value: Value) -> Iteration:
    items = source_of_items(t, value)
    if isinstance(items, Generator):
        raise Unsupported("this use of a generator or an iterator is not compiled; make a list of it first")
    return items


def has_item(t: Tracer, items: Iteration, position: Poly) -> Scalar:
    return items.more(position) if items.more else t.b.at_least(items.length - 1, position)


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
    """The number of items as a constant, for unrolling. It is refused unless that is small."""
    hint = t.b.facts.hint(items.length)
    count = t.b.facts.specialise(items.length) if hint is not None and hint <= MOST_UNROLLED else None
    if count is None:
        raise Unsupported(
            "a sequence that is long, or whose length depends on the data, is not unrolled; use an array"
        )
    return count


def unpack(
    t: Tracer, value: Value, count: int | None = None, node: ast.expr | None = None
) -> tuple[Value, ...]:
    """All the items, of which there must be `count` or, if that is None, a small constant number.

    `node` is the expression that has given them.
    """
    value = settled(value)
    if isinstance(value, Generator):  # one item too many is enough to raise
        most = () if count is None else (count + 1,)
        value = t.delegate(Delegated("list_of_some" if most else "list_of", value, *most), node)
    known = items_of(value)
    items = iterate(t, value) if known is None else over_items(known)
    if count is not None:
        views.same_extent(t.b, items.length, Poly.of(count), ValueError, "cannot unpack {} values into {}")
    return tuple(
        items.item(Poly.of(position)) for position in range(count_of(t, items) if count is None else count)
    )


def from_recipe(t: Tracer, source: sig.Source) -> Iteration:
    """The items of a loop that Python has begun, from the recipe in its `Trips`."""
    slot = t.inputs.container(source)
    kind, *parts = t.inputs.objects[slot]
    t.inputs.pinned(sig.Item(slot, 0))
    sources = [sig.Item(slot, place) for place in range(1, 1 + len(parts))]
    if kind == "iter":
        if type(parts[0]) is list:
            t.heap.promote(id(parts[0]))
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

    if items.more is None:
        return Iteration(items.length, item, items.unrolled, items.recipe and ("reversed", items.recipe))
    if items.recipe is None or items.recipe[0] != "iter":
        raise Unsupported("`reversed` is not compiled for a dict or a deque")
    return Iteration(items.length, item, recipe=("backwards", items.recipe[1], python_int(items.length)))
