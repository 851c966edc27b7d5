"""`scipy.linalg.expm`: a Padé approximant of the matrix divided by a power of two, squared as often.

The degree and the power are chosen as by Al-Mohy and Higham, "A new scaling and squaring algorithm for the
matrix exponential" (2009), from degrees up to 9.
"""

import math
from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import (
    STACKS,
    bandwidths,
    each_matrix,
    insist,
    real_type,
    square,
    working_type,
)
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import in_place_of_scipys

# The norms up to which the degrees 3, 5, 7 and 9 are exact in double precision.
_REACH_3, _REACH_5, _REACH_7, _REACH_9 = 0.0149, 0.253, 0.950, 2.09


def _norm(a: Any) -> Any:
    return np.float64(np.abs(a).sum(0).max())


def _further_halvings(a: Any, norm: Any, degree: Any, scale: Any) -> Any:
    """The first term of the error must be small for `abs(a)` too, or cancellation would hide rounding."""
    sizes, sums, error = np.abs(a), np.ones(len(a), real_type(a)), 2.0**53 / (2 * degree + 1)
    for k in range(1, degree + 1):
        error /= (degree + k) ** 2
    for _ in range(2 * degree + 1):
        sums = (sums @ sizes) * (1 / float(norm))
    excess = np.log2(error * sums.max()) / (2 * degree) + np.log2(norm * scale)
    return math.ceil(excess) if excess > 0 else 0


def _approximant(a: Any, evens: Any, degree: Any, scale: Any) -> Any:
    """The Padé approximant at `scale * a`. `evens` holds the powers 2, 4 and so on of `a`."""
    n, factor = len(a), 1.0
    even, odd = np.zeros(a.shape, a.dtype), np.zeros(a.shape, a.dtype)
    for k in range(0, degree, 2):
        following = factor * scale * (degree - k) / ((2 * degree - k) * (k + 1))
        if k == 0:
            for i in range(n):
                even[i, i], odd[i, i] = factor, following
        else:
            even[...] += factor * evens[k // 2 - 1]
            odd[...] += following * evens[k // 2 - 1]
        factor = following * scale * (degree - k - 1) / ((2 * degree - k - 1) * (k + 2))
    odd = a @ odd
    # LAPACK sees the transposes, which is as good since the two commute.
    denominator, change = even - odd, 2 * odd
    insist(call_lapack("gesv", n, n, denominator, n, np.empty(n, np.int32), change, n))
    for i in range(n):
        change[i, i] += 1
    return change


def _restore_edge(power: Any, a: Any, scale: Any) -> None:
    """Recompute the diagonal and the superdiagonal, which have closed forms if `a` is upper triangular."""
    for i in range(len(a)):
        power[i, i] = np.exp(scale * a[i, i])
    for i in range(len(a) - 1):
        half = scale * (a[i + 1, i + 1] - a[i, i]) / 2
        if np.abs(half) > 1:
            slope = (power[i + 1, i + 1] - power[i, i]) / (2 * half)
        else:
            slope = power[i, i] * (np.exp(half) * np.sinh(half) / half if half != 0 else 1)
        power[i, i + 1] = scale * a[i, i + 1] * slope


def _exponentiate(result: Any, given: Any) -> None:
    below, above = bandwidths(given)
    if below == 0 and above == 0:
        result[...] = 0
        for i in range(len(given)):
            result[i, i] = np.exp(result.dtype.type(given[i, i]))
        return
    # With a lower triangle, LAPACK exchanges no rows of the transpose, and so the zeros stay.
    a = np.empty(given.shape, result.dtype)
    a[...] = given.T if below == 0 else given
    norm, evens = _norm(a), np.empty((4, *a.shape), a.dtype)
    if not 1e-300 < norm < np.finfo(a.dtype).max ** (1 / 9):
        leave_to_numpy()
    evens[0] = a @ a
    degree, halvings, reach, root = 3, 0, norm, _norm(evens[0]) ** (1 / 2)
    while True:
        limit = (
            _REACH_3 if degree == 3 else _REACH_5 if degree == 5 else _REACH_7 if degree == 7 else _REACH_9
        )
        if degree == 9 and reach > limit:
            halvings = math.ceil(np.log2(reach / limit))
        if degree == 9 or reach <= limit:
            more = _further_halvings(a, norm, degree, 0.5**halvings) if norm * 0.5**halvings > limit else 0
            if degree == 9 or more == 0:
                halvings += more
                break
        evens[degree // 2] = evens[degree // 2 - 1] @ evens[0]
        earlier, root = root, _norm(evens[degree // 2]) ** (1 / (degree + 1))
        degree, reach = degree + 2, min(reach, max(earlier, root))
    power = _approximant(a, evens, degree, 0.5**halvings)
    for step in range(halvings + 1):
        if step:
            power[...] = power @ power
        if below == 0 or above == 0:
            _restore_edge(power.T, a.T, 0.5 ** (halvings - step))
    result[...] = power.T if below == 0 else power


@in_place_of_scipys("expm")
def expm(A: Any) -> Any:
    a = square(A, STACKS)
    result = np.empty(a.shape, working_type(a))
    each_matrix(_exponentiate, result, a)
    return result
