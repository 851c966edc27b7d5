"""Patterns that carry a tuple's object, or a NaN's origin, through a join beside its value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fusile.dialects import heap
from fusile.dialects.poly import ZERO
from fusile.frontends.python.identity.nans import Nans
from fusile.frontends.python.identity.tuples import Items, Lineage, Tuples
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.joining import Generaliser, NumberPattern, TuplePattern
from fusile.frontends.shared.patterns import Arrival, Bindings, Parameter, Pattern
from fusile.frontends.shared.values import Number, Value
from fusile.operations import FLOAT64


class IdentityGeneraliser(Generaliser):
    def __init__(
        self, b: Builder, tuples: Tuples, nans: Nans, since: int, *, loop: bool, widens: bool
    ) -> None:
        super().__init__(b, since, loop=loop, widens=widens)
        self._tuples, self._nans = tuples, nans

    def _sees(self, part: object) -> bool:
        pointer = self._tuples.pointer_from_start(part) if isinstance(part, tuple) else None
        return super()._sees(part) and super()._sees(pointer)

    def _cover(self, samples: Sequence[Any]) -> Pattern[Builder, Any]:
        plain, tuples = super()._cover(samples), self._tuples
        if isinstance(plain, TuplePattern) and tuples.follows(samples[0]):
            pointer = self.parameter(heap.OBJECT) if any(map(tuples.may_have_object, samples)) else None
            return _WithObject(plain, pointer, tuples, Lineage())
        if isinstance(plain, NumberPattern) and plain.dtype == FLOAT64:
            origin = self.parameter(heap.WORD) if any(map(self._nans.may_have_origin, samples)) else None
            return _WithOrigin(plain, origin, self._nans)
        return plain


@dataclass
class _WithObject(Pattern[Builder, Items]):
    items: TuplePattern
    pointer: Parameter | None
    tuples: Tuples
    lineage: Lineage

    def bind(self, value: Items, bindings: Bindings[Builder]) -> bool:
        if (pointer := self.tuples.passed(value, self.lineage, bindings.timestamp, bindings)) is not None:
            if self.pointer is None:
                return False
            bindings.operands[self.pointer] = pointer
        return self.items.bind(value, bindings)

    def instantiate(self, arrival: Arrival[Builder]) -> Items:
        items = self.items.instantiate(arrival)
        self.tuples.note_joined(items, self.lineage, arrival.values[self.pointer] if self.pointer else None)
        return items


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
