"""`try` and `with`.

An error that a check finds jumps straight to a handler that compiles. Any other reaches its handler in
Python, through an exit. What a `finally` or a `with` does on the ordinary ways out is built once for each
of them.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from fusile.dialects.array import Scalar
from fusile.frontends.python import callouts
from fusile.frontends.python.expressions import evaluate
from fusile.frontends.python.flow import Target
from fusile.frontends.python.liveness import assigned
from fusile.frontends.python.objects import Frame
from fusile.frontends.python.outline import own_nodes
from fusile.frontends.python.plans import Retrace
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.values import Raises, Unsupported, Value
from fusile.runtime.suspension import LEAVING

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer


def run_try(t: Tracer, node: ast.Try) -> None:
    if not t.request.native:
        raise Unsupported("`try` runs in Python")
    frame, changed, liveness = t.frame, assigned(node), t.frame.source.liveness
    targets: list[Target | None] = [None] * len(node.handlers)

    def attempt(after: Target, handler: int) -> None:
        """The handlers from this one on are built around the body, so that it can jump to them."""
        if handler == len(node.handlers):
            t.run(node.body)
            t.run(node.orelse)
            t.jump(after)
        if node in t.plan.python_handlers or not _needs_no_exception(node.handlers[handler]):
            attempt(after, handler + 1)
            return

        def guarded(target: Target) -> None:
            targets[handler] = target
            attempt(after, handler + 1)

        body = node.handlers[handler].body
        t.scope(guarded, changed, liveness.before[body[0]])
        t.run(body)
        t.jump(after)  # past the handlers before it, which are built further out

    frame.handlers[node] = targets
    frame.cleanups.append((node, len(frame.loops)))
    try:
        live = liveness.before[node.finalbody[0]] if node.finalbody else liveness.after[node]
        t.scope(lambda after: attempt(after, 0), changed, live)
    except Unsupported as refusal:
        within = [each.statement for each in refusal.trail]
        is_in_body = any(each in node.body + node.orelse for each in within)
        if not is_in_body and node not in t.plan.python_handlers and any(targets):
            t.plan.python_handlers.add(node)
            raise Retrace from None
        raise
    finally:
        frame.cleanups.pop()
    t.run(node.finalbody)


def _needs_no_exception(handler: ast.ExceptHandler) -> bool:
    return handler.name is None and not any(isinstance(each, ast.Raise) for each in own_nodes(handler.body))


def catch(t: Tracer, condition: Scalar, error: type[Exception]) -> bool:
    """Unless the condition holds, jump to the handler of this error. False if Python must find that."""
    if (target := _handler_of(t, error)) is None:
        return False
    if constant_of(condition) is not None:
        t.jump(target)
    t.branch(t.b.negation(condition), lambda: t.jump(target))
    return True


def _handler_of(t: Tracer, error: type[Exception]) -> Target | None:
    current = t.frame
    for frame in (each for each in [current, *t.callers[::-1]] if not each.is_prelude):
        for owner in (
            each for each in frame.with_parents()[: 1 + (frame.names is not None)] if each.statement
        ):
            assert owner.statement is not None
            for node, block in owner.source.outline.around(owner.statement):
                if isinstance(node, ast.With | ast.TryStar) or (
                    isinstance(node, ast.Try) and node not in owner.handlers
                ):
                    return None
                if not isinstance(node, ast.Try):
                    continue
                for handler, target in zip(node.handlers, owner.handlers[node]) if block is node.body else ():
                    if (kinds := _caught_by(t, owner, handler)) is None or issubclass(error, kinds):
                        return target if kinds else None
                if node.finalbody and block is not node.finalbody:
                    return None
    return None


def _caught_by(t: Tracer, frame: Frame, handler: ast.ExceptHandler) -> tuple[type, ...] | None:
    current, variables, t.frame = t.frame, dict(frame.variables), frame
    nodes = ast.walk(handler.type) if handler.type else ()
    try:
        if not all(isinstance(each, ast.Name | ast.Attribute | ast.Tuple | ast.Load) for each in nodes):
            return None
        with t.b.resuming_from([]):
            caught = evaluate(t, handler.type) if handler.type else BaseException
    except (Unsupported, Raises):
        return None
    finally:
        t.frame, frame.variables = current, variables
    kinds = caught if isinstance(caught, tuple) else (caught,)
    classes = tuple(each for each in kinds if isinstance(each, type))
    return classes if len(classes) == len(kinds) else None


def run_with(t: Tracer, node: ast.With) -> None:
    frame, liveness = t.frame, t.frame.source.liveness
    if node not in t.plan.headers:
        with t.in_header(node):
            raise Unsupported("`with` runs in Python")
    ((manager, target),) = ((item.context_expr, item.optional_vars) for item in node.items)
    _, stored = callouts.call_out(
        t, "enter", node, [manager, *([target] if isinstance(target, ast.Subscript | ast.Attribute) else [])]
    )
    t.arrive_at(node.body[0], checkpoints=False)
    callouts.carry_on(t, "at", stored, [(node, target)] if target else [], liveness.before[node.body[0]])
    frame.cleanups.append((node, len(frame.loops)))
    try:
        t.run(node.body)
    finally:
        frame.cleanups.pop()
    _clean_up(t, node)


def _clean_up(t: Tracer, node: ast.Try | ast.With) -> None:
    if isinstance(node, ast.Try):
        t.run(node.finalbody)
    else:
        t.arrive_at(node, checkpoints=False)
        _, stored = callouts.call_out(t, "leave", node, [])
        callouts.carry_on(t, "after", stored, [], frozenset())


def before_leaving(t: Tracer, way: str, value: Value = None) -> None:
    """Run the `finally` blocks and leave the `with` blocks that a break, a continue or a return passes."""
    frame = t.frame
    cleanups, loops = frame.cleanups, frame.loops
    try:
        while frame.cleanups and (way == "return" or frame.cleanups[-1][1] == len(loops)):
            *frame.cleanups, (node, depth) = frame.cleanups
            frame.loops, name = loops[:depth], f"{LEAVING}{frame.source.outline.numbers[node]}_{way}"
            frame.variables[name] = value
            _clean_up(t, node)
            del frame.variables[name]
    finally:
        frame.cleanups, frame.loops = cleanups, loops
