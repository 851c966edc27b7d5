"""Powers and roots."""

import math
from collections.abc import Callable

from fusile.codegen.math import coefficients, exponential, libm, logarithm
from fusile.codegen.math.floats import Floats, narrow, widen
from fusile.lowlevel.code import F32, I32, Value

# NumPy has the same short cuts, except for 3 and 4, which stay within the error bound.
_CONSTANT_POWERS: dict[float | None, Callable[[Floats, Value], Value]] = {
    -1: lambda m, x: 1 / x,
    0: lambda m, x: m.value(1),
    0.5: lambda m, x: x.eq(-math.inf).select(math.inf, m.sqrt(x + 0.0)),  # C's `pow` at -inf and -0.0
    1: lambda m, x: x,
    2: lambda m, x: x * x,
    3: lambda m, x: x * x * x,
    4: lambda m, x: (square := x * x) * square,
}


def power(m: Floats, x: Value, y: Value) -> Value:
    short_cut = _CONSTANT_POWERS.get(y.known)
    return short_cut(m, x) if short_cut else general_power(m, x, y)


@libm.for_scalars("pow", and_without_fma=True)
def general_power(m: Floats, x: Value, y: Value) -> Value:
    """Errs so little before its last rounding that a representable power comes out exactly."""
    f, k = logarithm.reduce(m, m.abs(x))
    magnitude, rough_log = (_single_power if m.width == 32 else _double_power)(m, f, k, y)
    limit = m.by_width(256, 1024)

    def special_cases() -> Value:
        result = (rough_log >= limit).select(math.inf, (rough_log <= -limit).select(0, magnitude))
        result = (y.eq(0) | (m.abs(x).eq(1) & m.isinf(y)) | x.eq(1)).select(1, result)
        is_whole, half = y.intrinsic("trunc").eq(y), y * 0.5
        result = (is_whole & half.intrinsic("trunc").ne(half)).select(m.times_sign(result, x), result)
        return ((x < 0) & (x > -math.inf) & ~is_whole).select(math.nan, result)

    return m.repair(m.any_beyond(rough_log, limit) | m.signbit(x).any(), magnitude, special_cases)


def _single_power(m: Floats, f: Value, k: Value, y: Value) -> tuple[Value, Value]:
    """The power, and its logarithm to base 2. Short polynomials in float64 are precise enough."""
    f = widen(f)
    wide = Floats(m.machine, f)
    s = f / (f + 2)
    log2 = wide.fma(s, wide.polynomial(s * s, coefficients.SHORT_LOG2), -widen(k)) * widen(y)
    n, exponent = exponential.nearest_multiple(wide, log2, 1)
    r = log2 - n
    near_one = wide.fma(wide.polynomial(r, coefficients.SHORT_EXP2), r, 1)
    return narrow(near_one * wide.power_of_two(exponent)), narrow(log2)


def _double_power(m: Floats, f: Value, k: Value, y: Value) -> tuple[Value, Value]:
    """The power, and roughly its logarithm. The exponential magnifies errors up to 745 times."""
    ln2_high, ln2_low = exponential.ln2_parts(m)
    two_thirds, two_thirds_low = 2 / 3, 2.0**-53 / 3

    # s = f / (2 + f) and the series 2 s + 2/3 s**3 + ..., with the first two terms in two parts each.
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = m.fma(-s, f, m.fma(s, -2, f)) * inverse
    square, square_low = m.exact_product(s, s)
    cube, cube_low = m.exact_product(square, s)
    term, low = m.exact_product(cube, m.value(two_thirds))
    low = m.fma(m.fma(square_low, s, cube_low), two_thirds, low)
    low = m.fma(cube, m.fma(square, m.polynomial(square, coefficients.LONG_LOG), two_thirds_low), low)
    low = m.fma(s_low + s_low, m.fma(square, square + 1, 1), low)

    rough, first_loss = m.exact_sum(k * -ln2_high, s + s)
    high, second_loss = m.exact_sum(rough, term)
    high, low = m.exact_sum(high, m.fma(k, -ln2_low, first_loss + second_loss) + low)
    product, product_low = m.exact_product(high, y)

    n, exponent = exponential.nearest_multiple(m, product, exponential.LOG2_E)
    r, r_low = m.exact_sum(m.fma(n, -ln2_high, product), m.fma(n, -ln2_low, m.fma(low, y, product_low)))
    near_one, loss = m.exact_sum(1, r)
    rest = m.fma(r * r, m.polynomial(r, coefficients.EXPM1), m.fma(r_low, near_one, loss))
    return exponential.scale(m, near_one + rest, exponent), rough * y


def hypot(m: Floats, x: Value, y: Value) -> Value:
    total = m.fma(x, x, y * y)
    smallest = m.smallest_normal * 2.0**m.width
    result = m.sqrt(total)

    def rescaled() -> Value:
        is_small, factor = total < smallest, m.by_width(2.0**100, 2.0**600)
        inward, outward = m.choose(is_small, factor, 1 / factor), m.choose(is_small, 1 / factor, factor)
        a, b = x * inward, y * inward
        scaled = (m.isinf(x) | m.isinf(y)).select(math.inf, m.sqrt(m.fma(a, a, b * b)) * outward)
        return (~is_small & (total < math.inf)).select(result, scaled)

    return m.repair(m.any_outside(total, smallest, math.inf), result, rescaled)


def cbrt(m: Floats, x: Value) -> Value:
    """Also for scalars: the C library's can be off by more than 3 ULP."""
    is_tiny = m.abs(x) < m.smallest_normal
    a = m.abs(is_tiny.select(x * 2.0**60, x))
    # A float's bits are nearly its logarithm, so a third of them is within 3.3% of the root.
    dropped = m.width - 32
    upper = m.bits(a).op("lshr", dropped).cast("trunc", I32)
    third = (upper.cast("sitofp", F32) * (1 / 3)).cast("fptosi", I32)
    rebias = round((2 * m.bias / 3 - 0.0337) * 2 ** (m.fraction_bits - dropped))
    root = m.from_bits((third + rebias).cast("zext", m.integer) << dropped)
    for _ in range(m.width // 32):
        root = m.fma(a / (root * root) - root, 1 / 3, root)
    # The last step is of third order, and starts from a number whose square is exact.
    root = m.upper_half(root)
    step = (a / (root * root) - root) * (1 / 3)
    root = root + m.fma(-step, step / root, step)
    return (m.isfinite(x) & x.ne(0)).select(m.times_sign(is_tiny.select(root * 2.0**-20, root), x), x)
