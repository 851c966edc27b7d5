"""What a script's loop carries from trip to trip, and which matrices it updates in place."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.ir import Block

from fusile.dialects.array import UNREACHABLE
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import liveness, syntax
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import Flow, Target
from fusile.frontends.daphne.merging import VALUE, Merge, Slot, slots_of
from fusile.frontends.daphne.ownership import Root
from fusile.frontends.daphne.values import Compound, Matrix, Value, matrices_in
from fusile.frontends.shared.flow import Edge, Loop
from fusile.frontends.shared.patterns import Bindings, Join

Body: TypeAlias = Callable[[Poly, Target, Target], object]  # takes the counter, `continue` and `break`
States: TypeAlias = dict[Slot, Any]

IN_A_LOOP = "in a loop"


@dataclass
class Findings:
    """What a loop's earlier builds have found.

    Starting from that keeps nested loops from taking exponential time.
    """

    infers_properties: bool  # or else sparsity and symmetry are not worth another build
    merge: Merge = field(default_factory=lambda: Merge(is_loop=True))
    kinds: list[tuple[str, Compound]] = field(default_factory=list)  # that variables must be widened to
    seen: set[Slot] = field(default_factory=set)
    narrowed: bool = False

    def presume(self, first: States, replaced: syntax.Names) -> None:
        """Presumes that what the loop assigns varies, though its shape does not."""
        aspects = (VALUE,) if self.infers_properties else (VALUE, "sparsity", "symmetric")
        for slot in first.keys() - self.seen:
            self.seen.add(slot)
            if slot.name in replaced and slot.aspect in aspects:
                self.merge.vary(slot)

    def narrow(self, first: States, is_steady: Callable[[Slot], bool]) -> bool:
        """Take back, once, the presumption for constants that may stay as they are."""
        presumed = (slot for slot in first if slot.aspect == VALUE and slot in self.merge.classes)
        constants = [slot for slot in presumed if not values_in(first[slot], {}) and is_steady(slot)]
        if self.narrowed or not constants:
            return False
        self.narrowed = True
        for slot in constants:
            del self.merge.classes[slot]
        return True


def claim_updated(flow: Flow, node: syntax.Loop) -> list[str]:
    """Make the matrices that the loop updates fit to be written, and name them."""
    names = sorted(liveness.assignments(node).updated & node.carried)
    owned = [name for name in names if isinstance(flow.variables[name], Matrix)]
    for name in owned:
        flow.claim(name, node.carried)
    return owned


def build(flow: Flow, node: syntax.Loop, trips: Poly | None, findings: Findings, body: Body) -> None:
    owned = claim_updated(flow, node)
    flow.scope(node.live, lambda end: _Loop(flow, node, owned, findings, body, end).build(trips), IN_A_LOOP)


class _Loop(Loop[ScriptBuilder, Value]):
    def __init__(
        self, flow: Flow, node: syntax.Loop, owned: list[str], findings: Findings, body: Body, end: Target
    ) -> None:
        self.flow, self.b, self.node, self.findings = flow, flow.b, node, findings
        self.body, self.end = body, end
        self.replaced, updated = liveness.assignments(node)
        self.names = sorted((self.replaced | updated) & node.carried)
        self.target = Target(next(self.b.labels), node.carried, owned)
        self.entry = Edge(self.target, self.b.block, {name: flow.variables[name] for name in self.names})
        self.steady = {name: flow.variables[name] for name in node.carried.difference(self.names)}
        self.complaints = len(self.b.complaints)
        # Of the current attempt:
        self.since = 0
        self.first: States = {}
        self.start: dict[str, Value] = {}
        self.roots: list[Root | None] = []

    def build(self, trips: Poly | None) -> None:
        b, flow, entry = self.b, self.flow, self.entry
        for name, kind in self.findings.kinds:
            flow.unify(
                [entry, Edge(self.target, Block(), entry.values | {name: kind})], self.names, IN_A_LOOP
            )
        while True:
            try:
                last = flow.repeat(self.target, trips, self)
                break
            except ScriptError:  # it may need a constant that was presumed to vary
                if not self.findings.narrow(slots_of(b, entry.values), lambda _: True):
                    raise
        for matrix, root in zip(matrices_in(last), self.roots):
            if root is not None:
                b.ownership.set_roots(matrix.array, [root])
        flow.variables = self.steady | dict(zip(self.names, last))
        if trips is None:
            b.leave(UNREACHABLE)

    def guess(self) -> tuple[Join[ScriptBuilder, Value], Bindings[ScriptBuilder]]:
        b, merge = self.b, self.findings.merge
        del b.complaints[self.complaints :]
        self.since, self.first = b.facts.now, slots_of(b, self.entry.values)
        self.findings.presume(self.first, self.replaced)
        merge.cover(b, [self.first], self.since)
        join = merge.join(b, [self.entry.values])
        initial = self.flow.bind(join, self.entry)
        assert initial is not None
        return join, initial

    def trip(self, counter: Poly, values: Sequence[Value]) -> None:
        b, outer_start = self.b, self.b.ownership.trip_start
        self.start = dict(zip(self.names, values))
        self.flow.variables, self.roots = self.steady | self.start, self._take_over()
        try:
            self.body(counter, self.target, self.end)
            self.flow.jump(self.target)
        except ScriptError:
            b.ownership.hand_back(self.roots, [])
            raise
        finally:
            b.position, b.ownership.trip_start = self.node.at, outer_start

    def confirm(self, join: Join[ScriptBuilder, Value], edges: Sequence[Edge[Value]]) -> bool:
        b, flow, findings, first = self.b, self.flow, self.findings, self.first
        brought = dict(self.entry.values)
        flow.unify([self.entry, *edges], self.names, IN_A_LOOP)
        widened = [
            (name, value) for name, value in self.entry.values.items() if _kind(value) != _kind(brought[name])
        ]
        findings.kinds += [(name, value) for name, value in widened if isinstance(value, Compound)]
        b.ownership.hand_back(self.roots, [] if widened else flow.sources(edges))
        later, inside = [slots_of(b, edge.values) for edge in edges], slots_of(b, self.start)

        def is_steady(slot: Slot) -> bool:
            return bool(later) and all(edge[slot] in (first[slot], inside[slot]) for edge in later)

        if (
            widened
            or findings.merge.cover(b, [first, *later], self.since)
            or findings.narrow(first, is_steady)
        ):
            return False
        for edge in edges:
            flow.send(join, edge)
        return True

    def _take_over(self) -> list[Root | None]:
        """A root for each matrix that the loop replaces or updates."""
        owned = [name in self.target.owned for name in self.names for _ in matrices_in([self.start[name]])]
        before, inside = (
            [matrix.array for matrix in matrices_in(each.values())]
            for each in (self.entry.values, self.start)
        )
        return self.b.ownership.take_over(before, inside, owned)


def _kind(value: Value) -> Hashable:
    return value.kind() if isinstance(value, Compound) else None
