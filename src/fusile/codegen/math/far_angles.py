"""Payne and Hanek's reduction of an angle of any size, for targets that have no C library."""

import functools
import itertools
import math

from fusile.codegen.math.conversion import resize
from fusile.codegen.math.floats import Floats
from fusile.lowlevel.code import I64, Value

_PIECE = 21  # bits; exact in a float32


@functools.cache
def _two_over_pi() -> list[int]:
    """64-bit words, the first of which is the whole part. By Machin's formula."""
    count, one = 20, 1 << 1400

    def arccotangent(n: int) -> int:
        return sum((-1) ** k * (one // (n ** (2 * k + 1) * (2 * k + 1))) for k in range(310))

    bits = (one << 64 * (count - 1) + 1) // (16 * arccotangent(5) - 4 * arccotangent(239))
    return [(bits >> 64 * place) % 2**64 for place in reversed(range(count))]


def _high_product(a: Value, b: Value) -> Value:
    (a_high, a_low), (b_high, b_low) = ((each.op("lshr", 32), each & 0xFFFFFFFF) for each in (a, b))
    middle = a_high * b_low + (a_low * b_low).op("lshr", 32)
    other = a_low * b_high + (middle & 0xFFFFFFFF)
    return a_high * b_high + middle.op("lshr", 32) + other.op("lshr", 32)


def _window(m: Floats, first: Value) -> list[Value]:
    """192 bits of 2/pi, skipping `first`. Selects stand in for a table, which would need memory."""
    table = _two_over_pi()[: 6 if m.width == 32 else None]
    words = [first.like(0)] * 4
    for start in range(len(table) - 3):
        words = [(first >> 6).eq(start).select(new, old) for new, old in zip(table[start:], words)]
    shift = first & 63
    return [
        (high << shift) | low.op("lshr", 1).op("lshr", 63 - shift) for high, low in itertools.pairwise(words)
    ]


def quarter_turns(m: Floats, x: Value) -> tuple[Value, Value, Value]:
    """For a finite |x| of 2**-8 or more: |x| - n * pi/2 as a sum of two floats, and n in the low bits."""
    bits = resize(m.bits(m.abs(x)), I64, signed=False)
    whole = (bits & ((1 << m.fraction_bits) - 1)) | (1 << m.fraction_bits)
    # Earlier bits of 2/pi only add whole turns. The product has two bits before its point, and 126 after.
    first, second, third = _window(m, (bits >> m.fraction_bits) + (62 - m.bias - m.fraction_bits))
    low = whole * second + (carried := _high_product(whole, third))
    carry = low.compare("<", carried, unsigned=True).cast("zext", I64)
    high = whole * first + _high_product(whole, second) + carry
    turns = (high + (1 << 61)) >> 62
    halves = (high << 2) | low.op("lshr", 62), low << 1  # of the signed fraction, 63 bits each
    total, error = m.value(0), m.value(0)
    for number in range(2 * 3):
        piece = halves[number // 3] >> 64 - _PIECE * (number % 3 + 1)
        piece = piece & ((1 << _PIECE) - 1) if number else piece
        total, lost = m.exact_sum(total, piece.cast("sitofp", m.element) * 2.0 ** (-_PIECE * (number + 1)))
        error = error + lost
    angle, rest = m.exact_product(total, m.value(math.pi / 2))
    beyond = m.by_width(-4.371139000186243e-08, 6.123233995736766e-17)  # what pi/2 loses by rounding
    angle, rest = m.exact_sum(angle, m.fma(total, beyond, m.fma(error, math.pi / 2, rest)))
    return angle, rest, resize(turns, m.integer, signed=True)
