"""Views of the fields in packed bytes, and copies between those and plain arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Shape, View, dense_strides
from fusile.dialects.poly import ZERO, Poly, axis, product
from fusile.frontends.python.encoded.values import Packed, Times
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, narrowed
from fusile.operations import INT64, DType
from fusile.runtime import encodings

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_BYTE = encodings.UNITS[1]
_MOST_UNALIGNED = 16  # elements; so few are loaded one by one, which works at any address


def allocate(b: Builder, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Packed:
    unit, rank = encodings.UNITS[math.gcd(8, dtype.itemsize)], len(shape)
    axes = (*(range(rank) if order is None else order), rank)
    return Packed(Array.of(b.allocate((*shape, Poly.of(dtype.itemsize // unit.itemsize)), unit, axes)), dtype)


def kept_order(b: Builder, source: Packed) -> tuple[int, ...]:
    return tuple(number for number in views.kept_order(b, source.bits) if number < source.ndim)


def copy(b: Builder, source: Packed, order: Sequence[int] | None = None) -> Packed:
    axes = (*(kept_order(b, source) if order is None else order), source.ndim)
    return replace(source, bits=elementwise.copy(b, source.bits, order=axes))


def _rescaled(strides: Sequence[Poly], old: DType, new: DType) -> Shape | None:
    found = [(stride * old.itemsize).divided(Poly.of(new.itemsize)) for stride in strides]
    return None if any(each is None for each in found) else tuple(each for each in found if each is not None)


def _moved(b: Builder, source: Array, offset: Poly, dtype: DType, shape: Shape, strides: Shape) -> View:
    """A buffer that starts `offset` bytes after the source's."""
    start = b.strided(source.view.buffer, offset, (), (), dtype=_BYTE)
    return View.whole(b.strided(start, ZERO, shape, strides, dtype=dtype))


def _within(b: Builder, outline: Array, offset: int, dtype: DType, inner: Shape) -> Array | None:
    """The dense blocks that lie `offset` bytes after each element, if the strides are whole `dtype`s.

    All rows share one buffer and keep their indices, which is what tells the trips of a loop apart.
    """
    view, layout = outline.view, array.layout(outline.view.buffer)
    moving = [number for number, index in enumerate(view.indices) if index != 0]
    if any(
        view.indices[number].constant is not None for number in moving[-1:] if layout.strides[number] == 1
    ):
        offset += (view.indices[moving.pop()].constant or 0) * outline.dtype.itemsize  # into the element
    if (strides := _rescaled([layout.strides[number] for number in moving], outline.dtype, dtype)) is None:
        return None
    shape = (*(layout.shape[number] for number in moving), *inner)
    whole = _moved(
        b, outline, Poly.of(offset), dtype, shape, strides + dense_strides(inner, range(len(inner)))
    )
    places = [*(view.indices[n] for n in moving), *(axis(outline.ndim + n) for n in range(len(inner)))]
    return outline.viewed(View(whole.buffer, (*outline.shape, *inner), tuple(places)))


def part(b: Builder, source: Packed, offset: int, dtype: DType) -> Packed:
    """The bytes of each element from `offset` on, as elements of another dtype, which may have a shape."""
    base, inner = dtype.subdtype or (dtype, ())
    unit = encodings.UNITS[math.gcd(source.bits.dtype.itemsize, offset, base.itemsize)]
    bits = _within(
        b, source.outline, offset, unit, tuple(map(Poly.of, (*inner, base.itemsize // unit.itemsize)))
    )
    assert bits is not None
    return Packed(bits, base)


def in_units(b: Builder, source: Packed, unit: DType) -> Array:
    """The source's bits in another unit, which must be no wider than its own."""
    bits = _within(b, source.outline, 0, unit, (Poly.of(source.dtype.itemsize // unit.itemsize),))
    assert bits is not None
    return bits


def field(b: Builder, source: Packed, name: str) -> Value:
    """A view of one field. It is an array, even if the source is a single record."""
    assert source.dtype.fields is not None
    dtype, offset, *_ = source.dtype.fields[name]
    if not encodings.is_readable(dtype.base) or not dtype.itemsize:
        raise Unsupported(f"the field `{name}` has the dtype {dtype}; only numbers and times are compiled")
    if dtype.base.names is not None and source.dtype.type is np.record:
        raise Unsupported(f"the nested field `{name}` of a recarray is not compiled; use a plain array")
    return revealed(b, part(b, source, offset, dtype))


def stored_dtype(dtype: DType) -> DType:
    """The dtype of a plain array that holds such elements, which are numbers or times."""
    return INT64 if dtype.kind in "mM" else dtype


def as_plain(bits: Array, dtype: DType) -> Array | Times:
    return Times(bits, dtype) if dtype.kind in "mM" else bits


def revealed(b: Builder, source: Packed) -> Array | Times | Packed:
    """The same memory as a plain array or as times. Records, and long unaligned arrays, stay packed."""
    if source.dtype.names is not None:
        return source
    outline, stored = source.outline, stored_dtype(source.dtype)
    if outline.dtype.itemsize >= stored.alignment and (found := _within(b, outline, 0, stored, ())):
        return as_plain(found, source.dtype)
    size = b.facts.simplify(product(source.shape)).constant
    strides = _rescaled(outline.view.strides(), outline.dtype, stored)
    if size is None or size > _MOST_UNALIGNED or strides is None:
        return source
    start = outline.view.address().origin() * outline.dtype.itemsize
    return as_plain(outline.viewed(_moved(b, outline, start, stored, source.shape, strides)), source.dtype)


def _bits_of(value: Value) -> Array:
    return narrowed(value.bits if isinstance(value, Times) else value, Array)


def _each_element(t: Tracer, source: Packed, visit: Callable[[Array, list[Poly]], object]) -> None:
    """Loop over the elements in memory order. `visit` takes each as a 0-d array, and its position."""

    def nest(axes: Sequence[int], known: dict[int, Poly]) -> None:
        if axes:
            extent, nothing = source.shape[axes[0]], frozenset[str]()
            t.loop(extent, lambda n, _: nest(axes[1:], known | {axes[0]: n}), nothing, nothing)
            return
        position = [known[number] for number in range(source.ndim)]
        units = source.bits.viewed(source.bits.view.through(source.bits.shape[-1:], [*position, axis(0)]))
        visit(_bits_of(revealed(t.b, Packed(units, source.dtype))), position)

    nest(kept_order(t.b, source), {})


def unpacked(t: Tracer, source: Packed) -> Array | Times:
    """A copy of unaligned elements. It is read-only, since a write to it would be lost."""
    b, stored = t.b, stored_dtype(source.dtype)
    result = View.whole(b.allocate(source.shape, stored, kept_order(b, source)))
    _each_element(
        t,
        source,
        lambda each, at: b.add(array.StoreOp.of(result.through((), at), views.load(b, each).scalar)),
    )
    return as_plain(Array(result, writeable=False), source.dtype)


def pack_into(t: Tracer, target: Packed, values: Array) -> None:
    """Store into unaligned elements. The values have the target's shape and stored type, and no overlap."""
    if not target.bits.writeable:
        raise Raises
    _each_element(
        t,
        target,
        lambda each, at: elementwise.assign(t.b, each, views.load(t.b, Array(values.view.through((), at)))),
    )


def as_packed(b: Builder, source: Array, dtype: DType) -> Packed:
    """The same memory, for a plain array that holds elements of this dtype."""
    unit = encodings.UNITS[min(8, source.dtype.alignment)]
    bits = _within(b, source, 0, unit, (Poly.of(dtype.itemsize // unit.itemsize),))
    assert bits is not None
    return Packed(bits, dtype)
