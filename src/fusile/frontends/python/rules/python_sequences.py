"""Python's built-in functions that make or consume sequences."""

import sys
from collections.abc import Callable

from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.objects import DictValue, Iteration, ListValue, Range
from fusile.frontends.python.registry import ABSENT, prelude_function, rule
from fusile.frontends.python.rules.arguments import flag
from fusile.frontends.python.rules.python_numbers import exact_index
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.values import (
    Number,
    Raises,
    Unsupported,
    Value,
    is_number,
    is_sentinel,
    python_int,
)
from fusile.operations import INT64


@rule("builtins.len", lazy=True)
def _len(t: Tracer, value: Value, /) -> Value:
    return len(value.entries) if isinstance(value, DictValue) else operators.length(t, value)


@rule("builtins.range")
def _range(t: Tracer, *arguments: Value) -> Range:
    if not 1 <= len(arguments) <= 3:
        raise Raises
    given = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)
    start, stop, step = (views.as_index(t.b, exact_index(t, each)) for each in given[:3])
    if not t.b.facts.nonnegative(step - 1) and not t.b.facts.nonnegative(-step - 1):
        t.b.require(t.b.test("not_equal", step, ZERO), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step)


@rule("builtins.slice")
def _slice(t: Tracer, *arguments: Value) -> Value:
    return operators.fold(slice, *arguments)


@rule("builtins.tuple")
def _tuple(t: Tracer, values: Value = (), /) -> Value:
    return iteration.unpack(t, values)


@rule("builtins.list")
def _list(t: Tracer, values: Value = (), /) -> Value:
    return ListValue(iteration.unpack(t, values))


@rule("builtins.enumerate")
def _enumerate(t: Tracer, iterable: Value, start: Value = 0) -> Iteration:
    items, first = iteration.iterate(t, iterable), exact_index(t, start)

    def pair(position: Poly) -> Value:
        return t.binary("add", first, python_int(position)), items.item(position)

    return Iteration(items.length, pair, items.unrolled, items.recipe and ("enumerate", items.recipe, first))


@rule("builtins.zip")
def _zip(t: Tracer, *iterables: Value, strict: Value = False) -> Iteration:
    if not iterables:
        return iteration.over_items(())
    if len({id(each) for each in iterables if isinstance(each, Iteration)}) < sum(
        isinstance(each, Iteration) for each in iterables
    ):
        raise Unsupported("an iterator is zipped with itself")
    columns = [iteration.iterate(t, each) for each in iterables]
    length = columns[0].length
    for column in columns[1:]:
        if not flag(t, strict, "strict"):
            length = integers.minimum(t.b, length, column.length)
        elif not t.b.facts.equal(length, column.length):  # Python raises only after the last whole trip
            t.b.exit_unless(t.b.test("equal", length, column.length))
    return Iteration(
        length,
        lambda position: tuple(column.item(position) for column in columns),
        any(column.unrolled for column in columns),
        ("zip", *recipes) if all(recipes := [column.recipe for column in columns]) else None,
    )


@rule("builtins.reversed")
def _reversed(t: Tracer, sequence: Value, /) -> Iteration:
    if isinstance(sequence, Iteration):
        raise Raises
    return iteration.backwards(iteration.iterate(t, sequence))


def _is_python_int(value: Value) -> bool:
    return elementwise.is_python(value) and elementwise.dtype_of(value) == INT64


def _better(t: Tracer, comparison: str, best: Value, candidate: Value) -> Value:
    """The candidate only if it compares as strictly better, which settles ties and NaNs as Python does."""
    b, pair = t.b, (best, candidate)
    is_fixed = operators.is_constant(pair) or any(map(is_sentinel, pair))
    if all(map(_is_python_int, pair)) and not is_fixed:
        pick = integers.minimum if comparison == "less" else integers.maximum
        return python_int(pick(b, *(views.as_index(b, each) for each in pair)))
    wins = operators.truth(t, t.binary(comparison, candidate, best))
    alike = all(map(is_number, pair)) and t.call(type, best) is t.call(type, candidate)
    if not alike or is_fixed:
        return t.choose(wins, lambda: candidate, lambda: best)
    dtype = elementwise.dtype_of(best)
    sides = (elementwise.scalar_of(b, each, dtype) for each in (candidate, best))
    return Number(b.apply("where", [wins, *sides], dtype), elementwise.is_python(best))


def _extreme(name: str, comparison: str) -> Callable[..., Value]:
    def build(t: Tracer, *arguments: Value, key: Value = None, default: Value = ABSENT) -> Value:
        if not arguments or (len(arguments) > 1 and default is not ABSENT):
            raise Raises
        items = iteration.iterate(t, arguments[0] if len(arguments) == 1 else arguments)

        def of_none() -> Value:
            if default is ABSENT:
                raise Raises
            return default

        def of_some() -> Value:
            if key is not None or not items.unrolled:
                rest = Iteration(items.length - 1, lambda position: items.item(position + 1), items.unrolled)
                return t.call(prelude_function("best_of"), items.item(ZERO), rest, key, name == "min")
            best = items.item(ZERO)
            for position in range(1, iteration.count_of(t, items)):
                best = t.each_type(
                    lambda *pair: _better(t, comparison, *pair), best, items.item(Poly.of(position))
                )
            return best

        return t.choose(t.b.at_least(items.length, 1), of_some, of_none)

    return build


rule("builtins.min")(_extreme("min", "less"))
rule("builtins.max")(_extreme("max", "greater"))


def _adds_with_compensation(terms: tuple[Value, ...]) -> bool:
    inexact = [x for x in terms if elementwise.is_python(x) and elementwise.dtype_of(x).kind in "fc"]
    return sys.version_info >= (3, 12) and len(inexact) > 2


@rule("builtins.sum")
def _sum(t: Tracer, iterable: Value, /, start: Value = 0) -> Value:
    items = iteration.iterate(t, iterable)
    if type(start) is str:
        raise Raises
    terms = [start]

    def term(position: Poly) -> Value:
        terms.append(items.item(position))
        if _adds_with_compensation(tuple(terms)):
            raise Unsupported("this Python adds floats in extra precision; use `+` or `np.sum`")
        return terms[-1]

    if items.unrolled:
        return t.call(
            prelude_function("sum_of"), Iteration(Poly.of(iteration.count_of(t, items)), term, True), start
        )
    return t.call(prelude_function("sum_of"), items, start)
