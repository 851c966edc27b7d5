"""Ends a program: lays its results out as words, and says how to make Python objects of them."""

import functools
from collections.abc import Mapping
from typing import NoReturn

from fusile.dialects.array import Scalar
from fusile.frontends.python import operators
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.objects import DictValue, ListValue, LiveFunction, Method, Opaque
from fusile.frontends.python.selection import Selection
from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.values import Dressed, Line, Sparse
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import handle
from fusile.frontends.shared.values import Array, Bfloat16Array, Number, Union, Unsupported, Value, python_int
from fusile.operations import INT64
from fusile.runtime import signature as sig
from fusile.runtime.finish import UNBOUND, Assembly, Part, store_variables


class Unboxable(Unsupported):
    """Python would need an object that compiled code cannot make."""

    variable: str | None = None


class _Results:
    """Parts are numbered from -1 downwards until the number of leaves is known."""

    def __init__(self, b: Builder, inputs: Inputs) -> None:
        self.b, self.inputs = b, inputs
        self.leaves: list[sig.Leaf] = []
        self.words: list[Scalar] = []
        self.parts: list[Part] = []
        self.python_goes_on = False  # with the values that are added from now on
        self._lists: list[ListValue] = []
        self._seen: dict[int, tuple[Value, int]] = {}

    def leaf(self, leaf: sig.Leaf, *words: Scalar) -> int:
        self.leaves.append(leaf)
        self.words += words
        return len(self.leaves) - 1

    def _part(self, kind: str, *members: int) -> int:
        self.parts.append(Part(kind, members))
        return -len(self.parts)

    def add(self, value: Value) -> int:
        value = value.settle() if isinstance(value, Selection) else value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._new(value)
        return self._seen[id(value)][1]

    def _new(self, value: Value) -> int:
        match value:
            case Number(scalar, python):
                return self.leaf(sig.Number(value.dtype, python), scalar)
            case (Array() as stored) | Bfloat16Array(stored):
                leaf = sig.ArrayResult(stored.dtype, stored.ndim, stored.writeable, stored is not value)
                return self.leaf(leaf, handle(self.b, stored), *stored.shape, *stored.view.strides())
            case Opaque() | ListValue() | LiveFunction() | Method() | Sparse() if value.slot is not None:
                return self.leaf(sig.Passed(value.slot))
            case Sparse(is_merged=True) if self.python_goes_on:
                raise Unboxable("a sparse matrix that Python needs may be another variable's too")
            case Sparse():
                data = checking.observed(self.b, value).data
                held = data, *value.index_arrays, *map(python_int, value.shape)
                return self._part(value.class_name, *map(self.add, held))
            case Dressed(dense, class_name):
                return self._part(class_name, self.add(dense))
            case Line():
                raise Unboxable("a sparse array of one axis is needed by Python")
            case tuple():
                return self._part(type(value).__name__, *map(self.add, value))
            case ListValue(items):
                twins = [each for each in self._lists if len(each.items) == len(items)]
                if any(value.merged or each.merged for each in twins):
                    raise Unboxable("two lists that Python needs may be one and the same")
                self._lists.append(value)
                return self._part("list", *map(self.add, items))
            case DictValue(entries):
                return self._part("dict", *(self.add(each) for entry in entries.items() for each in entry))
            case slice():
                return self._part("slice", *map(self.add, (value.start, value.stop, value.step)))
            case Union(tag, alternatives):
                members = (self.add(alternatives.get(number)) for number in range(max(alternatives) + 1))
                return self._part("choice", self.leaf(sig.Number(INT64, python=True), tag), *members)
        if value is UNBOUND:
            return self._part("unbound")
        if operators.is_constant(value) or type(value) is bytes:
            return self.leaf(sig.Constant(value))
        if (slot := self.inputs.slot_of(value)) is not None:
            return self.leaf(sig.Passed(slot))
        raise Unboxable("a function, range or iterator that is made here is needed by Python")


def leave(
    b: Builder,
    inputs: Inputs,
    result: Value,
    frame: int | None = None,
    stores: Mapping[int, tuple[str, Value]] | None = None,
) -> NoReturn:
    """Return `result`, after storing values in the cells of the tuple in slot `frame`."""
    results, stored = _Results(b, inputs), []
    top = results.add(result)
    results.python_goes_on = True
    for cell, (name, value) in (stores or {}).items():
        try:
            stored.append((cell, results.add(value)))
        except Unboxable as refusal:
            refusal.variable = name
            raise
    cells = results.leaf(sig.Passed(frame)) if frame is not None and stored else None
    leaves, parts = tuple(results.leaves), results.parts

    def position(member: int) -> int:
        return member if member >= 0 else len(leaves) - member - 1

    if not parts and len(leaves) == 1:
        way_out = sig.Exit(leaves)
    elif not parts:
        way_out = sig.Exit(leaves, finish=functools.partial(store_variables, tuple(stored)))
    elif parts == [Part("tuple", tuple(range(len(leaves))))] and top < 0:
        way_out = sig.Exit(leaves, as_tuple=True)
    else:
        placed = tuple(Part(part.kind, tuple(map(position, part.members))) for part in parts)
        assembly = Assembly(
            placed, position(top), cells, tuple((cell, position(member)) for cell, member in stored)
        )
        way_out = sig.Exit(leaves, finish=assembly)
    b.leave(b.exit(way_out), results.words)
