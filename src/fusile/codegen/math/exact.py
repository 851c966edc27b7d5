"""Operations on floats that have one right answer, which is NumPy's to the bit."""

import math
import sys

import numpy as np

from fusile.codegen.math import libm
from fusile.codegen.math.conversion import from_half, resize, to_half
from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import I32, Value
from fusile.lowlevel.machines import Machine

_EXPONENT_OF_INFINITY = -1 if sys.platform == "win32" else 0  # and of NaN, as in the C library


def _is_a_number(x: Value) -> bool:
    return x.known is not None and not math.isnan(x.known)


def maximum(m: Floats, a: Value, b: Value) -> Value:
    if m.has_nan_maximum:
        return a.intrinsic("maximum", b)
    if _is_a_number(b):
        return (a <= b).select(b, a)
    return m.isnan(a).select(a, a.max(b))


def minimum(m: Floats, a: Value, b: Value) -> Value:
    if m.has_nan_maximum:
        return a.intrinsic("minimum", b)
    if _is_a_number(b):
        return (a >= b).select(b, a)
    return m.isnan(a).select(a, a.min(b))


def reduce_maximum(m: Floats, a: Value, b: Value) -> Value:
    return maximum(m, a, b) if _blends_cheaply(m) else _or_nan(m, b.max(a), b)


def reduce_minimum(m: Floats, a: Value, b: Value) -> Value:
    return minimum(m, a, b) if _blends_cheaply(m) else _or_nan(m, b.min(a), b)


def _blends_cheaply(m: Floats) -> bool:
    return m.lanes == 1 or m.has_nan_maximum or "avx512f" in m.machine.features


def _or_nan(m: Floats, result: Value, x: Value) -> Value:
    """A comparison's mask of all ones is itself a NaN."""
    return m.from_bits(m.bits(result) | m.isnan(x).cast("sext", m.integer))


def fmax(m: Floats, a: Value, b: Value) -> Value:
    return m.isnan(b).select(a, a.max(b))


def fmin(m: Floats, a: Value, b: Value) -> Value:
    return m.isnan(b).select(a, a.min(b))


def clip(m: Floats, x: Value, low: Value, high: Value) -> Value:
    raised = m.isnan(low).select(low, low.max(x))
    return m.isnan(high).select(high, high.min(raised))


def sign(m: Floats, x: Value) -> Value:
    return (m.abs(x) > 0).select(m.copysign(1, x), m.abs(x))


def heaviside(m: Floats, x: Value, at_zero: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(0, x.eq(0).select(at_zero, x)))


def fraction(m: Floats, x: Value) -> Value:
    return m.copysign(m.isinf(x).select(0, x - x.intrinsic("trunc")), x)


def fmod(m: Floats, a: Value, b: Value) -> Value:
    if not m.machine.has_fma:
        return libm.call(m, "fmod", a, b)
    dividend, divisor = m.abs(a), m.abs(b)
    quotient = (dividend / divisor).intrinsic("trunc")
    # The remainder is representable, so the FMA is exact. The quotient may have rounded up by one.
    rest = m.fma(-quotient, divisor, dividend)
    result = m.times_sign((rest < 0).select(rest + divisor, rest), a)
    return libm.patch(m, result, (quotient >= 2.0**m.fraction_bits) | m.isinf(b), "fmod", _long_fmod, a, b)


def _long_fmod(m: Floats, a: Value, b: Value) -> Value:
    """Long division, for one lane. Every step is exact."""
    code, is_invalid = m.code, ~m.isfinite(a) | ~(m.abs(b) > 0)
    rest, divisor = code.variable(is_invalid.select(0, m.abs(a))), is_invalid.select(1, m.abs(b))
    multiple = code.variable(divisor)
    with code.forever() as done:
        with code.when(multiple.get() * 2 > rest.get()):
            code.jump(done)
        multiple.set(multiple.get() * 2)
    with code.forever() as done:
        with code.when(rest.get() < divisor):
            code.jump(done)
        rest.set((rest.get() < multiple.get()).select(rest.get(), rest.get() - multiple.get()))
        multiple.set(multiple.get() * 0.5)
    return is_invalid.select(math.nan, m.times_sign(rest.get(), a))


def _signs_differ(rest: Value, divisor: Value) -> Value:
    return rest.ne(0) & ((divisor < 0) ^ (rest < 0))


def remainder(m: Floats, a: Value, b: Value) -> Value:
    rest = fmod(m, a, b)
    return m.copysign(_signs_differ(rest, b).select(rest + b, rest), b)


def floor_divide(m: Floats, a: Value, b: Value) -> Value:
    rest, ratio = fmod(m, a, b), a / b
    quotient = (a - rest) / b
    quotient = _signs_differ(rest, b).select(quotient - 1, quotient)
    whole = quotient.intrinsic("floor")
    nearest = (quotient - whole > 0.5).select(whole + 1, whole)
    return b.eq(0).select(ratio, m.copysign(nearest, ratio))


def _step(bits: Value, x: Value, toward: Value) -> Value:
    """The bits of the neighbour of `x`, in a format of any width."""
    moved = ((x < toward) ^ (x < 0)).select(bits + 1, bits - 1)
    smallest = (toward < 0).select(bits.like((1 << (bits.element.width - 1)) + 1), 1)
    return x.eq(0).select(smallest, moved)


def nextafter(m: Floats, x: Value, toward: Value) -> Value:
    moved = x.eq(toward).select(toward, m.from_bits(_step(m.bits(x), x, toward)))
    return (m.isnan(x) | m.isnan(toward)).select(math.nan, moved)


def spacing(m: Floats, x: Value) -> Value:
    unsigned_zero = x + 0.0
    return m.isfinite(x).select(m.from_bits(m.bits(unsigned_zero) + 1) - x, math.nan)


def half_nextafter(machine: Machine, bits: Value, toward_bits: Value) -> Value:
    x, toward = from_half(machine, bits), from_half(machine, toward_bits)
    m = Floats(machine, x)
    # Of two zeros, NumPy gives the first before version 2.5.
    equal = toward_bits if np.signbit(np.nextafter(np.float16(0), np.float16(-0.0))) else bits
    return (m.isnan(x) | m.isnan(toward)).select(0x7E00, x.eq(toward).select(equal, _step(bits, x, toward)))


def half_spacing(machine: Machine, bits: Value) -> Value:
    """Unlike that of wider floats, NumPy's float16 spacing always looks upward."""
    x = from_half(machine, bits)
    m = Floats(machine, x)
    above = from_half(machine, _step(bits, x, m.value(math.inf)))
    return to_half(machine, m.isfinite(x).select(above - x, math.nan))


def frexp(m: Floats, x: Value) -> tuple[Value, Value]:
    is_tiny = m.abs(x) < m.smallest_normal
    bits = m.bits(is_tiny.select(x * 2.0**m.width, x))
    field = bits & m.pattern(math.inf)
    exponent = (field >> m.fraction_bits) - is_tiny.select(bits.like(m.bias - 1 + m.width), m.bias - 1)
    is_ordinary = m.isfinite(x) & x.ne(0)
    mantissa = m.from_bits((bits ^ field) | m.pattern(0.5))
    exponent = is_ordinary.select(exponent, x.eq(0).select(0, exponent.like(_EXPONENT_OF_INFINITY)))
    return is_ordinary.select(mantissa, x), exponent.cast("trunc", I32)


def ldexp(m: Floats, x: Value, exponent: Value) -> Value:
    # Steps down stop short of the subnormals, so that only the last product rounds.
    up, down = m.bias, m.fraction_bits + 2 - m.bias
    rest = resize(exponent.max(3 * down).min(3 * up), I32, signed=True)
    for _ in range(2):
        step = (rest > up).select(up, (rest <= -up).select(rest.like(down), 0))
        x, rest = x * m.power_of_two(resize(step, m.integer, signed=True)), rest - step
    return x * m.power_of_two(resize(rest, m.integer, signed=True))
