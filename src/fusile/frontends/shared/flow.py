"""Builds branches, scopes and loops for every front end, and passes values along their jumps.

It knows nothing of values but their `Pattern`s. `joining.py` finds those for the kinds that are `Symbolic`.
"""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Generic, NoReturn

from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.facts import CARRIED, WORD, Bounds
from fusile.frontends.shared.patterns import B, Bindings, Choice, Join, V
from fusile.frontends.shared.values import PathEnds
from fusile.operations import INT64


@dataclass(eq=False)
class Target:
    """The end of a scope, or the start of a loop's next trip."""

    label: int


@dataclass(eq=False)
class Edge(Generic[V]):
    """A jump that has yet to be added, with the variables that it carries."""

    target: Target
    block: Block  # the block that it ends
    values: dict[str, V]
    timestamp: int = 0


class Loop(Generic[B, V]):
    """What a front end implements so that `ControlFlow.repeat` can build its loop."""

    @abstractmethod
    def guess(self) -> tuple[Join[B, V], Bindings[B]]:
        """The loop-carried patterns and their initial operands. Each guess is more general than the last."""

    @abstractmethod
    def trip(self, counter: Poly, values: Sequence[V]) -> None:
        """Build the body, which must end by a jump."""

    @abstractmethod
    def confirm(self, join: Join[B, V], edges: Sequence[Edge[V]]) -> bool:
        """Whether the guess holds for these edges to the next trip. If so, they have been sent."""

    def last_choices(self) -> Set[Choice] | None:
        """The alternatives of unions that can leave the loop, if that is known."""
        return None


class ControlFlow(Generic[B, V]):
    def __init__(self, b: B) -> None:
        self.b = b
        self._edges: list[Edge[V]] = []  # to targets that are still being built

    # Edges

    def follow(self, path: Callable[[], object]) -> None:
        """Build code that ends by leaving the current block."""
        with contextlib.suppress(PathEnds):
            path()

    def leave_for(self, target: Target, values: dict[str, V]) -> NoReturn:
        """The jump is added later, once every edge to the target is known."""
        self._edges.append(self.edge(target, values))
        raise PathEnds

    def edge(self, target: Target, values: dict[str, V]) -> Edge[V]:
        """An edge from the current block."""
        return Edge(target, self.b.block, values, self.b.facts.now)

    def has_pending_jump_since(self, timestamp: int) -> bool:
        """Whether a path that split off after the timestamp has yet to join this one."""
        return self.last_branch() > timestamp

    def last_branch(self) -> int:
        """The timestamp of the latest edge whose target is still being built, or -1."""
        return max((edge.timestamp for edge in self._edges), default=-1)

    def require_on(self, edge: Edge[V], condition: Scalar) -> None:
        """Check on the edge that an integer is small enough to be carried: that is what `condition` says."""
        self.b.exit_unless(condition)

    def bind(self, join: Join[B, V], edge: Edge[V]) -> Bindings[B] | None:
        """What the edge passes, built in the current block. None if its values do not fit."""
        bindings = Bindings(self.b, lambda condition: self.require_on(edge, condition), edge.timestamp)
        return bindings if join.bind(edge.values.values(), bindings) else None

    def send(self, join: Join[B, V], edge: Edge[V]) -> Bindings[B] | None:
        """End the edge's block with its jump, if its values fit."""
        with self.b.inside(edge.block, isolated=True):
            try:
                bindings = self.bind(join, edge)
            except PathEnds:  # what it requires can never hold, so it has left the program and passes nothing
                return Bindings(self.b, self.b.exit_unless)
            if bindings is not None:
                self.b.add(array.JumpOp.of(edge.target.label, join.operands(bindings)))
        return bindings

    def take_edges(self, target: Target) -> list[Edge[V]]:
        taken = [edge for edge in self._edges if edge.target is target]
        self._edges = [edge for edge in self._edges if edge.target is not target]
        return taken

    # Operations

    def branch(self, condition: Scalar, path: Callable[[], object]) -> None:
        """Build `path`, which must end by a jump, under the condition; then go on where that is false."""
        with where_true(self.b, condition, self.b.add(array.IfOp.of(condition, body=Block())).body):
            self.follow(path)

    def join(
        self, target: Target, body: Callable[[], object], merge: Callable[[list[Edge[V]], int], Join[B, V]]
    ) -> tuple[dict[str, V], list[Edge[V]]]:
        """Build `body`, whose paths end by jumps. Gives the values at the target, and the edges that met.

        `merge` sends the edges, and is given the timestamp at which the body began. If the body simply runs
        to its end, there is no join, and no scope is made.
        """
        b = self.b
        mark, since, last = b.mark(), b.facts.now, b.anchor()
        self.follow(body)
        edges = self.take_edges(target)
        if not edges:
            raise PathEnds
        if len(edges) == 1 and edges[0].block is b.block:
            return edges[0].values, []
        join = merge(edges, since)
        inner, last = Block(), last and b.end_of(last)
        while (moved := last.next_op if last else b.block.first_op) is not None:
            inner.add_op(b.block.detach_op(moved))
        for edge in self._edges:
            if edge.block is b.block:  # the body's last path leaves for a target further out
                edge.block = inner
        b.forget_since(mark)
        op = b.add(array.ScopeOp.of(target.label, results=join.types, body=inner))
        return dict(zip(edges[0].values, join.receive(b, op.results))), edges

    def repeat(self, target: Target, trips: Poly | None, loop: Loop[B, V]) -> list[V]:
        """Build the loop again until what a trip passes on fits what it assumed. Gives the last values."""
        header = self.b.place
        while True:
            self.b.place = header
            join, initial = loop.guess()
            body = Block(arg_types=[ScalarType.of(INT64), *join.types])
            op = array.LoopOp.of(target.label, trips, join.operands(initial), results=join.types, body=body)
            if self._attempt(op, target, trips, loop, join):
                return join.receive(self.b, op.results, loop.last_choices())

    def _attempt(
        self, op: array.LoopOp, target: Target, trips: Poly | None, loop: Loop[B, V], join: Join[B, V]
    ) -> bool:
        """Build the body, and say whether the guess held. If not, no operation or edge is left behind."""
        b, pending, holds = self.b, len(self._edges), False
        b.add(op)
        try:
            with b.inside(op.body):
                counter, values = begin_trip(b, op.body, trips), join.receive(b, op.body.args[1:])
                self.follow(lambda: loop.trip(counter, values))
            holds = loop.confirm(join, self.take_edges(target))
        finally:
            if not holds:
                del self._edges[pending:]
                b.discard(op)
        return holds


@contextlib.contextmanager
def where_true(b: Builder, condition: Scalar, body: Block) -> Iterator[None]:
    """Build the body of an `array.if`. It never falls through, so afterwards the condition is false."""
    with b.inside(body):
        b.facts.path += b.implied.get((condition, True), [])
        yield
    b.facts.path += b.implied.get((condition, False), [])


def begin_trip(b: Builder, body: Block, trips: Poly | None) -> Poly:
    """Note what holds at the start of a loop's body. Gives the counter."""
    facts, counter = b.facts, body.args[0]
    b.version += 1  # the previous trip may have written anything
    b.view_ids.note_loop(body)
    for argument in body.args:
        facts.stamp(argument)
    if trips is None:
        facts.bounds[counter] = Bounds(0, CARRIED)
    else:
        most = facts.interval(facts.simplify(trips))[1]
        facts.bounds[counter] = Bounds(0, max(0, most - 1) if most <= WORD else CARRIED, [ZERO], [trips - 1])
    return Poly.of(counter)


def is_in_sight(b: Builder, form: object, since: int) -> bool:
    """Whether the form can be used after a join: its values were made on entry, or before `since`."""
    return all(value in b.facts.hints or b.facts.timestamps[value] < since for value in values_in(form, {}))
