"""Python's built-in functions that are loops."""

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.values import Value


@written_in_numpy("sum_of")
def sum_of(items: Value, total: Value) -> Value:
    for item in items:
        total = total + item
    return total


@written_in_numpy("math.prod")
def product_of(items: Value, /, *, start: Value = 1) -> Value:
    for item in items:
        start = start * item
    return start


@written_in_numpy("best_of")
def best_of(best: Value, rest: Value, key: Value, least: bool) -> Value:
    score = best if key is None else key(best)
    for item in rest:
        rival = item if key is None else key(item)
        if rival < score if least else rival > score:
            best, score = item, rival
    return best


@written_in_numpy("builtins.any")
def any_of(items: Value, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@written_in_numpy("builtins.all")
def all_of(items: Value, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True
