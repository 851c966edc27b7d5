"""What reading and writing a subscript mean for each kind of value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends.python import iteration, masks, registry
from fusile.frontends.python.encoded.values import Encoded, first_encoded
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import Flat, ListValue, Range, items_of, sequence_of
from fusile.frontends.python.operators import are_apart, describe, fold, is_constant, numeric
from fusile.frontends.python.sparse import dispatch
from fusile.frontends.python.sparse.values import Wrapper, undressed
from fusile.frontends.shared import elementwise, gathering, integers, reductions, regrouping, views
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Raises,
    Unsupported,
    Value,
    is_number,
    narrowed,
    require_numpy,
    settled,
)
from fusile.library.releases import numpy_is_from
from fusile.operations import BOOL, INT64

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_MOST_TESTED = 4


def index_key(t: Tracer, key: Value) -> list[Value]:
    def item(each: Value) -> Value:
        each = each.apply(t, "values", each) if isinstance(each, Encoded) else settled(each)
        if family_of(each) == "instance":
            return t.call(t.rule("index of object"), each)
        if items_of(each) is not None or isinstance(each, Range) or family_of(each) == "list":
            return numeric(t, each) if items_of(each) != () else t.call(np.zeros, 0, INT64)
        scalar = is_number(each) or (isinstance(each, Array) and not each.ndim)
        if scalar and elementwise.dtype_of(each) == BOOL:
            raise Unsupported("indexing by a single boolean is not compiled")
        return each

    return [item(each) for each in (key if isinstance(key, tuple) else (key,))]


def is_basic(key: Sequence[Value]) -> bool:
    """Whether the key has no array in it, so that it gives a view."""
    return not any(isinstance(item, Array) for item in key)


def get_item(t: Tracer, source: Value, key: Value) -> Value:
    source, key = _unflattened(t, settled(source)), settled(key)
    if isinstance(source, Wrapper):
        return dispatch.apply(t, "[]", source, key)
    if isinstance(source, Encoded):
        return source.apply(t, "[]", source, key)
    if isinstance(source, Bfloat16Array):
        return Bfloat16Array.of(settled(get_item(t, source.bits, key)))
    if is_number(source):
        if elementwise.is_python(source):
            raise Raises
        source = elementwise.as_array(t.b, source)
    if isinstance(source, Array):
        parts = index_key(t, key)
        if is_basic(parts):
            result = views.basic_index(t.b, source, parts)
            return (
                result if result.ndim or any(part is Ellipsis for part in parts) else views.load(t.b, result)
            )
        if len(parts) == 1 and masks.is_mask(parts[0]):
            return masks.select(t, source, parts[0])
        offsets = gathering.offsets_of(t.b, source, masks.as_positions(t, source, parts))
        return reductions.as_result(t.b, gathering.gather(t.b, source, offsets))
    if family_of(key) == "instance" and family_of(source) not in ("dict", "instance"):
        return t.item(source, t.call(t.rule("index of object"), key))
    if (items := sequence_of(source)) is not None and not _is_better_on_heap(t, source, key):
        return _item_of_sequence(t, source, items, key)
    if family_of(source):
        return t.on(iteration.on_heap(t, source), "[]", key)
    if isinstance(source, Range) and not isinstance(key, slice):
        length = integers.range_length(t.b, source.start, source.stop, source.step)
        return iteration.iterate(t, source).item(
            views.checked_index(t.b, views.as_index(t.b, key), length, 0)
        )
    if source is None:
        raise Raises
    if rule := registry.subscript_rule(source):
        return t.call(rule, key)
    raise Unsupported(f"indexing {describe(source)} is not compiled")


def _unflattened(t: Tracer, source: Value) -> Value:
    if not isinstance(source, Flat):
        return source
    if not views.is_dense(t.b, source.array, range(source.array.ndim)):
        raise Unsupported("`flat` is only indexed for an array in C order")
    return regrouping.flattened(t.b, source.array)


def _is_better_on_heap(t: Tracer, source: Value, key: Value) -> bool:
    """Whether to index on the heap: the position is known only at run time, and a test per item is slow."""
    if isinstance(source, str):
        t.heap.note_text(source)
    parts = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
    if not t.request.native or is_constant(parts) or not iteration.can_go_on_heap(source):
        return False
    if all(each is None or t.b.facts.hint(views.as_index(t.b, each)) is not None for each in parts):
        return t.b.facts.misses >= 2
    return isinstance(source, str) or isinstance(key, slice) or len(sequence_of(source) or ()) > _MOST_TESTED


def _item_of_sequence(t: Tracer, source: Value, items: Sequence[Value], key: Value) -> Value:
    if isinstance(key, slice):
        bounds = (
            None if part is None else views.static_int(t.b, part, "a slice of a tuple")
            for part in (key.start, key.stop, key.step)
        )
        part = fold(items.__getitem__, slice(*bounds))
        return ListValue(narrowed(part, tuple)) if isinstance(source, ListValue) else part
    index = views.as_index(t.b, key)
    if (constant := t.b.facts.specialise(index)) is not None:
        return fold(items.__getitem__, constant)
    position = views.checked_index(t.b, index, Poly.of(len(items)), 0)

    def from_place(place: int) -> Value:
        if place >= len(items) - 1:
            return fold(items.__getitem__, place)
        return t.choose(
            t.b.test("equal", position, Poly.of(place)), lambda: items[place], lambda: from_place(place + 1)
        )

    return from_place(0)


def set_item(t: Tracer, target: Value, key: Value, value: Value) -> None:
    if isinstance(target, Flat) and not is_number(value):
        raise Unsupported("only a number is assigned through `flat`")
    target, key, value = undressed(_unflattened(t, settled(target))), undressed(key), undressed(value)
    if isinstance(target, Array | Encoded) and (encoded := first_encoded(target, value)):
        encoded.apply(t, "[]=", target, key, value)
        return
    if target is None or is_number(target):
        raise Raises
    if not isinstance(target, Array):
        raise Unsupported(f"assigning an item of {describe(target)} is not compiled")
    parts = index_key(t, settled(key))
    if len(parts) == 1 and masks.is_mask(parts[0]) and masks.assign(t, target, parts[0], value):
        return
    value = (
        t.call(np.array, value, target.dtype) if family_of(value) in ("list", "tuple") else numeric(t, value)
    )
    if is_basic(parts):
        window = views.basic_index(t.b, target, parts)
        is_element = not window.ndim and not any(part is Ellipsis for part in parts)
        if is_element and isinstance(value, Array) and value.ndim:
            raise Raises
        elementwise.assign(t.b, window, value)
    else:
        indices = (each for each in parts if isinstance(each, Array) and each.dtype == target.dtype == INT64)
        if not numpy_is_from("2.3") and not all(are_apart(t, each, target) for each in indices):
            require_numpy("2.3", "assigning to an array that may hold the indices")
        gathering.scatter(
            t.b, target, gathering.offsets_of(t.b, target, masks.as_positions(t, target, parts)), value
        )
