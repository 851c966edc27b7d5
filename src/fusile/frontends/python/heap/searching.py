"""What compares the items of sequences: equality, order, `in`, `index`, `count` and `remove`."""

from collections.abc import Callable
from typing import Any

from fusile.frontends.python import arithmetic, operators
from fusile.frontends.python.heap.sequences import CHANGEABLE, SEQUENCES, may_change, surely
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import helper, in_python, method, prelude_function
from fusile.frontends.python.rules.primitives import leave_to_numpy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import FALSE
from fusile.frontends.shared.values import Number, Raises, Unsupported, Value, is_nan, is_number


def is_same_item(t: Tracer, left: Value, right: Value) -> Value:
    """`left is right or left == right`, as containers compare."""

    def of_two(first: Value, second: Value) -> Value:
        if operators.is_array(first) or operators.is_array(second):
            raise Raises
        if family_of(first) == family_of(second) == "instance":
            return t.choose(t.heap.is_identical(first, second), lambda: True, lambda: is_equal(first, second))
        if all(is_number(each) and elementwise.dtype_of(each).kind in "fc" for each in (first, second)):
            return _is_same_float(t, first, second)
        return is_equal(first, second)

    def is_equal(first: Value, second: Value) -> Value:
        return t.call(bool, t.binary("equal", first, second))

    return t.split_outermost(of_two, left, right)


def _is_same_float(t: Tracer, first: Value, second: Value) -> Value:
    b, nans = t.b, t.nans
    if not nans.are_followed and (is_nan(first) or is_nan(second)):
        raise Unsupported("a container finds a NaN by its identity; use `math.isnan`")
    # Each is safe if it is no NaN, or if we know which NaN it is.
    safe = [
        b.test("logical_or", t.truth(t.binary("equal", each, each)), nans.has_origin(each))
        for each in (first, second)
    ]
    if all(isinstance(each, Number) or is_nan(each) for each in (first, second)) and not any(
        map(nans.is_known_nan, (first, second))
    ):
        t.heap.note_float_search()
    b.exit_unless(b.test("logical_or", *safe))
    is_equal, is_one = t.truth(t.binary("equal", first, second)), nans.is_one_nan(first, second)
    return arithmetic.python_number(
        b, is_equal if is_one == FALSE else b.test("logical_or", is_equal, is_one)
    )


same = helper(is_same_item, splits=0)


def _comparison(name: str) -> Callable[..., Value]:
    def of_items(t: Tracer, left: tuple[Value, ...], right: tuple[Value, ...]) -> Value:
        if not (left and right):
            return t.binary(name, len(left), len(right))

        def decided() -> Value:
            if name in ("equal", "not_equal"):
                return name == "not_equal"
            return t.split_outermost(lambda *pair: t.call(bool, t.binary(name, *pair)), left[0], right[0])

        is_tied = operators.truth(t, is_same_item(t, left[0], right[0]))
        return t.choose(is_tied, lambda: of_items(t, left[1:], right[1:]), decided)

    def build(t: Tracer, left: Value, right: Value) -> Value:
        first, second = items_of(left), items_of(right)
        if first is not None and second is not None:
            is_decided = name in ("equal", "not_equal") and len(first) != len(second)
            return name == "not_equal" if is_decided else of_items(t, first, second)
        compare = helper(
            lambda t, *pair: t.split_outermost(lambda *each: t.binary(name, *each), *pair), splits=0
        )
        if name in ("equal", "not_equal"):
            equal = operators.truth(t, t.call(prelude_function("are_equal"), left, right))
            return arithmetic.python_number(t.b, equal if name == "equal" else t.b.negation(equal))
        return t.call(prelude_function("in_order"), left, right, compare)

    return build


for _name in elementwise.COMPARISONS:
    method(SEQUENCES, _name)(_comparison(_name))


@in_python("are_equal")
def are_equal(left: Any, right: Any) -> bool:
    if len(left) != len(right):
        return False
    for first, second in zip(left, right):  # noqa: SIM110
        if not same(first, second):
            return False
    return True


@in_python("in_order")
def in_order(left: Any, right: Any, compare: Any) -> Any:
    for first, second in zip(left, right):
        if not same(first, second):
            return compare(first, second)
    return compare(len(left), len(right))


@in_python(SEQUENCES, "in")
def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if same(item, wanted):
            return True
    return False


@in_python(SEQUENCES, ".index")
def index(items: Any, wanted: Any, start: int = 0, /) -> Any:
    if start < 0:
        start += len(items)
    for position, item in enumerate(items):
        if position >= start and same(item, wanted):
            return position
    return leave_to_numpy()


@in_python(SEQUENCES, ".count")
def count(items: Any, wanted: Any, /) -> int:
    found = 0
    for item in items:
        if same(item, wanted):
            found += 1
    return found


@in_python(CHANGEABLE, ".remove")
def remove(items: Any, wanted: Any, /) -> None:
    del items[index(items, wanted)]


@in_python(CHANGEABLE, ".reverse")
def reverse(items: Any, /) -> None:
    items = may_change(items)
    last = len(items) - 1
    for position in range((last + 1) // 2):
        surely(items, "swap", position, last - position)
