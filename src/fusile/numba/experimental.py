"""`jitclass`. Fusile compiles plain instances, so the class stays one, and only its methods change."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fusile.library.numba.fields import TYPE_OF
from fusile.numba import generating, translating
from fusile.numba import types as numba_types
from fusile.numba.functions import Dispatcher
from fusile.numba.lacking import missing_from
from fusile.numba.translating import Settings

_ANNOTATED = {"int": np.int64, "float": np.float64, "complex": np.complex128, "bool": np.bool_}


def jitclass(cls_or_spec: Any = None, spec: Any = None) -> Any:
    """Compile a class's methods, as `njit` does: `@jitclass`, or `@jitclass([("mass", float64)])`.

    spec: the type of each field, as a dict or as pairs. Annotations such as `mass: float` count too.

    Returns a plain class. Compiled code sees each field in its type; Python reads back what it assigned.
    """
    if not isinstance(cls_or_spec, type):
        return functools.partial(jitclass, spec=spec if cls_or_spec is None else cls_or_spec)
    fields, members = dict[str, type](), dict[str, Any]()
    for base in reversed(cls_or_spec.__mro__[:-1]):
        members |= vars(base)
        for name, kind in inspect.get_annotations(base).items():
            if (found := _ANNOTATED.get(str(getattr(kind, "__name__", kind)))) is not None:
                fields[name] = found
    for name, kind in dict(spec or {}).items():
        fields.pop(name, None)
        if (dtype := numba_types.dtype_of(kind)) is not None:
            fields[name] = dtype.type
    made = {name: _member(name, each) for name, each in members.items() if name not in _OF_EACH_CLASS}
    made |= {TYPE_OF + name: kind for name, kind in fields.items()}
    made["class_type"] = types.SimpleNamespace(instance_type=numba_types.pyobject)
    return type(cls_or_spec.__name__, (), made | {"__qualname__": cls_or_spec.__qualname__})


_OF_EACH_CLASS = ("__dict__", "__weakref__")


def _member(name: str, member: Any) -> Any:
    if isinstance(member, staticmethod):
        translating.METHODS.add(name)
        return staticmethod(_method(member.__func__))
    if isinstance(member, property):
        getter, setter = (each and _plain(_method(each)) for each in (member.fget, member.fset))
        return property(getter, setter)
    if not isinstance(member, types.FunctionType) or name == "__annotate_func__":
        return member
    if name.startswith("__"):
        return _plain(_method(member))
    translating.METHODS.add(name)
    return _method(member)


def _method(function: Any) -> Dispatcher:
    return Dispatcher(function, Settings(), [])


def _plain(method: Dispatcher) -> Callable[..., Any]:
    """A plain function that calls the method. The compiler expects one for a property or a special method."""
    parameters = generating.parameters_of(method.py_func)
    line = f"return $call($method, {', '.join(map(generating.passed_on, parameters))})"
    made = generating.defined(method.py_func, generating.header(parameters), [line], method=method)
    return generating.with_defaults_of(method.py_func, made)


__getattr__ = missing_from("numba.experimental")
