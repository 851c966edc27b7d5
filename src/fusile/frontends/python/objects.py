"""Values that only Python programs have: containers, functions and frames."""

from __future__ import annotations

import ast
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.python.source import MODEL, Source
from fusile.frontends.shared import views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser, TuplePattern
from fusile.frontends.shared.patterns import Arrival, Bindings, Pattern
from fusile.frontends.shared.values import SERIALS, Array, Symbolic, Value, python_int, settled_items
from fusile.runtime import signature

EQUIVALENTS = "fusile.runtime.equivalents"
BORROWED_MODULES = (EQUIVALENTS, "random")


@dataclass(frozen=True, eq=False)
class ListValue(Symbolic):
    """A short list that nothing changes. Any other is on the heap."""

    items: tuple[Value, ...]
    slot: int | None = None
    merged: bool = False  # after a branch or a loop, so it may be the same object as another list
    sites: frozenset[Hashable] = frozenset()  # where it may have been made
    serial: int = field(default_factory=SERIALS.__next__)

    varies_in_loops = True

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.items)

    def kind(self, b: Builder) -> Hashable:
        return (ListValue, len(self.items)) if self.slot is None else super().kind(b)

    def cover(self, join: Generaliser, samples: Sequence[ListValue]) -> Pattern[Builder, ListValue]:
        if self.slot is not None:  # the caller's own list
            return join.fixed(self)
        sites = frozenset[Hashable]().union(*(sample.sites for sample in samples))
        return _ListPattern(join.items([sample.items for sample in samples]), sites)

    def settled(self) -> ListValue:
        vars(self)["items"] = settled_items(self.items)  # in place, since other names may refer to the list
        return self


@dataclass
class _ListPattern(Pattern[Builder, ListValue]):
    items: TuplePattern
    sites: frozenset[Hashable]

    def bind(self, value: ListValue, bindings: Bindings[Builder]) -> bool:
        return value.sites <= self.sites and self.items.bind(value.items, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> ListValue:
        return ListValue(self.items.instantiate(arrival), merged=True, sites=self.sites)


@dataclass(frozen=True, eq=False)
class DictValue(Symbolic):
    """A small dict that nothing changes, with constants for keys. Any other is on the heap."""

    entries: dict[Any, Value]
    sites: frozenset[Hashable] = frozenset()
    serial: int = field(default_factory=SERIALS.__next__)

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(*self.entries.values())

    def settled(self) -> DictValue:
        self.entries.update(zip(self.entries, settled_items(tuple(self.entries.values()))))
        return self


@dataclass(frozen=True, eq=False)
class DictView(Symbolic):
    mapping: Value
    name: str  # "keys", "values" or "items"

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.mapping)


@dataclass(frozen=True, eq=False)
class Flat(Symbolic):
    """An array's `flat`."""

    array: Array

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.array)


@dataclass(frozen=True, eq=False)
class CValue(Symbolic):
    """A number or an array's address, as an instance of a `kind` of `ctypes`.

    The kind is `int` for `a.ctypes.data`, and None for `a.ctypes` itself.
    """

    contents: Value
    kind: Any

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.contents)


@dataclass(frozen=True, eq=False)
class Super(Symbolic):
    start: type
    instance: Value

    def is_in_sight(self, join: Generaliser) -> bool:
        return join.sees(self.instance)


class Preexisting(Symbolic):
    """An object that was there before the program began."""

    def is_in_sight(self, join: Generaliser) -> bool:
        return True


class Marker(Preexisting):
    """An argument of a rule that no user can pass."""


class Delegated(Preexisting):
    """A rule returns this to inline a function of `runtime/equivalents.py`, in which Python can resume."""

    def __init__(self, name: str, *arguments: Value) -> None:
        self.name, self.arguments = name, arguments


@dataclass(frozen=True, eq=False)
class Opaque(Preexisting):
    """Any other input object. Its uses decide whether it is passed on, read on entry, or put on the heap."""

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

    def kind(self, b: Builder) -> Hashable:
        if self.step.constant is None or type(self) is not Range:
            return super().kind(b)
        return Range, self.step.constant

    def cover(self, join: Generaliser, samples: Sequence[Range]) -> Pattern[Builder, Range]:
        if self.step.constant is None or type(self) is not Range:
            return join.fixed(self)
        return _RangePattern(join.items([each.ends for each in samples]), self.step)

    @property
    def ends(self) -> tuple[Value, Value]:
        return python_int(self.start), python_int(self.stop)


@dataclass
class _RangePattern(Pattern[Builder, Range]):
    ends: TuplePattern
    step: Poly

    def bind(self, value: Range, bindings: Bindings[Builder]) -> bool:
        return self.ends.bind(value.ends, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Range:
        start, stop = (views.as_index(arrival.b, each) for each in self.ends.instantiate(arrival))
        return Range(start, stop, self.step)


@dataclass(frozen=True, eq=False)
class IndependentRange(Range):
    """The user promises that a loop's trips over it are independent, but for these variables."""

    reductions: dict[str, str]  # the ufunc that accumulates in each


@dataclass(frozen=True, eq=False)
class Iteration(Symbolic):
    """An iterator whose items can be had in any order. In a variable it becomes a `Generator`."""

    length: Poly  # may be negative for none
    item: Callable[[Poly], Value]
    unrolled: bool = False  # the items differ in kind, so each needs its own copy of the loop body
    recipe: tuple[Value, ...] | None = None  # as `Trips` has it, if Python can make the same items
    more: Callable[[Poly], Scalar] | None = None  # whether there is such an item, if `length` may change
    most: int | None = None  # a bound on the number of items, if it is unrolled and has `more`

    def is_in_sight(self, join: Generaliser) -> bool:
        return False  # there is no telling what `item` refers to


@dataclass(eq=False)
class Generator(Symbolic):
    """A generator that has not started. Its body is built where one loop takes its items."""

    frame: Frame
    timestamp: int
    is_used: bool = False

    def is_in_sight(self, join: Generaliser) -> bool:
        return self.timestamp < join.since


class Consumer(NamedTuple):
    """The loop that a running generator yields to."""

    frame: Frame
    loop: ast.For
    changed: frozenset[str]
    live: frozenset[str]
    take: Callable[[Value, Value], None]  # an item, and the state of the generator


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
    timestamp: int

    def is_in_sight(self, join: Generaliser) -> bool:
        return self.timestamp < join.since


@dataclass(frozen=True, eq=False)
class Method(Symbolic):
    function: Value
    receiver: Value
    slot: int | None = None
    name: str = ""  # the attribute of the receiver that gave this method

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
    recursed_at: int | None = None  # the timestamp at which this frame first called its own function
    function: LiveFunction | Closure | None = None
    call: ast.expr | None = None  # the caller's expression whose value is this frame's result
    statement: ast.stmt | None = None  # the one being traced
    is_resumable: bool = True  # not while a `for` takes its next item
    decisions: int = 0  # `Flow.decisions` at the time of the call
    # The open `try` and `with` statements, each with the length that `loops` had at its start.
    cleanups: list[tuple[ast.Try | ast.With, int]] = field(default_factory=list)
    handlers: dict[ast.Try, list[Any]] = field(default_factory=dict)  # a jump target for each, or None
    consumer: Consumer | None = None

    def owns(self, name: str) -> bool:
        return name in (self.source.locals if self.names is None else self.names)

    def owner_of(self, name: str) -> Frame | None:
        """The frame that holds a variable. None for a global, or a cell of a function that Python made."""
        if self.owns(name) or name in self.source.globals:
            return self if self.owns(name) else None
        return self.parent and self.parent.owner_of(name)

    def with_parents(self) -> list[Frame]:
        return [self, *(self.parent.with_parents() if self.parent else ())]

    @property
    def is_prelude(self) -> bool:
        return self.owner.slot is None

    @property
    def follows_numba(self) -> bool:
        return MODEL in self.owner.function.__globals__

    @property
    def is_borrowed(self) -> bool:
        """Its code is a library's, so messages name the user's line that has called it."""
        return self.owner.function.__module__ in BORROWED_MODULES


def items_of(value: Value) -> tuple[Value, ...] | None:
    return value if isinstance(value, tuple) else value.items if isinstance(value, ListValue) else None


def sequence_of(value: Value) -> tuple[Value, ...] | str | None:
    return value if type(value) is str else items_of(value)


def frames_in(value: Value) -> Iterator[Frame]:
    """The frames of the inner functions and generators in a value."""
    if isinstance(value, Closure | Generator):
        yield value.frame
    for each in value.entries.values() if isinstance(value, DictValue) else items_of(value) or ():
        yield from frames_in(each)


def tuple_like(model: Any, items: Iterable[Value]) -> tuple[Value, ...]:
    """A tuple of the model's class, such as a named tuple, made without running its constructor."""
    made: tuple[Value, ...] = tuple.__new__(type(model), items)
    return made


def is_decorated(thing: object) -> bool:
    """Whether it is a result of `fusile.jit`, or of a decorator that is built on that."""
    return any(kind.__module__ == "fusile.jit" for kind in type(thing).__mro__)
