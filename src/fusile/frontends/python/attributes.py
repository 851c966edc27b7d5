"""Reads attributes, and makes those assignments to them that no Python object can notice."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.analysis.aliasing import carriers, memory_of
from fusile.dialects import array
from fusile.frontends.python import objects, registry
from fusile.frontends.python.encoded.values import Encoded
from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.values import class_of, family_of, has_own_class
from fusile.frontends.python.objects import Flat, LiveFunction, Method, Opaque, Super
from fusile.frontends.python.operators import describe, fold, is_constant
from fusile.frontends.python.selection import Selection
from fusile.frontends.python.sparse import dispatch
from fusile.frontends.python.sparse.values import Sparse, Wrapper
from fusile.frontends.shared import elementwise, reshaping, views
from fusile.frontends.shared.builder import FALSE, literal
from fusile.frontends.shared.values import (
    Array,
    Bfloat16Array,
    Number,
    Raises,
    Union,
    Unsupported,
    Value,
    is_number,
    settled,
)
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.matching import has_plain_setter

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_OF_PYTHONS_NUMBERS = "conjugate", "bit_length", "bit_count", "is_integer"


def read(t: Tracer, owner: Value, name: str) -> Value:
    if isinstance(owner, Wrapper):
        return dispatch.attribute(t, owner, name)
    if isinstance(owner, Encoded):
        return owner.apply(t, "attribute", owner, name)
    if isinstance(owner, objects.CValue):
        return t.call(t.rule("C attribute"), owner, name)
    if isinstance(owner, Super):
        return instances.of_super(t, owner, name)
    if has_own_class(owner) and name != "_replace":
        return instances.read(t, owner, name)
    if isinstance(owner, Array) and name == "flat":
        return Flat(owner)
    if isinstance(owner, Array | Bfloat16Array | Selection) or is_number(owner):
        if (rule := registry.attribute_rule(name)) is not None:
            return t.call(rule, owner)
        of_python = is_number(owner) and elementwise.is_python(owner)
        if (rule := registry.method_rule(name)) is not None and (
            not of_python or name in _OF_PYTHONS_NUMBERS
        ):
            return Method(rule, owner, name=name)
        kinds = (int, float, np.float64) if is_number(owner) else (np.ndarray,)
        if not any(hasattr(each, name) for each in kinds):
            raise Raises
    elif isinstance(owner, np.dtype | np.finfo | np.iinfo) and hasattr(owner, name):
        found: Value | np.generic = getattr(owner, name)
        if isinstance(found, np.generic):
            return Number(literal(found, elementwise.supported(found.dtype)))
        if is_constant(found):
            return found
    elif isinstance(owner, np.ufunc) and (rule := registry.method_rule(f"ufunc.{name}")) is not None:
        return Method(rule, owner, name=name)
    elif (isinstance(owner, tuple) and name in getattr(owner, "_fields", ())) or (
        isinstance(owner, slice) and name in ("start", "stop", "step")
    ):
        return fold(getattr, owner, name)
    elif family_of(owner):
        if registry.find(f"{family_of(owner)} @{name}"):
            return t.on(owner, f"@{name}")
        if not hasattr(class_of(owner), name) and name != "_replace":
            raise Raises
        return Method(t.rule_for(owner, f".{name}"), owner, name=name)
    elif isinstance(owner, type) and (rule := registry.class_rule(owner, name)) is not None:
        return rule
    elif owner is None:
        t.b.expect(FALSE, AttributeError)
    elif isinstance(owner, Opaque) and (rule := _of_distribution(t, owner, name)) is not None:
        return rule
    elif isinstance(owner, types.ModuleType | type | Opaque):
        return _live_attribute(t, owner, name)
    raise Unsupported(f"`.{name}` of {describe(owner)} is not compiled")


def _of_distribution(t: Tracer, owner: Opaque, method: str) -> registry.Rule | LiveFunction | None:
    """The rule for a method of one of SciPy's distributions, such as `scipy.stats.norm.cdf`."""
    name = type(owner.thing).__name__.removesuffix("_gen")
    rule, source = registry.find(f"scipy.stats.{name}.{method}"), sig.Named("scipy.stats", name)
    if rule is None or t.inputs.peek(source) is not owner.thing:
        return None
    t.inputs.guard(source, sig.Alias(owner.slot))
    return rule


def _live_attribute(t: Tracer, owner: Any, name: str) -> Value:
    if t.frame.is_prelude and not isinstance(owner, Opaque):
        found: Value = getattr(owner, name)
        return found
    slot = owner.slot if isinstance(owner, Opaque) else t.inputs.slot_of(owner)
    is_library = isinstance(owner, types.ModuleType) and owner.__name__.partition(".")[0] in (
        "numpy",
        "scipy",
        "math",
    )
    if is_library:
        hasattr(owner, name)  # loads a lazy submodule
    foreign = isinstance(owner, Opaque) and isinstance(owner.thing, np.ndarray | np.generic)
    found = (
        UNBOUND
        if slot is None or foreign
        else t.inputs.read(sig.Attribute(slot, name), name, constant=is_library)
    )
    if found is UNBOUND:
        raise Unsupported(f"`.{name}` of {describe(owner)} is not a plain attribute")
    return found


def assign(t: Tracer, owner: Value, name: str, value: Value) -> None:
    owner = settled(owner)
    if isinstance(owner, Array) and name == "shape":
        _set_shape(t, owner, value)
    elif isinstance(owner, Encoded):
        owner.apply(t, "attribute=", owner, name, value)
    elif isinstance(owner, Sparse):
        dispatch.apply(t, " assign", owner, name, value)
    elif name not in t.heap.knowledge.assigned and _holds_already(t, owner, name, value):
        t.inputs.attributes.add(name)
    elif has_own_class(owner):
        instances.assign(t, owner, name, value)
    elif owner is None or is_number(owner):
        raise Raises
    else:
        raise Unsupported(f"it assigns an attribute of {describe(owner)}")


def _holds_already(t: Tracer, owner: Value, name: str, value: Value) -> bool:
    """Whether the attribute is this very array already, as at the end of `self.weights -= step`."""
    if not (
        isinstance(owner, Opaque)
        and isinstance(value, Array)
        and name in getattr(owner.thing, "__dict__", ())
    ):
        return False
    if not has_plain_setter(owner.thing) or t.inputs.read(sig.Attribute(owner.slot, name), name) is not value:
        return False
    t.inputs.insist_on_plain_setter(owner.slot)
    return True


def _set_shape(t: Tracer, old: Array, shape: Value) -> None:
    """Rebinds the variables that name the array, which is right if nothing else can refer to it."""
    memory, variables = memory_of(old.view.buffer), t.frame.variables
    made_here = (
        isinstance(memory.owner, array.AllocOp)
        and memory.owner.parent is t.b.block
        and t.b.facts.timestamps[memory] >= t.scope_start
        and not carriers(memory)
    )
    names = [name for name, each in variables.items() if _unwrapped(each) is old]
    if not made_here or any(_may_hold(each, old) for name, each in variables.items() if name not in names):
        raise Unsupported("it assigns the shape of an array that may have other names; use `reshape`")
    wanted = [views.as_index(t.b, extent) for extent in _extents(shape)]
    is_view, new = reshaping.reshaped_view(t.b, old, reshaping.resolve_shape(t.b, old, wanted))
    t.b.exit_unless(is_view)
    variables.update(dict.fromkeys(names, new))


def _extents(shape: Value) -> tuple[Value, ...]:
    if isinstance(shape, Array | Selection):
        raise Unsupported("a shape is given as an array; use a tuple")
    items = objects.items_of(shape)
    return (shape,) if items is None else items


def _unwrapped(value: Value) -> Value:
    return value.array if isinstance(value, Selection) else value


def _may_hold(value: Value, wanted: Array) -> bool:
    match value := _unwrapped(value):
        case Array(view):
            return view == wanted.view
        case Sparse():
            return _may_hold(value.data, wanted)
        case objects.DictValue(parts) | Union(_, parts):
            return any(_may_hold(each, wanted) for each in parts.values())
        case objects.Method(_, receiver):
            return _may_hold(receiver, wanted)
        case objects.Closure():
            return _may_hold((*value.defaults, *value.keyword_defaults.values()), wanted) or bool(
                value.frame.parent or value.frame.on_return
            )
    return any(_may_hold(each, wanted) for each in objects.items_of(value) or ())
