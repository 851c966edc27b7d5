"""A function's variables in branches: they keep their types, and matrices keep track of their memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from fusile.dialects import array
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.merging import Merge, slots_of
from fusile.frontends.daphne.ownership import Root
from fusile.frontends.daphne.syntax import Names
from fusile.frontends.daphne.values import Compound, Matrix, Value, matrices_in
from fusile.frontends.shared import flow
from fusile.frontends.shared.flow import ControlFlow, Edge
from fusile.frontends.shared.patterns import Join
from fusile.frontends.shared.values import PathEnds

RESULT = "result "  # and a number: a variable that no script can name


@dataclass(eq=False)
class Target(flow.Target):
    live: Names
    owned: Sequence[str] = ()  # the matrices that must arrive fit to be written


class Flow(ControlFlow[ScriptBuilder, Value]):
    def __init__(self, b: ScriptBuilder) -> None:
        super().__init__(b)
        self.variables: dict[str, Value] = {}
        self.held: list[Matrix] = []  # live, but in no variable of the current function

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
        for name in target.owned:
            if isinstance(self.variables[name], Matrix):
                self.claim(name, target.live)
        self.b.settle()
        self.leave_for(target, dict(self.variables))

    def unify(self, edges: Sequence[Edge[Value]], names: Sequence[str], where: str) -> None:
        """Leave the edges with just these variables, each of one type and kind."""
        for edge in edges:
            edge.values = {name: edge.values[name] for name in names}
        for name in names:
            for edge in [*edges, *edges]:  # the first edge meets every kind, and then passes the widest on
                first, other = edges[0].values[name], edge.values[name]
                agree = first.describe() == other.describe()
                if not (agree and self._widen(edges[0], name, other) and self._widen(edge, name, first)):
                    subject = "a result" if name.startswith(RESULT) else f"`{name.partition('#')[0]}`"
                    types = f"{first.describe()} and then {'another kind of ' * agree}{other.describe()}"
                    raise self.b.error(f"{subject} must keep its type {where}, but is {types}")

    def _widen(self, edge: Edge[Value], name: str, other: Value) -> bool:
        value = edge.values[name]
        if isinstance(value, Compound) and isinstance(other, Compound) and value.kind() != other.kind():
            with self.b.inside(edge.block, isolated=True):
                widened = value.widened(self.b, other)
            if widened is None:
                return False
            edge.values[name] = widened
        return True

    def sources(self, edges: Sequence[Edge[Value]]) -> list[frozenset[Root]]:
        """For each matrix among the variables, the roots that it has on any edge."""
        roots = self.b.ownership.roots
        columns = zip(*(matrices_in(edge.values.values()) for edge in edges))
        return [frozenset().union(*(roots(matrix.array) for matrix in column)) for column in columns]

    # Branches

    def scope(self, live: Names, body: Callable[[Target], object], where: str = "across branches") -> None:
        """Build `body`, which may jump to its own end."""
        b, before, position = self.b, dict(self.variables), self.b.position
        b.settle()
        target = Target(next(b.labels), live)

        def path() -> None:
            try:
                body(target)
                self.jump(target)
            except PathEnds:
                b.position = position

        def merge(edges: list[Edge[Value]], since: int) -> Join[ScriptBuilder, Value]:
            names = {name for edge in edges for name in live if edge.values[name] is not before.get(name)}
            self.unify(edges, sorted(names), where)
            varying = Merge(is_loop=False)
            varying.cover(b, [slots_of(b, edge.values) for edge in edges], since)
            join = varying.join(b, [edge.values for edge in edges])
            for edge in edges:
                self.send(join, edge)
            return join

        self.variables, merged = self.join(target, path, merge)
        if merged:
            for matrix, roots in zip(matrices_in(self.variables.values()), self.sources(merged)):
                b.ownership.set_roots(matrix.array, roots)
            self.variables = {name: before[name] for name in live if name in before} | self.variables

    def branch(self, condition: array.Scalar, path: Callable[[], object]) -> None:
        variables = dict(self.variables)
        super().branch(condition, path)
        self.variables = variables
