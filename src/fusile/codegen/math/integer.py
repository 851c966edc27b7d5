"""Operations on booleans and integers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fusile.codegen.math.conversion import float_to_integer
from fusile.lowlevel.code import F32, F64, I1, I8, I32, Code, Operand, Value, suffix, vector
from fusile.lowlevel.machines import Machine

RELATIONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}


@dataclass(frozen=True)
class Integers:
    """What LLVM's integer types leave unsaid."""

    machine: Machine
    signed: bool


def _everywhere(model: Value, truth: bool) -> Value:
    return model.code.const(vector(I1, model.lanes), truth)


def compare_mixed(relation: str, a: Value, b: Value, *, first_is_signed: bool) -> Value:
    """Compare an int64 with a uint64 by their true values."""
    is_negative = (a if first_is_signed else b) < 0
    holds_if_negative = relation == "!=" or relation[0] == ("<" if first_is_signed else ">")
    return is_negative.select(_everywhere(a, holds_if_negative), a.compare(relation, b, unsigned=True))


def _absolute(m: Integers, x: Value) -> Value:
    if not m.signed:
        return x
    return x.code.call(f"llvm.abs.{suffix(x.type)}", x.type, x, x.code.const(I1, False))


def _maximum(m: Integers, a: Value, b: Operand) -> Value:
    return a.intrinsic("smax" if m.signed else "umax", b)


def _minimum(m: Integers, a: Value, b: Operand) -> Value:
    return a.intrinsic("smin" if m.signed else "umin", b)


def _sign(m: Integers, x: Value) -> Value:
    return _minimum(m, _maximum(m, x, -1) if m.signed else x, 1)


def _divide(m: Integers, a: Value, b: Value) -> tuple[Value, Value]:
    """C's quotient and remainder, but both are 0 for a zero divisor, and MIN / -1 wraps."""
    is_awkward = (b + 1).compare("<=", 1, unsigned=True) if m.signed else b.eq(0)
    divisor, width = is_awkward.select(1, b), a.element.width
    if a.lanes == 1 or width == 64 or b.known is not None:
        quotient = a.op("sdiv" if m.signed else "udiv", divisor)
    else:
        # No machine divides vectors of integers. With twice the bits, floats give the exact answer.
        to_float, element = "sitofp" if m.signed else "uitofp", F64 if width == 32 else F32
        ratio = a.cast(to_float, element) / divisor.cast(to_float, element)
        quotient = ratio.cast("fptosi" if m.signed or width < 32 else "fptoui", I32).cast("trunc", a.element)
    return is_awkward.select(b.eq(0).select(0, -a), quotient), a - quotient * divisor


def _floor_divmod(m: Integers, a: Value, b: Value) -> tuple[Value, Value]:
    if m.signed and isinstance(b.known, int) and 0 < b.known < 1 << (a.element.width - 1):
        # Flipping the bits of a negative dividend makes this an unsigned division, which is cheaper.
        if b.known.bit_count() == 1:
            return a >> (b.known.bit_length() - 1), a & (b.known - 1)
        flip = a >> (a.element.width - 1)
        quotient = (a ^ flip).op("udiv", b) ^ flip
        return quotient, a - quotient * b
    quotient, remainder = _divide(m, a, b)
    if not m.signed:
        return quotient, remainder
    overshot = remainder.ne(0) & ((remainder ^ b) < 0)
    return overshot.select(quotient - 1, quotient), overshot.select(remainder + b, remainder)


def _shift(instruction: str, x: Value, count: Value) -> Value:
    return count.compare("<", x.element.width, unsigned=True).select(x.op(instruction, count), 0)


def _right_shift(m: Integers, x: Value, count: Value) -> Value:
    return x >> count.intrinsic("umin", x.element.width - 1) if m.signed else _shift("lshr", x, count)


def _until_zero(code: Code, state: Sequence[Value], step: Callable[..., Sequence[Value]]) -> list[Value]:
    """Replace `state` by `step(*state)` until its first member is zero in every lane."""
    variables = [code.variable(value) for value in state]
    with code.forever() as done:
        current = [variable.get() for variable in variables]
        with code.when(~current[0].ne(0).any()):
            code.jump(done)
        for variable, value in zip(variables, step(*current)):
            variable.set(value)
    return [variable.get() for variable in variables]


def _power(m: Integers, base: Value, exponent: Value) -> Value:
    if isinstance(exponent.known, int) and exponent.known >= 0:
        result = base.like(1)
        for digit in f"{exponent.known:b}":
            result = result * result * base if digit == "1" else result * result
        return result

    def step(rest: Value, square: Value, product: Value) -> list[Value]:
        return [rest.op("lshr", 1), square * square, (rest & 1).ne(0).select(product * square, product)]

    return _until_zero(base.code, [exponent, base, base.like(1)], step)[2]


def _gcd(m: Integers, a: Value, b: Value) -> Value:
    unsigned = Integers(m.machine, signed=False)

    def step(small: Value, large: Value) -> list[Value]:
        return [_divide(unsigned, large, small)[1], small.eq(0).select(large, small)]

    return _until_zero(a.code, [_absolute(m, a), _absolute(m, b)], step)[1]


def _lcm(m: Integers, a: Value, b: Value) -> Value:
    return _divide(Integers(m.machine, signed=False), _absolute(m, a), _gcd(m, a, b))[0] * _absolute(m, b)


def _reciprocal(m: Integers, x: Value) -> Value:
    """NumPy divides as floats and casts back."""
    infinity = x.code.const(vector(F64, x.lanes), math.inf)
    of_zero = float_to_integer(m.machine, infinity, x.element, signed=m.signed)
    return x.eq(0).select(of_zero, _absolute(m, x).eq(1).select(x, 0))


def _comparison(relation: str) -> Callable[..., Value]:
    return lambda m, a, b: a.compare(relation, b, unsigned=not m.signed)


def _either(m: Integers, a: Value, b: Value) -> Value:
    return a | b


def _both(m: Integers, a: Value, b: Value) -> Value:
    return a & b


_SHARED: dict[str, Callable[..., Value]] = {
    **{name: _comparison(relation) for name, relation in RELATIONS.items()},
    **dict.fromkeys(["ceil", "floor", "trunc", "positive", "real"], lambda m, x: x),
    **dict.fromkeys(["isnan", "isinf"], lambda m, x: _everywhere(x, False)),
    "isfinite": lambda m, x: _everywhere(x, True),
    "imag": lambda m, x: x.like(0),
    "absolute": _absolute,
    "bitwise_and": _both,
    "bitwise_or": _either,
    "bitwise_xor": lambda m, a, b: a ^ b,
    "invert": lambda m, x: ~x,
}


# A boolean is an unsigned integer of one bit, except that it saturates.
BOOLEAN: dict[str, Callable[..., Value]] = {
    **_SHARED,
    "add": _either,
    "multiply": _both,
    **dict.fromkeys(["maximum", "fmax", "reduce_maximum"], _either),
    **dict.fromkeys(["minimum", "fmin", "reduce_minimum"], _both),
    "clip": lambda m, x, low, high: (x | low) & high,
    "fma": lambda m, a, b, c: (a & b) | c,
}

INTEGER: dict[str, Callable[..., Value]] = {
    **_SHARED,
    "conjugate": lambda m, x: x,
    **dict.fromkeys(["maximum", "fmax", "reduce_maximum"], _maximum),
    **dict.fromkeys(["minimum", "fmin", "reduce_minimum"], _minimum),
    "add": lambda m, a, b: a + b,
    "subtract": lambda m, a, b: a - b,
    "multiply": lambda m, a, b: a * b,
    "fma": lambda m, a, b, c: a * b + c,
    "negative": lambda m, x: -x,
    "square": lambda m, x: x * x,
    "sign": _sign,
    "clip": lambda m, x, low, high: _minimum(m, _maximum(m, x, low), high),
    "floor_divide": lambda m, a, b: _floor_divmod(m, a, b)[0],
    "remainder": lambda m, a, b: _floor_divmod(m, a, b)[1],
    "fmod": lambda m, a, b: _divide(m, a, b)[1],
    "reciprocal": _reciprocal,
    "power": _power,
    "gcd": _gcd,
    "lcm": _lcm,
    "left_shift": lambda m, x, count: _shift("shl", x, count),
    "right_shift": _right_shift,
    "bitwise_count": lambda m, x: _absolute(m, x).intrinsic("ctpop").cast("trunc", I8),
}
