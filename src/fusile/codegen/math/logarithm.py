"""Logarithms and what is built on them. All write x as (1 + f) / 2**k, with 1 + f near 1."""

import math
from collections.abc import Sequence

from fusile.codegen.math import coefficients, libm
from fusile.codegen.math.exponential import LOG2_E, exp, exp2, ln2_parts
from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import Value

LN2 = 0.6931471805599453
LOG10_E = 0.4342944819032518


def _normalise(m: Floats, x: Value) -> tuple[Value, Value, Value]:
    """(x * 2**k, k, 2**k), with the first between sqrt(1/2) and sqrt(2), for a positive normal x."""
    top, fraction = m.pattern(math.sqrt(2)), (1 << m.fraction_bits) - 1
    if m.width == 32:
        offset = 0
        distance = top - m.bits(x)
        k = (distance >> m.fraction_bits).cast("sitofp", m.element)
    else:
        # Before AVX-512, x86 can neither shift nor convert signed 64-bit integers.
        offset = m.sign_bit
        distance = top + offset - m.bits(x)
        k = m.from_bits(distance.op("lshr", m.fraction_bits) | m.pattern(m.rounder)) - (m.rounder + 2048)
    field = distance & ~fraction
    return m.from_bits(top - (distance & fraction)), k, m.from_bits(field + (m.pattern(1) - offset))


def _reduce_any(m: Floats, x: Value) -> tuple[Value, Value]:
    """Zero, infinity and invalid inputs get a k that is not finite, which carries into the result."""
    is_tiny = x < m.smallest_normal
    near_one, k, _ = _normalise(m, is_tiny.select(x * 2.0**m.width, x))
    k = (x < math.inf).select(is_tiny.select(k + m.width, k), -x)
    return near_one - 1, (x > 0).select(k, m.choose(x.eq(0), math.inf, math.nan))


def reduce(m: Floats, x: Value) -> Sequence[Value]:
    """(f, k), such that x = (1 + f) / 2**k."""

    def usual() -> tuple[Value, Value]:
        near_one, k, _ = _normalise(m, x)
        return near_one - 1, k

    return m.branch(m.any_outside(x, m.smallest_normal, math.inf), usual, lambda: _reduce_any(m, x))


def _reduce_one_plus(m: Floats, x: Value) -> Sequence[Value]:
    total, limit = x + 1, 2.0**100
    _, k, power = _normalise(m, total)
    f = m.fma(x, power, -(1 - power))  # from x, which has the bits that the sum lost; keeps -0.0

    def rare() -> tuple[Value, Value]:
        is_usual = (total > 0) & (total < limit)
        any_f, any_k = _reduce_any(m, total)
        return is_usual.select(f, any_f), is_usual.select(k, any_k)

    return m.branch(m.any_outside(total, m.smallest_normal, limit), lambda: (f, k), rare)


def _correction(m: Floats, f: Value) -> tuple[Value, Value]:
    """Two factors of log(1 + f) - f. The logarithm is 2 atanh(s), and 2 s = f - s f."""
    s = f / (f + 2)
    square = s * s
    return s, m.fma(square, m.polynomial(square, coefficients.LOG), -f)


def _natural(m: Floats, f: Value, k: Value) -> Value:
    return m.fma(k, -LN2, m.fma(*_correction(m, f), f))


def _in_base(m: Floats, f: Value, log_e: float) -> Value:
    s, factor = _correction(m, f)
    return m.fma(f, log_e, s * factor * log_e)


@libm.for_scalars("log")
def log(m: Floats, x: Value) -> Value:
    return _natural(m, *reduce(m, x))


@libm.for_scalars("log1p")
def log1p(m: Floats, x: Value) -> Value:
    return _natural(m, *_reduce_one_plus(m, x))


@libm.for_scalars("log2")
def log2(m: Floats, x: Value) -> Value:
    f, k = reduce(m, x)
    return _in_base(m, f, LOG2_E) - k


@libm.for_scalars("log10")
def log10(m: Floats, x: Value) -> Value:
    # log10(2) comes in two parts so that powers of ten give whole numbers.
    high = m.by_width(0.301025390625, 0.30102999566361177)
    low = m.by_width(4.605038981195214e-06, 3.694239077158931e-13)
    f, k = reduce(m, x)
    return m.fma(k, -high, m.fma(k, -low, _in_base(m, f, LOG10_E)))


def _log1p_or_log_of_double(m: Floats, argument: Value, x: Value) -> Value:
    """log1p(argument), which tends to log(2 x); the argument itself overflows long before x does."""
    is_large = x > 2.0**28
    f, k = _reduce_one_plus(m, is_large.select(x - 1, argument))
    return _natural(m, f, is_large.select(k - 1, k))


@libm.for_scalars("asinh")
def arcsinh(m: Floats, x: Value) -> Value:
    a = m.abs(x)
    argument = m.fma(a, a / (m.sqrt(m.fma(a, a, 1)) + 1), a)
    return m.times_sign(_log1p_or_log_of_double(m, argument, a), x)


@libm.for_scalars("acosh")
def arccosh(m: Floats, x: Value) -> Value:
    excess = (x < 1).select(math.nan, x - 1)
    return _log1p_or_log_of_double(m, excess + m.sqrt(m.fma(excess, excess, excess + excess)), x)


@libm.for_scalars("atanh")
def arctanh(m: Floats, x: Value) -> Value:
    a = m.abs(x)
    argument = (a > 1).select(math.nan, m.fma(a + a, a / (1 - a), a + a))
    return m.times_sign(log1p(m, argument) * 0.5, x)


def in_two_parts(m: Floats, x: Value) -> tuple[Value, Value]:
    """log(x), as a short number to which other short ones can be added exactly, and a rest under 0.35."""
    f, k = reduce(m, x)
    high, low = ln2_parts(m)
    return k * -high, m.fma(*_correction(m, f), k * -low) + f


def logit(m: Floats, p: Value) -> Value:
    nearer = p.min(1 - p)
    size, is_rare = log1p(m, (1 - (nearer + nearer)) / nearer), nearer < m.smallest_normal
    return m.times_sign(m.repair(is_rare.any(), size, lambda: is_rare.select(-log(m, nearer), size)), p - 0.5)


def xlogy(m: Floats, x: Value, y: Value) -> Value:
    # Zeros are common in both, and must not take the logarithm's rare path.
    is_zero = x.eq(0) & ~m.isnan(y)
    return is_zero.select(0, x * log(m, is_zero.select(1, y)))


def logaddexp(m: Floats, a: Value, b: Value) -> Value:
    # Equal infinities have no difference.
    return a.eq(b).select(a + LN2, a.max(b) + log1p(m, exp(m, -m.abs(a - b))))


def logaddexp2(m: Floats, a: Value, b: Value) -> Value:
    return a.eq(b).select(a + 1, m.fma(log1p(m, exp2(m, -m.abs(a - b))), LOG2_E, a.max(b)))
