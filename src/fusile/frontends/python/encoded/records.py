"""Reading and writing records, their fields, and other packed elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fusile.dialects.array import Shape
from fusile.dialects.poly import Poly, axis
from fusile.frontends.python import masks, operators, subscripts
from fusile.frontends.python.encoded import packing
from fusile.frontends.python.encoded.values import Packed
from fusile.frontends.python.objects import Iteration, ListValue
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, settled
from fusile.operations import DType

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


def _field_name(t: Tracer, source: Packed, key: Value) -> str | None:
    names = source.dtype.names or ()
    if source.is_scalar and is_number(key):
        key = operators.fold(names.__getitem__, views.static_int(t.b, key, "the number of a field"))
    if type(key) is not str:
        return None
    if key not in (source.dtype.fields or ()):
        raise Raises
    return key


def _with_fields(source: Packed, key: Value) -> Packed | None:
    """`p[["x", "y"]]`, which is a view."""
    names = key.items if isinstance(key, ListValue) else ()
    if not names or any(type(name) is not str for name in names):
        return None
    if source.dtype.type is np.record:
        raise Unsupported("several fields of a recarray are not compiled; use a plain array")
    dtype = operators.run_now(np.zeros(0, source.dtype).__getitem__, list(names)).dtype
    return replace(source, bits=source.bits.viewed(source.bits.view), dtype=dtype)


def _key_of_units(t: Tracer, source: Packed, key: Value) -> tuple[tuple[Value, ...], bool]:
    """The key for the bits, and whether it picks a single element."""
    if source.is_scalar:
        raise Unsupported("a record is only indexed by the name or the number of a field")
    parts = subscripts.index_key(t, key)
    used = [part.ndim if masks.is_mask(part) else part is not None and part is not ... for part in parts]
    if sum(used) > source.ndim:
        raise Raises
    is_single = len(parts) == source.ndim and all(
        is_number(part) or (isinstance(part, Array) and not part.ndim) for part in parts
    )
    if is_single:
        parts = [views.load(t.b, part) if isinstance(part, Array) else part for part in parts]
    return (*parts, slice(None)) if any(part is ... for part in parts) else tuple(parts), is_single


def _element(t: Tracer, source: Value) -> Value:
    """What indexing gives for a 0-d array."""
    if isinstance(source, Packed):
        return replace(source, holder=source.dtype.type)
    return subscripts.get_item(t, source, ())


def get_item(t: Tracer, source: Packed, key: Value) -> Value:
    if (name := _field_name(t, source, key)) is not None:
        found = packing.field(t.b, source, name)
        return _element(t, found) if source.is_scalar and not source.dtype[name].shape else found
    if (several := _with_fields(source, key)) is not None:
        return several
    parts, is_single = _key_of_units(t, source, key)
    picked = replace(source, bits=narrowed(settled(subscripts.get_item(t, source.bits, parts)), Array))
    if picked.bits.shape[-1] != 1 and picked.bits.view.strides()[-1] != 1:
        picked = packing.copy(t.b, picked)
    found = packing.revealed(t.b, picked)
    return _element(t, found) if is_single else found


def iterate(t: Tracer, source: Packed) -> Iteration:
    if source.is_scalar:
        names = source.dtype.names or ()
        return Iteration(Poly.of(len(names)), lambda n: get_item(t, source, names[n.constant or 0]), True)
    if not source.ndim:
        raise Raises

    def row(position: Poly) -> Value:
        view = source.bits.view.through(source.bits.shape[1:], [position, *map(axis, range(source.ndim))])
        found = packing.revealed(t.b, replace(source, bits=source.bits.viewed(view)))
        return _element(t, found) if source.ndim == 1 else found

    return Iteration(source.shape[0], row)


def set_item(t: Tracer, target: Packed, key: Value, value: Value) -> None:
    if not target.bits.writeable:
        raise Raises
    if (name := _field_name(t, target, key)) is not None:
        return subscripts.set_item(
            t, packing.field(t.b, target, name), () if target.is_scalar else ..., value
        )
    if (several := _with_fields(target, key)) is not None:
        return assign(t, several, value)
    parts, is_single = _key_of_units(t, target, key)
    if not subscripts.is_basic(parts):
        return _scatter(t, target, parts, converted(t, value, target.dtype))
    window = packing.revealed(t.b, replace(target, bits=views.basic_index(t.b, target.bits, parts)))
    if not isinstance(window, Packed):
        return subscripts.set_item(t, window, () if is_single else ..., value)
    if is_single and not (isinstance(value, tuple) or is_number(value) or getattr(value, "is_scalar", False)):
        raise Unsupported("a record is only assigned another record, a tuple or a number")
    return assign(t, window, value)


def _used_bytes(dtype: DType, start: int = 0) -> set[int]:
    base, offsets = dtype.base, range(start, start + dtype.itemsize, dtype.base.itemsize or 1)
    if base.fields is None:
        return set(range(start, start + dtype.itemsize))
    return set().union(*(_used_bytes(kind, at + n) for kind, at, *_ in base.fields.values() for n in offsets))


def _runs(dtype: DType) -> list[tuple[int, DType]]:
    """The offset and size, as a void dtype, of each run of bytes that a record's fields cover.

    NumPy does not write to the gaps, where a view of some of the fields has the others.
    """
    groups = itertools.groupby(range(dtype.itemsize), _used_bytes(dtype).__contains__)
    runs = (list(places) for is_used, places in groups if is_used)
    return [(run[0], np.dtype((np.void, len(run)))) for run in runs]


def _paired_runs(t: Tracer, target: Packed, source: Packed) -> list[tuple[Array, Array]]:
    runs, pairs = _runs(target.dtype), []
    if len(runs) > 1 and not elementwise.is_separate(t.b, source.bits, target.bits):
        source = packing.copy(t.b, source)
    for start, stretch in runs:
        pair = [packing.part(t.b, each, start, stretch) for each in (target, source)]
        unit = min((each.bits.dtype for each in pair), key=lambda each: each.itemsize)
        first, second = (packing.in_units(t.b, each, unit) for each in pair)
        pairs.append((first, second))
    return pairs


def _scatter(t: Tracer, target: Packed, key: tuple[Value, ...], source: Packed) -> None:
    pairs = _paired_runs(t, target, source)
    if len(pairs) > 1:  # the first write could change them
        key = tuple(elementwise.copy(t.b, part) if isinstance(part, Array) else part for part in key)
    for units, new in pairs:
        subscripts.set_item(t, units, key, new)


def assign(t: Tracer, target: Packed, value: Value) -> None:
    """`target[...] = value`"""
    if isinstance(value, Packed) and (value.dtype, value.bits.view) == (target.dtype, target.bits.view):
        return
    if target.dtype.names is None:
        packing.pack_into(t, target, _spread(t, value, target.shape, target.dtype))
    elif not target.ndim and not isinstance(value, Packed):
        _assign_fields(t, target, value)
    else:
        for units, new in _paired_runs(t, target, converted(t, value, target.dtype)):
            elementwise.assign(t.b, units, new)


def _assign_fields(t: Tracer, target: Packed, value: Value) -> None:
    """Assign the fields one after another, matching them by position, as NumPy does."""
    names = target.dtype.names or ()
    if isinstance(value, Packed) and value.dtype.names is not None:
        items: Sequence[Value] = [packing.field(t.b, value, name) for name in value.dtype.names]
        if [value.dtype[n].shape for n in range(len(items))] != [target.dtype[name].shape for name in names]:
            raise Unsupported("records are only converted where their fields have the same shapes")
    elif isinstance(value, tuple):
        items = value
    elif is_number(value):
        items = [value] * len(names)
    else:
        raise Unsupported(f"{operators.describe(value)} is not converted to records; assign each field")
    if len(items) != len(names):
        raise Raises
    for name, item in zip(names, items):
        is_element = not isinstance(value, Packed) and not target.dtype[name].shape
        subscripts.set_item(t, packing.field(t.b, target, name), () if is_element else ..., item)


def _spread(t: Tracer, value: Value, shape: Shape, dtype: DType) -> Array:
    """A new plain array, with the value assigned to it."""
    result = Array.of(t.b.allocate(shape, packing.stored_dtype(dtype)))
    subscripts.set_item(t, packing.as_plain(result, dtype), ..., value)
    return result


def _shape_of(t: Tracer, value: Value) -> Shape:
    return tuple(views.as_index(t.b, each) for each in narrowed(t.call(np.shape, value), tuple))


def converted(t: Tracer, value: Value, dtype: DType) -> Packed:
    """The value with this dtype, in its own shape. It is not copied if it has the dtype already."""
    if isinstance(value, Packed) and value.dtype == dtype:
        return value
    if dtype.names is None:
        return packing.as_packed(t.b, _spread(t, value, _shape_of(t, value), dtype), dtype)
    if not isinstance(value, ListValue):
        result = zeros(t, value.shape if isinstance(value, Packed) else (), dtype)
        _assign_fields(t, result, value)
        return result
    result = zeros(t, (Poly.of(len(value.items)),), dtype)
    for place, item in enumerate(value.items):
        set_item(t, result, place, item)
    return result


def zeros(t: Tracer, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Packed:
    result = packing.allocate(t.b, shape, dtype, order)
    elementwise.assign(t.b, result.bits, 0)
    return result
