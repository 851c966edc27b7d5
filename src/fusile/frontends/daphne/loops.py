"""Builds a loop again, with more general variables, until what each trip passes on fits what it assumed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import UNREACHABLE, ScalarType
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import liveness, patterns, syntax
from fusile.frontends.daphne.flow import Edge, Flow, Target
from fusile.frontends.daphne.merging import VALUE, Merge, Slot, slots_of
from fusile.frontends.daphne.ownership import Root
from fusile.frontends.daphne.values import Compound, Matrix, Value, matrices_in
from fusile.operations import INT64

Body: TypeAlias = Callable[[Poly, Target, Target], object]  # takes the counter, `continue` and `break`
States: TypeAlias = dict[Slot, Any]

IN_A_LOOP = "in a loop"


@dataclass
class Findings:
    """Of a loop's earlier builds. Starting from them keeps nested loops from taking exponential time."""

    infers_properties: bool  # or else sparsity and symmetry are not worth another build
    merge: Merge = field(default_factory=lambda: Merge(is_loop=True))
    kinds: list[tuple[str, Compound]] = field(default_factory=list)  # that variables must be widened to
    seen: set[Slot] = field(default_factory=set)
    narrowed: bool = False

    def presume(self, first: States, replaced: syntax.Names) -> None:
        """What is assigned will most likely vary, though its shape will not."""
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
    loop = _Loop(flow, node, trips, findings)
    flow.scope(node.live, lambda end: loop.repeat(body, end), IN_A_LOOP)


class _Loop:
    def __init__(self, flow: Flow, node: syntax.Loop, trips: Poly | None, findings: Findings) -> None:
        self.flow, self.b, self.node, self.trips, self.findings = flow, flow.b, node, trips, findings
        self.replaced, updated = liveness.assignments(node)
        self.names, self.owned = sorted((self.replaced | updated) & node.carried), claim_updated(flow, node)

    def repeat(self, body: Body, end: Target) -> None:
        b, flow, names = self.b, self.flow, self.names
        entry = Edge(b.block, {name: flow.variables[name] for name in names})
        steady = {name: flow.variables[name] for name in self.node.carried.difference(names)}
        for name, kind in self.findings.kinds:
            flow.unify([entry, Edge(Block(), entry.variables | {name: kind})], names, IN_A_LOOP)
        while True:
            undo = flow.checkpoint()
            try:
                if self._attempt(entry, steady, body, end):
                    break
            except ScriptError:  # it may need a constant that was presumed to vary
                if not self.findings.narrow(slots_of(b, entry.variables), lambda _: True):
                    raise
            undo()
        if self.trips is None:
            b.leave(UNREACHABLE)

    def _attempt(self, entry: Edge, steady: dict[str, Value], body: Body, end: Target) -> bool:
        b, flow, findings, names = self.b, self.flow, self.findings, self.names
        in_sight, first = flow.in_sight(), slots_of(b, entry.variables)
        findings.presume(first, self.replaced)
        findings.merge.cover([first], in_sight)
        shapes = findings.merge.patterns(b, [entry.variables])
        kinds = [parameter.type for parameter in patterns.parameters_of(shapes)]
        block = Block(arg_types=[ScalarType.of(INT64), *kinds])
        target = Target(next(b.labels), self.node.carried, self.owned)
        op = array.LoopOp.of(target.label, self.trips, (), results=kinds, body=block)
        brought, outer_start = dict(entry.variables), b.ownership.trip_start
        roots: list[Root | None] = []
        try:
            with b.inside(block):
                b.count(block, self.trips)
                start = dict(zip(names, patterns.received(b, shapes, block.args[1:])))
                flow.variables, roots = steady | start, self._take_over(brought, start)
                flow.follow(target, lambda: body(Poly.of(block.args[0]), target, end))
        except ScriptError:
            b.ownership.hand_back(roots, [])
            b.discard(b.add(op))
            raise
        finally:
            b.position, b.ownership.trip_start = self.node.at, outer_start
        flow.unify([entry, *target.edges], names, IN_A_LOOP)
        widened = [
            (name, value) for name, value in entry.variables.items() if _kind(value) != _kind(brought[name])
        ]
        findings.kinds += [(name, value) for name, value in widened if isinstance(value, Compound)]
        b.ownership.hand_back(roots, [] if widened else flow.sources(target.edges))
        later = [slots_of(b, edge.variables) for edge in target.edges]
        inside = slots_of(b, start)

        def is_steady(slot: Slot) -> bool:
            return bool(later) and all(edge[slot] in (first[slot], inside[slot]) for edge in later)

        if widened or findings.merge.cover([first, *later], in_sight) or findings.narrow(first, is_steady):
            b.discard(b.add(op))
            return False
        flow.finish(target, shapes)
        op.form = op.form._replace(initial=patterns.operands(b, shapes, entry.variables.values()))
        results = patterns.received(b, shapes, b.add(op).results)
        for matrix, root in zip(matrices_in(results), roots):
            if root is not None:
                b.ownership.set_roots(matrix.array, [root])
        flow.variables = steady | dict(zip(names, results))
        return True

    def _take_over(self, brought: dict[str, Value], start: dict[str, Value]) -> list[Root | None]:
        """A root for each matrix that the loop replaces or updates."""
        owned = [name in self.owned for name in self.names for _ in matrices_in([start[name]])]
        before, inside = (
            [matrix.array for matrix in matrices_in(each.values())] for each in (brought, start)
        )
        return self.b.ownership.take_over(before, inside, owned)


def _kind(value: Value) -> Hashable:
    return value.kind() if isinstance(value, Compound) else None
