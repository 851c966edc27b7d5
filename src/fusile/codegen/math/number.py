"""How a value of each dtype sits in registers."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.lowlevel.code import F32, F64, I1, I8, I16, I32, I64, Code, Type, Value, vector

DType: TypeAlias = np.dtype[Any]

_INTEGERS = {1: I8, 2: I16, 4: I32, 8: I64}
_FLOATS = {2: I16, 4: F32, 8: F64}


class Complex(NamedTuple):
    re: Value
    im: Value


Number: TypeAlias = Value | Complex


def register_type(dtype: DType) -> Type:
    """The type of one lane. A float16 is its bits; a complex number is two of these."""
    if dtype.kind == "b":
        return I1
    if dtype.kind == "c":
        return _FLOATS[dtype.itemsize // 2]
    return (_FLOATS if dtype.kind == "f" else _INTEGERS)[dtype.itemsize]


def constant(code: Code, dtype: DType, number: complex | np.generic, lanes: int) -> Number:
    """`number` in every lane, cast as `astype` would."""
    type = vector(register_type(dtype), lanes)
    if isinstance(number, int) and dtype.kind in "iu":
        number = np.uint64(number % 2**64)
    with np.errstate(all="ignore"):
        cast = np.asarray(number).astype(dtype)
    if dtype.kind == "c":
        return Complex(code.const(type, cast.real.item()), code.const(type, cast.imag.item()))
    return code.const(type, (cast.view(np.int16) if dtype == np.float16 else cast).item())


def choose(mask: Value, if_true: Complex, if_false: Complex) -> Complex:
    return Complex(mask.select(if_true.re, if_false.re), mask.select(if_true.im, if_false.im))
