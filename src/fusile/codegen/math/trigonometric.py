"""Circular functions and their inverses."""

import math
from functools import partial

from fusile.codegen.math import coefficients, far_angles, libm
from fusile.codegen.math.exponential import nearest_multiple
from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import Value

# Pi as a sum. Every part is positive, so that subtracting zero times it keeps the sign of -0.0.
_PI_PARTS = {
    32: (3.141592502593994, 1.5099578831723193e-07, 1.0780605716316238e-14),
    64: (3.141592653589793, 1.224646799147353e-16, 2.165713347843828e-32),
}


def _largest_angle(m: Floats) -> float:
    """Beyond this, three parts of pi are too few, and the C library takes over."""
    return m.by_width(2.0**15, 2.0**32)


def _patch_large(m: Floats, x: Value, **results: Value) -> list[Value]:
    limit = _largest_angle(m)

    def patched() -> list[Value]:
        return [
            libm.patch(m, result, m.abs(x) >= limit, name, partial(_of_far_angle, name), x)
            for name, result in results.items()
        ]

    return m.branch(m.any_beyond(x, limit), lambda: list(results.values()), patched)


def _of_far_angle(name: str, m: Floats, x: Value) -> Value:
    sine, cosine = _sin_cos_after_quarter_turns(m, x, *far_angles.quarter_turns(m, x))
    return m.isinf(x).select(math.nan, sine if name == "sin" else cosine if name == "cos" else sine / cosine)


def _sine_after_half_turns(m: Floats, x: Value, half_turns: Value, parity: Value) -> Value:
    """sin(x - half_turns * pi), negated for an odd `parity`. One polynomial covers -pi/2 to pi/2."""
    r = x
    for part in _PI_PARTS[m.width]:
        r = m.fma(half_turns, -part, r)
    square = r * r
    cube = m.fma(square, r, 0.0)  # never -0.0, which would make sin(-0.0) positive
    sine = m.fma(cube, m.polynomial(square, coefficients.WIDE_SIN), r)
    return m.from_bits(m.bits(sine) ^ (parity << (m.width - 1)))


@libm.for_scalars("sin", and_without_fma=True)
def sin(m: Floats, x: Value) -> Value:
    return _patch_large(m, x, sin=_sine_after_half_turns(m, x, *nearest_multiple(m, x, 1 / math.pi)))[0]


@libm.for_scalars("cos", and_without_fma=True)
def cos(m: Floats, x: Value) -> Value:
    # At its peak the polynomial wavers by one bit. Tiny angles move to a point where it gives 1.
    a = m.at_least(m.abs(x), m.by_width(3 * 2.0**-14, 21 * 2.0**-31))
    shifted = m.fma(a, 1 / math.pi, 0.5) + m.rounder
    half_turns = shifted - m.rounder - 0.5
    return _patch_large(m, x, cos=_sine_after_half_turns(m, a, half_turns, m.bits(shifted)))[0]


def _moderate_sin_cos(m: Floats, x: Value) -> tuple[Value, Value]:
    """Both within one ULP, by quarter turns and with the reduced angle in two parts."""
    a = m.abs(x)
    n, quadrant = nearest_multiple(m, a, 2 / math.pi)
    first, second, third = (-part / 2 for part in _PI_PARTS[m.width])
    product, product_low = m.exact_product(n, m.value(second))
    r, low = m.exact_sum(m.fma(n, first, a), product)
    return _sin_cos_after_quarter_turns(m, x, r, low + m.fma(n, third, product_low), quadrant)


def _sin_cos_after_quarter_turns(
    m: Floats, x: Value, r: Value, low: Value, quadrant: Value
) -> tuple[Value, Value]:
    square = r * r
    parabola, loss = m.exact_sum(1, square * -0.5)
    sine = r + m.fma(square * r, m.polynomial(square, coefficients.SIN), low * parabola)
    cosine = parabola + m.fma(square * square, m.polynomial(square, coefficients.COS), m.fma(-r, low, loss))
    is_odd = (quadrant << (m.width - 1)) < 0
    sine, cosine = is_odd.select(cosine, sine), is_odd.select(sine, cosine)
    return (
        m.times_sign(sine, m.from_bits((quadrant << (m.width - 2)) ^ m.bits(x))),
        m.times_sign(cosine, m.from_bits((quadrant + 1) << (m.width - 2))),
    )


def sin_cos(m: Floats, x: Value) -> list[Value]:
    if not m.on_device and (m.lanes == 1 or not m.machine.has_fma):
        return [sin(m, x), cos(m, x)]
    sine, cosine = _moderate_sin_cos(m, x)
    return _patch_large(m, x, sin=sine, cos=cosine)


@libm.for_scalars("tan", and_without_fma=True)
def tan(m: Floats, x: Value) -> Value:
    sine, cosine = _moderate_sin_cos(m, x)
    return _patch_large(m, x, tan=sine / cosine)[0]


def _small_arcsin(m: Floats, a: Value) -> Value:
    """asin(a) up to 1/2; above that asin(sqrt((1 - a) / 2)), which is half of acos(a)."""
    folded = m.fma(a, -0.5, 0.5)
    square, s = (a * a).min(folded), a.min(m.sqrt(folded))
    return m.fma(s * square, m.polynomial(square, coefficients.ARCSIN), s)


@libm.for_scalars("asin")
def arcsin(m: Floats, x: Value) -> Value:
    a = m.abs(x)
    angle = _small_arcsin(m, a)
    return m.times_sign((a > 0.5).select(m.fma(angle, -2, math.pi / 2), angle), x)


@libm.for_scalars("acos")
def arccos(m: Floats, x: Value) -> Value:
    a = m.abs(x)
    angle = m.times_sign(_small_arcsin(m, a), x)
    return (a > 0.5).select(m.fma(angle, 2, m.choose(x < 0, math.pi, 0)), math.pi / 2 - angle)


def _first_quadrant(m: Floats, ratio: Value, is_steep: Value) -> Value:
    """The angle whose tangent, or if steep whose cotangent, is `ratio`, from 0 to 1."""
    square = ratio * ratio
    angle = m.fma(ratio * square, m.polynomial(square, coefficients.ARCTAN), ratio)
    return is_steep.select(math.pi / 2 - angle, angle)


@libm.for_scalars("atan")
def arctan(m: Floats, x: Value) -> Value:
    a = m.abs(x)
    return m.times_sign(_first_quadrant(m, a.min(1 / a), a > 1), x)


@libm.for_scalars("atan2")
def arctan2(m: Floats, y: Value, x: Value) -> Value:
    rise, run = m.abs(y), m.abs(x)
    # With these orders of operands, a NaN on either side reaches the ratio.
    ratio = run.min(rise) / rise.max(run)
    ratio = rise.eq(run).select(m.choose(rise.eq(0), 0, 1), ratio)
    angle = _first_quadrant(m, ratio, rise > run)
    return m.times_sign(m.signbit(x).select(math.pi - angle, angle), y)
