"""erf, erfc, the normal distribution's function, and their inverses."""

import math

from fusile.codegen.math import coefficients, exponential, libm
from fusile.codegen.math.floats import Floats, widened_without_fma
from fusile.codegen.math.logarithm import log
from fusile.lowlevel.code import Value


@libm.for_scalars("erf")
def erf(m: Floats, x: Value) -> Value:
    """-expm1(log(erfc(x))): that logarithm is smooth enough for one polynomial over the whole range."""
    a = m.at_most(m.abs(x), m.by_width(4, 6))
    log_erfc = -m.fma(a, m.polynomial(a, coefficients.ERF), a)
    exponent, r = exponential.reduce(m, log_erfc, m.bias)
    power = m.from_bits(exponent << m.fraction_bits)
    return m.times_sign(m.fma(-power, exponential.small_expm1(m, r), 1 - power), x)


def erfc(m: Floats, x: Value) -> Value:
    """This serves scalars too, since the C library's can be off by more than 3 ULP."""
    a = m.at_most(m.abs(x), m.by_width(10.2, 27.4))
    square, square_low = m.exact_product(a, a)
    divisor, divisor_low = m.exact_sum(a.max(0.875), a.min(0.875))
    smooth = m.polynomial((a - 2.5) / (a + 2.5), coefficients.ERFC)
    # The rounding errors of the square and the divisor are made good in the exponent.
    n, exponent = exponential.nearest_multiple(m, smooth - square, exponential.LOG2_E)
    ln2_high, ln2_low = exponential.ln2_parts(m)
    high, high_low = m.exact_sum(n * -ln2_high, -square)
    low = m.fma(n, -ln2_low, high_low - square_low - divisor_low / divisor)
    r, r_low = m.exact_sum(high, smooth)
    r, r_low = m.exact_sum(r, r_low + low)
    near_one = 1 + (r + m.fma(r * r, m.polynomial(r, coefficients.EXPM1), r_low))
    result = exponential.scale(m, near_one / divisor, exponent)
    near_zero = m.fma(x, -2 / math.sqrt(math.pi), 1)
    return (a < m.by_width(2.0**-10, 2.0**-20)).select(near_zero, (x < 0).select(2 - result, result))


@widened_without_fma
def ndtr(m: Floats, x: Value) -> Value:
    a = m.at_most(m.abs(x), m.by_width(14.5, 38.7))
    square, square_low = m.exact_product(a, a * -0.5)
    divisor, divisor_low = m.exact_sum(a.max(0.875), a.min(0.875))
    quotient = m.polynomial((a - 4) / (a + 4), coefficients.NDTR) / divisor
    exponent, r = exponential.reduce(m, square)
    # As in erfc. A rough reciprocal of the divisor will do.
    reciprocal = m.from_bits(m.pattern(1) * 2 - (1 << m.fraction_bits - 3) - m.bits(divisor))
    growth = exponential.small_expm1(m, r + m.fma(-divisor_low, reciprocal, square_low))
    tail = exponential.scale(m, m.fma(quotient, growth, quotient), exponent)
    near_zero = m.fma(x, 1 / math.sqrt(2 * math.pi), 0.5)
    return (a < m.by_width(2.0**-9, 2.0**-19)).select(near_zero, (x > 0).select(1 - tail, tail))


def _inverse(
    m: Floats, x: Value, one_minus_square: Value, x_low: Value | None = None, *, doubles: bool = False
) -> Value:
    """erfinv(x + x_low). With `doubles`, `x` has been multiplied by sqrt(2), and so is the result."""
    w = -log(m, one_minus_square)
    ratio = m.polynomial(w - 2, coefficients.ERFINV_CENTRE)
    centre = x * ratio if x_low is None else m.fma(x, ratio, x_low * ratio)
    in_tail = w > 5

    def with_tails() -> Value:
        v, root = log(m, w), m.sqrt(w + w if doubles else w)
        near, far = (
            m.polynomial(v - 2.5, coefficients.ERFINV_TAIL),
            m.polynomial(v - 5, coefficients.ERFINV_FAR_TAIL),
        )
        tail = w.eq(math.inf).select(w, m.fma(root, (v < 3.5).select(near, far), root))
        return in_tail.select(m.times_sign(tail, x), centre)

    return m.repair(in_tail.any(), centre, with_tails)


def erfinv(m: Floats, x: Value) -> Value:
    # Here and in erfcinv, a zero has the sign that SciPy gives it.
    return _inverse(m, x + 0.0, m.fma(-x, x, 1) if m.machine.has_fma else (1 - x) * (1 + x))


def erfcinv(m: Floats, q: Value) -> Value:
    folded = q.min(2 - q)
    x, x_low = m.exact_sum(1, -q)
    return -(0.0 - _inverse(m, x, m.fma(-folded, folded, folded + folded), x_low))


@widened_without_fma
def ndtri(m: Floats, p: Value) -> Value:
    folded = p.min(1 - p) * 2
    x, x_low = m.exact_sum(-1, p + p)
    root, root_low = (
        m.by_width(1.4142135381698608, math.sqrt(2)),
        m.by_width(2.4203234e-08, -9.667293313452913e-17),
    )
    scaled, scaled_low = m.exact_product(x, m.value(root))
    low = m.fma(x, root_low, m.fma(x_low, root, scaled_low))
    return _inverse(m, scaled, m.fma(-folded, folded, folded + folded), low, doubles=True)
