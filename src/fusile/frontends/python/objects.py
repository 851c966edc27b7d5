"""Values that only Python programs have: containers, functions and frames."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fusile.dialects.poly import Poly
from fusile.frontends.python.source import Source
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser, TuplePattern
from fusile.frontends.shared.patterns import Arrival, Bindings, Pattern
from fusile.frontends.shared.values import Symbolic, Value, settled_items
from fusile.runtime import signature


@dataclass(frozen=True, eq=False)
class ListValue(Symbolic):
    """Compiled code never changes a list."""

    items: tuple[Value, ...]
    slot: int | None = None
    merged: bool = False  # after a branch or a loop, so it may be the same object as another list

    varies_in_loops = True

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.items)

    def kind(self, b: Builder) -> Hashable:
        return (ListValue, len(self.items)) if self.slot is None else super().kind(b)

    def cover(self, join: Generaliser, samples: Sequence[ListValue]) -> Pattern[Builder, ListValue]:
        if self.slot is not None:  # the caller's own list
            return join.fixed(self)
        return _ListPattern(join.items([sample.items for sample in samples]))

    def settled(self) -> ListValue:
        vars(self)["items"] = settled_items(self.items)  # in place, since other names may refer to the list
        return self


@dataclass
class _ListPattern(Pattern[Builder, ListValue]):
    items: TuplePattern

    def bind(self, value: ListValue, bindings: Bindings[Builder]) -> bool:
        return self.items.bind(value.items, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> ListValue:
        return ListValue(self.items.instantiate(arrival), merged=True)


@dataclass(frozen=True, eq=False)
class DictValue(Symbolic):
    entries: dict[Any, Value]

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(*self.entries.values())

    def settled(self) -> DictValue:
        self.entries.update(zip(self.entries, settled_items(tuple(self.entries.values()))))
        return self


class Preexisting(Symbolic):
    """An object that was there before the program began."""

    def is_in_sight(self, join: Generaliser) -> bool:
        return True


class Marker(Preexisting):
    """An argument of a rule that no user can pass."""


@dataclass(frozen=True, eq=False)
class Opaque(Preexisting):
    """An input that compiled code can only pass on, or take plain attributes and items from."""

    slot: int
    thing: Any


@dataclass(frozen=True)
class Unread(Preexisting):
    """An input that nothing has looked at yet, and that therefore has no guard."""

    source: signature.Source
    name: str


@dataclass(frozen=True, eq=False)
class Range(Symbolic):
    start: Poly
    stop: Poly
    step: Poly

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.start, self.stop, self.step)


@dataclass(frozen=True, eq=False)
class Iteration(Symbolic):
    """An iterator. It has state, so it may be looped over but not kept in a variable."""

    length: Poly  # may be negative for none
    item: Callable[[Poly], Value]
    unrolled: bool = False  # the items differ in kind, so each needs its own copy of the loop body
    recipe: tuple[Value, ...] | None = None  # as `Trips` has it, if Python can make the same items

    def is_in_sight(self, join: Generaliser) -> bool:
        return False  # there is no telling what `item` refers to


@dataclass(frozen=True, eq=False)
class LiveFunction(Preexisting):
    """A Python function that exists already: an input, or if `slot` is None, part of our prelude."""

    function: types.FunctionType
    slot: int | None


@dataclass(frozen=True, eq=False)
class Closure(Symbolic):
    """A function that the compiled code itself defines."""

    source: Source
    frame: Frame
    defaults: tuple[Value, ...]
    keyword_defaults: dict[str, Value]
    birth: int

    def is_in_sight(self, join: Generaliser) -> bool:
        return self.birth < join.since


@dataclass(frozen=True, eq=False)
class Method(Symbolic):
    function: Value
    receiver: Value
    slot: int | None = None
    name: str = ""  # of the receiver's attribute that it is

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.function, self.receiver)


@dataclass(frozen=True, eq=False)
class Done(Preexisting):
    """An evaluated part of the current statement. A frame keeps the latest among its variables."""

    node: ast.AST
    value: Value
    earlier: Done | None


@dataclass(eq=False)
class Frame:
    source: Source
    owner: LiveFunction  # whose globals and cells this code sees
    variables: dict[str, Value]
    parent: Frame | None = None
    on_return: Any = None  # a jump target; None for the function being compiled
    loops: list[tuple[Any, Any]] = field(default_factory=list)  # targets of break and continue
    names: frozenset[str] | None = None  # a comprehension's own variables
    recursed_at: int | None = None  # the first birth in the first call that it made of its own function
    function: LiveFunction | Closure | None = None
    call: ast.Call | None = None  # the caller's expression whose value is this frame's result
    statement: ast.stmt | None = None  # that it is at
    is_resumable: bool = True  # not while a `for` takes its next item
    decisions: int = 0  # the tracer's count, when it was called
    cleanups: list[tuple[ast.Try | ast.With, int]] = field(
        default_factory=list
    )  # each with the count of `loops`
    handlers: dict[ast.Try, list[Any]] = field(default_factory=dict)  # a jump target for each, or None

    def owns(self, name: str) -> bool:
        return name in (self.source.locals if self.names is None else self.names)

    def with_parents(self) -> list[Frame]:
        return [self, *(self.parent.with_parents() if self.parent else ())]

    @property
    def is_prelude(self) -> bool:
        return self.owner.slot is None


def items_of(value: Value) -> tuple[Value, ...] | None:
    return value if isinstance(value, tuple) else value.items if isinstance(value, ListValue) else None


def sequence_of(value: Value) -> tuple[Value, ...] | str | None:
    return value if type(value) is str else items_of(value)


def frames_in(value: Value) -> Iterator[Frame]:
    """Those of the inner functions that it is or holds."""
    if isinstance(value, Closure):
        yield value.frame
    for each in value.entries.values() if isinstance(value, DictValue) else items_of(value) or ():
        yield from frames_in(each)
