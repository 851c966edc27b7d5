"""The attributes of arrays and numbers, and the functions and methods that only read them."""

import numpy as np

from fusile.dialects.array import Shape
from fusile.dialects.poly import product
from fusile.frontends.python import arithmetic, masks, operators, subscripts
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.layouts import axis_order
from fusile.frontends.python.selection import is_lazy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Value,
    is_number,
    python_int,
    require_numpy,
    settled,
)
from fusile.operations import DType


def _numpy_value(value: Value) -> Value:
    """Python's own numbers have none of an array's attributes."""
    if elementwise.is_python(value):
        raise Raises
    return value


def _extents(t: Tracer, value: Value) -> Shape:
    if is_lazy(value):
        return (views.as_index(t.b, masks.count(t, value)), *value.values.shape[value.mask.ndim :])
    value = operators.numeric(t, value)
    return value.shape if isinstance(value, Array) else ()


@rule("numpy.shape", lazy=True)
def _shape(t: Tracer, a: Value) -> Value:
    return tuple(python_int(t.b.facts.simplify(extent)) for extent in _extents(t, a))


@rule("numpy.ndim", lazy=True)
def _ndim(t: Tracer, a: Value) -> Value:
    return a.ndim if is_lazy(a) else len(_extents(t, a))


@rule("numpy.size", lazy=True)
def _size(t: Tracer, a: Value, axis: Value = None) -> Value:
    if isinstance(axis, tuple):
        require_numpy("2.4", "`np.size` of several axes")
    extents = _extents(t, a)
    counted = product(extents[number] for number in views.normal_axes(t.b, axis, len(extents)))
    return python_int(t.b.facts.simplify(counted))


@rule("@dtype", lazy=True)
def _dtype(t: Tracer, owner: Value) -> DType:
    return elementwise.dtype_of(owner.values if is_lazy(owner) else _numpy_value(settled(owner)))


rule("@shape", lazy=True)(lambda t, owner: _shape(t, _numpy_value(owner)))
rule("@ndim", lazy=True)(lambda t, owner: _ndim(t, _numpy_value(owner)))
rule("@size", lazy=True)(lambda t, owner: _size(t, _numpy_value(owner)))
rule("@itemsize", lazy=True)(lambda t, owner: _dtype(t, owner).itemsize)
rule("@nbytes", lazy=True)(lambda t, owner: t.binary("multiply", _size(t, owner), _dtype(t, owner).itemsize))


def _part(t: Tracer, value: Value, name: str) -> Value:
    b, value = t.b, operators.numeric(t, value)
    if not isinstance(value, Array | Number):
        return value.real if name == "real" else value.imag
    dtype = value.dtype.type(0).real.dtype
    if isinstance(value, Array):
        if value.dtype.kind == "c":
            return views.complex_part(b, value, int(name == "imag"), dtype)
        if name == "real":
            return value
        zero = elementwise.scalar_of(b, 0, dtype)
        zeros = elementwise.statement(
            b, "convert", [zero], value.shape, dtype, axis_order(t, "A", "A", value)
        )
        return Array(zeros.view, whole=True, writeable=False)
    if value.dtype.kind == "c":
        return Number(b.apply(name, [value.scalar], dtype), value.python)
    if value.python and value.dtype.kind != "f":
        return arithmetic.to_int(b, value) if name == "real" else 0
    return value if name == "real" else Number(elementwise.scalar_of(b, 0, dtype), value.python)


rule("@real", "numpy.real")(lambda t, val: _part(t, val, "real"))
rule("@imag", "numpy.imag")(lambda t, val: _part(t, val, "imag"))


@rule(".conj", ".conjugate")
def _conjugate(t: Tracer, value: Value) -> Value:
    if elementwise.dtype_of(value).kind != "c":
        return _part(t, value, "real")
    result = elementwise.ufunc(t.b, "conjugate", value)
    if isinstance(result, Number) and elementwise.is_python(value):
        return arithmetic.python_number(t.b, result.scalar)
    return result


@rule(".item")
def _item(t: Tracer, source: Value, *key: Value) -> Value:
    key = key[0] if len(key) == 1 and isinstance(key[0], tuple) else key
    if not all(map(is_number, key)):
        raise Raises
    if key:
        source = operators.as_array(t, source)
        if len(key) not in (1, source.ndim):
            raise Raises
        source = subscripts.get_item(t, t.call(np.ravel, source) if len(key) != source.ndim else source, key)
    elif isinstance(source, Array):
        message = "can only convert an array of size 1 to a Python scalar"
        views.same_extent(t.b, source.size, product(()), ValueError, message)
        source = views.load(t.b, source)
    return t.call(
        {"b": bool, "i": int, "u": int, "f": float, "c": complex}[elementwise.dtype_of(source).kind], source
    )
