"""Attributes, methods and operators of the user's own classes.

An attribute that the program never assigns is read from an input on entry, like a global. Others are fields.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import types
from typing import TYPE_CHECKING, cast

from fusile.dialects.poly import Poly
from fusile.frontends.python import arithmetic, operators, registry
from fusile.frontends.python.heap import cells
from fusile.frontends.python.heap.kinds import Class, is_named_tuple
from fusile.frontends.python.heap.values import Ref, class_of, has_own_class
from fusile.frontends.python.objects import LiveFunction, Method, Opaque, Super, is_decorated
from fusile.frontends.shared.values import Raises, Unsupported, Value, narrowed
from fusile.operations import PYTHON_OPERATORS
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.heap import Tag

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_SPECIAL = {name: function.__name__.strip("_") for name, function in PYTHON_OPERATORS.items()}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _class(owner: Value) -> type:
    kind = class_of(owner)
    assert kind is not None
    return kind


def inherited(t: Tracer, owner: Value, name: str) -> Value:
    if isinstance(owner, Opaque) and t.inputs.slot_of(type(owner.thing)) is None:
        t.inputs.read(sig.Attribute(owner.slot, "__class__"))
    return t.heap.inherited(_class(owner), name)


def _accessor(t: Tracer, descriptor: Value, name: str) -> Value:
    found = t.inputs.read(sig.Attribute(narrowed(descriptor, Opaque).slot, name))
    if found is None:
        raise Raises
    return found


def _bound(t: Tracer, found: Value, owner: Value, name: str) -> Value:
    """What the class's own attribute gives for this instance."""
    thing = found.thing if isinstance(found, Opaque) else None
    if isinstance(found, LiveFunction) or is_decorated(thing):
        return Method(found, owner, name=name)
    if isinstance(thing, types.MethodDescriptorType) and (rule := registry.builtin_rule(thing)) is not None:
        return Method(rule, owner, name=name)
    if type(thing) is property:
        return t.call_for(_accessor(t, found, "fget"), owner, at=ast.Attribute)
    if type(thing) is staticmethod:
        return _accessor(t, found, "__func__")
    if type(thing) is classmethod:
        return Method(_accessor(t, found, "__func__"), _class(owner), name=name)
    if hasattr(type(thing), "__get__"):
        raise Unsupported(f"`.{name}` of {operators.describe(owner)} is a `{type(thing).__name__}`")
    return found


def _is_field(in_class: object) -> bool:
    return not hasattr(type(in_class), "__get__") or isinstance(in_class, types.MemberDescriptorType)


def read(t: Tracer, owner: Value, name: str) -> Value:
    h, kind = t.heap, _class(owner)
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return operators.fold(getattr, owner, name)
    if issubclass(kind, enum.Enum) and name in ("value", "name"):
        name = f"_{name}_"
    in_class = matching.inherited(kind, name)
    if name == "__class__":
        h.class_slot(kind)
        return kind
    if isinstance(owner, Opaque) and name not in h.knowledge.assigned:
        t.inputs.attributes.add(name)
        if (found := t.inputs.read(sig.Attribute(owner.slot, name), name)) is not UNBOUND:
            return found
    if not _is_field(in_class) or isinstance(owner, tuple):
        if name in h.knowledge.assigned and type(in_class) is not property:
            raise Unsupported(f"it assigns `.{name}`, which is a method of {operators.describe(owner)}")
        t.inputs.attributes.add(name)
        if isinstance(in_class, types.FunctionType | types.MethodDescriptorType) or is_decorated(in_class):
            h.knowledge.classes.setdefault(kind, Class()).methods.add(name)
        if (found := inherited(t, owner, name)) is UNBOUND:
            raise Raises
        return _bound(t, found, owner, name)
    if matching.inherited(kind, "__getattr__") is not matching.MISSING:
        raise Unsupported(f"`.{name}` of {operators.describe(owner)} may come from its `__getattr__`")
    return _field(t, h.ref(owner), name, inherited(t, owner, name))


def field_number(t: Tracer, kind: type, name: str) -> int:
    t.heap.knowledge.field(kind, name)
    return list(t.heap.knowledge.classes[kind].fields).index(name)


def _field(t: Tracer, owner: Ref, name: str, in_class: Value) -> Value:
    h, kind = t.heap, owner.of.detail
    cell = cells.Cell(*h.call("field", owner, field_number(t, kind, name)))

    def own() -> Value:
        return cells.value_in(h, h.knowledge.field(kind, name), cell, owner)

    is_absent = t.b.test("equal", cell.tag, Poly.of(int(Tag.ABSENT)))
    if in_class is not UNBOUND and not isinstance(matching.inherited(kind, name), types.MemberDescriptorType):
        return t.choose(is_absent, lambda: in_class, own)
    if t.b.is_in_try:
        t.b.expect(t.b.negation(is_absent), AttributeError)
    return own()


def assign(t: Tracer, owner: Value, name: str, value: Value) -> None:
    kind = _class(owner)
    if isinstance(setter := inherited(t, owner, "__setattr__"), LiveFunction):
        if dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
            raise Raises
        t.call(setter, owner, name, value)
    elif type(matching.inherited(kind, name)) is property:
        t.call(_accessor(t, inherited(t, owner, name), "fset"), owner, value)
    else:
        set_field(t, owner, name, value)


def set_field(t: Tracer, owner: Value, name: str, value: Value) -> None:
    h, kind = t.heap, _class(owner)
    in_class = matching.inherited(kind, name)
    if is_named_tuple(kind) or not (kind.__dictoffset__ or isinstance(in_class, types.MemberDescriptorType)):
        raise Raises
    if not _is_field(in_class):
        raise Unsupported(f"it assigns `.{name}`, which the class of {operators.describe(owner)} defines")
    inherited(t, owner, name)
    ref = h.ref(owner)
    if not h.is_own(ref) and name not in h.knowledge.assigned:
        h.knowledge.assigned.add(name)
        h.knowledge.is_stale |= name in t.inputs.attributes
    h.store(h.knowledge.field(kind, name), value, "set_field", ref, field_number(t, kind, name), is_sure=True)


def of_super(t: Tracer, parent: Super, name: str) -> Value:
    kind = parent.instance if isinstance(parent.instance, type) else _class(parent.instance)
    later = kind.__mro__[kind.__mro__.index(parent.start) + 1 :]
    base = next((each for each in later if name in vars(each)), None)
    if base is object and name in ("__init__", "__setattr__"):
        return Method(t.rule(f"object.{name}"), parent.instance)
    if base is None or isinstance(parent.instance, type):
        raise Unsupported(f"`super().{name}` is not compiled here")
    bases = t.inputs.container(sig.Attribute(t.heap.class_slot(kind), "__mro__"))
    t.inputs.read(sig.Item(bases, kind.__mro__.index(base)))
    found = _bound(t, t.heap.inherited(base, name), parent.instance, name)
    return dataclasses.replace(found, name="") if isinstance(found, Method) else found


# Operators


def special(t: Tracer, owner: Value, name: str) -> Value:
    """The method `__name__`, if the owner's class has one that is written in Python. Otherwise None."""
    if not has_own_class(owner) or issubclass(_class(owner), enum.Enum):
        return None
    found = inherited(t, owner, f"__{name}__")
    return found if isinstance(found, LiveFunction) else None


def plain(t: Tracer, value: Value) -> Value:
    """A member of an `IntEnum` or a `StrEnum` works as its value does."""
    kind = class_of(value)
    is_mixed = kind is not None and issubclass(kind, enum.Enum) and issubclass(kind, int | float | str)
    return read(t, value, "value") if is_mixed else value


def _called(t: Tracer, function: Value, *arguments: Value) -> Value:
    def checked(result: Value) -> Value:
        if isinstance(result, Opaque) and result.thing is NotImplemented:
            raise Raises
        return result

    gives_up = "NotImplemented" in narrowed(function, LiveFunction).function.__code__.co_names
    return (
        t.split_outermost(checked, t.call(function, *arguments))
        if gives_up
        else (t.call_for(function, *arguments, at=ast.BinOp | ast.UnaryOp))
    )


def _goes_first(right: Value, left: Value, method: str) -> bool:
    """Whether Python tries the right operand's method first: a subclass's comparison or override."""
    if not (has_own_class(left) and has_own_class(right) and _class(left) in _class(right).__mro__[1:]):
        return False
    own, base = (matching.inherited(_class(each), f"__{method}__") for each in (right, left))
    return method in _MIRRORED or own is not base


def binary(t: Tracer, name: str, left: Value, right: Value, *, in_place: bool = False) -> Value:
    """The result of the operands' special methods. UNBOUND if neither class defines one."""
    stem = _SPECIAL[name]
    other = _MIRRORED.get(stem, f"r{stem}")
    turns = [*([(f"i{stem}", left, right)] if in_place else []), (stem, left, right), (other, right, left)]
    if _goes_first(right, left, other):
        turns[-2:] = turns[:-3:-1]
    for method, owner, operand in turns[: -1 if operators.is_array(left) else None]:
        if (function := special(t, owner, method)) is not None:
            return _called(t, function, owner, operand)
        if method == "ne" and (function := special(t, owner, "eq")) is not None:
            return arithmetic.python_number(t.b, t.b.negation(t.truth(_called(t, function, owner, operand))))
    return cast(Value, UNBOUND)


def unary(t: Tracer, name: str, value: Value) -> Value:
    if (function := special(t, value, _SPECIAL[name])) is None:
        raise Raises
    return _called(t, function, value)
