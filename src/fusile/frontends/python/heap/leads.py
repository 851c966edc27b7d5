"""Sums a sort key up in two floats, its *leads*, so that most comparisons need not follow its pointers.

    (3, 0.5, "x")  ->  3.0, 0.5        "sparrow"  ->  "sparro", "w", each as six digits in base 256

Keys are in the order of their first leads, and where those are equal, of their second ones. A lead that says
nothing is NaN. Then, or if both leads are equal, the keys themselves must be compared.
"""

import math
from typing import Any

from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.values import class_of
from fusile.frontends.python.registry import helper, in_python
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.values import Number, Value, is_number
from fusile.operations import FLOAT64

_NONE = Number(literal(math.nan, FLOAT64), python=True)
_DIGITS, _BASE = 6, 256  # which a float holds exactly
_LARGEST_EXACT = 2.0**53
_NUMBER, _TEXT, _IN_TUPLE = 1, 2, 4  # the leads of different families cannot be compared


@in_python("leads of a number")
def _of_number(number: Any) -> Any:
    is_exact = isinstance(number, float) or abs(float(number)) < _LARGEST_EXACT
    return _NUMBER, float(number), 0.0 if is_exact else _NONE, is_exact


def _digits(text: Any, start: int) -> Any:
    """The characters from `start` on as a number, and whether each has fitted its digit."""
    total, is_exact = 0.0, True
    for place in range(start, start + _DIGITS):
        digit = min(ord(text[place]) + 1, _BASE - 1) if is_exact and place < len(text) else 0
        total, is_exact = total * _BASE + digit, is_exact and digit < _BASE - 1
    return total, is_exact


@in_python("leads of a text")
def _of_text(text: Any) -> Any:
    (first, is_exact), (second, is_second_exact) = _digits(text, 0), _digits(text, _DIGITS)
    says_all = is_exact and is_second_exact and len(text) < 2 * _DIGITS
    return _TEXT, first, second if is_exact else _NONE, says_all


@in_python("leads of a tuple")
def _of_tuple(key: Any) -> Any:
    family, first, rest, is_exact = _of_item(key[0])
    second, says_all = _NONE, False
    if len(key) > 1:
        next_family, lead, _, is_next_exact = _of_item(key[1])
        if is_exact and rest == 0 and next_family == _NUMBER:
            second, says_all = lead, is_next_exact and len(key) == 2
    return family and family + _IN_TUPLE, first, second, says_all


def _leads(t: Tracer, key: Value, *, is_item: bool = False) -> Value:
    """The key's family or 0, its two leads, and whether all keys that have those leads are equal."""
    if is_number(key) and (elementwise.dtype_of(key).kind in "biu" or elementwise.dtype_of(key) == FLOAT64):
        return t.call(t.rule("leads of a number"), key)
    if class_of(key) is str:
        return t.call(t.rule("leads of a text"), t.heap.ref(key))
    is_tuple = isinstance(key, tuple) and len(key) > 0 and not is_item
    if is_tuple and not any(instances.special(t, key, name) for name in ("lt", "gt")):
        return t.call(t.rule("leads of a tuple"), key)
    return 0, _NONE, _NONE, False


leads = helper(_leads, splits=1)
_of_item = helper(lambda t, item: _leads(t, item, is_item=True), splits=1)
