"""Values that only Python programs have: containers, functions, frames, and values of several types."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from fusile.dialects.poly import Poly
from fusile.frontends.python.source import Source
from fusile.frontends.shared.values import Value
from fusile.runtime import signature


@dataclass(frozen=True, eq=False)
class ListValue:
    """Compiled code never changes a list."""

    items: tuple[Value, ...]
    slot: int | None = None
    merged: bool = False  # after a branch or a loop, so it may be the same object as another list


@dataclass(frozen=True, eq=False)
class DictValue:
    entries: dict[Any, Value]


@dataclass(frozen=True, eq=False)
class Opaque:
    """An input that compiled code can only pass on, or take plain attributes and items from."""

    slot: int
    thing: Any


@dataclass(frozen=True)
class Unread:
    """An input that nothing has looked at yet, and that therefore has no guard."""

    source: signature.Source
    name: str


@dataclass(frozen=True, eq=False)
class Union:
    """One of several values of different types; `tag` says which."""

    tag: Poly
    alternatives: dict[int, Value]


@dataclass(frozen=True, eq=False)
class Range:
    start: Poly
    stop: Poly
    step: Poly


@dataclass(frozen=True, eq=False)
class Iteration:
    """An iterator. It has state, so it may be looped over but not kept in a variable."""

    length: Poly  # may be negative for none
    item: Callable[[Poly], Value]
    unrolled: bool = False  # the items differ in kind, so each needs its own copy of the loop body


@dataclass(frozen=True, eq=False)
class LiveFunction:
    """A Python function that exists already: an input, or if `slot` is None, part of our prelude."""

    function: types.FunctionType
    slot: int | None


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that the compiled code itself defines."""

    source: Source
    frame: Frame
    defaults: tuple[Value, ...]
    keyword_defaults: dict[str, Value]
    birth: int


@dataclass(frozen=True, eq=False)
class Method:
    function: Value
    receiver: Value
    slot: int | None = None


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

    def owns(self, name: str) -> bool:
        return name in (self.source.locals if self.names is None else self.names)

    @property
    def is_prelude(self) -> bool:
        return self.owner.slot is None


def items_of(value: Value) -> tuple[Value, ...] | None:
    return value if isinstance(value, tuple) else value.items if isinstance(value, ListValue) else None
