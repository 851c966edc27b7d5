"""The building blocks of floating-point functions: bit fields, polynomials, rare paths."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence

from fusile.lowlevel.code import F32, F64, I32, I64, Operand, Type, Value, vector
from fusile.lowlevel.machines import Machine


class Floats:
    """Writes code for one type, float32 or float64 in some number of lanes, on one machine."""

    def __init__(self, machine: Machine, model: Value) -> None:
        self.machine, self.code, self.type, self.lanes = machine, model.code, model.type, model.lanes
        self.element: Type = model.element
        self.width = 32 if self.element == F32 else 64
        self.integer: Type = I32 if self.width == 32 else I64
        self.fraction_bits, self.bias = (23, 127) if self.width == 32 else (52, 1023)
        self.sign_bit = 1 << (self.width - 1)
        self.smallest_normal = 2.0 ** (1 - self.bias)
        # One instruction that propagates NaN.
        self.has_nan_maximum = machine.architecture == "aarch64" or (
            self.width == 32 and "max.nan" in machine.features
        )
        self.on_device = machine.architecture == "gpu"  # with no C library, and one lane
        # Adding this rounds to an integer, and leaves that integer in the low bits of the sum.
        self.rounder = 1.5 * 2.0**self.fraction_bits

    def by_width(self, single: float, double: float) -> float:
        return single if self.width == 32 else double

    def value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.code.const(self.type, operand)

    def pattern(self, number: float) -> int:
        return int.from_bytes(struct.pack(">f" if self.width == 32 else ">d", number), "big")

    def bits(self, x: Value) -> Value:
        return x.cast("bitcast", self.integer)

    def from_bits(self, bits: Value) -> Value:
        return bits.cast("bitcast", self.element)

    def abs(self, x: Value) -> Value:
        return x.intrinsic("fabs")

    def sqrt(self, x: Value) -> Value:
        return x.intrinsic("sqrt")

    def copysign(self, magnitude: Operand, sign: Value) -> Value:
        return self.value(magnitude).intrinsic("copysign", sign)

    def times_sign(self, x: Value, sign: Value) -> Value:
        """Cheaper than `copysign`, and the same for an `x` that is not negative."""
        return self.from_bits(self.bits(x) ^ (self.bits(sign) & self.sign_bit))

    def signbit(self, x: Value) -> Value:
        return self.bits(x) < 0

    def isnan(self, x: Value) -> Value:
        return x.ne(x)

    def isinf(self, x: Value) -> Value:
        return self.abs(x).eq(math.inf)

    def isfinite(self, x: Value) -> Value:
        return self.abs(x) < math.inf

    def at_most(self, x: Value, limit: Operand) -> Value:
        """A NaN in `x` passes through, here and in `at_least`."""
        return x.intrinsic("minimum", limit) if self.has_nan_maximum else self.value(limit).min(x)

    def at_least(self, x: Value, limit: Operand) -> Value:
        return x.intrinsic("maximum", limit) if self.has_nan_maximum else self.value(limit).max(x)

    def choose(self, mask: Value, if_true: Operand, if_false: Operand) -> Value:
        return mask.select(self.value(if_true), if_false)

    def fma(self, a: Operand, b: Operand, c: Operand) -> Value:
        """a * b + c, with one rounding where the machine can."""
        return self.value(a).intrinsic("fma", b, c) if self.machine.has_fma else self.value(a) * b + c

    def upper_half(self, x: Value) -> Value:
        """`x` cut short, so that the product of two such numbers is exact."""
        return self.from_bits(self.bits(x) & -(1 << (self.fraction_bits // 2 + 1)))

    def exact_product(self, a: Value, b: Value) -> tuple[Value, Value]:
        """The rounded product, and what the rounding lost."""
        product = a * b
        if self.machine.has_fma:
            return product, self.fma(a, b, -product)
        a_high, b_high = self.upper_half(a), self.upper_half(b)
        a_low, b_low = a - a_high, b - b_high
        return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low

    def exact_sum(self, larger: Operand, smaller: Operand) -> tuple[Value, Value]:
        """The rounded sum, and what the rounding lost."""
        total = self.value(larger) + smaller
        return total, self.value(larger) - total + smaller

    def polynomial(self, x: Value, table: Mapping[int, Sequence[float]]) -> Value:
        coefficients = table[self.width]
        if len(coefficients) < 10:
            return self._horner(x, coefficients)
        # Two chains halve the latency. The terms that decide the accuracy stay in one.
        square, higher = x * x, coefficients[3:]
        rest = self.fma(self._horner(square, higher[1::2]), x, self._horner(square, higher[::2]))
        return self._horner(x, [*coefficients[:3], rest])

    def _horner(self, x: Value, coefficients: Sequence[Operand]) -> Value:
        total = self.value(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.fma(total, x, coefficient)
        return total

    def power_of_two(self, exponent: Value) -> Value:
        """2**exponent, for integers in the normal range."""
        return self.from_bits((exponent + self.bias) << self.fraction_bits)

    def any_beyond(self, x: Value, limit: float) -> Value:
        """Whether some |x| is at least `limit`, or NaN."""
        return self._any_at_least(self.bits(self.abs(x)), self.pattern(limit))

    def any_outside(self, x: Value, low: float, high: float) -> Value:
        """Whether some x fails `low <= x < high`. Both bounds are positive."""
        return self._any_at_least(self.bits(x) - self.pattern(low), self.pattern(high) - self.pattern(low))

    def _any_at_least(self, key: Value, limit: int) -> Value:
        # One maximum per register and one comparison in all. Few machines have a 64-bit maximum,
        # so the upper 32 bits decide.
        assert self.width == 32 or limit % 2**32 == 0
        while key.lanes * self.width > 8 * self.machine.vector_bytes:
            half = key.lanes // 2
            low, high = (
                key.shuffle(range(start, start + half)).reinterpret(vector(I32, half * self.width // 32))
                for start in (0, half)
            )
            key = low.intrinsic("umax", high).reinterpret(vector(self.integer, half))
        return key.compare(">=", limit, unsigned=True).any()

    def branch(
        self, is_rare: Value, usual: Callable[[], Sequence[Value]], rare: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """The results of one of two paths, which must agree on every lane that both can handle."""
        arrivals = []
        with self.code.either(is_rare, likely=False) as sides:
            for side, path in zip(sides, (rare, usual)):
                with side:
                    arrivals.append((path(), self.code.current))
        (rares, rare_end), (usuals, usual_end) = arrivals
        return [
            self.code.phi(one.type, (one, rare_end), (other, usual_end)) for one, other in zip(rares, usuals)
        ]

    def repair(self, is_rare: Value, usual: Value, rare: Callable[[], Value]) -> Value:
        return self.branch(is_rare, lambda: [usual], lambda: [rare()])[0]


def widen(x: Value) -> Value:
    return x.cast("fpext", F64)


def narrow(x: Value) -> Value:
    return x.cast("fptrunc", F32)


def widened_without_fma(function: Callable[[Floats, Value], Value]) -> Callable[[Floats, Value], Value]:
    """Computes float32 in float64 where there is no FMA, for a function that is too inexact without it."""

    def dispatch(m: Floats, x: Value) -> Value:
        if m.width == 64 or m.machine.has_fma:
            return function(m, x)
        return narrow(function(Floats(m.machine, wide := widen(x)), wide))

    return dispatch
