"""Globals and `nonlocal` variables that the program assigns. They are fields of a namespace or of a cell."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, NamedTuple

from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.kinds import Holds, Kind
from fusile.frontends.python.heap.values import Ref
from fusile.frontends.python.objects import Frame
from fusile.frontends.python.plans import Retrace
from fusile.frontends.shared.values import Unsupported, Value
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND
from fusile.runtime.heap import Tag

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_CELL, _CONTENTS = Kind(Tag.CLASS, types.CellType), "cell_contents"


class Variable(NamedTuple):
    owner: Ref
    field: str
    holds: Holds

    def read(self, t: Tracer) -> Value:
        number = instances.field_number(t, self.owner.of.detail, self.field)
        return t.heap.read(self.holds, "field", self.owner, number)

    def assign(self, t: Tracer, value: Value) -> None:
        if value is UNBOUND:
            raise Unsupported("it deletes a global or a `nonlocal` variable")
        number = instances.field_number(t, self.owner.of.detail, self.field)
        t.heap.store(self.holds, value, "set_field", self.owner, number, is_sure=True)


def is_cell(value: Value) -> bool:
    return isinstance(value, Ref) and value.of.detail is types.CellType


def _holds(t: Tracer, key: tuple[str, str], source: sig.Source | None = None) -> Holds:
    holds = t.heap.knowledge.at(key, Tag.LIST).parts[0]
    if source is not None and (thing := t.inputs.peek(source)) is not matching.MISSING:
        t.heap.knowledge.sample(holds, [thing])
        t.heap.witnesses[source] = holds
    return holds


def _given_cell(t: Tracer, cells: int, position: int, name: str) -> Variable:
    holds = _holds(t, ("cell", name), sig.Cell(cells, position))
    return Variable(t.heap.given(t.inputs.container(sig.Item(cells, position)), _CELL), _CONTENTS, holds)


def open_cells(t: Tracer, frame: Frame) -> None:
    """At the start of a frame, put in a cell each variable that an inner function was seen to assign."""
    h = t.heap
    for name in sorted(frame.source.rebound_elsewhere):
        if ("cell", name) not in h.knowledge.assigned:
            continue
        if t.root is not None and frame is t.root.frame:
            frame.variables[name] = _given_cell(t, t.root.cells, t.root.site.cells.index(name), name).owner
            continue
        first, cell = t.variable(frame, name), h.made(_CELL, "new", h.tag_of(_CELL), 0)
        frame.variables[name] = cell
        if first is not UNBOUND:
            Variable(cell, _CONTENTS, _holds(t, ("cell", name))).assign(t, first)


def find(t: Tracer, frame: Frame | None, name: str) -> Variable | None:
    """Where the variable is, if that is the heap. `frame` owns it, unless a closure or a module does."""
    assigned, owner = t.heap.knowledge.assigned, t.frame.owner
    if frame is not None:
        held = frame.variables.get(name)
        return (
            Variable(held, _CONTENTS, _holds(t, ("cell", name)))
            if isinstance(held, Ref) and is_cell(held)
            else None
        )
    if owner.slot is None:
        return None
    if name in (free := owner.function.__code__.co_freevars):
        if ("cell", name) not in assigned:
            return None
        return _given_cell(
            t, t.inputs.container(sig.Attribute(owner.slot, "__closure__")), free.index(name), name
        )
    if ("global", name) not in assigned:
        return None
    namespace = t.heap.namespaces.get(id(owner.function.__globals__))
    if namespace is None:
        namespace = t.heap.given(
            t.inputs.container(sig.Namespace(owner.slot)), Kind(Tag.CLASS, matching.Namespace)
        )
        t.heap.namespaces[id(owner.function.__globals__)] = namespace
    return Variable(namespace, name, _holds(t, ("global", name), sig.Global(owner.slot, name)))


def note_assigned(t: Tracer, frame: Frame | None, name: str) -> None:
    """A global or `nonlocal` variable is assigned, but is not on the heap yet. Trace again with it there."""
    t.heap.insist_on_cpu()
    is_cell = frame is not None or name in t.frame.owner.function.__code__.co_freevars
    key = "cell" if is_cell else "global", name
    if key in t.heap.knowledge.assigned or (frame is not None and frame.names is not None):
        raise Unsupported(f"it assigns `{name}`, which belongs to another function")
    t.heap.knowledge.assigned.add(key)
    raise Retrace
