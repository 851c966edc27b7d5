"""Decides what becomes of a statement that does not compile, inside a loop that does.

It is a callout, or its header is. Inside a helper Python has no frame to run it in. There a statement that a
condition guards is a *trap*, which exits; otherwise the whole call of the helper is a callout.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block

from fusile.dialects import array
from fusile.frontends.python import limits
from fusile.frontends.python.callouts import BetterInRegions
from fusile.frontends.python.checkpoints import Unboxable
from fusile.frontends.python.liveness import TEMPORARY, assigned, inner_blocks
from fusile.frontends.python.outline import jumps_out, own_nodes
from fusile.frontends.python.plans import Plan
from fusile.frontends.shared.values import Unsupported, Value

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


class Start(NamedTuple):
    """How things stood before a statement."""

    block: Block
    timestamp: int
    work: tuple[int, int]  # counters that change with each array statement, loop or call
    variables: dict[str, Value]

    @classmethod
    def of(cls, t: Tracer) -> Start:
        variables = dict(t.frame.variables) if t.may_call_out else {}
        return cls(t.b.block, t.b.facts.now, (t.b.array_statements, t.b.version), variables)


class Header(NamedTuple):
    """In the trail of a refusal: it comes from this statement's header."""

    statement: ast.stmt


class Passed(NamedTuple):
    """In the trail of a refusal: it comes from somewhere in this statement."""

    statement: ast.stmt
    block: Block
    last_branch: int  # the timestamp of the latest path that had split off, and had yet to join


@dataclass
class Findings:
    """What one attempt at tracing has found out."""

    is_spoiled: bool = False  # the plan changed meanwhile
    has_unwatched: bool = False  # Python has yet to run a callout whose result is needed
    releases: ast.stmt | None = None  # the first statement of a region that lets go of an object
    waiting: set[ast.stmt] = field(default_factory=set)
    # Statements that only give a temporary a number or an object.
    light: set[ast.stmt] = field(default_factory=set)
    traps: set[tuple[str, ast.stmt]] = field(default_factory=set)  # each with its file

    def note_weight(self, t: Tracer, node: ast.stmt, start: Start) -> None:
        if t.may_call_out and start.work == Start.of(t).work and isinstance(node, ast.Assign):
            self.light |= {node} if all(name.startswith(TEMPORARY) for name in assigned(node)) else set()


def parts_of(block: Sequence[ast.stmt], plan: Plan) -> Iterator[list[ast.stmt]]:
    """Each statement by itself, except that neighbouring callouts go together."""
    for is_callout, run in itertools.groupby(block, plan.callouts.__contains__):
        nodes = list(run)
        yield from [nodes] if is_callout else ([each] for each in nodes)


def revise(t: Tracer, node: ast.stmt, refusal: Unsupported, start: Start) -> None:
    """Change the plan so that the statement can be built, or else pass the refusal on."""
    plan, reason = t.plan, str(refusal)
    is_final = isinstance(refusal, BetterInRegions) or reason in limits.WITHOUT_REGIONS
    if t.may_call_out and not is_final and not _is_in_handler(t, node):
        if isinstance(refusal, Unboxable) and (assigners := _assigners(t, refusal.variable)):
            plan.callouts |= dict.fromkeys(assigners, reason)
            return
        if (trap := _trap(t, refusal, start)) is not None:
            plan.traps[trap] = reason
            return
        if (remedies := _remedies(t, node, refusal)) is not None:
            remedies[node] = reason
            return
    refusal.trail += (Passed(node, t.b.block, t.last_branch()),)
    raise refusal


def _remedies(t: Tracer, node: ast.stmt, refusal: Unsupported) -> dict[ast.stmt, str] | None:
    plan, jumps = (
        t.plan,
        any(isinstance(each, ast.Return) for each in own_nodes([node])) or any(jumps_out([node])),
    )
    if Header(node) in refusal.trail and node not in plan.headers:
        return plan.headers
    if isinstance(node, ast.Return | ast.Raise):
        return None if node in plan.traps else plan.traps
    return None if jumps or t.is_root_loop(node) or node in plan.callouts else plan.callouts


def _is_in_handler(t: Tracer, node: ast.stmt) -> bool:
    """Whether it is in a compiled `except` block. A callout there would find no current exception."""
    around = t.frame.source.outline.around(node)
    handled = (
        each for each, block in around if any(block is part.body for part in getattr(each, "handlers", ()))
    )
    return any(each in t.frame.handlers for each in handled)


def _assigners(t: Tracer, name: str | None) -> list[ast.stmt]:
    """The simple statements of the loop that assign the variable, and that are not yet callouts."""
    assert t.root is not None
    nodes = (each for each in own_nodes([t.root.site.statement]) if isinstance(each, ast.stmt))
    return [
        each
        for each in nodes
        if name in assigned(each) and not inner_blocks(each) and each not in t.plan.callouts
    ]


def _trap(t: Tracer, refusal: Unsupported, start: Start) -> ast.stmt | None:
    assert t.root is not None
    own = t.root.site.source.outline.numbers
    for each in refusal.trail if t.plan.may_trap else ():
        if isinstance(each, Passed) and each.statement not in own and each.statement not in t.plan.traps:
            holder = None if each.block is start.block else each.block.parent_op()
            since = (
                t.b.facts.timestamps[each.block.args[0]]
                if isinstance(holder, array.LoopOp)
                else start.timestamp
            )
            return each.statement if isinstance(holder, array.IfOp) or each.last_branch > since else None
    return None


def join_callouts(t: Tracer) -> bool:
    """Whether two callouts had only light statements between them, which Python now runs too."""
    plan, light, count = t.plan, t.findings.light, len(t.plan.callouts)
    for node, reason in list(plan.callouts.items()):
        block, place, _ = t.frame.source.outline.positions[node]
        between = list(itertools.takewhile(light.__contains__, block[place + 1 :]))
        if any(each in plan.callouts for each in block[place + 1 + len(between) :][:1]):
            plan.callouts |= dict.fromkeys(between, reason)
    return len(plan.callouts) > count
