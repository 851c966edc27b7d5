"""The logarithm of the gamma function, and its derivative.

Each has three ranges of positive numbers, and computes one only if some lane lies in it. In the middle range
the polynomial is in log(x), which moves the poles far away.
"""

import math
from collections.abc import Callable

from fusile.codegen.math import coefficients
from fusile.codegen.math.floats import Floats, narrow, widen, widened_without_fma
from fusile.codegen.math.logarithm import in_two_parts, log
from fusile.lowlevel.code import Value

_SMALL, _LARGE, _LOG_OF_MIDDLE = 0.5, 4, 0.34375
_TINY = 2.0**-60  # below this, the pole at zero is all that counts
_FINITE_ABOVE, _LARGEST_FINITE = 2.0**-1024, 2.556348e305  # SciPy's `gammaln` is infinite beyond these

# The positive root of digamma: a short part, and the rest in two parts for each width.
_ROOT = 1.4609375
_REST_OF_ROOT = {
    32: (0.0006946449866518378, -1.8289496563115605e-11),
    64: (0.0006946449683623413, -1.8257096315963483e-20),
}


def _by_range(m: Floats, x: Value, *ranges: Callable[[], Value]) -> Value:
    """Each lane's result from the function for its range: small, middle or large. A NaN counts as large."""
    result, is_small, is_below_large = m.code.variable(x), x < _SMALL, x < _LARGE
    for mask, compute in zip((is_small, is_below_large & ~is_small, ~is_below_large), ranges):
        with m.code.when(mask.any()):
            result.set(mask.select(compute(), result.get()))
    return result.get()


def _positive_gammaln(m: Floats, x: Value) -> Value:
    high, low = in_two_parts(m, x)

    def small() -> Value:
        result = m.fma(x, m.polynomial(x, coefficients.GAMMALN_SMALL), -low) - high
        return result if m.width == 32 else (x <= _FINITE_ABOVE).select(math.inf, result)

    def middle() -> Value:
        ratio = m.polynomial(high - _LOG_OF_MIDDLE + low, coefficients.GAMMALN_MIDDLE)
        second, second_low = m.exact_sum(-2, x)
        roots, roots_low = m.exact_product(x - 1, second)
        return m.fma(roots, ratio, m.fma(x - 1, second_low, roots_low) * ratio) + 0.0

    def large() -> Value:
        inverse, factor = 1 / x, x - 0.5
        series = m.polynomial(inverse * inverse, coefficients.GAMMALN_LARGE)
        rest = m.fma(factor, low, m.fma(series, inverse, 0.4189385332046727))
        return (x > m.by_width(4.1e36, _LARGEST_FINITE)).select(math.inf, m.fma(factor, high - 1, rest))

    return _by_range(m, x, small, middle, large)


def _positive_digamma(m: Floats, x: Value) -> Value:
    (high, low), inverse = in_two_parts(m, x), 1 / x

    def middle() -> Value:
        offset, offset_low = m.exact_sum(high - _LOG_OF_MIDDLE, low)
        ratio, (rest, last) = m.polynomial(offset, coefficients.DIGAMMA_MIDDLE), _REST_OF_ROOT[m.width]
        distance, distance_low = m.exact_sum(x - _ROOT, -rest)
        lost = m.fma(offset_low * distance, -0.68, distance_low - last)  # about the slope of log(ratio)
        return m.fma(distance, ratio, lost * ratio)

    def large() -> Value:
        series = m.polynomial(inverse * inverse, coefficients.DIGAMMA_LARGE)
        return high + m.fma(m.fma(series, inverse, -0.5), inverse, low)

    return _by_range(m, x, lambda: m.polynomial(x, coefficients.DIGAMMA_SMALL) - inverse, middle, large)


def _sine_of_turn(m: Floats, part: Value) -> Value:
    """sin(pi * part), for parts up to a half."""
    angle = part * math.pi
    square = angle * angle
    return m.fma(angle * square, m.polynomial(square, coefficients.WIDE_SIN), angle)


def _reflected_gammaln(m: Floats, a: Value, positive: Value) -> Value:
    sine = _sine_of_turn(m, m.abs(a - a.intrinsic("rint")))
    reflected = sine.eq(0).select(math.inf, log(m, math.pi / (a * sine)) - positive)
    return (a < _TINY).select(positive, m.isinf(a).select(-a, reflected))


def _reflected_digamma(m: Floats, a: Value, positive: Value) -> Value:
    part = a - a.intrinsic("rint")
    cotangent = _sine_of_turn(m, 0.5 - m.abs(part)) / _sine_of_turn(m, part)
    reflected = part.eq(0).select(math.nan, m.fma(cotangent, math.pi, positive + 1 / a))
    return (a < _TINY).select(-positive, reflected)


def _for_any_sign(
    m: Floats, x: Value, of_positive: Callable[[Floats, Value], Value], reflect: Callable[..., Value]
) -> Value:
    a, is_negative = m.abs(x), m.signbit(x)
    positive = of_positive(m, a)

    def with_reflections() -> Value:
        if m.width == 64:
            return is_negative.select(reflect(m, a, positive), positive)
        wide = Floats(m.machine, long := widen(a))  # the terms cancel near each root
        return is_negative.select(narrow(reflect(wide, long, of_positive(wide, long))), positive)

    return m.repair(is_negative.any(), positive, with_reflections)


@widened_without_fma
def gammaln(m: Floats, x: Value) -> Value:
    return _for_any_sign(m, x, _positive_gammaln, _reflected_gammaln)


@widened_without_fma
def digamma(m: Floats, x: Value) -> Value:
    return _for_any_sign(m, x, _positive_digamma, _reflected_digamma)
