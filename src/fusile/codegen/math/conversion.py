"""`astype`, lane by lane."""

import sys

import numpy as np

from fusile.codegen.math.floats import Floats, narrow, widen
from fusile.codegen.math.number import Complex, DType, Number, register_type
from fusile.lowlevel.code import F16, F32, F64, I16, I32, I64, Code, Type, Value, suffix, vector
from fusile.lowlevel.machines import Machine

_EXTRA_BITS = 13  # of a float32's fraction over a float16's
_REBIAS = (127 - 15) << 23


def convert(code: Code, machine: Machine, value: Number, source: DType, target: DType) -> Number:
    if source == target:
        return value
    if not isinstance(value, Complex):
        if target.kind != "c":
            return _convert_real(machine, value, source, target)
        real = _convert_real(machine, value, source, _part(target))
        return Complex(real, code.const(real.type, 0))
    if target.kind == "c":
        return Complex(*(_convert_real(machine, part, _part(source), _part(target)) for part in value))
    if target.kind == "b":
        return value.re.ne(0) | value.im.ne(0)
    return _convert_real(machine, value.re, _part(source), target)


def _part(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}")


def _convert_real(machine: Machine, x: Value, source: DType, target: DType) -> Value:
    if source == target:
        return x
    single = np.dtype(np.float32)
    if source == np.float16:
        if target == np.uint32 and machine.architecture == "x86_64":  # NumPy goes through an int64 here
            return float_to_integer(machine, from_half(machine, x), I64, signed=True).cast("trunc", I32)
        return _convert_real(machine, from_half(machine, x), single, target)
    if target == np.float16:
        is_double = source == np.float64
        return to_half(machine, _round_to_odd(x) if is_double else _convert_real(machine, x, source, single))
    element = register_type(target)
    if target.kind == "b":
        return x.ne(0)
    if source.kind == "f":
        if target.kind == "f":
            return widen(x) if element == F64 else narrow(x)
        return float_to_integer(machine, x, element, signed=target.kind == "i")
    if target.kind == "f":
        return x.cast("sitofp" if source.kind == "i" else "uitofp", element)
    return resize(x, element, signed=source.kind == "i")


def resize(x: Value, element: Type, *, signed: bool) -> Value:
    if element.width <= x.element.width:
        return x.cast("trunc", element)
    return x.cast("sext" if signed else "zext", element)


def float_to_integer(machine: Machine, x: Value, element: Type, *, signed: bool) -> Value:
    """C leaves this undefined out of range, so NumPy gives whatever the instructions do."""
    register = I64 if element.width == 64 else I32
    if machine.architecture == "aarch64":
        type = vector(register, x.lanes)
        name = f"llvm.{'fptosi' if signed else 'fptoui'}.sat.{suffix(type)}.{suffix(x.type)}"
        return x.code.call(name, type, x).cast("trunc", element)
    is_microsofts = sys.platform == "win32"
    if is_microsofts and element.width == 32 and not signed:
        return float_to_integer(machine, x, I64, signed=True).cast("trunc", I32)
    limit: int = 1 << (register.width - 1)

    def truncate(x: Value) -> Value:
        return (x.intrinsic("fabs") < limit).select(x.cast("fptosi", register), -limit)

    if signed or element.width < 32:
        return truncate(x).cast("trunc", element)
    is_large = (x >= limit) & (x < 2 * limit) if is_microsofts else x >= limit
    low = truncate(is_large.select(x - limit, x))
    return is_large.select(low ^ limit, low)


def _has_half_instructions(machine: Machine) -> bool:
    return machine.architecture == "aarch64" or "f16c" in machine.features


def from_half(machine: Machine, bits: Value) -> Value:
    if _has_half_instructions(machine):
        return bits.cast("bitcast", F16).cast("fpext", F32)
    wide = bits.cast("sext", I32)
    magnitude = wide & 0x7FFF
    shifted = magnitude << _EXTRA_BITS
    normal = (magnitude >= 0x7C00).select(shifted | 0x7F800000, shifted + _REBIAS).cast("bitcast", F32)
    unsigned = (magnitude < 0x400).select(magnitude.cast("sitofp", F32) * 2.0**-24, normal)
    return Floats(machine, unsigned).times_sign(unsigned, wide.cast("bitcast", F32))


def to_half(machine: Machine, x: Value) -> Value:
    """The bits of the float16 nearest to a float32."""
    if _has_half_instructions(machine):
        return x.cast("fptrunc", F16).cast("bitcast", I16)
    m = Floats(machine, x)
    magnitude = m.abs(x)
    bits = m.bits(magnitude)
    to_even = (bits >> _EXTRA_BITS) & 1
    normal = (bits + to_even + ((1 << (_EXTRA_BITS - 1)) - 1 - _REBIAS)) >> _EXTRA_BITS
    # The last bit of 0.5 is worth the smallest float16, so the addition does the rounding.
    subnormal = m.bits(magnitude + 0.5) - m.pattern(0.5)
    half = (magnitude < 2.0**-14).select(subnormal, normal.min(0x7C00))
    return (m.isnan(x).select(0x7E00, half) | ((m.bits(x) >> 16) & 0x8000)).cast("trunc", I16)


def from_bfloat16(bits: Value) -> Value:
    return (bits.cast("zext", I32) << 16).cast("bitcast", F32)


def to_bfloat16(machine: Machine, x: Value) -> Value:
    """The bits of the bfloat16 nearest to a float32."""
    m = Floats(machine, x)
    bits = m.bits(x)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return m.isnan(x).select((bits >> 16) | 0x40, nearest).cast("trunc", I16)


def _round_to_odd(x: Value) -> Value:
    """A float32 that rounds to the same float16 as this float64: lost bits set its last bit."""
    lost = (1 << (52 - 23)) - 1
    bits = x.cast("bitcast", I64)
    return narrow(((bits | ((bits & lost) + lost)) & ~lost).cast("bitcast", F64))
