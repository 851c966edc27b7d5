"""Finds the test by which a loop calls Python only every so many trips, such as `i % 1000 == 0`.

The trips in between become an inner loop without it, which is as fast as if the program had no such test.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import SSAValue

from fusile.dialects.poly import Poly
from fusile.frontends.python.expressions import evaluate
from fusile.frontends.python.liveness import assigned, used
from fusile.frontends.python.outline import own_nodes
from fusile.frontends.shared import integers, views
from fusile.frontends.shared.facts import Bounds
from fusile.frontends.shared.values import Number, Raises, Unsupported, Value
from fusile.operations import INT64

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_SHORTEST = 16  # trips


class Period(NamedTuple):
    """`position % length == phase`, or its opposite."""

    test: ast.Compare
    position: ast.expr
    length: ast.expr
    phase: ast.expr

    @property
    def usual(self) -> bool:
        return isinstance(self.test.ops[0], ast.NotEq)

    def trips_to_next(self, t: Tracer, counter: Poly, left: Poly, since: int) -> Poly | None:
        """How many trips after this one give the test its usual outcome, or None if that is unclear.

        This trip's item has just been assigned. `left` trips remain, and the loop began at timestamp `since`.
        """
        b, variables = t.b, dict(t.frame.variables)
        try:
            with b.resuming_from([]):
                position, length, phase = (_integer(t, evaluate(t, each)) for each in self[1:])
        except (Unsupported, Raises):
            return None
        finally:
            t.frame.variables = variables
        is_counter = all(
            atom in b.facts.hints or b.facts.timestamps[atom] < since for atom in (position - counter).atoms()
        )
        if not (is_counter and b.estimate(length) >= _SHORTEST and b.facts.nonnegative(length - 1)):
            return None
        gap = integers.remainder(b, phase - position - 1, length)
        count = b.apply("minimum", [gap, left], INT64)
        if isinstance(count, SSAValue):
            b.note_estimate(count, min(b.estimate(length), b.estimate(left + counter)))
        return integers.bounded(b, count, Bounds(0, b.facts.magnitude(length), upper=[left]))


def _integer(t: Tracer, value: Value) -> Poly:
    if type(value) is int or (isinstance(value, Number) and value.python and value.dtype == INT64):
        return views.as_index(t.b, value)
    raise Unsupported("it is no Python int")


def period_of(t: Tracer, loop: ast.For) -> Period | None:
    own, changed = assigned(loop.target), frozenset[str]().union(*map(assigned, loop.body))
    by_python = t.plan.callouts.keys() | t.plan.headers.keys()
    for node in loop.body if t.may_call_out else ():
        if isinstance(node, ast.If) and node not in by_python and not by_python.isdisjoint(own_nodes([node])):
            for period in _periods_in(node.test):
                is_plain = all(isinstance(each, _PLAIN) for each in ast.walk(period.test))
                if (
                    is_plain
                    and not used(period.test) & changed
                    and not own & (used(period.length) | used(period.phase))
                ):
                    return period
    return None


_PLAIN = (
    *(ast.Compare, ast.BinOp, ast.Name, ast.Attribute, ast.Constant, ast.Load),
    *(ast.Eq, ast.NotEq, ast.Mod, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv),
)


def _periods_in(test: ast.expr) -> Iterator[Period]:
    match test:
        case ast.Compare(ast.BinOp(position, ast.Mod(), length), [ast.Eq() | ast.NotEq()], [phase]):
            yield Period(test, position, length, phase)
        case ast.BoolOp(_, values):
            for value in values:
                yield from _periods_in(value)
