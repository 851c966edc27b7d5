"""Making instances, and the methods that `dataclass` and `namedtuple` write, which have no source."""

from __future__ import annotations

import ast
import dataclasses
import enum
import inspect
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fusile.frontends.python import operators
from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.kinds import Kind, is_named_tuple, is_plain_class
from fusile.frontends.python.heap.values import class_of, has_own_class
from fusile.frontends.python.objects import LiveFunction, Opaque, Super, tuple_like
from fusile.frontends.python.registry import method, rule
from fusile.frontends.shared.values import Raises, Unsupported, Value, narrowed
from fusile.operations import PYTHON_OPERATORS
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.heap import Tag

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_COMPARING = {f"__{function.__name__}__": name for name, function in PYTHON_OPERATORS.items()}


def can_be_made(kind: Value) -> bool:
    if not isinstance(kind, type) or issubclass(kind, enum.Enum) or inspect.isabstract(kind):
        return False
    if matching.inherited(type(kind), "__call__") is not type.__call__:
        return False
    if is_named_tuple(kind):
        return (
            is_generated(getattr(kind.__new__, "__func__", kind.__new__)) and kind.__init__ is object.__init__
        )
    is_new_plain = kind is types.SimpleNamespace or kind.__new__ is object.__new__
    return is_plain_class(kind) and is_new_plain and not hasattr(kind, "__del__")


def is_generated(function: Any) -> bool:
    is_python = isinstance(function, types.FunctionType)
    return (
        is_python
        and function.__code__.co_filename == "<string>"
        and (
            str(function.__module__).startswith("namedtuple_")
            or "__create_fn__" in function.__code__.co_qualname
        )
    )


def make(
    t: Tracer, kind: type, arguments: Sequence[Value], keywords: dict[str, Value]
) -> tuple[Value, Value]:
    """The instance, and the `__init__` that is to be called with the arguments, or None."""
    h = t.heap
    new = h.inherited(kind, "__new__")
    if is_named_tuple(kind):
        function = t.inputs.read(sig.Attribute(narrowed(new, Opaque).slot, "__func__"))
        _, *items = t.bound_arguments(narrowed(function, LiveFunction), (kind, *arguments), keywords).values()
        return tuple.__new__(kind, t.kept(tuple(items))), None
    h.inherited(kind, "__del__")
    made, initialiser = (
        h.made(Kind(Tag.CLASS, kind), "new", h.tag_of(Kind(Tag.CLASS, kind)), 0),
        h.inherited(kind, "__init__"),
    )
    if isinstance(initialiser, LiveFunction):
        return made, initialiser
    if arguments or (keywords and kind is not types.SimpleNamespace):
        raise Raises
    for name, value in keywords.items():
        instances.set_field(t, made, name, value)
    return made, None


def call_generated(
    t: Tracer, function: LiveFunction, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    name, kind = function.function.__name__, class_of(arguments[0]) if arguments else None
    owner = (
        next((each for each in kind.__mro__ if vars(each).get(name) is function.function), None)
        if kind
        else None
    )
    if owner is None or not dataclasses.is_dataclass(owner) or name not in ("__init__", *_COMPARING):
        raise Unsupported(f"the generated method `{name}` is not compiled")
    if name == "__init__":
        return _initialise(t, owner, arguments[0], t.bound_arguments(function, arguments, keywords))
    if class_of(arguments[1]) is not kind:
        if name != "__eq__" or has_own_class(arguments[1]):
            raise Raises
        return False
    compared = [each.name for each in dataclasses.fields(owner) if each.compare]
    return t.binary(
        _COMPARING[name], *(tuple(instances.read(t, each, n) for n in compared) for each in arguments)
    )


def _initialise(t: Tracer, kind: Any, instance: Value, given: dict[str, Value]) -> Value:
    table = narrowed(t.heap.inherited(kind, "__dataclass_fields__"), Opaque)
    store = instances.set_field if kind.__dataclass_params__.frozen else instances.assign
    for field in dataclasses.fields(kind):
        value, has_factory = given.get(field.name, UNBOUND), field.default_factory is not dataclasses.MISSING
        is_omitted = value is UNBOUND or (
            isinstance(value, Opaque) and value.thing is vars(dataclasses)["_HAS_DEFAULT_FACTORY"]
        )
        if is_omitted and (
            has_factory or ("__slots__" in vars(kind) and field.default is not dataclasses.MISSING)
        ):
            entry = narrowed(t.inputs.read(sig.Item(table.slot, field.name)), Opaque)
            value = t.inputs.read(sig.Attribute(entry.slot, "default_factory" if has_factory else "default"))
            value = t.placed(t.call(value), field.name) if has_factory else value
        if value is not UNBOUND:
            store(t, instance, field.name, value)
    if (after := instances.inherited(t, instance, "__post_init__")) is not UNBOUND:
        own = {each.name for each in dataclasses.fields(kind)}
        t.call(after, instance, *(value for name, value in list(given.items())[1:] if name not in own))
    return None


@rule("builtins.super")
def _super(t: Tracer, start: Value = None, instance: Value = None, /) -> Value:
    if start is None:
        start, instance = t.name("__class__"), t.name(t.frame.source.parameters[0])
    if not (isinstance(start, type) and (has_own_class(instance) or isinstance(instance, type))):
        raise Unsupported("this `super` is not compiled")
    return Super(start, instance)


@rule("object.__init__")
def _nothing_more(t: Tracer, instance: Value, /) -> None:
    return None


@rule("object.__setattr__", splits=2)
def _set_plainly(t: Tracer, instance: Value, name: Value, value: Value, /) -> None:
    if not has_own_class(instance):
        raise Unsupported(f"it assigns an attribute of {operators.describe(instance)}")
    instances.set_field(t, instance, _name(name), value)


def _name(name: Value) -> str:
    if type(name) is not str:
        raise Unsupported("the name of an attribute is computed at run time")
    return name


@rule("builtins.getattr", splits=2)
def _get(t: Tracer, owner: Value, name: Value, /) -> Value:
    return t.attribute(owner, _name(name))


@rule("builtins.setattr", splits=2)
def _set(t: Tracer, owner: Value, name: Value, value: Value, /) -> None:
    if not has_own_class(owner):
        raise Unsupported(f"it assigns an attribute of {operators.describe(owner)}")
    instances.assign(t, owner, _name(name), value)


@method("tuple", "._replace")
def _replace(t: Tracer, owner: Any, /, **changes: Value) -> Value:
    if not changes.keys() <= set(getattr(owner, "_fields", ())):
        raise Raises
    return tuple_like(owner, map(changes.get, owner._fields, owner))


def _through(name: str, operation: str) -> None:
    @method("instance", operation)
    def build(t: Tracer, owner: Value, *arguments: Value) -> Value:
        if (function := instances.special(t, owner, name)) is None:
            raise Unsupported(f"{operators.describe(owner)} has no `__{name}__` that is written in Python")
        return t.call_for(function, owner, *arguments, at=ast.Subscript if name == "getitem" else ())


_OPERATIONS = {"getitem": "[]", "setitem": "[]=", "delitem": "del[]", "contains": "in"}
for _special in (*_OPERATIONS, "len", "iter", "float", "int"):
    _through(_special, _OPERATIONS.get(_special, _special))
