"""Functions of Python's own library that are loops, or that branch."""

import math
import operator
from typing import Any

from fusile.frontends.python.registry import written_in_numpy
from fusile.runtime import equivalents

for _function in (equivalents.sum_of, equivalents.product_of, equivalents.any_of, equivalents.all_of):
    written_in_numpy(_function.__name__)(_function)


@written_in_numpy("best_of")
def best_of(best: Any, rest: Any, key: Any, least: bool) -> Any:
    score = best if key is None else key(best)
    for item in rest:
        rival = item if key is None else key(item)
        if rival < score if least else rival > score:
            best, score = item, rival
    return best


@written_in_numpy("math.isqrt")
def isqrt(n: Any, /) -> Any:
    n = operator.index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))  # within one of the truth, for any number that fits a word
    return root - (root * root > n) + ((root + 1) * (root + 1) <= n)


@written_in_numpy("math.isclose")
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    a, b, rel_tol, abs_tol = [math.copysign(x, x) for x in (a, b, rel_tol, abs_tol)]  # as Python floats
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(b - a)
    return gap <= abs(rel_tol * b) or gap <= abs(rel_tol * a) or gap <= abs_tol
