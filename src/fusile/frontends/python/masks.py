"""Boolean-mask indexing. Arithmetic, reductions and masked assignment work on the lazy selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from fusile.dialects import array, poly
from fusile.frontends.python import operators, registry
from fusile.frontends.python.selection import Selection, is_lazy, mask_key
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.values import Array, Number, Raises, Value, is_number, narrowed, settled
from fusile.operations import BOOL, DType
from fusile.runtime import matching

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


def _fitted(t: Tracer, mask: Array, source: Array, first_axis: int) -> Array:
    extents = source.shape[first_axis : first_axis + mask.ndim]
    if len(extents) < mask.ndim:
        raise Raises
    for extent, own in zip(extents, mask.shape):
        if not t.b.facts.equal(extent, own):  # NumPy lets an empty axis of a mask fit any extent
            t.b.exit_unless(t.b.test("logical_or", t.b.at_least(own, 1), t.b.test("equal", extent, own)))
        views.same_extent(
            t.b, extent, own, IndexError, "boolean index did not match: the axis has size {}, the mask {}"
        )
    return mask.viewed(mask.view._replace(shape=extents))


def select(t: Tracer, source: Array, mask: Array) -> Selection:
    key, fitted = mask_key(t.b, mask.view), _fitted(t, mask, source, 0)

    def compress() -> Array:
        if matching.ON_CLUSTER.get() and mask.ndim == 1:  # each partition keeps its own rows
            total = views.as_index(t.b, t.call(int, t.call(np.sum, fitted)))
            rows = Array.of(t.b.allocate((total, *source.shape[1:]), source.dtype))
            t.b.add(
                array.CallOp.of((rows.view,), "numpy.compress", (fitted.view, source.view), "{'axis': 0}")
            )
            return rows
        return narrowed(t.call(registry.prelude_function("compress_leading"), source, fitted), Array)

    return Selection(t.b, elementwise.copy(t.b, source), elementwise.copy(t.b, fitted), key, compress)


def count(t: Tracer, selection: Selection) -> Value:
    return t.call(int, t.call(np.sum, selection.mask))


def ufunc(t: Tracer, name: str, *operands: Value, dtype: DType | None = None) -> Value:
    selections = [each for each in operands if is_lazy(each)]
    aligned = (
        all(is_number(each) or is_lazy(each) for each in operands)
        and len({(each.key, each.values.shape) for each in selections}) == 1
    )
    may_raise = name == "power" and not any(each.values.dtype.kind in "fc" for each in selections)
    if not aligned or may_raise:
        return elementwise.ufunc(t.b, name, *(operators.numeric(t, each) for each in operands), dtype=dtype)
    values = elementwise.ufunc(
        t.b, name, *(each.values if is_lazy(each) else each for each in operands), dtype=dtype
    )

    def compute() -> Array:
        return operators.as_array(t, elementwise.ufunc(t.b, name, *map(settled, operands), dtype=dtype))

    return Selection(t.b, operators.as_array(t, values), selections[0].mask, selections[0].key, compute)


def reduce(t: Tracer, function: Value, selection: Selection, axis: Value, *, nonempty: bool) -> Value:
    """Reduce along the selected axis, by `function`'s `where`."""
    axes = views.normal_axes(t.b, axis, selection.ndim)
    if 0 not in axes:
        return t.call(function, selection.settle(), axis)
    leading = selection.mask.ndim
    spread = (*range(leading), *(number + leading - 1 for number in axes if number))
    keywords: dict[str, Value] = {"where": selection.spread_mask()}
    if nonempty:
        anything = views.load(t.b, reductions.reduce(t.b, "logical_or", selection.mask, range(leading)))
        t.b.require(
            anything.scalar, ValueError, "zero-size array to reduction operation which has no identity"
        )
        keywords["initial"] = registry.NEUTRAL
    return t.call(function, selection.values, spread, **keywords)


def assign(t: Tracer, target: Array, mask: Array, value: Value) -> bool:
    """`target[mask] = value` as one pass over the target, unless it needs an index list."""
    key, fitted = mask_key(t.b, mask.view), _fitted(t, mask, target, 0)
    if is_lazy(value) and value.key == key and value.values.shape == target.shape:
        new: Value = value.values
    elif is_number(value):
        new = Number(elementwise.stored_scalar(t.b, value, target.dtype))
    elif mask.ndim == target.ndim and isinstance(value := settled(value), Array) and value.ndim:
        if value.ndim > 1 or not target.writeable:
            raise Raises
        apart = (
            each if elementwise.is_separate(t.b, each, target) else elementwise.copy(t.b, each)
            for each in (fitted, value)
        )
        t.call(registry.prelude_function("expand_into"), target, *apart)
        return True
    else:
        return False
    spread = Array(fitted.view.through(target.shape, map(poly.axis, range(mask.ndim))))
    merged = elementwise.mapped(
        t.b, "where", [spread, new, target], [BOOL, target.dtype, target.dtype], target.dtype
    )
    elementwise.assign(t.b, target, merged)
    return True


def as_positions(t: Tracer, source: Array, key: Sequence[Value]) -> list[Value]:
    """The key with each mask replaced by the integer arrays of its true positions."""

    def width(item: Value) -> int:
        return 0 if item is None or item is Ellipsis else item.ndim if is_mask(item) else 1

    result: list[Value] = []
    first_axis = 0
    for item in key:
        if is_mask(item):
            result += narrowed(t.call(np.nonzero, _fitted(t, item, source, first_axis)), tuple)
        else:
            result.append(item)
        first_axis += source.ndim - sum(map(width, key)) if item is Ellipsis else width(item)
    return result


def is_mask(item: Value) -> TypeGuard[Array]:
    return isinstance(item, Array) and item.dtype == BOOL
