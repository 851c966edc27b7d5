"""Sorting and partitioning, which are calls of NumPy's own routines."""

from typing import Any

from fusile.dialects import array
from fusile.dialects.array import Scalar, View
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.primitives import primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, regrouping, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number
from fusile.operations import INT64


def _options(t: Tracer, source: Array, axis: Value, **given: Value) -> str:
    if not operators.is_constant(tuple(given.values())):
        raise Unsupported("the options of a sort must be constants")
    options: dict[str, Any] = {"axis": views.normal_axis(t.b, axis, source.ndim)}
    return repr(options | {name: value for name, value in given.items() if value is not None})


def _ranks(t: Tracer, kth: Value) -> View | Scalar:
    kth = operators.numeric(t, kth)
    if elementwise.dtype_of(kth).kind not in "iu":
        raise Raises
    return views.as_index(t.b, kth) if is_number(kth) else elementwise.copy(t.b, kth).view


def _in_place(t: Tracer, routine: str, target: Array, options: str, *extra: View | Scalar) -> None:
    if not target.writeable:
        raise Raises
    t.b.version += 1
    t.b.add(array.CallOp.of((target.view,), routine, (target.view, *extra), options))


def _indices(t: Tracer, routine: str, a: Value, axis: Value, *extra: View | Scalar, **given: Value) -> Array:
    source = operators.as_array(t, a)
    if axis is None or not source.ndim:
        source = regrouping.flattened(t.b, source)
    options = _options(t, source, 0 if axis is None else axis, **given)
    result = Array.of(t.b.allocate(source.shape, INT64))
    t.b.add(array.CallOp.of((result.view,), routine, (source.view, *extra), options))
    return result


@primitive
def sort_by_library(t: Tracer, a: Array, axis: Value, kind: Value, order: Value, stable: Value) -> None:
    _in_place(t, "numpy.ndarray.sort", a, _options(t, a, axis, kind=kind, order=order, stable=stable))


@rule("numpy.argsort", ".argsort")
def _argsort(
    t: Tracer, a: Value, axis: Value = -1, kind: Value = None, order: Value = None, *, stable: Value = None
) -> Value:
    return _indices(t, "numpy.ndarray.argsort", a, axis, kind=kind, order=order, stable=stable)


@rule(".partition")
def _partition_in_place(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> None:
    if not isinstance(a, Array):
        raise Raises
    _in_place(t, "numpy.ndarray.partition", a, _options(t, a, axis, kind=kind), _ranks(t, kth))


@rule("numpy.partition")
def _partition(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> Value:
    source = operators.as_array(t, a)
    result = elementwise.copy(t.b, regrouping.flattened(t.b, source) if axis is None else source)
    _partition_in_place(t, result, kth, 0 if axis is None else axis, kind)
    return result


@rule("numpy.argpartition", ".argpartition")
def _argpartition(t: Tracer, a: Value, kth: Value, axis: Value = -1, kind: Value = None) -> Value:
    return _indices(t, "numpy.ndarray.argpartition", a, axis, _ranks(t, kth), kind=kind)
