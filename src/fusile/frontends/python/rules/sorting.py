"""Sorting, partitioning and selecting. Where no native routine gives NumPy's result, they call NumPy."""

from typing import Any

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Scalar, View
from fusile.dialects.poly import Poly
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, regrouping, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number
from fusile.operations import INT64, DType
from fusile.runtime import matching, numpy_sorts

_IS_STABLE: dict[tuple[Value, Value], bool] = {  # by `kind` and `stable`
    **dict.fromkeys([(None, None), ("quicksort", None), (None, False)], False),
    **dict.fromkeys([("stable", None), ("mergesort", None), (None, True)], True),
}


def _is_native(t: Tracer, dtype: DType, *selections: str) -> bool:
    if t.request.standalone:
        return dtype.kind in "biuf"
    sorts = "sort", "stable_sort", "argsort", "stable_argsort"
    if dtype.kind not in "biuf" or not numpy_sorts.has(dtype, *sorts, *selections):
        return False
    return all(numpy_sorts.has(np.dtype(keys), *sorts) for keys in (f"i{dtype.itemsize}", "u8"))


def _call(t: Tracer, routine: str, target: Array, *operands: View | Scalar, **options: Any) -> None:
    if not operators.is_constant(tuple(options.values())):
        raise Unsupported("the options of a sort must be constants")
    if not target.writeable:
        raise Raises
    t.b.version += target.view == operands[0]
    given = {name: value for name, value in options.items() if value is not None}
    t.b.add(array.CallOp.of((target.view,), routine, operands, repr(given)))


def _sort(t: Tracer, name: str, target: Array, source: Array, axis: Value, **options: Value) -> None:
    axis = views.normal_axis(t.b, axis, source.ndim)
    is_plain = operators.is_constant(tuple(options.values())) and options["order"] is None
    stable = _IS_STABLE.get((options["kind"], options["stable"])) if is_plain else None
    if stable is not None and _is_native(t, source.dtype):
        _call(t, array.SORTING + name, target, source.view, axis=axis, stable=stable)
    else:
        _call(t, f"numpy.ndarray.{name}", target, source.view, axis=axis, **options)


def _partition(
    t: Tracer, name: str, target: Array, source: Array, kth: Value, axis: Value, kind: Value
) -> None:
    b, kth, axis = t.b, operators.numeric(t, kth), views.normal_axis(t.b, axis, source.ndim)
    if elementwise.dtype_of(kth).kind not in "iu":
        raise Raises
    rank = views.as_index(b, kth) if is_number(kth) else elementwise.copy(b, kth).view
    if isinstance(rank, Poly) and kind in (None, "introselect") and _is_native(t, source.dtype, name):
        length = source.shape[axis]
        b.exit_unless(b.both(b.at_least(rank, -length), b.at_least(length - 1, rank)))
        place = rank if b.facts.nonnegative(rank) else integers.remainder(b, rank, length)
        _call(t, array.SORTING + name, target, source.view, place, axis=axis)
    else:
        _call(t, f"numpy.ndarray.{name}", target, source.view, rank, axis=axis, kind=kind)


def _positions(t: Tracer, a: Value, axis: Value) -> tuple[Array, Array, Value]:
    """The result, yet to be filled, the source and the axis."""
    source = operators.as_array(t, a)
    if axis is None or not source.ndim:
        source = regrouping.flattened(t.b, source)
    return Array.of(t.b.allocate(source.shape, INT64)), source, 0 if axis is None else axis


def _copy(t: Tracer, a: Value, axis: Value) -> tuple[Array, Value]:
    source = operators.as_array(t, a)
    if axis is None:
        return elementwise.copy(t.b, regrouping.flattened(t.b, source)), 0
    return elementwise.copy(t.b, source), axis


@rule(".sort")
def _sort_in_place(
    t: Tracer, a: Value, axis: Value = -1, kind: Value = None, order: Value = None, *, stable: Value = None
) -> None:
    if not isinstance(a, Array):
        raise Raises
    _sort(t, "sort", a, a, axis, kind=kind, order=order, stable=stable)


@rule("numpy.sort")
def _sorted_copy(
    t: Tracer, a: Value, axis: Value = -1, kind: Value = None, order: Value = None, *, stable: Value = None
) -> Value:
    result, axis = _copy(t, a, axis)
    _sort_in_place(t, result, axis, kind, order, stable=stable)
    return result


@rule("numpy.argsort", ".argsort")
def _argsort(
    t: Tracer, a: Value, axis: Value = -1, kind: Value = None, order: Value = None, *, stable: Value = None
) -> Value:
    result, source, axis = _positions(t, a, axis)
    _sort(t, "argsort", result, source, axis, kind=kind, order=order, stable=stable)
    return result


@rule(".partition")
def _partition_in_place(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> None:
    if not isinstance(a, Array):
        raise Raises
    _partition(t, "partition", a, a, kth, axis, kind)


@rule("numpy.partition")
def _partitioned_copy(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> Value:
    result, axis = _copy(t, a, axis)
    _partition_in_place(t, result, kth, axis, kind)
    return result


@rule("numpy.argpartition", ".argpartition")
def _argpartition(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> Value:
    result, source, axis = _positions(t, a, axis)
    _partition(t, "argpartition", result, source, kth, axis, kind)
    return result


@primitive
def selected(t: Tracer, lanes: Array, ranks: Array, places: Array | None = None) -> Array:
    """`np.sort(lanes)[..., ranks]`, but all NaN for a lane that has one. The ranks must be in range.

    With `places`, a lane is only its elements there.
    """
    if not _is_native(t, lanes.dtype):
        raise Unsupported("medians and quantiles are not compiled for this release of NumPy")
    if places is not None and matching.ON_CLUSTER.get():  # workers would be sent all that the lanes span
        raise Unsupported("rank filters are not compiled for a cluster")
    last = lanes.ndim - 1
    order = last, *(number for number in views.kept_order(t.b, lanes) if number != last)
    result = Array.of(t.b.allocate((*lanes.shape[:last], *ranks.shape), lanes.dtype, order))
    operands = (each.view for each in (lanes, ranks, places) if each is not None)
    _call(t, f"{array.SORTING}select", result, *operands, axis=last)
    return result


@primitive
def argsort_from(t: Tracer, vector: Array, earlier: Array) -> Array:
    """`earlier[vector[earlier].argsort(stable=True)]`, where `earlier` is a dense permutation."""
    if not _is_native(t, vector.dtype) or not views.is_dense(t.b, earlier, [0]):
        raise Unsupported("`lexsort` is not compiled for these keys")
    result = Array.of(t.b.allocate(vector.shape, INT64))
    _call(t, f"{array.SORTING}argsort_from", result, vector.view, earlier.view, axis=0)
    return result
