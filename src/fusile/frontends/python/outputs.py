"""Lays values out as words, and says how to make Python objects of them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fusile.dialects.array import Scalar
from fusile.frontends.python import operators
from fusile.frontends.python.checkpoints import Unboxable, WayOut
from fusile.frontends.python.encoded import boundary
from fusile.frontends.python.encoded.values import Encoded
from fusile.frontends.python.heap.values import Character, Ref, has_own_class
from fusile.frontends.python.identity.tuples import Sight
from fusile.frontends.python.objects import (
    DictValue,
    DictView,
    ListValue,
    LiveFunction,
    Method,
    Opaque,
    Range,
    Unread,
)
from fusile.frontends.python.selection import Selection
from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.values import Dressed, Line, Sparse
from fusile.frontends.python.wide import Unsigned, Wide
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.joining import handle
from fusile.frontends.shared.values import Array, Bfloat16Array, Number, Union, Value, is_nan, python_int
from fusile.operations import FLOAT64, INT64, PYTHON_OPERATORS
from fusile.runtime import signature as sig
from fusile.runtime.finish import IN_CELL, UNBOUND, Assembly, Part, store_variables

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


class Results:
    """Collects what an exit hands to Python: *leaves*, which come straight from words, and composite *parts*.

    Each method gives a *member*, the number of what it added: 0, 1, ... for leaves and -1, -2, ... for parts.
    """

    def __init__(self, t: Tracer, sight: Sight = Sight.LAST, timestamp: int | None = None) -> None:
        self._t, self.b, self.inputs = t, t.b, t.inputs
        self._sight, self._timestamp = sight, timestamp or t.b.facts.now  # at which the values are taken
        self.leaves: list[sig.Leaf] = []
        self.words: list[Scalar] = []
        self.parts: list[Part] = []
        self.stores: list[tuple[int, int | str, int]] = []
        self.python_goes_on = False  # with the values that are added from now on
        self._lists: list[ListValue] = []
        self._seen: dict[int, tuple[Value, int]] = {}

    def leaf(self, leaf: sig.Leaf, *words: Scalar) -> int:
        self.leaves.append(leaf)
        self.words += words
        return len(self.leaves) - 1

    def constant(self, value: Any) -> int:
        return self.leaf(sig.Constant(value))

    def part(self, kind: str, *members: int) -> int:
        self.parts.append(Part(kind, members))
        return -len(self.parts)

    def handle(self, value: Array) -> Scalar:
        return handle(self.b, value, is_last=self._sight is not Sight.CALLOUT)

    def add(self, value: Value) -> int:
        value = value.settle() if isinstance(value, Selection) else value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self.new(value)
        return self._seen[id(value)][1]

    def add_variable(self, name: str, value: Value) -> int:
        try:
            return self.add(value)
        except Unboxable as refusal:
            refusal.variable = name
            raise

    def new(self, value: Value) -> int:
        if (slot := self._slot_of(value)) is not None:
            return self.leaf(sig.Passed(slot))
        match value:
            case Number(scalar, python, None):
                return self.leaf(sig.Number(value.dtype, python), scalar)
            case Number(scalar, python, origin) if origin is not None:
                return self.leaf(sig.FloatResult(python), scalar, origin)
            case float() if is_nan(value) and self._t.nans.are_followed:  # a constant would be one object
                return self.add(Number(literal(value, FLOAT64), python=True))
            case Ref(pointer):
                return self.leaf(sig.ObjectResult(), pointer)
            case Character(point):
                return self.part("character", self.leaf(sig.Number(INT64, python=True), point))
            case DictView(mapping, name):
                return self.part("view", self.add(mapping), self.constant(name))
            case Unsigned(bits):
                return self.part("int", self.add(Number(bits)))
            case Wide(_, name, left, right):
                return self.part(PYTHON_OPERATORS[name].__name__, self.add(left), self.add(right))
            case (Array() as stored) | Bfloat16Array(stored):
                leaf = sig.ArrayResult(stored.dtype, stored.ndim, stored.writeable, stored is not value)
                return self.leaf(leaf, self.handle(stored), *stored.shape, *stored.view.strides())
            case Opaque() | ListValue() | LiveFunction() | Method() | Sparse() if value.slot is not None:
                return self.leaf(sig.Passed(value.slot))
            case Encoded():
                return boundary.member(self, value)
            case Unread(source):
                return self.leaf(sig.Passed(self.inputs.unguarded(source)))
            case Sparse(is_merged=True) if self.python_goes_on:
                raise Unboxable("a sparse matrix that Python needs may be another variable's too")
            case Sparse():
                data = checking.observed(self.b, value).data
                held = data, *value.index_arrays, *map(python_int, value.shape)
                return self.part(value.class_name, *map(self.add, held))
            case Dressed(dense, class_name):
                return self.part(class_name, self.add(dense))
            case Line():
                raise Unboxable("a sparse array of one axis is needed by Python")
            case tuple():
                return self._tuple(value)
            case ListValue(items):
                twins = [each for each in self._lists if len(each.items) == len(items)]
                if any(value.merged or each.merged for each in twins):
                    raise Unboxable("two lists that Python needs may be one and the same")
                self._lists.append(value)
                return self.part("list", *map(self.add, items))
            case DictValue(entries):
                return self.part("dict", *(self.add(each) for entry in entries.items() for each in entry))
            case slice():
                return self.part("slice", *map(self.add, (value.start, value.stop, value.step)))
            case Range(start, stop, step):
                return self.part("range", *(self.add(python_int(each)) for each in (start, stop, step)))
            case Method(_, receiver, _, name) if name:
                return self.part("attribute", self.add(receiver), self.constant(name))
            case Union(tag, alternatives):
                members = (self.add(alternatives.get(number)) for number in range(max(alternatives) + 1))
                return self.part("choice", self.leaf(sig.Number(INT64, python=True), tag), *members)
        if value is UNBOUND or value is IN_CELL:
            return self.part("unbound" if value is UNBOUND else "in cell")
        if operators.is_constant(value) or isinstance(value, bytes | np.finfo | np.iinfo):
            return self.constant(value)
        if (slot := self.inputs.slot_of(value)) is not None:
            return self.leaf(sig.Passed(slot))
        raise Unboxable("a function or an iterator that is made here is needed by Python")

    def _slot_of(self, value: Value) -> int | None:
        """The input that the value is, if Python could tell that from a copy."""
        if self.inputs.keeps_identity and (slot := self._t.nans.slot_of(value)) is not None:
            return slot
        is_kept = self.python_goes_on or (self.inputs.keeps_identity and isinstance(value, tuple))
        return self.inputs.slot_with(value) if is_kept else None

    def _tuple(self, items: tuple[Value, ...]) -> int:
        pointer = self._t.tuples.shown(items, self._sight, self._timestamp)
        if pointer is not None and pointer.kind is not None:
            return self.leaf(sig.ObjectResult(), pointer.value)
        if has_own_class(items):
            copy = self.part("named tuple", self.add(type(items)), self.add(tuple(items)))
        else:
            copy = self.part(type(items).__name__, *map(self.add, items))
        return (
            copy
            if pointer is None
            else self.part("unless none", self.leaf(sig.ObjectResult(), pointer.value), copy)
        )

    def way_out(self, top: int, *, suspends: bool = False, calls: bool = False) -> WayOut:
        """An exit that does the stores, and then returns the member `top` or, with `calls`, calls it."""
        leaves = tuple(self.leaves)

        def position(member: int) -> int:
            return member if member >= 0 else len(leaves) - member - 1

        parts = tuple(Part(part.kind, tuple(map(position, part.members))) for part in self.parts)
        stores = tuple((position(cells), key, position(member)) for cells, key, member in self.stores)
        finish = Assembly(parts, position(top), stores, calls)
        return self.finished_by(sig.Exit(leaves, finish=finish, suspends=suspends))

    def finished_by(self, way_out: sig.Exit) -> WayOut:
        return self.b.exit(way_out), tuple(self.words)


def leave(
    t: Tracer,
    result: Value,
    frame: int | None = None,
    stores: Mapping[int, tuple[str, Value]] | None = None,
) -> NoReturn:
    """Return `result`, after storing values in the cells of the tuple in slot `frame`."""
    b, results = t.b, Results(t)
    top = results.add(result)
    results.python_goes_on = True
    stored = [(cell, results.add_variable(*variable)) for cell, variable in (stores or {}).items()]
    if frame is not None and stored:
        cells = results.leaf(sig.Passed(frame))
        results.stores += [(cells, cell, member) for cell, member in stored]
    leaves, parts = tuple(results.leaves), results.parts
    if not parts:
        finish = functools.partial(store_variables, tuple(stored)) if len(leaves) > 1 else None
        b.leave(*results.finished_by(sig.Exit(leaves, finish=finish)))
    if parts == [Part("tuple", tuple(range(len(leaves))))] and top < 0:
        b.leave(*results.finished_by(sig.Exit(leaves, as_tuple=True)))
    b.leave(*results.way_out(top))
