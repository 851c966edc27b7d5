"""exp and its relatives. All write x as n log(2) + r, and take a polynomial of the small r."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fusile.codegen.math import coefficients, libm
from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import Value

LOG2_E = 1.4426950408889634


class Reduced(NamedTuple):
    exponent: Value  # an integer with n in its low bits; shift the rest out
    rest: Value  # r


def ln2_parts(m: Floats) -> tuple[float, float]:
    """The first is short, so its product with any exponent is exact."""
    if m.width == 32:
        return 0.693145751953125, 1.4286068203094173e-06
    return 0.6931471805592082, 7.371002565167799e-13


def nearest_multiple(m: Floats, x: Value, per_unit: float, offset: int = 0) -> tuple[Value, Value]:
    """n = rint(x * per_unit), as a float, and n + offset in the low bits of an integer."""
    shifted = m.fma(x, per_unit, m.rounder + offset)
    return shifted - (m.rounder + offset), m.bits(shifted)


def reduce(m: Floats, x: Value, offset: int = 0) -> Reduced:
    n, exponent = nearest_multiple(m, x, LOG2_E, offset)
    high, low = ln2_parts(m)
    return Reduced(exponent, m.fma(n, -low, m.fma(n, -high, x)))


def split_scale(m: Floats, exponent: Value) -> tuple[Value, Value]:
    """Two factors of 2**n, so that a product with them can overflow or fade into the subnormals."""
    first = ((exponent + 2 * m.bias) << (m.fraction_bits - 1)) & m.pattern(math.inf)
    return m.from_bits(first), m.from_bits(((exponent + 2 * m.bias) << m.fraction_bits) - first)


def scale(m: Floats, x: Value, exponent: Value) -> Value:
    first, second = split_scale(m, exponent)
    return x * first * second


def scale_within_range(m: Floats, x: Value, exponent: Value) -> Value:
    return m.from_bits(m.bits(x) + (exponent << m.fraction_bits))


def small_expm1(m: Floats, r: Value) -> Value:
    return m.fma(r * r, m.polynomial(r, coefficients.EXPM1), r)


def small_exp(m: Floats, r: Value) -> Value:
    """Within one ULP, for functions that have more roundings to come."""
    return m.fma(m.fma(m.polynomial(r, coefficients.EXPM1), r, 1), r, 1)


def _exponential(m: Floats, x: Value, limit: float, parts: Callable[[Value], tuple[Value, Value]]) -> Value:
    """Below `limit` the result is a normal number; at one and a half times that, it is 0 or infinite."""

    def anywhere() -> list[Value]:
        return [scale(m, *parts(m.at_most(m.at_least(x, -1.5 * limit), 1.5 * limit)))]

    if m.on_device:  # a branch for each element would cost as much, and keep elements from overlapping
        return anywhere()[0]
    return m.branch(m.any_beyond(x, limit), lambda: [scale_within_range(m, *parts(x))], anywhere)[0]


@libm.for_scalars("exp")
def exp(m: Floats, x: Value) -> Value:
    def parts(x: Value) -> tuple[Value, Value]:
        exponent, r = reduce(m, x)
        return m.fma(m.polynomial(r, coefficients.EXP), r, 1), exponent

    return _exponential(m, x, m.by_width(86, 704), parts)


@libm.for_scalars("exp2")
def exp2(m: Floats, x: Value) -> Value:
    def parts(x: Value) -> tuple[Value, Value]:
        n, exponent = nearest_multiple(m, x, 1)
        r = x - n
        return m.fma(m.polynomial(r, coefficients.EXP2), r, 1), exponent

    return _exponential(m, x, m.bias - 3, parts)


def _with_headroom(m: Floats, x: Value) -> tuple[Value, Value, Value]:
    """(2**n / factor, r, factor). The factor is 1 unless x is so large that only exp(x) matters."""
    limit, is_large = m.by_width(92, 713), x > 50
    exponent, r = reduce(m, m.at_most(x, limit), m.bias)
    power = m.from_bits(is_large.select(exponent - 8, exponent) << m.fraction_bits)
    return power, r, m.choose(is_large, 2.0**8, 1)


@libm.for_scalars("expm1")
def expm1(m: Floats, x: Value) -> Value:
    power, r, factor = _with_headroom(m, m.at_least(x, -40))
    return m.copysign(m.fma(power, small_expm1(m, r), power - 1) * factor, x)


def expit(m: Floats, x: Value) -> Value:
    if m.lanes == 1 and not m.on_device:
        decay = exp(m, -m.abs(x))
        return (x < 0).select(decay, 1) / (decay + 1)
    # Both sides of the ratio are scaled up, and the division alone makes a subnormal result.
    lift = m.width
    exponent, r = reduce(m, m.at_least(-m.abs(x), m.by_width(-110, -750)), m.bias + lift)
    decay = small_exp(m, r) * m.from_bits(exponent << m.fraction_bits)
    return m.signbit(x).select(decay, 2.0**lift) / (decay + 2.0**lift)


@libm.for_scalars("tanh", and_without_fma=True)
def tanh(m: Floats, x: Value) -> Value:
    """The addition formula for x = n log(2) / 2 + r, whose first part has tanh (2**n - 1) / (2**n + 1).

    It needs one division, a very short polynomial, and no case for small or negative x.
    """
    limit = m.by_width(10, 20)
    x = m.at_most(m.at_least(x, -limit), limit)
    n, exponent = nearest_multiple(m, x, 2 * LOG2_E, m.bias)
    r = m.fma(n, -0.5 / LOG2_E, x)  # as n grows, the result stops depending on r
    power = m.from_bits(exponent << m.fraction_bits)
    square = r * r
    r_coth_r = m.fma(m.polynomial(square, coefficients.COTH), square, 1)
    below, above = -(1 - power), power + 1  # -0.0 for n = 0, which keeps the sign of a zero x
    return m.fma(below, r_coth_r, above * r) / m.fma(above, r_coth_r, below * r)


def sinh_cosh(m: Floats, x: Value) -> tuple[Value, Value, Value]:
    """(sinh(x) / factor, cosh(x) / factor, factor), where the first two are always finite."""
    power, r, factor = _with_headroom(m, m.abs(x))
    inverse = m.from_bits(m.pattern(1) + m.pattern(0.5) - m.bits(power))
    sinh_n, cosh_n = m.fma(power, 0.5, -inverse), m.fma(power, 0.5, inverse)
    square = r * r
    sinh_rest = r * square * m.polynomial(square, coefficients.SINH)
    cosh_rest = square * m.polynomial(square, coefficients.COSH)

    def add_angles(first: Value, second: Value) -> Value:
        return first + m.fma(second, r, m.fma(second, sinh_rest, first * cosh_rest))

    return m.times_sign(add_angles(sinh_n, cosh_n), x), add_angles(cosh_n, sinh_n), factor


@libm.for_scalars("sinh")
def sinh(m: Floats, x: Value) -> Value:
    result, _, factor = sinh_cosh(m, x)
    return result * factor


@libm.for_scalars("cosh")
def cosh(m: Floats, x: Value) -> Value:
    _, result, factor = sinh_cosh(m, x)
    return result * factor
