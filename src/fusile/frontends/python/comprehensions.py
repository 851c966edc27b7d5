"""A comprehension is unrolled. A long one that goes straight into `np.array` or `sum` is a loop instead."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.poly import Poly
from fusile.frontends.python import expressions, iteration
from fusile.frontends.python.liveness import assigned, used
from fusile.frontends.python.objects import Frame, Iteration, ListValue
from fusile.frontends.python.registry import prelude_function
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import Array, Union, Unsupported, Value, is_number, settled

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp

_FOLDS: tuple[Callable[..., Any], ...] = (sum, min, max)
_COLLECTORS: tuple[Callable[..., Any], ...] = (np.array, np.asarray, np.stack)


class _Choice(NamedTuple):
    """Which item one clause is at."""

    clause: ast.comprehension
    items: Iteration
    position: int


def unrolled(t: Tracer, node: Comprehension, items: Value = None) -> Value:
    """`items` is the first clause's, if that has been evaluated."""
    first, outer = node.generators[0], t.frame
    items = iteration.iterate(t, expressions.evaluate(t, first.iter) if items is None else items)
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
    since, mark = len(t.b.facts.births), len(t.b.written)
    if is_chosen := bool(others or first.ifs):
        deciding = frozenset[str]().union(*map(used, [*first.ifs, *others]))
        if outer.statement is not None and deciding & assigned(outer.statement):
            raise Unsupported("a generator's clauses use variables that are assigned while it runs")
        _each_choice(t, node.generators, items, ways.append)
    else:
        ways = [[_Choice(first, items, position)] for position in range(iteration.count_of(t, items))]

    def element(position: Poly) -> Value:
        if is_chosen and any(birth < since for birth in t.b.written[mark:]):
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


def may_roll(function: Value, node: Comprehension) -> bool:
    """Whether this can be a loop, as the function's only argument."""
    takers = _FOLDS + _COLLECTORS if isinstance(node, ast.ListComp) else _FOLDS
    return (
        len(node.generators) == 1 and not node.generators[0].ifs and any(function is each for each in takers)
    )


def passed_to(t: Tracer, function: Value, node: Comprehension) -> Value:
    (clause,), is_list, folds = node.generators, isinstance(node, ast.ListComp), function in _FOLDS
    items = iteration.iterate(t, expressions.evaluate(t, clause.iter))
    length = t.b.facts.hint(items.length)
    if items.unrolled or (length is not None and length <= iteration.MOST_UNROLLED):
        return t.call(function, unrolled(t, node, items))
    t.settle_selections()
    outer = t.frame

    def element(position: Poly) -> Value:
        version, since, item = t.b.version, len(t.b.facts.births), items.item(position)
        caller, t.frame = t.frame, _frame_of(clause, outer)
        try:
            t.assign(clause.target, item)
            value = settled(expressions.evaluate(t, node.elt))
        finally:
            t.frame = caller
        if is_list and not is_number(value) and (folds or not _is_final(t, value, version, since)):
            raise Unsupported("a long list of these values is not compiled; fill an array")
        if function is sum and sys.version_info >= (3, 12) and _is_python_float(value):
            raise Unsupported("this Python adds floats in extra precision; use `+` or `np.sum`")
        if function is np.stack and isinstance(value, Array) and value.ndim > 1:
            raise Unsupported("a long list of matrices is not stacked; use `np.array`")
        return value

    elements = Iteration(items.length, element)
    return t.call(function if folds else prelude_function("array_of"), elements)


def _is_python_float(value: Value) -> bool:
    kinds = value.alternatives.values() if isinstance(value, Union) else [value]
    return any(elementwise.is_python(each) and elementwise.dtype_of(each).kind in "fc" for each in kinds)


def _is_final(t: Tracer, value: Value, version: int, since: int) -> bool:
    """Whether it is an array that later items cannot change, as they could before a list is read."""
    if not isinstance(value, Array):
        return False
    memory = memory_of(value.view.buffer)
    return t.b.version == version or (
        isinstance(memory.owner, array.AllocOp) and t.b.facts.births[memory] >= since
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
