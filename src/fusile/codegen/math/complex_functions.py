"""Transcendental functions of complex numbers, with C99's branch cuts and special values."""

import math
from collections.abc import Callable

from fusile.codegen.math import exponential, logarithm
from fusile.codegen.math.complex_arithmetic import divide, isinf, multiply
from fusile.codegen.math.floats import Floats, narrow, widen
from fusile.codegen.math.logarithm import LN2
from fusile.codegen.math.number import Complex, choose
from fusile.codegen.math.powers import hypot
from fusile.codegen.math.trigonometric import arctan2, sin_cos
from fusile.lowlevel.code import Operand, Value

_LN2_LOW = 2.3190468138462996e-17  # log(2) - LN2
_HUGE = 2.0**30  # beyond this, 1 vanishes beside z**2


def in_double(function: Callable[..., Complex]) -> Callable[..., Complex]:
    """complex64 gets its range and accuracy by computing in complex128."""

    def widened(m: Floats, *arguments: Complex) -> Complex:
        if m.width == 64:
            return function(m, *arguments)
        wide = [Complex(widen(z.re), widen(z.im)) for z in arguments]
        return Complex(*map(narrow, function(Floats(m.machine, wide[0].re), *wide)))

    return widened


def turned(function: Callable[[Floats, Complex], Complex]) -> Callable[[Floats, Complex], Complex]:
    """-i f(i z), for an odd f: makes a circular function of a hyperbolic one, and the reverse."""

    def mirrored(m: Floats, z: Complex) -> Complex:
        result = function(m, Complex(z.im, z.re))
        return Complex(result.im, result.re)

    return mirrored


def _number(m: Floats, re: Operand, im: Operand) -> Complex:
    return Complex(m.value(re), m.value(im))


def _size(m: Floats, z: Complex) -> Value:
    """The larger part, ignoring a NaN."""
    return m.isnan(z.im).select(m.abs(z.re), m.abs(z.re).max(m.abs(z.im)))


def _rescaled(m: Floats, z: Complex) -> tuple[Complex, Value, Value]:
    """z, divided by 2**600 if large and multiplied by it if small; and those two conditions."""
    size = _size(m, z)
    is_large, is_small = size > 2.0**500, size < 2.0**-500
    factor = is_large.select(2.0**-600, m.choose(is_small, 2.0**600, 1))
    return Complex(z.re * factor, z.im * factor), is_large, is_small


def sqrt(m: Floats, z: Complex) -> Complex:
    scaled, is_large, is_small = _rescaled(m, z)
    larger = m.sqrt((m.abs(scaled.re) + hypot(m, *scaled)) * 0.5)
    larger = larger * is_large.select(2.0**300, m.choose(is_small, 2.0**-300, 1))
    smaller = larger.eq(0).select(0, m.abs(z.im) / (larger + larger))
    root = choose(z.re < 0, Complex(smaller, larger), Complex(larger, smaller))
    root = choose(m.isinf(z.im), _number(m, math.inf, math.inf), root)
    return Complex(root.re, m.copysign(root.im, z.im))


def _polar(m: Floats, z: Complex, reduced: exponential.Reduced, sine: Value, cosine: Value) -> Complex:
    first, second = exponential.split_scale(m, reduced.exponent)
    length = exponential.small_exp(m, reduced.rest) * first
    second = z.re.eq(math.inf).select(z.re, second)
    result = Complex(length * cosine * second, z.im.eq(0).select(z.im, length * sine * second))
    without_angle = choose(z.re > 0, _number(m, math.inf, math.nan), _number(m, 0, m.copysign(0, z.im)))
    return choose(m.isinf(z.re) & ~m.isfinite(z.im), without_angle, result)


def _clamp(m: Floats, x: Value, limit: float) -> Value:
    return m.at_most(m.at_least(x, -limit), limit)


def exp(m: Floats, z: Complex) -> Complex:
    return _polar(m, z, exponential.reduce(m, _clamp(m, z.re, m.by_width(174, 1415))), *sin_cos(m, z.im))


def exp2(m: Floats, z: Complex) -> Complex:
    x = _clamp(m, z.re, 2040)
    n, exponent = exponential.nearest_multiple(m, x, 1)
    # The angle's rounding error grows with the angle, so turn a little further to make up for it.
    angle, lost = m.exact_product(z.im, m.value(LN2))
    lost = (m.abs(angle) < 2.0**52).select(m.fma(z.im, _LN2_LOW, lost), 0)
    (sine, cosine), (lost_sine, lost_cosine) = sin_cos(m, angle), sin_cos(m, lost)
    direction = multiply(m, Complex(cosine, sine), Complex(lost_cosine, lost_sine))
    return _polar(m, z, exponential.Reduced(exponent, (x - n) * LN2), direction.im, direction.re)


def expm1(m: Floats, z: Complex) -> Complex:
    sine, cosine = sin_cos(m, z.im)
    versine = (cosine > 0.5).select(sine * sine / (1 + cosine), 1 - cosine)
    length = exponential.exp(m, z.re)
    near_one = m.fma(exponential.expm1(m, z.re), cosine, -versine)
    return Complex((m.abs(z.re) < 1).select(near_one, m.fma(length, cosine, -1)), length * sine)


def _log_length(m: Floats, z: Complex, square_minus_one: Value) -> Value:
    scaled, is_large, is_small = _rescaled(m, z)
    square = isinf(m, z).select(math.inf, m.fma(scaled.re, scaled.re, scaled.im * scaled.im))
    far = m.fma(logarithm.log(m, square), 0.5, is_large.select(600 * LN2, m.choose(is_small, -600 * LN2, 0)))
    is_near = (square_minus_one > -0.5) & (square_minus_one < 8)
    return is_near.select(logarithm.log1p(m, is_near.select(square_minus_one, 0)) * 0.5, far)


def log(m: Floats, z: Complex) -> Complex:
    larger, smaller = m.abs(z.re).max(m.abs(z.im)), m.abs(z.im).min(m.abs(z.re))
    excess = larger - 1
    square_minus_one = m.fma(smaller, smaller, m.fma(excess, excess, excess + excess))
    return Complex(_log_length(m, z, square_minus_one), arctan2(m, z.im, z.re))


def log1p(m: Floats, z: Complex) -> Complex:
    x, y = z
    square_minus_one = m.fma(y, y, m.fma(x, x, x + x))
    return Complex(_log_length(m, Complex(x + 1, y), square_minus_one), arctan2(m, y, x + 1))


def log_in_base(log_e: float, m: Floats, z: Complex) -> Complex:
    return Complex(*(part * log_e for part in log(m, z)))


def _product(m: Floats, a: Value, b: Value, factor: Value) -> Value:
    """a * b * factor, where a zero wins over infinity and NaN."""
    return (a.eq(0) | b.eq(0)).select(m.times_sign(m.copysign(0, a), b), a * b * factor)


def _hyperbolic(m: Floats, z: Complex, *, is_sinh: bool) -> Complex:
    sinh, cosh, factor = exponential.sinh_cosh(m, z.re)
    factor = (m.abs(z.re) > 713).select(math.inf, factor)
    sine, cosine = sin_cos(m, z.im)
    first, second = (sinh, cosh) if is_sinh else (cosh, sinh)
    re = (m.isinf(z.re) & ~m.isfinite(z.im)).select(math.inf, _product(m, first, cosine, factor))
    return Complex(re, _product(m, second, sine, factor))


def sinh(m: Floats, z: Complex) -> Complex:
    return _hyperbolic(m, z, is_sinh=True)


def cosh(m: Floats, z: Complex) -> Complex:
    return _hyperbolic(m, z, is_sinh=False)


def cos(m: Floats, z: Complex) -> Complex:
    return cosh(m, Complex(-z.im, z.re))


def tanh(m: Floats, z: Complex) -> Complex:
    sinh, cosh, factor = exponential.sinh_cosh(m, z.re)
    sine, cosine = sin_cos(m, z.im)
    # The divisor is sinh**2 + cos**2. Its roundings and the products' would add up to over 4 ULP.
    (first, first_low), (second, second_low) = m.exact_product(sinh, sinh), m.exact_product(cosine, cosine)
    divisor, divisor_low = m.exact_sum(first.max(second), first.min(second))
    divisor_low = divisor_low + first_low + second_low

    def over_divisor(a: Value, b: Value) -> Value:
        product, low = m.exact_product(a, b)
        ratio = product / divisor
        return ratio + m.fma(-ratio, divisor_low, m.fma(-ratio, divisor, product) + low) / divisor

    is_saturated = m.abs(z.re) > 20
    has_limit = is_saturated & (m.isfinite(z.im) | m.isinf(z.re))
    # Away from the imaginary axis, the distance from 1 carries the rounding errors.
    beyond_one = m.fma(-cosine, cosine, m.abs(sinh) / (cosh + m.abs(sinh))) / divisor
    re = (m.abs(z.re) > 0.75).select(m.copysign(1 + beyond_one, z.re), over_divisor(sinh, cosh))
    re = has_limit.select(m.copysign(1, z.re), z.re.eq(0).select(z.re, re))
    fading = sine * cosine / cosh / factor / cosh / factor
    im = z.im.eq(0).select(z.im, is_saturated.select(fading, over_divisor(sine, cosine)))
    return Complex(re, (m.isinf(z.re) & ~m.isfinite(z.im)).select(m.copysign(0, z.im), im))


def _arc_parts(m: Floats, z: Complex) -> tuple[Value, Value]:
    """(cos(u) cosh(v), |v|), where asin(z) = u + i v; by Kahan's products of two square roots."""
    x, y = m.abs(z.re), m.abs(z.im)
    minus, plus = sqrt(m, Complex(1 - x, y)), sqrt(m, Complex(1 + x, y))
    is_huge = _size(m, z) > _HUGE
    adjacent = m.fma(minus.re, plus.re, minus.im * plus.im)
    height = logarithm.arcsinh(m, m.fma(minus.re, plus.im, minus.im * plus.re))
    far_height = logarithm.log(m, hypot(m, x * 0.5, y * 0.5)) + 2 * LN2
    return is_huge.select(y, adjacent), is_huge.select(far_height, height)


def arcsin(m: Floats, z: Complex) -> Complex:
    adjacent, height = _arc_parts(m, z)
    return Complex(z.re.eq(0).select(z.re, arctan2(m, z.re, adjacent)), m.copysign(height, z.im))


def arccos(m: Floats, z: Complex) -> Complex:
    adjacent, height = _arc_parts(m, z)
    return Complex(z.re.eq(0).select(math.pi / 2, arctan2(m, adjacent, z.re)), m.copysign(height, -z.im))


def arccosh(m: Floats, z: Complex) -> Complex:
    angle, height = arccos(m, z)
    return Complex(m.abs(height), m.copysign(angle, z.im))


def arctanh(m: Floats, z: Complex) -> Complex:
    x, y = m.abs(z.re), z.im
    gap = 1 - x
    # On the line through the pole, y**2 may underflow: there the ratio is taken before squaring.
    near_pole = gap.eq(0) & (m.abs(y) < 2.0**-200)
    ratio = near_pole.select(2.0**-59 / m.abs(y), 4 * x / m.fma(gap, gap, y * y))
    logged = logarithm.log1p(m, ratio)
    re = near_pole.select(m.fma(logged, 0.5, 30 * LN2), logged * 0.25)
    im = arctan2(m, y + y, m.fma(-y, y, gap * (1 + x))) * 0.5
    length = hypot(m, x * 0.5, y * 0.5)
    far_re = isinf(m, z).select(0, x * 0.25 / length / length)
    far_im = m.copysign(math.pi / 2, y) - (isinf(m, z) & y.eq(y)).select(0, y * 0.25 / length / length)
    is_huge = length > _HUGE
    return Complex(
        m.copysign(x.eq(0).select(0, is_huge.select(far_re, re)), z.re), is_huge.select(far_im, im)
    )


def _whole_power(m: Floats, z: Complex, n: Value) -> Complex:
    """By squaring, for |n| < 100. NumPy multiplies by 1 first only for n outside 1 to 3."""
    count = m.bits(m.abs(n) + m.rounder)
    one = _number(m, 1, 0)
    is_short = (n > 0) & (n < 4)
    result, square = choose((count & 1).ne(0), choose(is_short, z, multiply(m, one, z)), one), z
    for digit in range(1, 7):
        square = multiply(m, square, square)
        product = multiply(m, result, square)
        if digit == 1:
            product = choose(n.eq(2), square, product)
        result = choose((count & (1 << digit)).ne(0), product, result)
    return choose(n < 0, divide(m, one, result), result)


def power(m: Floats, z: Complex, w: Complex) -> Complex:
    """NumPy's method, whose error grows with |w log(z)|."""
    is_whole = w.im.eq(0) & (m.abs(w.re) < 100) & w.re.intrinsic("trunc").eq(w.re)
    whole = _whole_power(m, z, w.re)

    def general() -> Complex:
        return choose(is_whole, whole, exp(m, _multiply_infinities(m, w, log(m, z))))

    result = Complex(*m.branch((~is_whole).any(), lambda: whole, general))
    of_zero = m.choose(w.re > 0, 0, math.nan)
    result = choose(z.re.eq(0) & z.im.eq(0), Complex(of_zero, of_zero), result)
    return choose(w.re.eq(0) & w.im.eq(0), _number(m, 1, 0), result)


def _multiply_infinities(m: Floats, a: Complex, b: Complex) -> Complex:
    """C's product: an infinite factor gives an infinite result, even where the formula gives NaN."""

    def direction(z: Complex) -> Complex:
        finite = (m.isnan(part).select(0, part) for part in z)
        unit = (m.copysign(m.choose(m.isinf(part), 1, 0), part) for part in z)
        return choose(isinf(m, z), Complex(*unit), Complex(*finite))

    plain = multiply(m, a, b)
    recovered = Complex(*(part * math.inf for part in multiply(m, direction(a), direction(b))))
    return choose(m.isnan(plain.re) & m.isnan(plain.im) & (isinf(m, a) | isinf(m, b)), recovered, plain)
