"""Methods of lists and deques that are loops, or that make several changes."""

import collections
from typing import Any

from fusile.frontends.python.heap.sequences import (
    append_item,
    listed,
    maxlen,
    may_change,
    private_list,
    surely,
    surely_put,
)
from fusile.frontends.python.objects import Delegated, Generator
from fusile.frontends.python.registry import in_python, method, rule
from fusile.frontends.python.rules.primitives import leave_to_numpy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Value
from fusile.runtime.heap import Tag


@in_python("fill")
def fill(made: Any, items: Any) -> None:
    for item in items:
        made.append(item)


@in_python("read each")
def _read_each(items: Any) -> None:
    for _ in items:
        pass


@in_python("assign_extended")
def assign_extended(owner: Any, start: int, step: int, count: int, items: Any) -> None:
    if len(items) != count:
        leave_to_numpy()
    both = private_list(owner)
    size = len(both)
    both.extend(items)
    for position in range(count):
        surely(both, "swap", start + position * step, size + position)
    owner[:] = both[:size]


@rule("collections.deque", collects=True, splits=2)
def _deque(t: Tracer, iterable: Value = (), maxlen: Value = None) -> Value:
    limit = -1 if maxlen is None else views.as_index(t.b, maxlen)
    if not isinstance(limit, int):
        t.b.exit_unless(t.b.at_least(limit, 0))
    made = t.heap.new(Tag.DEQUE, limit)
    t.on(made, ".extend", iterable)
    return made


@in_python("deque", ".append")
def _append(queue: Any, item: Any, /) -> None:
    queue = may_change(queue)
    surely_put(queue, "append", item)
    if 0 <= maxlen(queue) < len(queue):
        surely(queue, "delete", 0)


@in_python("deque", ".appendleft")
def _append_left(queue: Any, item: Any, /) -> None:
    queue = may_change(queue)
    if len(queue) == maxlen(queue):
        surely(queue, "delete", len(queue) - 1)
    if maxlen(queue):
        surely_put(queue, "insert", item, 0)


@method("deque", ".extend")
def _extend(t: Tracer, queue: Value, iterable: Value, /) -> Value:
    if isinstance(iterable, Generator):
        return Delegated("extend", queue, iterable)
    return t.call(t.rule("extend deque"), queue, iterable)


@in_python("extend deque")
def _extend_by_items(queue: Any, iterable: Any, /) -> None:
    items, queue = private_list(iterable), may_change(queue)
    for position in range(len(items)):
        append_item(queue, items, position)
        if 0 <= maxlen(queue) < len(queue):
            surely(queue, "delete", 0)


@in_python("deque", ".copy")
def _copy(queue: Any, /) -> Any:
    return collections.deque(queue, queue.maxlen)


@in_python("deque", "@maxlen")
def _limit(queue: Any) -> Any:
    return None if maxlen(queue) < 0 else maxlen(queue)


@in_python("deque", ".rotate")
def _rotate(queue: Any, steps: int = 1, /) -> None:
    queue = may_change(queue)
    count = len(queue)
    for _ in range(-steps % max(1, count)):
        append_item(queue, queue, 0)  # before it is removed, since this may run out of memory
        if len(queue) > count:  # a full deque that is used in place has dropped it already
            surely(queue, "delete", 0)


@method("deque", ".extendleft")
def _extend_left(t: Tracer, queue: Value, iterable: Value, /) -> Value:
    return Delegated(
        "extend_left", queue, iterable if isinstance(iterable, Generator) else listed(t, iterable)
    )


@in_python("deque", ".insert")
def _insert(queue: Any, index: int, item: Any, /) -> None:
    if len(queue) == maxlen(queue):
        leave_to_numpy()
    surely_put(may_change(queue), "insert", item, max(0, index + len(queue) if index < 0 else index))
