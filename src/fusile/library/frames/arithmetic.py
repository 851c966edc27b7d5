"""Builds expressions under DaphneDSL's type rules: operands are converted to their most general type."""

import functools
from collections.abc import Iterable, Sequence

from fusile.library.frames.plan import Aggregate, Const, Expression, Fn
from fusile.library.frames.schema import (
    DATE,
    FLOATS,
    INTEGERS,
    NUMBERS,
    FrameError,
    Timestamp,
    is_temporal,
    most_general,
    shared_zone,
)


def cast(value: Expression, kind: str) -> Expression:
    if value.type == kind:
        return value
    if isinstance(value, Const) and value.type == "si64" and kind in FLOATS:
        return Const(kind, value.text)
    if isinstance(value, Fn) and value.name == "cast" and value.operands[0].type == "bool" and kind != "str":
        return cast(value.operands[0], kind)  # 0 and 1 are the same in every type
    return Fn("cast", (value,), kind)


def common_type(types: Iterable[str], action: str) -> str:
    kinds = set(types)
    if len(kinds) == 1:
        return kinds.pop()
    stamps = [stamp for stamp in map(Timestamp.named, kinds) if stamp]
    if all(kind in (DATE, "str") or Timestamp.named(kind) for kind in kinds):  # the text must be ISO dates
        return (
            str(Timestamp(any(each.nanoseconds for each in stamps), shared_zone(kinds))) if stamps else DATE
        )
    if not kinds <= {"bool", *NUMBERS}:
        raise FrameError(f"cannot {action} {' and '.join(sorted(kinds, reverse=True))}")
    return most_general(kinds)


def unified(values: Sequence[Expression], action: str) -> list[Expression]:
    kind = common_type((value.type for value in values), action)
    return [cast(value, kind) for value in values]


def number(value: Expression, user: str) -> Expression:
    if value.type == "str" or is_temporal(value.type):
        raise FrameError(f"`{user}` needs a number, not {value.type}")
    return value


def condition(value: Expression) -> Expression:
    """A number as a bool: true unless it is zero."""
    if value.type == "str":
        raise FrameError("a condition must be a number or a comparison, not str")
    return cast(value, "bool")


def all_of(conditions: Iterable[Expression]) -> Expression:
    return functools.reduce(lambda left, right: _connected("and", left, right), conditions)


def _connected(name: str, *conditions: Expression) -> Expression:
    parts = (each.operands if isinstance(each, Fn) and each.name == name else (each,) for each in conditions)
    return Fn(name, tuple(each for part in parts for each in part), "bool")


def holds(name: str, left: Expression, right: Expression) -> Expression:
    """A comparison, as a bool."""
    return Fn(name, tuple(unified([left, right], "compare")), "bool")


def compare(name: str, left: Expression, right: Expression) -> Expression:
    """A comparison, as 1 or 0 in the type of its operands."""
    kind = most_general([left.type, right.type])
    return cast(holds(name, left, right), "si64" if kind == "str" else kind)


def logical(name: str, values: Sequence[Expression]) -> Expression:
    kind = most_general(number(value, name.upper()).type for value in values)
    truncated = (Fn("trunc", (each,), each.type) if _has_fraction(each) else each for each in values)
    result = "ui64" if kind in FLOATS else kind
    return cast(_connected(name, *map(condition, truncated)), result)


def _has_fraction(value: Expression) -> bool:
    is_truth = isinstance(value, Fn) and value.name == "cast" and value.operands[0].type == "bool"
    return value.type in FLOATS and not is_truth


def between(value: Expression, first: Expression, second: Expression) -> Expression:
    """`value BETWEEN first AND second`, where the bounds may come in either order."""
    orders = [(first, second), (second, first)]
    if isinstance(first, Const) and isinstance(second, Const) and first.text and second.text:
        read = {"str": str, "si64": int, "f64": float}.get(first.type)
        if read and first.type == second.type and value.type in (first.type, "f64"):
            orders = [orders[read(first.text) > read(second.text)]]  # one range, which a scan can test
    ranges = [logical("and", [compare(">=", value, low), compare("<=", value, high)]) for low, high in orders]
    return ranges[0] if len(ranges) == 1 else logical("or", ranges)


def calculate(name: str, left: Expression, right: Expression) -> Expression:
    """`+ - * /`."""
    kind = most_general([left.type, right.type])
    if name == "+" and kind == "str":
        return Fn("||", tuple(map(_as_str, (left, right))), "str")
    if kind == "bool":
        return cast(calculate(name, cast(left, "si64"), right), "bool")
    if name == "/" and kind in INTEGERS and isinstance(right, Const) and right.text == "0":
        raise FrameError("integer division by zero")
    operands = unified([number(left, name), number(right, name)], "combine")
    return Fn(name, tuple(operands), operands[0].type)


def aggregate(name: str, value: Expression) -> Aggregate:
    """`count` is si64 and `avg` is f64. `sum`, `min` and `max` keep their type."""
    if name == "avg" or (name == "sum" and number(value, name).type == "bool"):
        value = cast(number(value, name), "f64" if name == "avg" else "si64")
    return Aggregate(name, (value,), "si64" if name == "count" else value.type)


def _as_str(value: Expression) -> Expression:
    return Fn("decimals", (value,), "str") if value.type in FLOATS else cast(value, "str")
