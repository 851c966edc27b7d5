"""Patterns that carry a tuple's object, or a NaN's origin, through a join beside its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fusile.dialects import heap
from fusile.dialects.poly import ZERO
from fusile.frontends.python.identity.nans import Nans
from fusile.frontends.python.identity.tuples import Identity, Items, Lineage, Pointer, Tuples
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser, NumberPattern, TuplePattern
from fusile.frontends.shared.patterns import Arrival, Bindings, Parameter, Pattern
from fusile.frontends.shared.values import Number, Symbolic, Value
from fusile.operations import FLOAT64


class IdentityGeneraliser(Generaliser):
    def __init__(
        self, b: Builder, tuples: Tuples, nans: Nans, since: int, *, loop: bool, widens: bool
    ) -> None:
        super().__init__(b, since, loop=loop, widens=widens)
        self._tuples, self._nans = tuples, nans

    def _sees(self, part: object) -> bool:
        pointer = self._tuples.first_pointer(part) if isinstance(part, tuple) else None
        return super()._sees(part) and super()._sees(pointer)

    def _cover(self, samples: Sequence[Any]) -> Pattern[Builder, Any]:
        first, tuples = samples[0], self._tuples
        if isinstance(first, Stored):
            return _StoredPattern(self.parameter(heap.OBJECT), tuples, first)
        plain = super()._cover(samples)
        if isinstance(plain, TuplePattern) and tuples.follows(first):
            pointer = self.parameter(heap.OBJECT) if any(map(tuples.may_have_object, samples)) else None
            return _WithObject(plain, pointer, tuples, self.since if self.loop else -1)
        if isinstance(plain, NumberPattern) and plain.dtype == FLOAT64:
            origin = self.parameter(heap.WORD) if any(map(self._nans.may_have_origin, samples)) else None
            return _WithOrigin(plain, origin, self._nans)
        return plain


@dataclass
class _WithObject(Pattern[Builder, Items]):
    items: TuplePattern
    pointer: Parameter | None
    tuples: Tuples
    loop_start: int  # a timestamp, or -1 if the join is no loop
    entering: Lineage = field(default_factory=Lineage)  # the loop
    others: Lineage = field(default_factory=Lineage)
    is_given_input: bool = False

    def bind(self, value: Items, bindings: Bindings[Builder]) -> bool:
        enters = bindings.timestamp <= self.loop_start
        # If the loop is sure to run, it may be plain that its result is never the input, and need no pointer.
        self.is_given_input |= enters and self.tuples.identity(value).slot is not None
        bindings.gains_from_a_trip |= self.is_given_input
        taker = self.entering if enters else self.others
        if (pointer := self.tuples.passed(value, taker, bindings.timestamp, bindings)) is not None:
            if self.pointer is None:
                return False
            bindings.operands[self.pointer] = pointer.value
        return self.items.bind(value, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Items:
        items, has_run = self.items.instantiate(arrival), arrival.choices is not None
        lineage = self.others if has_run else Lineage(sources={self.entering, self.others})
        self.tuples.note_joined(
            items, Pointer(arrival.values[self.pointer]) if self.pointer else None, lineage
        )
        return items


@dataclass(frozen=True, eq=False)
class Stored(Symbolic):
    """Stands, on each edge to a join, for an older tuple that some path may have given its object."""

    identity: Identity

    def is_in_sight(self, join: Generaliser) -> bool:
        return False


@dataclass
class _StoredPattern(Pattern[Builder, Stored]):
    pointer: Parameter
    tuples: Tuples
    stored: Stored

    def bind(self, value: Stored, bindings: Bindings[Builder]) -> bool:
        if (pointer := self.tuples.pointer_at(value.identity, bindings.timestamp)) is not None:
            bindings.operands[self.pointer] = pointer.value
        return True

    def instantiate(self, arrival: Arrival[Builder]) -> Stored:
        self.tuples.note_pointer(self.stored.identity, Pointer(arrival.values[self.pointer]))
        return self.stored


@dataclass
class _WithOrigin(Pattern[Builder, Value]):
    number: NumberPattern
    origin: Parameter | None
    nans: Nans

    def bind(self, value: Any, bindings: Bindings[Builder]) -> bool:
        origin = self.nans.origin_of(value)
        if self.origin is not None:
            bindings.operands[self.origin] = ZERO if origin is None else origin
        return (self.origin is not None or origin is None) and self.number.bind(value, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Number:
        number = self.number.instantiate(arrival)
        return replace(number, origin=arrival.values[self.origin]) if self.origin else number
