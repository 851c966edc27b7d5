"""`for` and `while`."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import UnitAttr

from fusile.dialects.array import QUIET, UNREACHABLE, Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import callouts, exits, generators, independent, iteration
from fusile.frontends.python.expressions import evaluate
from fusile.frontends.python.flow import Target
from fusile.frontends.python.liveness import assigned, changes
from fusile.frontends.python.objects import Consumer, Generator, IndependentRange, Iteration
from fusile.frontends.python.outline import Loop, jumps_out, own_nodes
from fusile.frontends.python.periods import Period, period_of
from fusile.frontends.python.planning import Header
from fusile.frontends.python.plans import Retrace
from fusile.frontends.python.sites import EXHAUSTED, RECIPE, START
from fusile.frontends.python.trends import trends_in
from fusile.frontends.shared import integers, views
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Unsupported, Value, python_int
from fusile.operations import INT64
from fusile.runtime import signature as sig
from fusile.runtime.suspension import RUNNING, TRIPS

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


def run(t: Tracer, node: Loop) -> None:
    liveness, flags = t.frame.source.liveness, len(t.inputs.flags)

    def body(done: Target) -> None:
        _Loop(t, node, done).trips()
        if t.is_root_loop(node):
            exits.leave_site(t, EXHAUSTED, liveness.at_head[node])
        t.run(node.orelse)

    try:
        t.scope(body, changes(node), liveness.after[node])
    finally:
        if t.request.native and not t.frame.is_prelude and _may_wait(node, t.inputs.flags[flags:]):
            t.findings.waiting.add(node)
    t.checkpoint_after(node)  # or else an exit would have Python make all the trips again


def _may_wait(node: Loop, flags: list[type]) -> bool:
    """Whether a signal handler or another thread could end the loop, by changing one of these inputs."""
    if not flags or isinstance(node, ast.While):
        return bool(flags)
    if any(isinstance(each, ast.Break) for each in jumps_out(node.body)):
        return set(flags) != {float}
    return bool in flags and any(isinstance(each, ast.Return | ast.Raise) for each in own_nodes(node.body))


class _Loop:
    def __init__(self, t: Tracer, node: Loop, done: Target) -> None:
        self.t, self.node, self.done, self.frame = t, node, done, t.frame
        self.changed, self.live = changes(node), t.frame.source.liveness.at_head[node]
        self._is_unrolled = False  # its trips then lie in the body of another loop, and are not its head
        self._trips_name = "" if t.frame.is_prelude else f"{TRIPS}{t.frame.source.outline.numbers[node]}"

    def trips(self) -> None:
        t, node = self.t, self.node
        if isinstance(node, ast.While):
            self._until(lambda ended: self._go_on_if(t.test(node), ended))
        elif t.is_root_loop(node) and t.inputs.peek(sig.Argument(RECIPE)) is not None:
            items = iteration.from_recipe(t, sig.Argument(RECIPE))
            self._counted(node, items, views.as_index(t.b, t.inputs.read(sig.Argument(START), "start")))
        elif t.is_root_loop(node) or node in t.plan.headers:
            self._by_callouts(node)
        else:
            with t.in_header(node):
                source = iteration.source_of_items(t, given := evaluate(t, node.iter))
            if isinstance(source, Generator):
                self._generated(node, source)
            elif isinstance(given, IndependentRange) and t.request.native:
                independent.run(
                    t, node, source.length, given.reductions, functools.partial(self._some, node, source)
                )
            else:
                self._counted(node, source, ZERO)

    def _trends(self) -> dict[str, int]:
        """The loop's monotonic counters. There are none if Python or another frame might assign them."""
        frame = self.frame
        is_alone = not (
            frame.is_prelude or self.t.may_call_out or frame.consumer or frame.source.rebound_elsewhere
        )
        return trends_in(self.node) if is_alone else {}

    def _go_on_if(self, condition: Scalar, ended: Target) -> None:
        """End the loop unless the condition holds. What it implies is known in the rest of the trip."""
        t = self.t
        if (known := t.decide(condition)) is None:
            t.branch(t.b.negation(condition), lambda: t.jump(ended))
        elif not known:
            t.jump(ended)

    def _begin_trip(self) -> None:
        self.t.arrive_at(self.node, head=not self._is_unrolled, checkpoints=False)

    def _body(self, next_trip: Target) -> None:
        t, frame, node = self.t, self.frame, self.node
        if not frame.is_prelude:
            if isinstance(node, ast.For):
                t.arrive_at(node.body[0], checkpoints=False)
                exits.checkpoint(t)
            if node in t.plan.waiting:
                t.b.insist(t.unchanged())
        frame.loops.append((self.done, next_trip))
        try:
            t.run(node.body)
        finally:
            frame.loops.pop()

    def _until(self, test: Callable[[Target], object]) -> None:
        t = self.t

        def repeat(ended: Target) -> None:
            def trip(_: Poly, next_trip: Target) -> None:
                self._begin_trip()
                if isinstance(self.node, ast.While) and not self.frame.is_prelude:
                    exits.checkpoint(t)
                test(ended)
                self._body(next_trip)

            t.loop(None, trip, self.changed, self.live, self._trends())
            t.b.leave(UNREACHABLE)

        t.scope(repeat, self.changed, self.live)

    def _trip(self, node: ast.For, items: Iteration, start: Poly, counter: Poly, next_trip: Target) -> None:
        self._begin_trip()
        self._take(node, items, start + counter)
        self._body(next_trip)

    def _some(self, node: ast.For, items: Iteration, start: Poly, count: Poly) -> None:
        self.t.loop(
            count, functools.partial(self._trip, node, items, start), self.changed, self.live, self._trends()
        )

    def _counted(self, node: ast.For, items: Iteration, start: Poly) -> None:
        t, trip = self.t, functools.partial(self._trip, node, items, start)
        self._is_unrolled = items.unrolled if items.more is None else items.most is not None
        if items.more is not None:
            t.scope(
                lambda ended: self._while_there_are_items(node, items, start, ended), self.changed, self.live
            )
            return
        if not items.unrolled:
            if node not in t.plan.aperiodic and (period := period_of(t, node)) is not None:
                self._in_periods(node, items, start, period)
            else:
                self._some(node, items, start, items.length - start)
            return
        if (count := t.b.facts.specialise(items.length)) is None:
            with t.in_header(node):
                raise Unsupported("a tuple is zipped with something whose length depends on the data")
        for position in range(count):
            t.scope(lambda next_trip: trip(Poly.of(position), next_trip), self.changed, self.live)  # noqa: B023

    def _in_periods(self, node: ast.For, items: Iteration, start: Poly, period: Period) -> None:
        """Repeat: one trip with the periodic test, then an inner loop over those whose outcome is known."""
        t, b, name = self.t, self.t.b, f"{self._trips_name} next"
        self.frame.variables[name], since = python_int(start), b.facts.now

        def one_period(ended: Target) -> None:
            self._begin_trip()
            following = views.as_index(b, self.frame.variables[name])
            t.choose(b.at_least(following, items.length), lambda: t.jump(ended), lambda: None)
            within = Bounds(0, b.facts.magnitude(items.length), upper=[items.length - 1])
            first = integers.bounded(b, b.apply("positive", [following], INT64), within)
            self._take(node, items, first)
            if (count := period.trips_to_next(t, first, items.length - first - 1, since)) is None:
                t.plan.aperiodic.add(node)
                raise Retrace
            t.scope(self._body, self.changed, self.live)
            self._quiet_trips(node, items, first + 1, count, period)
            self.frame.variables[name] = python_int(first + 1 + count)

        def repeat(ended: Target) -> None:
            t.loop(None, lambda *_: one_period(ended), self.changed | {name}, self.live | {name})
            b.leave(UNREACHABLE)

        t.scope(repeat, self.changed, self.live)

    def _quiet_trips(self, node: ast.For, items: Iteration, first: Poly, count: Poly, period: Period) -> None:
        t = self.t

        def trip(counter: Poly, next_trip: Target) -> None:
            loop = t.b.block.parent_op()
            assert loop is not None
            loop.attributes[QUIET] = UnitAttr()
            self._trip(node, items, first, counter, next_trip)

        t.settled_tests[period.test] = period.usual
        try:
            t.loop(count, trip, self.changed, self.live)
        finally:
            del t.settled_tests[period.test]

    def _while_there_are_items(self, node: ast.For, items: Iteration, start: Poly, ended: Target) -> None:
        t = self.t

        def trip(counter: Poly, next_trip: Target) -> None:
            self._begin_trip()
            self._note_position(node, items, start + counter)
            t.choose(iteration.has_item(t, items, start + counter), lambda: None, lambda: t.jump(ended))
            self._take(node, items, start + counter)
            self._body(next_trip)

        for position in range(items.most or 0):
            t.scope(functools.partial(trip, Poly.of(position)), self.changed, self.live)
        if items.most is None:
            t.loop(None, trip, self.changed, self.live)
            t.b.leave(UNREACHABLE)

    def _note_position(self, node: ast.For, items: Iteration, position: Poly) -> None:
        """Until the item is assigned, Python would go on from the end of the trip before."""
        self.frame.variables[self._trips_name] = items.recipe, python_int(position)
        self.t.checkpoint_after(node.body[-1])

    def _take(self, node: ast.For, items: Iteration, position: Poly) -> None:
        if items.more is None:
            self._note_position(node, items, position)
        self._assign(node, lambda: items.item(position))
        self.frame.variables[self._trips_name] = items.recipe, python_int(position + 1)

    def _assign(self, node: ast.For, item: Callable[[], Value]) -> None:
        self.frame.is_resumable = False
        try:
            with self.t.in_header(node):
                self.t.assign(node.target, item())
        finally:
            self.frame.is_resumable = True

    def _generated(self, node: ast.For, generator: Generator) -> None:
        t, frame = self.t, self.frame

        def take(item: Value, state: Value) -> None:
            def trip(next_trip: Target) -> None:
                self._assign(node, lambda: item)
                frame.variables[self._trips_name] = state
                self._body(next_trip)

            t.scope(trip, self.changed, self.live)
            frame.variables[self._trips_name] = RUNNING

        frame.variables[self._trips_name] = RUNNING
        try:
            generators.drive(t, generator, Consumer(frame, node, self.changed, self.live, take))
        except Unsupported as refusal:
            if not any(each.statement in frame.source.outline.numbers for each in refusal.trail):
                refusal.trail += (Header(node),)
            raise

    def _by_callouts(self, node: ast.For) -> None:
        """A loop whose iterator stays in Python, with a callout for each item."""
        t, liveness = self.t, self.frame.source.liveness
        if t.is_root_loop(node):
            t.inputs.read(sig.Argument(RECIPE))
        else:
            # The first `next` checks what this has changed.
            callouts.call_out(t, "iterate", node, [node.iter])

        def take_next(ended: Target) -> None:
            kept = [node.target] if assigned(node.target) & self.live else []
            found, stored = callouts.call_out(t, "next", node, kept or _read_by(node.target))
            t.branch(t.b.negation(found), lambda: self._ran_out(node, ended, stored))
            t.arrive_at(node.body[0], checkpoints=False)
            callouts.carry_on(t, "at", stored, [(node, node.target)], liveness.before[node.body[0]])

        self._until(take_next)

    def _ran_out(self, node: ast.For, ended: Target, stored: list[str]) -> None:
        """End the loop. If Python resumes here, it sees an empty iterable and goes on to the `else`."""
        t = self.t
        if not t.is_root_loop(node):
            callouts.call_out(t, "drop", node, [])
            exits.note_done(t, node.iter, ())
            callouts.carry_on(t, "at", stored, [], frozenset())
        t.jump(ended)


def _read_by(target: ast.expr) -> list[ast.AST]:
    return [
        each for each in ast.walk(target) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
    ]
