"""A kind of value that no front end knows passes through branches and loops by its own methods."""

import functools
from dataclasses import dataclass

import pytest

from fusile.dialects import array
from fusile.frontends.shared import joining
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.flow import ControlFlow, Edge, Target
from fusile.frontends.shared.patterns import Pattern
from fusile.frontends.shared.values import Number, Symbolic, Union, Unsupported
from fusile.operations import BOOL, FLOAT64


@dataclass(eq=False)
class Sealed(Symbolic):
    content: object

    def is_in_sight(self, join):
        return join.sees(self.content)


class Box(Sealed):
    def kind(self, b):
        return Box

    def cover(self, join, samples):
        return BoxPattern(join.pattern([sample.content for sample in samples]))


@dataclass
class BoxPattern(Pattern):
    content: Pattern

    def bind(self, value, bindings):
        return self.content.bind(value.content, bindings)

    def instantiate(self, arrival):
        return Box(self.content.instantiate(arrival))


def unknown(b, dtype):
    return b.add(array.ApplyOp.of("convert", (), results=[array.ScalarType.of(dtype)])).results[0]


def merge(flow, edges, since):
    return joining.merge(flow, edges, joining.Generaliser(flow.b, since, loop=False))


def either(first, second):
    flow, end = ControlFlow(Builder()), Target(0)

    def body():
        flow.branch(unknown(flow.b, BOOL), lambda: flow.leave_for(end, {"x": first}))
        flow.leave_for(end, {"x": second})

    values, _ = flow.join(end, body, lambda edges, since: merge(flow, edges, since))
    return values["x"], flow.b.block.last_op


def test_a_branch_passes_only_the_parts_that_differ():
    box, scope = either(Box((1.5, "same")), Box((2.5, "same")))
    assert [number.scalar for number in box.content[:1]] == list(scope.results)
    assert box.content[1] == "same"
    passed = [op.form.values[0].value for op in scope.walk() if isinstance(op, array.JumpOp)]
    assert passed == [1.5, 2.5]


def test_it_can_be_one_alternative_of_a_union():
    union, _ = either(None, Box(1.5))
    assert isinstance(union, Union)
    assert union.alternatives[0] is None
    assert union.alternatives[1].content == 1.5


def test_a_loop_is_built_again_until_its_parts_fit():
    flow, head, seen = ControlFlow(Builder()), Target(0), []

    def trip(counter, values):
        seen.append(values[0].content)
        flow.leave_for(head, {"x": Box(Number(unknown(flow.b, FLOAT64)))})

    start = Edge(head, flow.b.block, {"x": Box(None)})
    guesses = functools.partial(joining.Generaliser, flow.b, flow.b.facts.now, loop=True)
    (last,) = flow.repeat(head, None, joining.GeneralisingLoop(flow, start, None, trip, guesses))
    assert [type(each) for each in seen] == [type(None), Union]
    (loop,) = (op for op in flow.b.block.ops if isinstance(op, array.LoopOp))
    assert last.content.alternatives[1].scalar is loop.results[1]


def test_a_kind_with_no_pattern_must_be_older_than_the_branch():
    flow, end = ControlFlow(Builder()), Target(0)

    def body():
        made = Sealed(Number(unknown(flow.b, FLOAT64)))
        flow.branch(unknown(flow.b, BOOL), lambda: flow.leave_for(end, {"x": made}))
        flow.leave_for(end, {"x": made})

    with pytest.raises(Unsupported, match="made in a branch"):
        flow.join(end, body, lambda edges, since: merge(flow, edges, since))
