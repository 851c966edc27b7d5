"""Finds what the values on several edges have in common: constants, extents, memory order and properties."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from fusile.analysis.sizes import UNKNOWN_EXTENT
from fusile.dialects import host
from fusile.dialects.array import BufferType, ScalarType
from fusile.dialects.poly import Poly
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.patterns import Cells, Fixed, Parts, Pattern, Single, join_of
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Scalar, Text, Value, leaves
from fusile.frontends.shared.facts import LARGEST_EXTENT, WORD, Bounds
from fusile.frontends.shared.flow import is_in_sight
from fusile.frontends.shared.patterns import Join, Parameter
from fusile.operations import INT64

Variables: TypeAlias = Mapping[str, Value]

VALUE, ROWS, COLUMNS = "value", "rows", "columns"
PROPERTIES = {"order": layouts.ROW_MAJOR, "sparsity": None, "symmetric": False}  # each as it is when unknown


class Slot(NamedTuple):
    """One aspect of one of a variable's leaves."""

    name: str
    leaf: int
    aspect: str


def slots_of(b: ScriptBuilder, variables: Variables) -> dict[Slot, Any]:
    return {
        Slot(name, number, aspect): state
        for name, value in variables.items()
        for number, leaf in enumerate(leaves(value))
        for aspect, state in _aspects(b, leaf).items()
    }


def _aspects(b: ScriptBuilder, leaf: Scalar | Text | Matrix | Handle) -> dict[str, Hashable]:
    if isinstance(leaf, Text):
        return {
            VALUE: (
                leaf.template,
                leaf.query_template,
                *((each.value, each.describe()) for each in leaf.fields),
            )
        }
    if not isinstance(leaf, Matrix):
        return {VALUE: leaf.value}
    order = layouts.order_of(b, leaf.array) or layouts.ROW_MAJOR
    shape = {VALUE: leaf.view, ROWS: leaf.rows, COLUMNS: leaf.columns}
    return shape | {"order": order, "sparsity": leaf.sparsity, "symmetric": leaf.symmetric}


class Merge:
    """Which slots vary from edge to edge. It only ever gets more general, so a loop reaches a fixed point.

    Integers that agree on every edge are in one class, and stay equal after the merge.
    """

    def __init__(self, *, is_loop: bool) -> None:
        self.is_loop = is_loop
        self.classes: dict[Slot, Hashable] = {}

    def vary(self, slot: Slot) -> None:
        self.classes.setdefault(slot, slot)

    def cover(self, b: ScriptBuilder, edges: Sequence[dict[Slot, Any]], since: int) -> bool:
        """Generalises to cover these edges; gives whether that changed it.

        Values made at `since` or later are unusable after the merge.
        """
        refined: dict[Slot, Hashable] = {}
        leaders: dict[Hashable, Slot] = {}
        for slot, first in edges[0].items():
            states = tuple(edge[slot] for edge in edges)
            if slot.aspect in PROPERTIES and first == PROPERTIES[slot.aspect]:
                continue
            if (
                slot in self.classes
                or any(state != first for state in states)
                or not is_in_sight(b, first, since)
            ):
                shares = isinstance(first, Poly) and not (self.is_loop and slot.aspect == VALUE)
                refined[slot] = leaders.setdefault((self.classes.get(slot), states), slot) if shares else slot
        changed = any(self.classes.get(slot) != leader for slot, leader in refined.items())
        self.classes |= refined
        return changed

    def join(self, b: ScriptBuilder, edges: Sequence[Variables]) -> Join[ScriptBuilder, Value]:
        states = [slots_of(b, edge) for edge in edges]
        parameters: dict[Hashable, Parameter] = {}

        def integer(slot: Slot) -> Parameter:
            samples = [edge[slot] for edge in states]
            parameter = parameters.setdefault(self.classes[slot], Parameter(ScalarType.of(INT64)))
            if slot.aspect != VALUE:
                estimates = [*map(b.estimate, samples), UNKNOWN_EXTENT * self.is_loop]
                parameter.bounds, parameter.estimate = Bounds(0, LARGEST_EXTENT), max(estimates)
            if not self.is_loop:
                parameter.bounds = _narrowed(b, parameter.bounds or Bounds(), samples)
            return parameter

        def pattern(name: str, value: Value, numbers: Iterator[int]) -> Pattern:
            if isinstance(value, Compound):
                return Parts(value, [pattern(name, part, numbers) for part in value.parts()])
            slot = Slot(name, next(numbers), VALUE)
            if isinstance(value, Matrix):
                return matrix(slot, value)
            if slot not in self.classes:
                return Fixed(value)
            if not isinstance(value, Scalar):
                return Single(Parameter(host.OBJECT), value.type if isinstance(value, Text) else None)
            if isinstance(value.value, Poly):
                return Single(integer(slot), value.type)
            return Single(Parameter(ScalarType.of(value.type.dtype)), value.type)

        def matrix(slot: Slot, value: Matrix) -> Pattern:
            known: dict[str, Any] = {}
            for aspect, unknown in PROPERTIES.items():
                where = slot._replace(aspect=aspect)
                known[aspect] = unknown if where in self.classes else states[0][where]
            if slot not in self.classes:
                return Fixed(Matrix(value.array, value.type, known["sparsity"], known["symmetric"]))
            extents = (slot._replace(aspect=aspect) for aspect in (ROWS, COLUMNS))
            shape = tuple(integer(each) if each in self.classes else states[0][each] for each in extents)
            return Cells(Parameter(BufferType.of(value.type.dtype)), shape, value.type, **known)

        return join_of([pattern(name, value, itertools.count()) for name, value in edges[0].items()])


def _narrowed(b: ScriptBuilder, bounds: Bounds, samples: Sequence[Poly]) -> Bounds:
    lows, highs = zip(*map(b.facts.interval, samples))
    if min(lows) < -WORD or max(highs) >= WORD:
        return bounds
    return Bounds(max(bounds.low, min(lows)), min(bounds.high, max(highs)))
