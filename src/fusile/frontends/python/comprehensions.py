"""A comprehension is built in the cheapest of three ways that works.

Few items are unrolled. Many that go straight into `np.array` or `sum` are a loop that makes no list. Any
other is a function of its own, as in Python, from the middle of which Python can take over.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.python import calls, expressions, iteration, limits, rewritten
from fusile.frontends.python.limits import FEW_ITEMS, MOST_UNROLLED
from fusile.frontends.python.liveness import assigned, used
from fusile.frontends.python.objects import Closure, Frame, Generator, Iteration, ListValue
from fusile.frontends.python.plans import Retrace
from fusile.frontends.python.registry import prelude_function
from fusile.frontends.shared.values import Array, Unsupported, Value, is_number, settled

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

Simple: TypeAlias = ast.ListComp | ast.GeneratorExp

_FOLDS: tuple[Callable[..., Any], ...] = (sum, min, max)
_COLLECTORS: tuple[Callable[..., Any], ...] = (np.array, np.asarray, np.stack)


class _Choice(NamedTuple):
    """Which item one clause is at."""

    clause: ast.comprehension
    items: Iteration
    position: int


def evaluate(t: Tracer, node: rewritten.Comprehension) -> Value:
    first = expressions.evaluate(t, node.generators[0].iter)
    if t.frame.is_prelude and isinstance(node, Simple):
        return _unrolled(t, node, iteration.iterate(t, first))
    if isinstance(node, ast.ListComp) and node not in t.plan.general and not t.heap.is_promoted():
        first = iteration.source_of_items(t, first)
        if _is_few(first, t):
            with _or_in_general(t, node):
                return _unrolled(t, node, first)
    if isinstance(node, ast.GeneratorExp) and node not in t.plan.general and _is_unpacked(t, node):
        first = iteration.source_of_items(t, first)
        if _is_few(first, t):
            with _or_in_general(t, node):
                return iteration.unpack(t, _unrolled(t, node, first))
    return _as_function(t, node, first)


def _is_unpacked(t: Tracer, node: ast.GeneratorExp) -> bool:
    """Whether it is unpacked, as in `a, b = ...` or `*`. Arrays among its items can then fuse with uses."""
    holder = t.path[-2]
    if isinstance(holder, ast.Assign):
        return holder.value is node and [*map(type, holder.targets)] in ([ast.Tuple], [ast.List])
    parts = (each.value for each in ast.iter_child_nodes(holder) if isinstance(each, ast.Starred))
    return node in parts


def _is_few(items: Iteration | Generator, t: Tracer) -> TypeGuard[Iteration]:
    if isinstance(items, Generator) or items.more is not None:
        return False
    return items.unrolled or t.heap.unrolls(items.length, FEW_ITEMS)


@contextlib.contextmanager
def _or_in_general(t: Tracer, node: Simple) -> Iterator[None]:
    """If a cheap way is refused, trace again with the comprehension as a function of its own."""
    try:
        yield
    except Unsupported as refusal:
        if not t.request.native or (str(refusal) in limits.WITHOUT_REGIONS and not t.plan.knowledge.is_eager):
            raise
        t.plan.general |= set() if t.plan.knowledge.is_stale else {node}
        raise Retrace from None


def _as_function(t: Tracer, node: rewritten.Comprehension, items: Value) -> Value:
    if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
        raise Unsupported("`:=` inside a comprehension is not compiled")
    source = rewritten.as_function(node, t.frame.source.filename, t.frame.source.text)
    return calls.call(t, Closure(source, t.frame, (), {}, t.b.facts.tick()), [items], {}, node)


def _unrolled(t: Tracer, node: Simple, items: Iteration) -> Value:
    outer = t.frame
    if isinstance(node, ast.GeneratorExp) and not outer.is_prelude:
        return _generator(t, node, items)
    values: list[Value] = []
    _each_choice(t, node.generators, items, lambda _: values.append(expressions.evaluate(t, node.elt)))
    return (
        ListValue(t.kept(tuple(values))) if isinstance(node, ast.ListComp) else iteration.over_items(values)
    )


def _generator(t: Tracer, node: ast.GeneratorExp, items: Iteration) -> Iteration:
    """Each element is evaluated when it is asked for. How many there are must be known at once."""
    (first, *others), outer, ways = node.generators, t.frame, list[Sequence[_Choice]]()
    since, mark = t.b.facts.now, len(t.b.written)
    if is_chosen := bool(others or first.ifs):
        deciding = frozenset[str]().union(*map(used, [*first.ifs, *others]))
        if outer.statement is not None and deciding & assigned(outer.statement):
            raise Unsupported("a generator's clauses use variables that are assigned while it runs")
        _each_choice(t, node.generators, items, ways.append)
    else:
        ways = [[_Choice(first, items, position)] for position in range(iteration.count_of(t, items))]

    def element(position: Poly) -> Value:
        if is_chosen and any(timestamp < since for timestamp in t.b.written[mark:]):
            raise Unsupported("arrays are written while a generator with several clauses runs")
        caller, t.frame = t.frame, outer
        try:
            for clause, own, place in ways[position.constant or 0]:
                t.frame = _frame_of(clause, t.frame)
                t.assign(clause.target, own.item(Poly.of(place)))
            return expressions.evaluate(t, node.elt)
        finally:
            t.frame = caller

    return Iteration(Poly.of(len(ways)), element, unrolled=True)


def is_taken_in_turn(t: Tracer, function: Value, node: Simple) -> bool:
    """Whether, as the function's only argument, each item is evaluated once, and when Python would."""
    takers = _FOLDS + (_COLLECTORS if isinstance(node, ast.ListComp) else (any, all, tuple, list))
    return any(function is each for each in takers) and node not in t.plan.general and not t.frame.is_prelude


def passed_to(t: Tracer, function: Value, node: Simple, call: ast.Call) -> Value:
    first = expressions.evaluate(t, node.generators[0].iter)
    items, (clause, *others) = iteration.source_of_items(t, first), node.generators
    may_roll = function in _FOLDS + _COLLECTORS and not (others or clause.ifs or _makes_lists(node))
    with _or_in_general(t, node):
        if _is_few(items, t) and not (may_roll and _is_long(t, items)):
            return t.call(function, _unrolled(t, node, items))
        if may_roll and isinstance(items, Iteration) and items.more is None:
            return _rolled(t, function, node, items)
    argument = expressions.step(t, node, lambda: _as_function(t, node, items))
    return calls.call(t, function, [argument], {}, call)


def _is_long(t: Tracer, items: Iteration) -> bool:
    length = t.b.facts.hint(items.length)
    return not items.unrolled and (length is None or length > MOST_UNROLLED)


def _makes_lists(node: Simple) -> bool:
    return isinstance(node.elt, ast.List | ast.ListComp | ast.Tuple)


def _rolled(t: Tracer, function: Value, node: Simple, items: Iteration) -> Value:
    (clause,), is_list, folds = node.generators, isinstance(node, ast.ListComp), function in _FOLDS
    t.settle_selections()
    outer = t.frame

    def element(position: Poly) -> Value:
        version, since, item = t.b.version, t.b.facts.now, items.item(position)
        caller, t.frame = t.frame, _frame_of(clause, outer)
        try:
            t.assign(clause.target, item)
            value = settled(expressions.evaluate(t, node.elt))
        finally:
            t.frame = caller
        if is_list and not is_number(value) and (folds or not _is_final(t, value, version, since)):
            raise Unsupported("a long list of these values is not compiled; fill an array")
        if function is np.stack and isinstance(value, Array) and value.ndim > 1:
            raise Unsupported("a long list of matrices is not stacked; use `np.array`")
        return value

    elements = Iteration(items.length, element)
    return t.call(function if folds else prelude_function("array_of"), elements)


def _is_final(t: Tracer, value: Value, version: int, since: int) -> bool:
    """Whether an item is an array that later items cannot change. Python reads it only after them all."""
    if not isinstance(value, Array):
        return False
    memory = memory_of(value.view.buffer)
    return t.b.version == version or (
        isinstance(memory.owner, array.AllocOp) and t.b.facts.timestamps[memory] >= since
    )


def _frame_of(clause: ast.comprehension, outer: Frame) -> Frame:
    return Frame(outer.source, outer.owner, {}, outer, names=assigned(clause.target))


def _each_choice(
    t: Tracer,
    clauses: Sequence[ast.comprehension],
    items: Iteration,
    use: Callable[[Sequence[_Choice]], None],
    earlier: Sequence[_Choice] = (),
) -> None:
    """Call `use` with the clauses' variables bound, for each of their items that passes the conditions."""
    (first, *rest), outer = clauses, t.frame
    t.frame = _frame_of(first, outer)
    try:
        if earlier and not _is_few(items, t):
            raise Unsupported("an inner clause of a comprehension has many items")
        for position in range(iteration.count_of(t, items)):
            t.assign(first.target, items.item(Poly.of(position)))
            if not all(_static_condition(t, test) for test in first.ifs):
                continue
            way = [*earlier, _Choice(first, items, position)]
            if rest:
                _each_choice(t, rest, iteration.iterate(t, expressions.evaluate(t, rest[0].iter)), use, way)
            else:
                use(way)
    finally:
        t.frame = outer


def _static_condition(t: Tracer, node: ast.expr) -> bool:
    if (known := t.decide(expressions.condition(t, node))) is None:
        raise Unsupported("a comprehension whose length depends on the data is not compiled")
    return known
