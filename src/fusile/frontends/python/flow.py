"""Python's variables in branches and loops, and values that have one of several types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn, TypeVar

from fusile.dialects.array import Scalar
from fusile.dialects.poly import Poly
from fusile.frontends.python import limits, wide
from fusile.frontends.python.checkpoints import Checkpoint, ResumableBuilder
from fusile.frontends.python.identity.joining import IdentityGeneraliser, Stored
from fusile.frontends.python.identity.nans import Nans
from fusile.frontends.python.identity.tuples import Tuples
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.python.liveness import YIELDS
from fusile.frontends.python.objects import Frame, Unread, frames_in
from fusile.frontends.shared import flow, joining
from fusile.frontends.shared.builder import FALSE, Builder, constant_of
from fusile.frontends.shared.elementwise import dtype_of, is_python
from fusile.frontends.shared.flow import ControlFlow, Edge
from fusile.frontends.shared.patterns import Bindings, Join
from fusile.frontends.shared.values import Raises, Union, Unsupported, Value, is_number, settled
from fusile.frontends.shared.views import as_index
from fusile.operations import INT64
from fusile.runtime.finish import UNBOUND

T = TypeVar("T", bound=Value)
RESULT = ""  # on an edge, after the variables: the value of the expression


class Carried(NamedTuple):
    """The variables of one frame, at a join."""

    frame: Frame
    changed: frozenset[str]
    names: Sequence[str]  # those that edges bring along


@dataclass(eq=False)
class Target(flow.Target):
    frames: Sequence[Carried] = ()  # the current one, and those that it yields to meanwhile

    def restore(self, before: Sequence[dict[str, Value]], values: Iterable[Value]) -> None:
        """Set the variables after a join. Those that edges do not bring are as they were, or dead."""
        brought = iter(values)
        for (frame, changed, names), variables in zip(self.frames, before):
            frame.variables = {name: old for name, old in variables.items() if name not in changed}
            frame.variables.update(zip(names, brought))


def _ruled_out(value: Union, tag: int) -> Poly:
    """Non-negative exactly when the value is not this alternative."""
    return (value.tag - tag) * (value.tag - tag) - 1


class Flow(ControlFlow[Builder, Value]):
    b: ResumableBuilder
    tuples: Tuples
    nans: Nans

    def __init__(self, b: ResumableBuilder, inputs: Inputs, frame: Frame) -> None:
        super().__init__(b)
        self.inputs, self.frame = inputs, frame
        self.callers: list[Frame] = []
        self.decisions = 0  # counts the conditions that were no constants
        self._resumes: dict[Edge[Value], list[Checkpoint]] = {}
        self.scope_start = 0  # the timestamp at which the innermost branch, trip or inlined call began
        self.visits_left = limits.FREE_VISITS
        self._changes: list[tuple[int, int, Callable[[], None]]] = []

    @property
    def widens(self) -> bool:
        """Whether a variable that is given numbers of several types has one that covers them."""
        return self.frame.follows_numba

    def _generaliser(self, since: int, *, loop: bool) -> IdentityGeneraliser:
        return IdentityGeneraliser(self.b, self.tuples, self.nans, since, loop=loop, widens=self.widens)

    def refined(self, value: T, change: Callable[[T], T]) -> T:
        """`change(value)`, where that only settles or narrows parts: its tuples are still the same ones."""
        self.tuples.note_same(value, result := change(value))
        return result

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
        """`value is None`. In code that depends on the outcome, the union is narrowed to match."""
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
        def guarded() -> None:
            try:
                path()
            except Raises:
                self.leave_to_raise()

        super().follow(guarded)

    def leave_to_raise(self) -> NoReturn:
        """Exit from a path that must raise, so that Python raises the error with its own message."""
        self.b.take_exit()

    def edge(self, target: flow.Target, values: dict[str, Value]) -> Edge[Value]:
        self._resumes[edge := super().edge(target, values)] = self.b.usable()
        return edge

    def bind(self, join: Join[Builder, Value], edge: Edge[Value]) -> Bindings[Builder] | None:
        self._settle(edge)
        return super().bind(join, edge)

    def _settle(self, edge: Edge[Value]) -> None:
        """Patterns would do this by themselves, and take the result for another tuple."""
        edge.values = {name: self.refined(each, settled) for name, each in edge.values.items()}

    def require_on(self, edge: Edge[Value], condition: Scalar) -> None:
        with self.b.resuming_from(self._resumes[edge]):
            self.b.exit_unless(condition)

    def jump(self, target: Target, value: Value = None) -> NoReturn:
        self.leave_for(target, self._brought(target, value))

    def _brought(self, target: Target, value: Value) -> dict[str, Value]:
        values = {
            "outer " * depth + name: self.variable(frame, name)
            for depth, (frame, _, names) in enumerate(target.frames)
            for name in names
        }
        values = {
            name: self.refined(each, wide.ready_to_join) for name, each in (values | {RESULT: value}).items()
        }
        for name, each in values.items():
            self.tuples.before_jump(each, name)
        return values

    def _target(self, changed: frozenset[str], live: Iterable[str]) -> Target:
        frames = [Carried(self.frame, changed, sorted(changed.intersection(live)))]
        while YIELDS in frames[-1].changed and (loop := frames[-1].frame.consumer) is not None:
            frames.append(Carried(loop.frame, loop.changed, sorted(loop.changed & loop.live)))
        return Target(next(self.b.labels), frames)

    def note_change(self, timestamp: int, on_loss: Callable[[], None]) -> None:
        """The object with this timestamp now holds values made here. `on_loss` runs if it outlives them."""
        self.b.spoil(timestamp)
        self._changes.append((timestamp, self.b.facts.tick(), on_loss))

    def _lose_changes(self, since: int) -> None:
        while self._changes and self._changes[-1][1] >= since:
            timestamp, _, on_loss = self._changes.pop()
            if timestamp < since:
                on_loss()

    def _merge(self, edges: list[Edge[Value]], since: int) -> Join[Builder, Value]:
        stored = {f"stored {n}": Stored(each) for n, each in enumerate(self.tuples.stored_since(since))}
        for edge in edges:
            self._settle(edge)
            edge.values |= stored
        join = joining.merge(self, edges, self._generaliser(since, loop=False))
        self._lose_changes(since)
        return join

    def scope(
        self, body: Callable[[Target], Value], changed: Iterable[str] = (), live: Iterable[str] = ()
    ) -> Value:
        """Build `body`, which may jump to its own end. It may assign the `changed` variables."""
        target = self._target(frozenset(changed), live)
        before = [dict(each.frame.variables) for each in target.frames]
        outer_start, self.scope_start = self.scope_start, self.b.facts.now
        try:
            values, merged = self.join(target, lambda: self.jump(target, body(target)), self._merge)
        finally:
            self.scope_start = outer_start
        if merged:
            target.restore(before, values.values())
        return values[RESULT]

    def branch(self, condition: Scalar, path: Callable[[], object]) -> None:
        frames = [self.frame]
        while frames[-1].consumer is not None:
            frames.append(frames[-1].consumer.frame)
        before = [dict(each.variables) for each in frames]
        super().branch(condition, path)
        for frame, variables in zip(frames, before):
            frame.variables = variables

    def decide(self, condition: Scalar) -> bool | None:
        """The condition's value, if it is constant, or can be assumed, as the first two variants do."""
        if (known := constant_of(condition)) is not None:
            return bool(known)
        self.decisions += not self.frame.is_prelude
        may_assume = self.b.facts.misses < 2 and not self.widens  # types then come from both branches
        if may_assume and (hint := self.b.hint(condition)) is not None:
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
        trends: Mapping[str, int] = {},
    ) -> None:
        """`body` takes the counter, and the target of the next trip. `trends` is as `trends_in` gives it."""
        self.settle_selections()
        target = self._target(changed, live)
        start = self.edge(target, self._brought(target, None))
        before = [dict(each.frame.variables) for each in target.frames]

        def trip(counter: Poly, values: Sequence[Value]) -> None:
            for (name, first), value in zip(start.values.items(), values):
                if name in trends:
                    self._note_bound(value, first, trends[name])
            target.restore(before, values)
            self.jump(target, body(counter, target))

        guesses = functools.partial(self._generaliser, self.b.facts.now, loop=True)
        loop = joining.GeneralisingLoop(self, start, trips, trip, guesses)
        target.restore(before, self.repeat(target, trips, loop))

    def _note_bound(self, carried: Value, first: Value, trend: int) -> None:
        """Bound a counter that only rises or only falls by its first value. Python's ints do not wrap."""
        if all(is_number(each) and is_python(each) and dtype_of(each) == INT64 for each in (carried, first)):
            atom, bound = as_index(self.b, carried).atom, [as_index(self.b, first)]
            if atom is not None and (known := self.b.facts.bounds.get(atom)) is not None:
                self.b.facts.bounds[atom] = (
                    replace(known, lower=bound) if trend > 0 else replace(known, upper=bound)
                )

    def settle_selections(self) -> None:
        """Build every lazy selection before a loop, which might write to one after reading its lazy form."""
        pending, seen = [self.frame, *([] if self.frame.is_prelude else self.callers)], set[Frame]()
        while pending:
            if (frame := pending.pop()) not in seen:
                seen.add(frame)
                frame.variables.update(
                    {name: self.refined(value, settled) for name, value in frame.variables.items()}
                )
                pending += [*frame.with_parents(), *frames_in(tuple(frame.variables.values()))]
