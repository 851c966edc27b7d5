"""Builds branches and loops, and keeps the variables that flow through them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import UNREACHABLE, ScalarType
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Poly
from fusile.frontends.daphne import layouts, patterns
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.liveness import Assignments
from fusile.frontends.daphne.merging import PROPERTIES, VALUE, Merge, Slot, slots_of
from fusile.frontends.daphne.ownership import Root
from fusile.frontends.daphne.patterns import Pattern
from fusile.frontends.daphne.syntax import Names
from fusile.frontends.daphne.values import Compound, Matrix, Value, matrices_in
from fusile.frontends.values import PathEnds
from fusile.operations import INT64

RESULT = "result "  # and a number: a variable that no script can name


@dataclass(eq=False)
class Edge:
    block: Block
    variables: dict[str, Value]


@dataclass(eq=False)
class Target:
    label: int
    live: Names
    owned: Sequence[str] = ()  # the matrices that must arrive fit to be written
    edges: list[Edge] = field(default_factory=list)


@dataclass
class _Memory:
    """What earlier builds of a loop found. Starting from it keeps nested loops from taking exponential time."""

    merge: Merge = field(default_factory=lambda: Merge(is_loop=True))
    kinds: list[tuple[str, Compound]] = field(default_factory=list)  # that variables must be widened to
    seen: set[Slot] = field(default_factory=set)
    narrowed: bool = False


class Flow:
    def __init__(self, b: ScriptBuilder, *, infers_properties: bool) -> None:
        self.b, self.infers_properties = b, infers_properties
        self.variables: dict[str, Value] = {}
        self.held: list[Matrix] = []  # live, but in no variable of the current function
        self._open: list[Target] = []
        self._memories: dict[Hashable, _Memory] = {}

    # Writing in place

    def claim(self, name: str, live: Iterable[str]) -> Matrix:
        """Make the variable's matrix one that can be written without any other value changing."""
        b, ownership, matrix = self.b, self.b.ownership, self.variables[name]
        assert isinstance(matrix, Matrix)
        cells, order = matrix.array, layouts.order_of(b, matrix.array)

        def shares(*values: Value) -> bool:
            return any(ownership.share(cells, each.array) for each in matrices_in(values))

        sharers = {other: self.variables[other] for other in sorted(live) if other != name}
        sharers = {other: value for other, value in sharers.items() if shares(value)}
        views = {other: value for other, value in sharers.items() if isinstance(value, Matrix)}
        cheaper = sum(b.estimate(view.array.size) for view in views.values()) <= b.estimate(cells.size)
        if (
            order
            and ownership.is_own(cells)
            and cheaper
            and len(views) == len(sharers)
            and not shares(*self.held)
        ):
            for other, view in views.items():  # so a swap of two rows copies one row
                self.variables[other] = Matrix(
                    layouts.copy(b, view.array), view.type, view.sparsity, cell=view.cell
                )
        else:
            cells = layouts.copy(b, cells, order or layouts.ROW_MAJOR)
        self.variables[name] = matrix = Matrix(cells, matrix.type)
        return matrix

    @contextlib.contextmanager
    def holding(self, values: Iterable[Value]) -> Iterator[None]:
        outer, self.held = self.held, self.held + matrices_in(values)
        try:
            yield
        finally:
            self.held = outer

    # Edges

    def jump(self, target: Target) -> NoReturn:
        """The operation is added later, once every edge to the target is known."""
        for name in target.owned:
            if isinstance(self.variables[name], Matrix):
                self.claim(name, target.live)
        self.b.settle()
        target.edges.append(Edge(self.b.block, dict(self.variables)))
        raise PathEnds

    def _follow(self, target: Target, path: Callable[[], object]) -> None:
        self._open.append(target)
        with contextlib.suppress(PathEnds):
            path()
            self.jump(target)
        self._open.pop()

    def _unify(self, edges: Sequence[Edge], names: Sequence[str], where: str) -> None:
        """Leave the edges with just these variables, each of one type and kind."""
        for edge in edges:
            edge.variables = {name: edge.variables[name] for name in names}
        for name in names:
            for edge in [*edges, *edges]:  # the first edge meets every kind, and then passes the widest on
                first, other = edges[0].variables[name], edge.variables[name]
                if first.describe() != other.describe():
                    raise self._mismatch(name, first, other, where)
                if (
                    isinstance(first, Compound)
                    and isinstance(other, Compound)
                    and first.kind() != other.kind()
                ):
                    for each, value, wanted in ((edges[0], first, other), (edge, other, first)):
                        with self.b.inside(each.block, isolated=True):
                            widened = value.widened(self.b, wanted)
                        if widened is None:
                            raise self._mismatch(name, first, other, where)
                        each.variables[name] = widened

    def _mismatch(self, name: str, first: Value, other: Value, where: str) -> Exception:
        subject = "a result" if name.startswith(RESULT) else f"`{name.partition('#')[0]}`"
        second = (
            other.describe()
            if first.describe() != other.describe()
            else f"another kind of {other.describe()}"
        )
        return self.b.error(
            f"{subject} must keep its type {where}, but is {first.describe()} and then {second}"
        )

    def _finish(self, target: Target, shapes: list[Pattern]) -> None:
        for edge in target.edges:
            with self.b.inside(edge.block, isolated=True):
                self.b.add(
                    array.JumpOp.of(target.label, patterns.operands(self.b, shapes, edge.variables.values()))
                )

    def _sources(self, edges: Sequence[Edge]) -> list[frozenset[Root]]:
        """For each matrix among the variables, the roots that it has on any edge."""
        columns = zip(*(matrices_in(edge.variables.values()) for edge in edges))
        return [
            frozenset().union(*(self.b.ownership.roots(each.array) for each in column)) for column in columns
        ]

    def _in_sight(self, since: int) -> Callable[[Any], bool]:
        return lambda form: all(self.b.facts.births[value] < since for value in values_in(form, {}))

    # Branches

    def scope(self, live: Names, body: Callable[[Target], object], where: str = "across branches") -> None:
        """Build `body`, which may jump to its own end."""
        b, before, position = self.b, dict(self.variables), self.b.position
        b.settle()
        target, mark, since, last = Target(next(b.labels), live), b.mark(), len(b.facts.births), b.anchor()
        self._follow(target, lambda: body(target))
        b.position, edges = position, target.edges
        if not edges:
            raise PathEnds
        if len(edges) == 1 and edges[0].block is b.block:
            self.variables = edges[0].variables
            return
        names = sorted(
            name for name in live if any(edge.variables[name] is not before.get(name) for edge in edges)
        )
        self._unify(edges, names, where)
        merge = Merge(is_loop=False)
        merge.cover([slots_of(b, edge.variables) for edge in edges], self._in_sight(since))
        shapes = merge.patterns(b, [edge.variables for edge in edges])
        self._finish(target, shapes)
        inner = Block()
        while (moved := last.next_op if last else b.block.first_op) is not None:
            inner.add_op(b.block.detach_op(moved))
        for edge in (edge for outer in self._open for edge in outer.edges if edge.block is b.block):
            edge.block = inner  # the body's last path leaves for a target further out
        b.forget_since(mark)
        kinds = [parameter.type for parameter in patterns.parameters_of(shapes)]
        merged = patterns.received(
            b, shapes, b.add(array.ScopeOp.of(target.label, results=kinds, body=inner)).results
        )
        for matrix, roots in zip(matrices_in(merged), self._sources(edges)):
            b.ownership.set_roots(matrix.array, roots)
        self.variables = {name: before[name] for name in live if name in before} | dict(zip(names, merged))

    def branch(self, condition: array.Scalar, path: Callable[[], object]) -> None:
        """Build `path`, which must end by a jump, under the condition; then go on where that is false."""
        b, block, variables = self.b, Block(), dict(self.variables)
        b.add(array.IfOp.of(condition, body=block))
        with b.inside(block), contextlib.suppress(PathEnds):
            b.facts.path += b.implied.get((condition, True), [])
            path()
        self.variables = variables
        b.facts.path += b.implied.get((condition, False), [])

    # Loops

    def loop(
        self,
        key: Hashable,
        trips: Poly | None,
        body: Callable[[Poly, Target, Target], object],
        assigned: Assignments,
        carried: Names,
        live: Names,
    ) -> None:
        """`body` takes the counter, and the targets of `continue` and of `break`."""
        owned = [
            name for name in sorted(assigned.updated & carried) if isinstance(self.variables[name], Matrix)
        ]
        for name in owned:
            self.claim(name, carried)

        def repeat(end: Target) -> None:
            memory = self._memories.setdefault(key, _Memory())
            names = sorted((assigned.replaced | assigned.updated) & carried)
            entry = Edge(self.b.block, {name: self.variables[name] for name in names})
            steady = {name: self.variables[name] for name in carried.difference(names)}
            for name, kind in memory.kinds:
                self._unify([entry, Edge(Block(), entry.variables | {name: kind})], names, "in a loop")
            while True:
                self._presume(memory, entry, assigned.replaced)
                target = Target(next(self.b.labels), carried, owned)
                if self._attempt(memory, trips, entry, steady, target, lambda i: body(i, target, end)):  # noqa: B023
                    break
            if trips is None:
                self.b.leave(UNREACHABLE)

        self.scope(live, repeat, "in a loop")

    def _presume(self, memory: _Memory, entry: Edge, replaced: Names) -> None:
        """What is assigned will most likely vary, though its shape will not."""
        for slot in slots_of(self.b, entry.variables).keys() - memory.seen:
            memory.seen.add(slot)
            unobserved = slot.aspect in PROPERTIES and slot.aspect != "order" and not self.infers_properties
            if slot.name in replaced and (slot.aspect == VALUE or unobserved):
                memory.merge.vary(slot)

    def _attempt(
        self,
        memory: _Memory,
        trips: Poly | None,
        entry: Edge,
        steady: dict[str, Value],
        target: Target,
        body: Callable[[Poly], object],
    ) -> bool:
        """Build the loop, and keep it if what each trip passes on fits what it assumed."""
        b, names, position = self.b, list(entry.variables), self.b.position
        progress = [len(outer.edges) for outer in self._open], len(b.complaints)
        since, first = len(b.facts.births), slots_of(b, entry.variables)
        memory.merge.cover([first], self._in_sight(since))
        shapes = memory.merge.patterns(b, [entry.variables])
        kinds = [parameter.type for parameter in patterns.parameters_of(shapes)]
        block = Block(arg_types=[ScalarType.of(INT64), *kinds])
        op = array.LoopOp.of(target.label, trips, (), results=kinds, body=block)
        with b.inside(block):
            b.count(block, trips)
            start = dict(zip(names, patterns.received(b, shapes, block.args[1:])))
            self.variables = steady | start
            with self._rooted(entry, start, target) as roots:
                self._follow(target, lambda: body(Poly.of(block.args[0])))
                b.position, brought = position, dict(entry.variables)
                self._unify([entry, *target.edges], names, "in a loop")
        widened = [(name, new) for name, new in entry.variables.items() if _kind(new) != _kind(brought[name])]
        memory.kinds += [(name, value) for name, value in widened if isinstance(value, Compound)]
        later = [slots_of(b, edge.variables) for edge in target.edges]
        if (
            widened
            or memory.merge.cover([first, *later], self._in_sight(since))
            or self._finds_constants(memory, first, slots_of(b, start), later)
        ):
            for outer, count in zip(self._open, progress[0]):
                del outer.edges[count:]
            del b.complaints[progress[1] :]
            b.discard(b.add(op))
            return False
        self._finish(target, shapes)
        op.form = op.form._replace(initial=patterns.operands(b, shapes, entry.variables.values()))
        results = patterns.received(b, shapes, b.add(op).results)
        for matrix, root in zip(matrices_in(results), roots):
            if root is not None:
                b.ownership.set_roots(matrix.array, [root])
        self.variables = steady | dict(zip(names, results))
        return True

    def _finds_constants(
        self,
        memory: _Memory,
        first: dict[Slot, Any],
        start: dict[Slot, Any],
        later: Sequence[dict[Slot, Any]],
    ) -> bool:
        """Whether some scalar was presumed to vary, but is only ever assigned what it holds on entry."""
        constants = [
            slot
            for slot, state in first.items()
            if slot.aspect == VALUE
            and slot in memory.merge.classes
            and not values_in(state, {})
            and all(edge[slot] in (state, start[slot]) for edge in later)
        ]
        if memory.narrowed or not constants or not later:
            return False
        memory.narrowed = True
        for slot in constants:
            del memory.merge.classes[slot]
        return True

    @contextlib.contextmanager
    def _rooted(self, entry: Edge, start: dict[str, Value], target: Target) -> Iterator[list[Root | None]]:
        """Give the loop's matrices roots of their own, which afterwards stand for those of every edge."""
        ownership, outer_start = self.b.ownership, self.b.ownership.trip_start
        brought = [
            (name, matrix) for name, value in entry.variables.items() for matrix in matrices_in([value])
        ]
        matrices, before = matrices_in(start.values()), self._sources([entry])
        moves = [matrix.view != old.view for matrix, (_, old) in zip(matrices, brought)]
        roots = [ownership.new_root() if moved else None for moved in moves]
        ownership.trip_start = len(self.b.facts.births)
        roots = [
            ownership.new_root(updated=True) if name in target.owned else r
            for (name, _), r in zip(brought, roots)
        ]
        for matrix, root in zip(matrices, roots):
            if root is not None:
                ownership.set_roots(matrix.array, [root])
        yield roots
        ownership.trip_start = outer_start
        later = (
            self._sources(target.edges) if len(matrices_in(entry.variables.values())) == len(roots) else []
        )
        for number, root in enumerate(roots):
            if root is not None:
                root.updated, root.sources = False, before[number].union(*later[number : number + 1])
        for matrix, root in zip(matrices, roots):
            if root is not None and root.frozen:
                ownership.freeze(matrix.array)


def _kind(value: Value) -> Hashable:
    return value.kind() if isinstance(value, Compound) else None
