"""Questions about types. Programs are specialised by type, so every answer is a constant."""

import abc
import enum
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from fusile.frontends.python import objects, operators
from fusile.frontends.python.encoded.values import Encoded
from fusile.frontends.python.heap import instances, kinds
from fusile.frontends.python.heap.values import class_of, family_of, has_own_class
from fusile.frontends.python.registry import rule
from fusile.frontends.python.selection import Selection
from fusile.frontends.python.sparse.values import Wrapper
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Number,
    Unsupported,
    Value,
    is_number,
    narrowed,
)

_STANDS_FOR = {
    Array: np.ndarray,
    Bfloat16Array: np.ndarray,
    Selection: np.ndarray,
    objects.ListValue: list,
    objects.DictValue: dict,
    objects.Range: range,
    objects.LiveFunction: types.FunctionType,
    objects.Closure: types.FunctionType,
}


@rule("builtins.type", lazy=True, splits=1)
def type_of(t: Tracer, value: Value, /) -> type:
    if isinstance(value, Number):
        return type(value.dtype.type(0).item()) if value.python else value.dtype.type
    if isinstance(value, Wrapper):
        found: type = getattr(
            np if value.family == "matrix" else sys.modules["scipy.sparse"], value.class_name
        )
        return found
    if isinstance(value, Encoded):
        return value.python_type
    if type(value) in _STANDS_FOR:
        return _STANDS_FOR[type(value)]
    if has_own_class(value):
        return narrowed(instances.read(t, value, "__class__"), type)
    if (kind := class_of(value)) is not None:
        return kind
    if isinstance(value, objects.Opaque) and type(value.thing) is np.ndarray:
        return np.ndarray
    if operators.is_constant(value) or isinstance(value, tuple | slice):
        return type(value)
    raise Unsupported(f"asking for the type of {operators.describe(value)} is not compiled")


def _is_plain_class(classes: Value) -> TypeGuard[type | types.UnionType | tuple[Any, ...]]:
    """Whether testing against it runs none of the user's code."""
    if isinstance(classes, tuple | types.UnionType):
        return all(map(_is_plain_class, classes if isinstance(classes, tuple) else typing.get_args(classes)))
    module = getattr(classes, "__module__", "") if isinstance(classes, type) else ""
    if isinstance(classes, enum.EnumType) or (type(classes) is abc.ABCMeta and kinds.is_plain_class(classes)):
        return True
    return type(classes) is type or module in ("numbers", "numpy") or module.startswith("scipy.sparse.")


@rule("builtins.isinstance", lazy=True, splits=1)
def _isinstance(t: Tracer, value: Value, classes: Value, /) -> Value:
    if (
        isinstance(classes, type)
        and classes.__module__ == "collections.abc"
        and family_of(value) != "instance"
    ):
        return issubclass(type_of(t, value), classes)
    if not _is_plain_class(classes):
        raise Unsupported("`isinstance` is only compiled for ordinary classes")
    if isinstance(value, objects.Iteration | objects.Generator) and classes in (
        dict,
        list,
        tuple,
        np.ndarray,
    ):
        return False
    return issubclass(type_of(t, value), classes)


@rule("numpy.isscalar", lazy=True)
def _isscalar(t: Tracer, element: Value) -> bool:
    return is_number(element) or type_of(t, element) is str


@rule("numpy.iscomplexobj")
def _iscomplexobj(t: Tracer, x: Value) -> bool:
    return elementwise.dtype_of(operators.numeric(t, x)).kind == "c"


rule("numpy.isrealobj")(lambda t, x: not _iscomplexobj(t, x))


def _sample(value: Value) -> object:
    """A real object of the value's type."""
    if isinstance(value, Array):
        return np.zeros(1, value.dtype)
    if isinstance(value, Number):
        return value.dtype.type(0).item() if value.python else value.dtype.type(0)
    if not operators.is_constant(value):
        raise Unsupported(f"{operators.describe(value)} is used as a dtype; use a plain NumPy type")
    return value


def _on_samples(function: Callable[..., Value]) -> Callable[..., Value]:
    def build(t: Tracer, *arguments: Value, **keywords: Value) -> Value:
        named = {name: _sample(value) for name, value in keywords.items()}
        return operators.fold(function, *map(_sample, arguments), **named)

    return build


for _name in ("result_type", "promote_types", "can_cast", "issubdtype", "dtype", "finfo", "iinfo"):
    rule(f"numpy.{_name}")(_on_samples(getattr(np, _name)))
