"""Cuts a block into runs of operations that could each be one part.

A loop is never in a run: it is a part by itself, which can be entered at any trip.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from fusile.analysis.liveness import Liveness, defined_in
from fusile.analysis.saving import STATEMENTS
from fusile.analysis.sizes import estimate
from fusile.dialects import array, host
from fusile.dialects.poly import ONE, Poly, product
from fusile.dialects.walking import walk
from fusile.passes.split.estimates import python_time

_MOST_STATEMENTS = 64  # so that one heavy statement never has a whole script compiled


class Forecast(NamedTuple):
    """The time that Python would take, as far as it can be told before the code starts."""

    time: Poly
    setup: list[Operation]  # the code's pure operations that compute the values which `time` uses


def can_join_run(op: Operation) -> bool:
    return not op.has_trait(IsTerminator) and not any(
        isinstance(each, array.LoopOp) or host.needs_python(each) for each in walk(op)
    )


def runs_of(block: Block, liveness: Liveness) -> Iterator[Sequence[Operation]]:
    """All the block's operations, in runs. One that cannot join a run comes by itself."""
    stretch: list[Operation] = []
    for op in block.ops:
        if can_join_run(op):
            stretch.append(op)
        else:
            yield from _cut(stretch, liveness.last_users(block))
            yield [op]
            stretch = []
    yield from _cut(stretch, liveness.last_users(block))


def _cut(ops: list[Operation], last_users: dict[SSAValue, Operation]) -> Iterator[Sequence[Operation]]:
    while ops:
        length = _first_length(ops, last_users)
        yield ops[:length]
        ops = ops[length:]


def _first_length(ops: list[Operation], last_users: dict[SSAValue, Operation]) -> int:
    """The run ends where a size depends on its data or else, if it is long, where least memory is live."""
    late: set[SSAValue] = set()
    live: dict[Operation | None, int] = {}  # elements, by their last user
    statements, best = 0, (float("inf"), 0)
    for place, op in enumerate(ops):
        if isinstance(op, array.AllocOp):
            if not late.isdisjoint(op.operands):
                return place
            if statements >= _MOST_STATEMENTS // 2:
                best = min(best, (sum(live.values()), -place))
            if statements >= _MOST_STATEMENTS:
                return -best[1]
            user = last_users.get(op.results[0])
            live[user] = live.get(user, 0) + estimate(product(op.form.shape))
        elif isinstance(op, STATEMENTS) and not late.isdisjoint(python_time([op]).atoms()):
            return place - isinstance(op.prev_op, array.AllocOp) or place
        elif not isinstance(op, array.ApplyOp) or not late.isdisjoint(op.operands):
            late.update(op.results)
        live.pop(op, None)
        statements += sum(isinstance(each, STATEMENTS) for each in walk(op))
    return len(ops)


def forecast(ops: Sequence[Operation]) -> Forecast:
    """A size that is not known beforehand counts as one. The parts inside this code will see its value."""
    unknown, early = defined_in(ops), list[Operation]()
    for op in ops:
        if isinstance(op, array.ApplyOp) and unknown.isdisjoint(op.operands):
            unknown.remove(op.results[0])
            early.append(op)
    time = python_time(ops)
    time = time.substitute({atom: ONE for atom in time.atoms() if atom in unknown})
    needed = set(time.atoms())
    for op in reversed(early):
        if op.results[0] in needed:
            needed.update(op.operands)
    return Forecast(time, [op for op in early if op.results[0] in needed])
