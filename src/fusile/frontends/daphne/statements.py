"""Builds a function's statements, or the script's own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fusile.dialects import array
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.frontends.daphne import (
    casts,
    cells,
    definitions,
    expressions,
    functions,
    indexing,
    liveness,
    loops,
    syntax,
    words,
)
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.flow import Flow, Target
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.functions import Program
from fusile.frontends.daphne.parameters import as_integer
from fusile.frontends.daphne.syntax import Names, Node
from fusile.frontends.daphne.values import Matrix, Scalar, Value
from fusile.frontends.shared import elementwise, integers
from fusile.frontends.shared.builder import FALSE, TRUE
from fusile.frontends.shared.facts import CARRIED, CHECKED, Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import SI64, UI64

_LARGEST_DOUBLED = 300  # nodes


@dataclass
class Tracer:
    """Runs statements on values that stand for run-time data. An inlined call gets a tracer of its own."""

    b: ScriptBuilder
    flow: Flow
    program: Program
    calls: tuple[tuple[Node, syntax.Function], ...] = ()  # that lead here, outermost first
    end: Target | None = None  # of `return`
    is_rare: bool = False  # this is the version of a loop that is not expected to run
    _loops: list[dict[str, Target]] = field(default_factory=list)

    def run(self, statement: syntax.Statement | None) -> None:
        match statement:
            case syntax.Block():
                for each in statement.statements:
                    self.run(each)
            case syntax.Evaluate():
                expressions.results(self, statement.value, None, statement.live)
            case syntax.Assign():
                self._assign(statement)
            case syntax.If():
                self.b.position = statement.at
                self.flow.scope(statement.live, lambda end: self._if(statement, end))
            case syntax.While():
                self._while(statement)
            case syntax.For():
                self._for(statement)
            case syntax.Jump():
                self.flow.jump(self._loops[-1][statement.keyword])
            case syntax.Return():
                functions.leave(self, statement)

    def evaluate(self, node: Node) -> Value:
        return expressions.evaluate(self, node)

    def _condition(self, node: Node) -> array.Scalar:
        value, self.b.position = self.evaluate(node), node.at
        self.b.open_arguments.test(truth := casts.truth(self.b, value, "a condition"))
        return truth

    def _assign(self, statement: syntax.Assign) -> None:
        live = liveness.before_targets(statement, statement.live)
        values = expressions.results(self, statement.value, len(statement.targets), live)
        for place, (target, value) in enumerate(zip(statement.targets, values), 1):
            if isinstance(target, syntax.Name):
                self.flow.variables[target.variable] = value
            else:
                with self.flow.holding(values[place:]):
                    self._update(target, value, liveness.before_targets(statement, statement.live, place))

    def _update(self, target: syntax.Index, value: Value, live: Names) -> None:
        """`A[rows, columns] = value`"""
        assert isinstance(target.source, syntax.Name)
        b, name = self.b, target.source.variable
        with self.flow.holding([value]):
            selectors = [expressions.selector(self, each) for each in (target.rows, target.columns)]
        b.position, old = target.at, self.flow.variables[name]
        if target.rows is None and target.columns is None:
            self.flow.variables[name] = value
            return
        if not isinstance(old, Matrix):
            actual = f"`{target.source.text}` is {old.describe()}"
            raise b.error(f"only a matrix can be assigned in part, but {actual}")
        if not isinstance(value, Matrix) or value.type.printed != old.type.printed:
            advice = "" if isinstance(value, Matrix) else "; put a scalar in brackets"
            raise b.error(f"cannot put {value.describe()} into {old.describe()}{advice}")
        spans = indexing.spans(b, old, selectors, assigning=True)
        shape, message = tuple(length for _, length in spans), "cannot put a {}x{} matrix in a {}x{} place"
        source = cells.term(b, cells.same_shape(b, value, shape, message))
        place = indexing.part(self.flow.claim(name, live), *spans)
        if isinstance(source.value, Array) and b.ownership.share(place.array, source.value):
            source = Term(b, elementwise.copy(b, source.value))
        b.version += 1
        b.settle()
        cells.write(place, source)

    def _if(self, statement: syntax.If, end: Target) -> None:
        def taken(arm: syntax.Arm) -> None:
            self.run(arm.body)
            self.flow.jump(end)

        for arm in statement.arms:
            condition = self._condition(arm.condition)
            if condition == TRUE:
                taken(arm)
            if condition != FALSE:
                self.flow.branch(condition, lambda: taken(arm))  # noqa: B023
        self.run(statement.otherwise)

    # Loops

    def _loop(self, loop: syntax.Loop, trips: Poly | None, body: loops.Body) -> None:
        fresh = loops.Findings(self.program.infers_properties)
        findings = self.program.loops.setdefault((self.calls, loop, self.is_rare), fresh)
        loops.build(self.flow, loop, trips, findings, body)

    def _trip(self, loop: syntax.Loop, next_trip: Target, end: Target) -> None:
        self._loops.append({"continue": next_trip, "break": end})
        try:
            self.run(loop.body)
        finally:
            self._loops.pop()

    def _while(self, loop: syntax.While) -> None:
        def body(_: Poly, next_trip: Target, end: Target) -> None:
            if not loop.tests_first:
                self.flow.scope(loop.tested, lambda test: self._trip(loop, test, end), loops.IN_A_LOOP)
            fails = self.b.negation(self._condition(loop.condition))
            if fails == TRUE:
                self.flow.jump(end)
            if fails != FALSE:
                self.flow.branch(fails, lambda: self.flow.jump(end))
            if loop.tests_first:
                self._trip(loop, next_trip, end)

        self.b.position = loop.at
        self._loop(loop, None, body)

    def _for(self, loop: syntax.For) -> None:
        b, flow = self.b, self.flow

        def integer(node: Node) -> Poly:
            value, b.position = self.evaluate(node), node.at
            return as_integer(b, value, "a bound or step of `for`")

        first, last = integer(loop.first), integer(loop.last)
        if loop.step is not None:
            step = integer(loop.step)
            b.check(b.negation(b.equal(step, 0)), "the step of `for` is 0")
            return self._count(loop, first, last, step)
        rises = b.at_least(last, first)
        if (rises, True) not in b.implied or self.is_rare or not _is_worth_two_versions(loop):
            step = b.poly(words.selected(b, rises, Scalar(ONE, SI64), Scalar(-ONE, SI64)).value)
            return self._count(loop, first, last, step)

        def downward(end: Target) -> None:
            replace(self, is_rare=True)._count(loop, first, last, -ONE)
            flow.jump(end)

        def either_way(end: Target) -> None:
            flow.branch(b.negation(rises), lambda: downward(end))
            self._count(loop, first, last, ONE)

        loops.claim_updated(flow, loop)
        flow.scope(loop.live, either_way, loops.IN_A_LOOP)

    def _count(self, loop: syntax.For, first: Poly, last: Poly, step: Poly) -> None:
        b = self.b

        def body(counter: Poly, next_trip: Target, end: Target) -> None:
            position = words.combined(b, "+", first, words.combined(b, "*", counter, step))
            self.flow.variables[loop.counter.variable] = Scalar(position, SI64)
            self._trip(loop, next_trip, end)

        b.position = loop.at
        self._loop(loop, _trips(b, first, last, step), body)


def _is_worth_two_versions(loop: syntax.For) -> bool:
    """Whether to build a loop twice, once for each direction.

    `0:n - 1` counts down if n is 0. Its positions are provably in bounds only where it counts up.
    """
    nodes = list(loop.body.walk())
    selectors = (
        each for node in nodes if isinstance(node, syntax.Index) for each in (node.rows, node.columns)
    )
    return definitions.size_of(nodes) <= _LARGEST_DOUBLED and loop.counter.variable in liveness.reads(
        *selectors
    )


def _trips(b: ScriptBuilder, first: Poly, last: Poly, step: Poly) -> Poly:
    """The number of trips from `first` to `last` inclusive. It may be negative for none."""
    upward = b.at_least(step, 0)
    if upward in (TRUE, FALSE) and all(b.is_within(each, CHECKED) for each in (first, last, step)):
        return integers.range_length(b, first, last + (1 if upward == TRUE else -1), step, clamped=False)
    rising = cells.scalar_term(b, upward)
    low, high = rising.choose(first, last), rising.choose(last, first)
    stride = rising.choose(step, words.combined(b, "-", ZERO, step))  # which wraps for the least step
    steps = (high - low).astype(UI64.dtype).apply("floor_divide", stride.astype(UI64.dtype))
    count = (high >= low).choose(steps.apply("minimum", CARRIED - 1).astype(SI64.dtype) + 1, ZERO)
    return integers.bounded(b, count.scalar, Bounds(0, CARRIED))
