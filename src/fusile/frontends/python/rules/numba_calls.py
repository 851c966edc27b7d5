"""Calls between the functions of `fusile.numba`. `library/numba/calls.py` says what they mean."""

import ast

from fusile.frontends.python import calls
from fusile.frontends.python.encoded.values import Packed
from fusile.frontends.python.heap.values import class_of
from fusile.frontends.python.objects import LiveFunction, Method, Opaque
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.numba_numbers import unified
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Value, is_number
from fusile.frontends.shared.widening import dtype_of
from fusile.library.numba.calls import ANY_TYPES, Generic, Kind, as_literal, key_of
from fusile.runtime import signature as sig

_MODULE = Generic.__module__


def _kind_of(t: Tracer, value: Value) -> Kind:
    if is_number(value):
        return dtype_of(value).name
    if isinstance(value, Array):
        axes = range(value.ndim)
        is_c, is_f = (views.is_dense(t.b, value, order) for order in (axes, axes[::-1]))
        return "array", value.dtype.name, value.ndim, "C" if is_c else "F" if is_f else "A"
    if isinstance(value, Packed) and not value.is_scalar:
        return "array", value.dtype.name, value.ndim, "A"
    if isinstance(value, tuple):
        return "tuple", *(_kind_of(t, each) for each in value)
    return (class_of(value) or type(value.thing if isinstance(value, Opaque) else value)).__name__


@rule(f"{_MODULE}.call", splits=1)
def _call(t: Tracer, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    node = t.path[-1]
    assert isinstance(node, ast.expr)
    if isinstance(function, Method) and _is_generic(function.function):
        arguments, function = (function.receiver, *arguments), function.function
    if not (isinstance(function, Opaque) and _is_generic(function)):
        return calls.call(t, function, arguments, keywords, node)
    slot, count, generic = function.slot, len(arguments), function.thing
    is_typed = generic.goes_by_types

    def with_types(*values: Value) -> Value:
        kinds = [_kind_of(t, each) for each in values] if is_typed else []
        key = key_of(kinds, list(keywords)) if is_typed else ANY_TYPES
        if generic.needs_literals(key):
            key = key_of(list(map(as_literal, values, kinds)), list(keywords))
        callee = t.inputs.read(sig.Made(slot, _MODULE, "specialised", key))
        if not isinstance(callee, LiveFunction):
            raise calls.UnknownCallee("is not compiled for these types")
        return unified(t, calls.call(t, callee, values[:count], dict(zip(keywords, values[count:])), node))

    values = [unified(t, each) for each in (*arguments, *keywords.values())]
    return t.each_type(with_types, *values) if is_typed else with_types(*values)


@rule(f"{_MODULE}.literally")
def _literally(t: Tracer, value: Value) -> Value:
    is_integer = is_number(value) and dtype_of(value).kind in "iu"
    return views.static_int(t.b, value, "the argument of `literally`") if is_integer else value


def _is_generic(value: Value) -> bool:
    return isinstance(value, Opaque) and isinstance(value.thing, Generic)
