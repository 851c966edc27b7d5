"""Functions of Python's own library that are loops, or that branch."""

import math
import operator
from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import leave_to_numpy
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


@written_in_numpy(".bit_count")
def _bit_count(number: Any, /) -> Any:
    if not isinstance(number, (int, np.integer)):
        leave_to_numpy()
    return int(np.bitwise_count(np.int64(number) if isinstance(number, int) else number))


@written_in_numpy(".bit_length")
def _bit_length(number: Any, /) -> Any:
    if not isinstance(number, int):
        leave_to_numpy()
    ones = np.abs(np.int64(number)).astype(np.uint64)
    for shift in (1, 2, 4, 8, 16, 32):
        ones |= ones >> shift
    return int(np.bitwise_count(ones))


@written_in_numpy(".is_integer")
def _is_integer(number: Any, /) -> Any:
    if not isinstance(number, (float, np.floating)):
        leave_to_numpy()
    return bool(np.isfinite(number) & (np.floor(number) == number))
