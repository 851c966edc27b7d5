"""The values that stand for objects of the heap, and what else could be put there."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from fusile.dialects import heap
from fusile.dialects.poly import Poly
from fusile.frontends.python.heap.kinds import Holds, Kind, Knowledge, is_named_tuple, is_plain_class
from fusile.frontends.python.objects import DictValue, ListValue, Opaque
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.joining import Generaliser
from fusile.frontends.shared.patterns import Arrival, Bindings, Parameter, Pattern
from fusile.frontends.shared.values import Array, Symbolic, Value, is_number
from fusile.runtime.heap import Tag
from fusile.runtime.heap_library import TYPES

LAST_CHARACTER = 0x10FFFF
_FAMILIES = {
    **{TYPES[tag]: TYPES[tag].__name__ for tag in (Tag.TUPLE, Tag.LIST, Tag.DEQUE, Tag.SET)},
    **{TYPES[tag]: "dict" for tag in (Tag.DICT, Tag.DEFAULTDICT, Tag.COUNTER)},
    np.random.Generator: "Generator",
    np.random.RandomState: "RandomState",
    str: "text",
    bytes: "text",
}


@dataclass(frozen=True, eq=False)
class Ref(Symbolic):
    pointer: SSAValue
    of: Kind
    knowledge: Knowledge

    varies_in_loops = True

    @property
    def items(self) -> Holds:
        """The kinds of a container's items, or of a dict's keys."""
        return self.of.parts[0]

    @property
    def values(self) -> Holds:
        return self.of.parts[1]

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.pointer)

    def is_same(self, other: Value) -> bool:
        return isinstance(other, Ref) and other.pointer is self.pointer

    def kind(self, b: Builder) -> Hashable:
        return Ref, self.of.key

    def cover(self, join: Generaliser, samples: Sequence[Ref]) -> Pattern[Builder, Ref]:
        return _RefPattern(join.parameter(heap.OBJECT), self)


@dataclass
class _RefPattern(Pattern[Builder, Ref]):
    parameter: Parameter
    model: Ref

    def bind(self, value: Ref, bindings: Bindings[Builder]) -> bool:
        value.knowledge.unite_parts(self.model.of, value.of)
        bindings.operands[self.parameter] = value.pointer
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Ref:
        return Ref(arrival.values[self.parameter], self.model.of, self.model.knowledge)


@dataclass(frozen=True, eq=False)
class Character(Symbolic):
    """A string of length one, which needs no object."""

    point: Poly

    varies_in_loops = True

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.point)

    def kind(self, b: Builder) -> Hashable:
        return Character

    def cover(self, join: Generaliser, samples: Sequence[Character]) -> Pattern[Builder, Character]:
        return _CharacterPattern(join.parameter(heap.WORD, Bounds(0, LAST_CHARACTER)))


@dataclass
class _CharacterPattern(Pattern[Builder, Character]):
    parameter: Parameter

    def bind(self, value: Character, bindings: Bindings[Builder]) -> bool:
        bindings.operands[self.parameter] = value.point
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Character:
        return Character(arrival.size(self.parameter))


def class_of(value: Value) -> type | None:
    """The class of a container, a string or an instance; None for anything else."""
    match value:
        case Ref(_, kind):
            return (
                kind.detail
                if kind.tag == Tag.CLASS
                else None
                if kind.tag == Tag.OPAQUE
                else TYPES[Tag(kind.tag)]
            )
        case Opaque(_, thing):
            found = type(thing)
            return found if found in _FAMILIES or is_plain_class(found) or is_named_tuple(found) else None
        case str() | bytes() | tuple():
            return type(value)
    return {ListValue: list, DictValue: dict, Character: str}.get(type(value))


def family_of(value: Value) -> str | None:
    """The prefix of the rules for such values, as in "list .append" and "dict []". None if there are none."""
    found = class_of(value)
    if found is None:
        return None
    return "tuple" if issubclass(found, tuple) else _FAMILIES.get(found, "instance")


def is_on_heap(value: Value) -> bool:
    """Whether the value is on the heap, or would have to go there for any use."""
    return isinstance(value, Ref | Character | Opaque) and family_of(value) is not None


def has_own_class(value: Value) -> bool:
    """Whether it is an instance of a class that the user wrote, which may define operators."""
    found = class_of(value)
    return found is not None and found not in _FAMILIES and not found.__module__.startswith("numpy")


def is_uniform(items: Sequence[Value]) -> bool:
    """Whether the heap would hold them all, and as one or two kinds."""
    kinds = {
        (each.dtype, each.ndim) if isinstance(each, Array) else class_of(each) or is_number(each)
        for each in items
    }
    inside = [inner for each in items if isinstance(each, ListValue) for inner in each.items]
    columns = itertools.zip_longest(*(each for each in items if isinstance(each, tuple)), fillvalue=0)
    return len(kinds) <= 2 and False not in kinds and all(map(is_uniform, filter(None, [inside, *columns])))
