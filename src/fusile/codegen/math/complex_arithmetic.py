"""Arithmetic and ordering of complex numbers, with NumPy's results for infinities and NaN."""

import math

from fusile.codegen.math.floats import Floats
from fusile.codegen.math.number import Complex, choose
from fusile.codegen.math.powers import hypot
from fusile.library.releases import numpy_is_from
from fusile.lowlevel.code import Value


def isnan(m: Floats, z: Complex) -> Value:
    return m.isnan(z.re) | m.isnan(z.im)


def isinf(m: Floats, z: Complex) -> Value:
    return m.isinf(z.re) | m.isinf(z.im)


def multiply(m: Floats, a: Complex, b: Complex) -> Complex:
    return Complex(m.fma(a.re, b.re, -(a.im * b.im)), m.fma(a.re, b.im, a.im * b.re))


def multiply_add(m: Floats, a: Complex, b: Complex, c: Complex) -> Complex:
    return Complex(m.fma(-a.im, b.im, m.fma(a.re, b.re, c.re)), m.fma(a.im, b.re, m.fma(a.re, b.im, c.im)))


def _moderated(m: Floats, z: Complex) -> tuple[Complex, Value, Value]:
    """(z * factor, factor, 1 / factor), so that sums neither overflow nor fall among the subnormals."""
    size, limit, lift = m.abs(z.re) + m.abs(z.im), 2.0 ** (m.bias - m.width), 2.0**m.width
    is_large, is_small = size > limit, size < 1 / limit
    factor = is_large.select(0.5, m.choose(is_small, lift, 1))
    return Complex(z.re * factor, z.im * factor), factor, is_large.select(2, m.choose(is_small, 1 / lift, 1))


def _by_larger_part(m: Floats, z: Complex) -> tuple[Value, Value, Value]:
    """Smith's method: (whether the real part is the larger, smaller / larger, |z|**2 / larger)."""
    is_flat = m.abs(z.re) >= m.abs(z.im)
    larger, smaller = is_flat.select(z.re, z.im), is_flat.select(z.im, z.re)
    ratio = smaller / larger
    return is_flat, ratio, m.fma(smaller, ratio, larger)


def divide(m: Floats, a: Complex, b: Complex) -> Complex:
    (a, _, a_inverse), (b, b_factor, _) = _moderated(m, a), _moderated(m, b)
    is_flat, ratio, divisor = _by_larger_part(m, b)
    cosine, sine = is_flat.select(1, ratio), is_flat.select(ratio, 1)
    turned = Complex(m.fma(a.re, cosine, a.im * sine), m.fma(a.im, cosine, -(a.re * sine)))
    by_zero = b.re.eq(0) & b.im.eq(0)
    dividend, divisor = choose(by_zero, a, turned), by_zero.select(0, divisor)
    factor = a_inverse * b_factor
    return Complex(dividend.re / divisor * factor, dividend.im / divisor * factor)


def reciprocal(m: Floats, z: Complex) -> Complex:
    z, factor, _ = _moderated(m, z)
    is_flat, ratio, divisor = _by_larger_part(m, z)
    real = is_flat.select(1, ratio) * factor / divisor
    if numpy_is_from("2.6"):
        real = (z.re.eq(0) & z.im.eq(0)).select(math.inf, real)
    return Complex(real, -is_flat.select(ratio, 1) * factor / divisor)


def sign(m: Floats, z: Complex) -> Complex:
    z = _moderated(m, z)[0]
    length = hypot(m, *z)
    re_is_infinite, im_is_infinite = m.isinf(z.re), m.isinf(z.im)
    axis = choose(
        re_is_infinite, Complex(m.copysign(1, z.re), m.value(0)), Complex(m.value(0), m.copysign(1, z.im))
    )
    axis = choose(re_is_infinite & im_is_infinite, Complex(m.value(math.nan), m.value(math.nan)), axis)
    unit = choose(length.eq(0), Complex(length, length), Complex(z.re / length, z.im / length))
    return choose(length.eq(math.inf), axis, unit)


def compare(relation: str, m: Floats, a: Complex, b: Complex) -> Value:
    """By real part, then by imaginary part."""
    if relation == "!=":
        return a.re.ne(b.re) | a.im.ne(b.im)
    by_imaginary = a.re.eq(b.re) & a.im.compare(relation, b.im)
    if relation == "==":
        return by_imaginary
    return (a.re.compare(relation[0], b.re) & a.im.eq(a.im) & b.im.eq(b.im)) | by_imaginary


def extreme(relation: str, m: Floats, a: Complex, b: Complex) -> Complex:
    return choose(isnan(m, a) | compare(relation, m, a, b), a, b)


def extreme_number(relation: str, m: Floats, a: Complex, b: Complex) -> Complex:
    return choose(isnan(m, b) | compare(relation, m, a, b), a, b)


def clip(m: Floats, z: Complex, low: Complex, high: Complex) -> Complex:
    for relation, bound in ((">", low), ("<", high)):
        is_inside = z.re.eq(bound.re).select(
            z.im.compare(relation, bound.im), z.re.compare(relation, bound.re)
        )
        z = choose(isnan(m, z) | is_inside, z, bound)
    return z
