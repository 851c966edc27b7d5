"""Builds a generator's body inside the loop that takes its items, and that loop's body at each `yield`.

    def odd(n):                       for i in range(n):
        for i in range(n):      ->        if i % 2:
            if i % 2: yield i                 total += i
    for k in odd(n): total += k

After an exit, Python goes on with a real generator that does the rest of that frame.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from fusile.frontends.python import exits, rewritten
from fusile.frontends.python.flow import Target
from fusile.frontends.python.heap import variables
from fusile.frontends.python.liveness import YIELDS
from fusile.frontends.python.objects import Consumer, Frame, Generator, items_of
from fusile.frontends.python.outline import own_nodes
from fusile.frontends.shared.values import Union, Unsupported, Value

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_DEEPEST = 40


def unstarted(t: Tracer, frame: Frame) -> Generator:
    if any(isinstance(node, ast.Try | ast.TryStar | ast.With) for node in own_nodes(frame.source.body)):
        raise Unsupported("a generator with a `try` or a `with` is not compiled")
    frame.source, frame.call = rewritten.without_yield_from(frame.source), None
    return Generator(frame, t.b.facts.tick())


def _holds(value: Value, generator: Generator) -> bool:
    if isinstance(value, Generator):
        return value is generator or any(_holds(each, generator) for each in value.frame.variables.values())
    parts = value.alternatives.values() if isinstance(value, Union) else items_of(value) or ()
    return any(_holds(each, generator) for each in parts)


def _insist_on_last_use(t: Tracer, generator: Generator, live: frozenset[str]) -> None:
    """Refuse a generator that could be used again, since its state lasts only as long as this loop."""
    later = [t.frame.variables.get(name) for name in live]
    for frame in t.callers:
        if frame.statement is not None and not frame.is_borrowed:
            later += map(frame.variables.get, frame.source.liveness.after[frame.statement])
    if generator.is_used or t.b.has_looped_since(generator.timestamp) or _holds(tuple(later), generator):
        raise Unsupported("a generator or an iterator is used in more than one place; make a list of it")
    generator.is_used = True


def drive(t: Tracer, generator: Generator, loop: Consumer) -> None:
    """Build the generator's body, calling `loop.take` in the loop's own frame at each `yield`."""
    _insist_on_last_use(t, generator, loop.live)
    callers, model = t.callers, generator.frame
    is_running = any(each.source is model.source for each in [*callers, t.frame])
    if len(callers) > _DEEPEST or (is_running and not model.is_borrowed):
        raise Unsupported("a recursive generator is not compiled")

    def take(item: Value, state: Value) -> None:
        inner, t.frame, t.callers = (t.frame, t.callers), loop.frame, list(callers)
        try:
            loop.take(item, state)
        finally:
            (t.frame, t.callers), loop.frame.statement = inner, statement

    def body(target: Target) -> None:
        frame.on_return = target
        variables.open_cells(t, frame)
        t.run(frame.source.body)

    frame = Frame(model.source, model.owner, dict(model.variables), model.parent, function=model.function)
    frame.consumer, statement, place = loop._replace(take=take), t.frame.statement, t.b.place
    t.frame, t.callers = frame, [*callers, t.frame]
    try:
        t.scope(body, [YIELDS])
    finally:
        t.frame, t.callers, t.b.place = loop.frame, callers, place


def hand_over(t: Tracer, item: Value) -> None:
    frame, place = t.frame, t.b.place
    assert frame.consumer is not None and frame.statement is not None
    frame.consumer.take(
        item, exits.Paused(exits.State(frame, dict(frame.variables), frame.statement, "after", None))
    )
    t.b.place = place
