"""What reading and writing a subscript mean for each kind of value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends.python import masks, registry
from fusile.frontends.python.encoded.values import Encoded, first_encoded
from fusile.frontends.python.objects import DictValue, ListValue, Opaque, Range, items_of, sequence_of
from fusile.frontends.python.operators import describe, fold, is_constant, numeric
from fusile.frontends.python.sparse import dispatch
from fusile.frontends.python.sparse.values import Wrapper, undressed
from fusile.frontends.shared import elementwise, gathering, reductions, views
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Raises,
    Unsupported,
    Value,
    is_number,
    narrowed,
    settled,
)
from fusile.operations import BOOL, INT64
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


def index_key(t: Tracer, key: Value) -> list[Value]:
    def item(each: Value) -> Value:
        each = each.apply(t, "values", each) if isinstance(each, Encoded) else settled(each)
        if items_of(each) is not None or isinstance(each, Range):
            return numeric(t, each) if items_of(each) != () else t.call(np.zeros, 0, INT64)
        scalar = is_number(each) or (isinstance(each, Array) and not each.ndim)
        if scalar and elementwise.dtype_of(each) == BOOL:
            raise Unsupported("indexing by a single boolean is not compiled")
        return each

    return [item(each) for each in (key if isinstance(key, tuple) else (key,))]


def _is_basic(key: Sequence[Value]) -> bool:
    return not any(isinstance(item, Array) for item in key)


def get_item(t: Tracer, source: Value, key: Value) -> Value:
    source, key = settled(source), settled(key)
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
        if _is_basic(parts):
            result = views.basic_index(t.b, source, parts)
            return (
                result if result.ndim or any(part is Ellipsis for part in parts) else views.load(t.b, result)
            )
        if len(parts) == 1 and masks.is_mask(parts[0]):
            return masks.select(t, source, parts[0])
        offsets = gathering.offsets_of(t.b, source, masks.as_positions(t, source, parts))
        return reductions.as_result(t.b, gathering.gather(t.b, source, offsets))
    if (items := sequence_of(source)) is not None:
        return _item_of_sequence(t, source, items, key)
    if isinstance(source, DictValue) and is_constant(key):
        return fold(source.entries.__getitem__, key)
    if isinstance(source, Opaque) and type(source.thing) is dict:
        key = key if type(key) is str else views.static_int(t.b, key, "the key of a dict")
        if (found := t.inputs.read(sig.Item(source.slot, key), str(key))) is UNBOUND:
            raise Raises
        return found
    if rule := registry.subscript_rule(source):
        return t.call(rule, key)
    raise Unsupported(f"indexing {describe(source)} is not compiled")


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
    target, key, value = undressed(settled(target)), undressed(key), undressed(value)
    if isinstance(target, Array | Encoded) and (encoded := first_encoded(target, value)):
        encoded.apply(t, "[]=", target, key, value)
        return
    if not isinstance(target, Array):
        raise Unsupported(f"it changes {describe(target)}; only arrays are written by compiled code")
    parts = index_key(t, settled(key))
    if len(parts) == 1 and masks.is_mask(parts[0]) and masks.assign(t, target, parts[0], value):
        return
    value = t.call(np.array, value, target.dtype) if items_of(value) is not None else numeric(t, value)
    if _is_basic(parts):
        window = views.basic_index(t.b, target, parts)
        is_element = not window.ndim and not any(part is Ellipsis for part in parts)
        if is_element and isinstance(value, Array) and value.ndim:
            raise Raises
        elementwise.assign(t.b, window, value)
    else:
        gathering.scatter(
            t.b, target, gathering.offsets_of(t.b, target, masks.as_positions(t, target, parts)), value
        )
