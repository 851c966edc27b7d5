"""Builds branches and loops, and merges the variables that flow out of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import limits, merging
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.merging import Generaliser
from fusile.frontends.python.objects import Frame, Union, Unread
from fusile.frontends.python.patterns import Bindings, Parameter, Pattern, SequencePattern, UnionPattern
from fusile.frontends.python.selection import settled
from fusile.frontends.shared.builder import FALSE, Builder, constant_of
from fusile.frontends.shared.facts import CARRIED, Bounds
from fusile.frontends.shared.values import PathEnds, Raises, Unsupported, Value
from fusile.operations import INT64
from fusile.runtime.finish import UNBOUND
from fusile.runtime.signature import Status

_MOST_ATTEMPTS = 8


@dataclass(eq=False)
class Target:
    label: int
    frame: Frame
    names: Sequence[str]  # the variables that edges bring along


class Edge(NamedTuple):
    target: Target
    block: Block
    values: tuple[Value, ...]  # the target's variables, then the value of the expression
    birth: int = 0


def _ruled_out(value: Union, tag: int) -> Poly:
    """Non-negative exactly when the value is not this alternative."""
    return (value.tag - tag) * (value.tag - tag) - 1


class Flow:
    def __init__(self, b: Builder, inputs: Inputs, frame: Frame) -> None:
        self.b, self.inputs, self.frame = b, inputs, frame
        self.scope_start = 0  # the first birth in the innermost branch, trip or inlined call
        self.visits_left = limits.FREE_VISITS
        self._edges: list[Edge] = []
        self._changes: list[tuple[int, int, Callable[[], None]]] = []

    def spend(self, visits: int) -> None:
        self.visits_left -= visits
        if self.visits_left < 0:
            raise Unsupported(limits.GROWS_TOO_MUCH)

    def variable(self, frame: Frame, name: str) -> Value:
        value = frame.variables.get(name, UNBOUND)
        if isinstance(value, Union):
            return self._narrowed(value)
        return self.inputs.read(value.source, value.name) if isinstance(value, Unread) else value

    def is_none(self, value: Union) -> Scalar:
        """Code that depends on the outcome sees only the types that remain."""
        tag = next((tag for tag, each in value.alternatives.items() if each is None), None)
        if tag is None:
            return FALSE
        condition = self.b.test("equal", value.tag, Poly.of(tag))
        self.b.implied[condition, True] = [
            _ruled_out(value, other) for other in value.alternatives if other != tag
        ]
        self.b.implied[condition, False] = [_ruled_out(value, tag)]
        return condition

    def _narrowed(self, value: Union) -> Value:
        left = {
            tag: each
            for tag, each in value.alternatives.items()
            if _ruled_out(value, tag) not in self.b.facts.path
        }
        if len(left) in (0, len(value.alternatives)):
            return value
        return Union(value.tag, left) if len(left) > 1 else next(iter(left.values()))

    def follow(self, path: Callable[[], object]) -> None:
        """Build code that ends by leaving the current block."""
        try:
            try:
                path()
            except Raises:
                self.b.leave(int(Status.RESTART))
        except PathEnds:
            pass

    def jump(self, target: Target, value: Value = None) -> NoReturn:
        """The operation is added later, once every edge to the target is known."""
        values = (*(self.variable(target.frame, name) for name in target.names), value)
        self._edges.append(Edge(target, self.b.block, values, len(self.b.facts.births)))
        raise PathEnds

    def has_pending_jump_since(self, birth: int) -> bool:
        """Whether a path that split off after that point has yet to join this one."""
        return any(edge.birth > birth for edge in self._edges)

    def note_change(self, birth: int, on_loss: Callable[[], None]) -> None:
        """An object now holds values made here. `on_loss` runs if they go out of sight before it does."""
        self._changes.append((birth, self.b.facts.tick(), on_loss))

    def _lose_changes(self, since: int) -> None:
        while self._changes and self._changes[-1][1] >= since:
            birth, _, on_loss = self._changes.pop()
            if birth < since:
                on_loss()

    def _take_edges(self, target: Target) -> list[Edge]:
        taken = [edge for edge in self._edges if edge.target is target]
        self._edges = [edge for edge in self._edges if edge.target is not target]
        return taken

    def _bind(self, patterns: Sequence[Pattern], edge: Edge) -> Bindings | None:
        bindings: Bindings = {}
        with self.b.inside(edge.block, isolated=True):
            fits = all(merging.bind(self.b, *pair, bindings) for pair in zip(patterns, edge.values))
        return bindings if fits else None

    def _finish_edge(self, edge: Edge, parameters: Sequence[Parameter], bindings: Bindings) -> None:
        with self.b.inside(edge.block):
            self.b.add(array.JumpOp.of(edge.target.label, tuple(map(bindings.get, parameters))))

    def _arrive(
        self, parameters: Sequence[Parameter], values: Sequence[SSAValue]
    ) -> dict[Parameter, SSAValue]:
        for parameter, value in zip(parameters, values):
            self.b.facts.born(value)
            if parameter.bounds is not None:
                self.b.facts.bounds[value] = parameter.bounds
            if parameter.hint is not None:
                self.b.note_estimate(value, parameter.hint)
        return dict(zip(parameters, values))

    def scope(
        self, body: Callable[[Target], Value], changed: Iterable[str] = (), live: Iterable[str] = ()
    ) -> Value:
        """Build `body`, which may jump to its own end. It may assign the `changed` variables."""
        b, frame, changed = self.b, self.frame, frozenset(changed)
        target = Target(next(b.labels), frame, sorted(changed.intersection(live)))
        before, mark, since = dict(frame.variables), b.mark(), len(b.facts.births)
        last: Operation | None = b.anchor()
        outer_start, self.scope_start = self.scope_start, since
        self.follow(lambda: self.jump(target, body(target)))
        self.scope_start = outer_start
        edges = self._take_edges(target)
        if not edges:
            raise PathEnds
        if len(edges) == 1 and edges[0].block is b.block:
            return edges[0].values[-1]
        generaliser = Generaliser(b, since, loop=False)
        patterns = [generaliser.pattern(column) for column in zip(*(edge.values for edge in edges))]
        for edge in edges:
            bindings = self._bind(patterns, edge)
            if bindings is None:
                raise Unsupported("the branches give values that cannot be merged")
            self._finish_edge(edge, generaliser.parameters, bindings)
        self._lose_changes(since)
        inner, last = Block(), last and b.end_of(last)
        while (moved := last.next_op if last else b.block.first_op) is not None:
            inner.add_op(b.block.detach_op(moved))
        # If the body's last path leaves for a target further out, its jump belongs in the new block.
        self._edges = [edge._replace(block=inner) if edge.block is b.block else edge for edge in self._edges]
        b.forget_since(mark)
        op = b.add(
            array.ScopeOp.of(target.label, results=[each.type for each in generaliser.parameters], body=inner)
        )
        values = self._arrive(generaliser.parameters, op.results)
        *variables, result = (merging.instantiate(b, pattern, values) for pattern in patterns)
        frame.variables = {name: old for name, old in before.items() if name not in changed}
        frame.variables.update(zip(target.names, variables))
        return result

    def branch(self, condition: Scalar, path: Callable[[], object]) -> None:
        """Build `path`, which must end by a jump, under the condition; then go on where that is false."""
        b, block, variables = self.b, Block(), dict(self.frame.variables)
        b.add(array.IfOp.of(condition, body=block))
        with b.inside(block):
            b.facts.path += b.implied.get((condition, True), [])
            self.follow(path)
        self.frame.variables = variables
        b.facts.path += b.implied.get((condition, False), [])

    def decide(self, condition: Scalar) -> bool | None:
        """The condition's value, if it is constant or the first programs for this code may assume it."""
        if (known := constant_of(condition)) is not None:
            return bool(known)
        if self.b.facts.misses < 2 and (hint := self.b.hint(condition)) is not None:
            self.b.assume(condition if hint else self.b.test("logical_not", condition))
            return bool(hint)
        return None

    def choose(
        self,
        condition: Scalar,
        then: Callable[[], Value],
        otherwise: Callable[[], Value],
        changed: Iterable[str] = (),
        live: Iterable[str] = (),
    ) -> Value:
        if (known := self.decide(condition)) is not None:
            return then() if known else otherwise()

        def body(target: Target) -> Value:
            self.branch(condition, lambda: self.jump(target, then()))
            return otherwise()

        return self.scope(body, changed, live)

    def split(self, value: Union, use: Callable[[Value], Value]) -> Value:
        """Build `use` once for each type that the value may have."""
        self.spend(limits.VISITS_PER_TYPE * len(value.alternatives))

        def body(target: Target) -> Value:
            *others, (_, last) = value.alternatives.items()
            for tag, each in others:
                self.branch(
                    self.b.test("equal", value.tag, Poly.of(tag)),
                    lambda: self.jump(target, use(each)),  # noqa: B023
                )
            return use(last)

        return self.scope(body)

    def loop(
        self,
        trips: Poly | None,
        body: Callable[[Poly, Target], Value],
        changed: frozenset[str],
        live: frozenset[str],
    ) -> None:
        """Build `body` again with more general variables until what it passes on fits what it assumed."""
        b, frame = self.b, self.frame
        self.settle_selections()
        target = Target(next(b.labels), frame, sorted(changed & live))
        start = Edge(target, b.block, (*(self.variable(frame, name) for name in target.names), None))
        unchanged = {name: old for name, old in frame.variables.items() if name not in changed}
        samples, since, pending = [start], len(b.facts.births), len(self._edges)
        header = b.place
        for _ in range(_MOST_ATTEMPTS):
            b.place, generaliser = header, Generaliser(b, since, loop=True)
            patterns = [generaliser.pattern(column) for column in zip(*(edge.values for edge in samples))]
            parameters, initial = generaliser.parameters, self._bind(patterns, start)
            assert initial is not None
            merging.forget_edges(patterns)
            kinds = [parameter.type for parameter in parameters]
            block = Block(arg_types=[ScalarType.of(INT64), *kinds])
            op = b.add(
                array.LoopOp.of(
                    target.label, trips, tuple(map(initial.get, parameters)), results=kinds, body=block
                )
            )
            with b.inside(block):
                self._count(block.args[0], trips)
                values = self._arrive(parameters, block.args[1:])
                frame.variables = unchanged | {
                    n: merging.instantiate(b, p, values) for n, p in zip(target.names, patterns)
                }
                self._trip(lambda: self.jump(target, body(Poly.of(block.args[0]), target)))  # noqa: B023
            edges = self._take_edges(target)
            bound = [self._bind(patterns, edge) for edge in edges]
            if None not in bound:
                break
            samples += edges
            del self._edges[pending:]
            b.discard(op)
        else:
            raise Unsupported("a variable's type or shape keeps changing from trip to trip")
        for edge, bindings in zip(edges, bound):
            self._finish_edge(edge, parameters, bindings or {})
        values = self._arrive(parameters, op.results)
        # Knowing that the loop ran only ever narrows a union, which is not worth an entry test otherwise.
        narrows = any(isinstance(each, UnionPattern | SequencePattern) for each in patterns)
        ran = bool(edges) and trips is not None and b.facts.nonnegative(trips - 1, assume=narrows)
        frame.variables = unchanged | {
            name: merging.instantiate(b, pattern, values, repeated=ran)
            for name, pattern in zip(target.names, patterns)
        }

    def _count(self, counter: SSAValue, trips: Poly | None) -> None:
        facts = self.b.facts
        facts.born(counter)
        if trips is None:
            facts.bounds[counter] = Bounds(0, CARRIED)
        else:
            facts.bounds[counter] = Bounds(
                0, max(0, facts.interval(facts.simplify(trips))[1] - 1), [ZERO], [trips - 1]
            )

    def _trip(self, path: Callable[[], object]) -> None:
        self.b.version += 1  # the previous trip may have written anything
        self.follow(path)

    def settle_selections(self) -> None:
        """A loop might write to a selection after having read it in its lazy form."""
        frame: Frame | None = self.frame
        while frame is not None:
            frame.variables = {name: settled(value) for name, value in frame.variables.items()}
            frame = frame.parent
