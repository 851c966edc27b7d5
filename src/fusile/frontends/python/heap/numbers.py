"""Functions of Python's numbers whose last bits only CPython's own code is sure to get right."""

import math
from typing import Any

from fusile.frontends.python import iteration
from fusile.frontends.python.heap.texts import call_python
from fusile.frontends.python.registry import helper, in_python, rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import Value
from fusile.runtime.heap import Tag

_EXACT_DIGITS = 22  # the largest power of ten that a float holds
_CLEAR_OF_A_TIE, _LARGEST_SCALED = 0.499, 2.0**40


@helper
def _round_in_python(t: Tracer, number: Value, digits: Value) -> Value:
    tag = Tag.FLOAT if elementwise.dtype_of(number).kind == "f" else Tag.INT
    return call_python(t, ("builtins", "round"), tag, number, digits)


@in_python("round in decimal")
def _round(number: Any, digits: Any) -> Any:
    """Away from a tie, the rounding of the product cannot matter, and the quotient is correctly rounded."""
    if isinstance(number, float) and 0 <= digits <= _EXACT_DIGITS:
        scale = 1.0
        for _ in range(digits):
            scale *= 10.0
        scaled = number * scale
        if abs(scaled) < _LARGEST_SCALED and abs(scaled - round(scaled)) < _CLEAR_OF_A_TIE:
            return math.copysign(round(scaled) / scale, number)
    return _round_in_python(number, digits)


@rule("math.dist", splits=2)
def _dist(t: Tracer, p: Value, q: Value, /) -> Value:
    return call_python(t, ("math", "dist"), Tag.FLOAT, iteration.unpack(t, p), iteration.unpack(t, q))
