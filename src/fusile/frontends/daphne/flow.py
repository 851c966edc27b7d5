"""Keeps a function's variables, and merges them where jumps meet."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.forms import values_in
from fusile.frontends.daphne import layouts, patterns
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.merging import Merge, slots_of
from fusile.frontends.daphne.ownership import Root
from fusile.frontends.daphne.patterns import Pattern
from fusile.frontends.daphne.syntax import Names
from fusile.frontends.daphne.values import Compound, Matrix, Value, matrices_in
from fusile.frontends.shared.values import PathEnds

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


class Flow:
    def __init__(self, b: ScriptBuilder) -> None:
        self.b = b
        self.variables: dict[str, Value] = {}
        self.held: list[Matrix] = []  # live, but in no variable of the current function
        self._open: list[Target] = []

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
        movable = len(views) == len(sharers) and not shares(*self.held)
        cheaper = sum(b.estimate(view.array.size) for view in views.values()) <= b.estimate(cells.size)
        if order and ownership.is_own(cells) and movable and cheaper:
            for other, view in views.items():  # so a swap of two rows copies one row
                self.variables[other] = replace(view, array=layouts.copy(b, view.array))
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

    def follow(self, target: Target, path: Callable[[], object]) -> None:
        self._open.append(target)
        try:
            with contextlib.suppress(PathEnds):
                path()
                self.jump(target)
        finally:
            self._open.pop()

    def checkpoint(self) -> Callable[[], None]:
        """What makes it as if no edge or complaint had come after this."""
        counts, complaints = [len(target.edges) for target in self._open], len(self.b.complaints)

        def undo() -> None:
            for target, count in zip(self._open, counts):
                del target.edges[count:]
            del self.b.complaints[complaints:]

        return undo

    def in_sight(self) -> Callable[[Any], bool]:
        """Tells whether a form uses only values that exist by now."""
        births = self.b.facts.births
        since = len(births)
        return lambda form: all(births[value] < since for value in values_in(form, {}))

    def unify(self, edges: Sequence[Edge], names: Sequence[str], where: str) -> None:
        """Leave the edges with just these variables, each of one type and kind."""
        for edge in edges:
            edge.variables = {name: edge.variables[name] for name in names}
        for name in names:
            for edge in [*edges, *edges]:  # the first edge meets every kind, and then passes the widest on
                first, other = edges[0].variables[name], edge.variables[name]
                agree = first.describe() == other.describe()
                if not (agree and self._widen(edges[0], name, other) and self._widen(edge, name, first)):
                    subject = "a result" if name.startswith(RESULT) else f"`{name.partition('#')[0]}`"
                    types = f"{first.describe()} and then {'another kind of ' * agree}{other.describe()}"
                    raise self.b.error(f"{subject} must keep its type {where}, but is {types}")

    def _widen(self, edge: Edge, name: str, other: Value) -> bool:
        value = edge.variables[name]
        if isinstance(value, Compound) and isinstance(other, Compound) and value.kind() != other.kind():
            with self.b.inside(edge.block, isolated=True):
                widened = value.widened(self.b, other)
            if widened is None:
                return False
            edge.variables[name] = widened
        return True

    def finish(self, target: Target, shapes: list[Pattern]) -> None:
        for edge in target.edges:
            with self.b.inside(edge.block, isolated=True):
                passed = patterns.operands(self.b, shapes, edge.variables.values())
                self.b.add(array.JumpOp.of(target.label, passed))

    def sources(self, edges: Sequence[Edge]) -> list[frozenset[Root]]:
        """For each matrix among the variables, the roots that it has on any edge."""
        roots = self.b.ownership.roots
        columns = zip(*(matrices_in(edge.variables.values()) for edge in edges))
        return [frozenset().union(*(roots(matrix.array) for matrix in column)) for column in columns]

    # Branches

    def scope(self, live: Names, body: Callable[[Target], object], where: str = "across branches") -> None:
        """Build `body`, which may jump to its own end."""
        b, before, position = self.b, dict(self.variables), self.b.position
        b.settle()
        target, mark, in_sight, last = Target(next(b.labels), live), b.mark(), self.in_sight(), b.anchor()
        self.follow(target, lambda: body(target))
        b.position, edges = position, target.edges
        if not edges:
            raise PathEnds
        if len(edges) == 1 and edges[0].block is b.block:
            self.variables = edges[0].variables
            return
        names = sorted(
            {name for edge in edges for name in live if edge.variables[name] is not before.get(name)}
        )
        self.unify(edges, names, where)
        merge = Merge(is_loop=False)
        merge.cover([slots_of(b, edge.variables) for edge in edges], in_sight)
        shapes = merge.patterns(b, [edge.variables for edge in edges])
        self.finish(target, shapes)
        inner = Block()
        while (moved := last.next_op if last else b.block.first_op) is not None:
            inner.add_op(b.block.detach_op(moved))
        for edge in (edge for outer in self._open for edge in outer.edges if edge.block is b.block):
            edge.block = inner  # the body's last path leaves for a target further out
        b.forget_since(mark)
        kinds = [parameter.type for parameter in patterns.parameters_of(shapes)]
        op = b.add(array.ScopeOp.of(target.label, results=kinds, body=inner))
        merged = patterns.received(b, shapes, op.results)
        for matrix, roots in zip(matrices_in(merged), self.sources(edges)):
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
