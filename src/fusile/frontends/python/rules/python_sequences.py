"""Python's built-in functions that make or consume sequences."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.heap import sequences
from fusile.frontends.python.heap.values import class_of, family_of
from fusile.frontends.python.limits import FEW_ITEMS
from fusile.frontends.python.objects import (
    Closure,
    Delegated,
    Generator,
    Iteration,
    ListValue,
    LiveFunction,
    Range,
    items_of,
)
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
from fusile.runtime.heap import Tag


@rule("builtins.len", lazy=True, splits=1)
def _len(t: Tracer, value: Value, /) -> Value:
    return operators.length(t, value)


@rule("builtins.range", "numba.prange")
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


def _known_items(t: Tracer, items: Iteration | Generator) -> tuple[Value, ...] | None:
    if (
        isinstance(items, Generator)
        or items.more
        or not (items.unrolled or t.heap.unrolls(items.length, FEW_ITEMS))
    ):
        return None
    return iteration.unpack(t, items)


@rule("builtins.tuple", splits=1, collects=True)
def _tuple(t: Tracer, values: Value = (), /) -> Value:
    if class_of(values) is tuple:
        return values
    if (known := items_of(values)) is not None:
        return (*known,)  # a new one, since identity goes by the tracer's own tuple
    if family_of(values) in sequences.SEQUENCES:
        return sequences.copy_of(t, t.heap.ref(values), Tag.TUPLE)
    items = iteration.source_of_items(t, values)
    known = _known_items(t, items)
    return sequences.copy_of(t, sequences.listed(t, items), Tag.TUPLE) if known is None else known


@rule("builtins.list", splits=1)
def _list(t: Tracer, values: Value = (), /) -> Value:
    if (known := items_of(values)) is not None:
        return ListValue(tuple(known))
    if family_of(values) in sequences.SEQUENCES:
        return sequences.listed(t, values)
    if isinstance(items := iteration.source_of_items(t, values), Generator):
        return Delegated("list_of", items)
    known = _known_items(t, items)
    return sequences.listed(t, items) if known is None else ListValue(known)


@rule("builtins.enumerate", splits=2)
def _enumerate(t: Tracer, iterable: Value, start: Value = 0) -> Value:
    items, first = iteration.source_of_items(t, iterable), exact_index(t, start)
    if isinstance(items, Generator):
        return Delegated("enumerated", items, first)

    def pair(position: Poly) -> Value:
        return t.binary("add", first, python_int(position)), items.item(position)

    return replace(items, item=pair, recipe=items.recipe and ("enumerate", items.recipe, first))


def _zip_with_generator(columns: Sequence[Iteration | Generator], given: Sequence[Value]) -> Value:
    place = int(isinstance(columns[-1], Generator))
    other = given[1 - place] if len(given) == 2 else None
    if not (
        isinstance(other, Range) or operators.is_array(other) or family_of(other) in ("list", "tuple", "text")
    ):
        raise Unsupported("a generator is only zipped with one sequence; make a list of it first")
    return Delegated(("zip_before", "zip_after")[place], columns[place], other)


@rule("builtins.zip", splits=4)
def _zip(t: Tracer, *iterables: Value, strict: Value = False) -> Value:
    if not iterables:
        return iteration.over_items(())
    if len({id(each) for each in iterables if isinstance(each, Iteration)}) < sum(
        isinstance(each, Iteration) for each in iterables
    ):
        raise Unsupported("an iterator is zipped with itself")
    sources = [iteration.source_of_items(t, each) for each in iterables]
    columns = [each for each in sources if isinstance(each, Iteration)]
    if len(columns) < len(sources):
        return _zip_with_generator(sources, () if flag(t, strict, "strict") else iterables)
    length = columns[0].length
    for column in columns[1:]:
        if not flag(t, strict, "strict"):
            length = integers.minimum(t.b, length, column.length)
        elif not t.b.facts.equal(length, column.length):  # Python raises only after the last whole trip
            t.b.exit_unless(t.b.test("equal", length, column.length))

    def more(position: Poly) -> Scalar:
        return functools.reduce(t.b.both, (iteration.has_item(t, each, position) for each in columns))

    counts = [each.most or t.b.facts.hint(each.length) or 0 for each in columns if each.unrolled]
    may_end_early = any(each.more for each in columns) or (counts and t.b.facts.hint(length) is None)
    return Iteration(
        length,
        lambda position: tuple(column.item(position) for column in columns),
        bool(counts),
        ("zip", *recipes) if all(recipes := [column.recipe for column in columns]) else None,
        more if may_end_early else None,
        min(counts, default=None),
    )


@rule("builtins.reversed", splits=1)
def _reversed(t: Tracer, sequence: Value, /) -> Iteration:
    if isinstance(sequence, Iteration | Generator) or family_of(sequence) in ("set", "instance"):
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
    if not alike or is_fixed or any(t.nans.origin_of(each) is not None for each in pair):
        return t.choose(wins, lambda: candidate, lambda: best)
    dtype = elementwise.dtype_of(best)
    sides = (elementwise.scalar_of(b, each, dtype) for each in (candidate, best))
    return Number(b.apply("where", [wins, *sides], dtype), elementwise.is_python(best))


def _extreme(name: str, comparison: str) -> Callable[..., Value]:
    def build(t: Tracer, *arguments: Value, key: Value = None, default: Value = ABSENT) -> Value:
        if not arguments or (len(arguments) > 1 and default is not ABSENT):
            raise Raises
        items = (
            iteration.source_of_items(t, arguments[0])
            if len(arguments) == 1
            else iteration.over_items(arguments)
        )
        is_keyed = len(arguments) == 1 and isinstance(key, Closure | LiveFunction) and not t.frame.is_prelude
        if isinstance(items, Generator) or (is_keyed and not items.unrolled):  # the key may change things
            given = items if isinstance(items, Generator) else arguments[0]
            return Delegated("best_among", given, key, name == "min", () if default is ABSENT else (default,))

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
                best = t.split_outermost(
                    lambda *pair: _better(t, comparison, *pair), best, items.item(Poly.of(position))
                )
            return best

        return t.choose(t.b.at_least(items.length, 1), of_some, of_none)

    return build


rule("builtins.min", splits=1)(_extreme("min", "less"))
rule("builtins.max", splits=1)(_extreme("max", "greater"))


@rule("builtins.sum", splits=1)
def _sum(t: Tracer, iterable: Value, /, start: Value = 0) -> Value:
    items = iteration.source_of_items(t, iterable)
    if family_of(start) == "text":
        raise Raises
    if isinstance(items, Generator):
        return Delegated("sum_of", items, start)
    return t.call(prelude_function("sum_of"), items, start)
