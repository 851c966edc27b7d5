"""Arithmetic on polynomials, and the values of the series in `numpy.polynomial`."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy, static


def _coefficients(given: Any) -> Any:
    vector = np.atleast_1d(given)
    if vector.ndim != 1:
        unsupported("only one polynomial at a time is compiled")
    return vector


@written_in_numpy("numpy.polyint")
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    p, times, constants = np.asarray(p), static(m, "`m`"), _coefficients(0.0 if k is None else k)
    if times < 0 or p.ndim != 1:
        leave_to_numpy()
    if times > 1 and static(len(constants), "the number of constants") == 1:
        constants = np.ones(times) * constants
    if len(constants) < times:
        leave_to_numpy()
    for n in tuple(range(times)):
        p = np.concatenate((p / np.arange(len(p), 0, -1), constants[n : n + 1]))
    return p


def _aligned(first: Any, second: Any) -> Any:
    pair = _coefficients(first), _coefficients(second)
    length = max(len(pair[0]), len(pair[1]))
    return [np.pad(each, (length - len(each), 0)) for each in pair]


@written_in_numpy("numpy.polyadd")
def polyadd(a1: Any, a2: Any) -> Any:
    return np.add(*_aligned(a1, a2))


@written_in_numpy("numpy.polysub")
def polysub(a1: Any, a2: Any) -> Any:
    return np.subtract(*_aligned(a1, a2))


def _from_leading_term(given: Any) -> Any:
    terms = np.trim_zeros(_coefficients(given), "f")
    return terms if len(terms) else np.zeros(1, terms.dtype)


@written_in_numpy("numpy.polymul")
def polymul(a1: Any, a2: Any) -> Any:
    return np.convolve(_from_leading_term(a1), _from_leading_term(a2))


def _series(x: Any, c: Any, tensor: Any) -> Any:
    """The points, and coefficients each of which broadcasts against them."""
    x, c = as_operand(x), np.atleast_1d(c)
    c = c.astype(np.float64) if c.dtype.kind in "biu" else c
    if len(c) == 0:
        leave_to_numpy()
    return x, c[(..., *[None] * np.ndim(x))] if c.ndim > 1 and constant(tensor, "tensor") else c


@written_in_numpy("numpy.polynomial.polynomial.polyval")
def polyval(x: Any, c: Any, tensor: Any = True) -> Any:
    x, c = _series(x, c, tensor)
    total = c[-1] + x * 0
    for coefficient in c[-2::-1]:
        total = coefficient + total * x
    return total


@written_in_numpy("numpy.polynomial.polynomial.polyval2d")
def polyval2d(x: Any, y: Any, c: Any) -> Any:
    if np.shape(x) != np.shape(y):
        leave_to_numpy()
    return polyval(np.asarray(y), polyval(np.asarray(x), c), False)


@written_in_numpy("numpy.polynomial.polynomial.polyvander")
def polyvander(x: Any, deg: Any) -> Any:
    x = np.atleast_1d(x) + 0.0
    if deg < 0:
        leave_to_numpy()
    powers = np.empty((deg + 1, *x.shape), x.dtype)
    powers[0] = x * 0 + 1
    for degree in range(1, len(powers)):
        powers[degree] = x if degree == 1 else powers[degree - 1] * x
    return np.moveaxis(powers, 0, -1)


@written_in_numpy("numpy.polynomial.chebyshev.chebval")
def chebval(x: Any, c: Any, tensor: Any = True) -> Any:
    """By Clenshaw's recurrence."""
    x, c = _series(x, c, tensor)
    if len(c) == 1:
        return c[0] + 0 * x
    if len(c) == 2:
        return c[0] + c[1] * x
    high = c[-2] + c[-1] * (2 * x)
    low = np.full_like(high, c[-3] - c[-1])[()]  # rounded as the coefficients are
    for coefficient in c[-4::-1]:
        low, high = coefficient - high, low + high * (2 * x)
    return low + high * x
