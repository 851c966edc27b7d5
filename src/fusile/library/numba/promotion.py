"""Numba's types for the results of operators. Unlike NumPy's, they take a Python number for 64 bits."""

import functools
from typing import Any

import numpy as np

from fusile.operations import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType

BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
SHIFTS = ("left_shift", "right_shift")


@functools.cache
def of_numbers(name: str, left: DType, right: DType) -> DType:
    """The type of an operator on two numbers. Integers get 64 bits, and are unsigned only if both were."""
    kinds = {left.kind, right.kind}
    if kinds & {"f", "c"}:
        keeps_base = name == "power" and left.kind == "f" and right.kind in "biu"
        return left if keeps_base else np.promote_types(left, right)
    if name == "divide":
        return FLOAT64
    if name in BITWISE and kinds == {"b"}:
        return BOOL
    return UINT64 if kinds == {"u"} or (name in SHIFTS and left.kind == "u") else INT64


@functools.cache
def of_arrays(name: str, left: DType, right: DType) -> DType:
    """The type of an operator on arrays. An integer operand takes the other's float type, however narrow."""
    if inexact := [each for each in (left, right) if each.kind in "fc"]:
        return np.result_type(*inexact)
    if name == "divide":
        return np.promote_types(np.promote_types(left, np.float32), right)
    return np.promote_types(left, right)


def of_unary(name: str, operand: DType) -> tuple[DType, DType]:
    """The type in which it is computed, and that of the result."""
    result = BOOL if (name, operand) == ("invert", BOOL) else of_numbers("add", operand, operand)
    return result if operand == BOOL else operand, result


def of_real_function(*operands: DType) -> DType:
    """The type in which a function of `math` computes."""
    return operands[0] if {*operands} == {FLOAT32} else FLOAT64


@functools.cache
def of_operands(function: Any, *operands: DType) -> DType:
    """What `np.where`'s choices or a ufunc's operands are converted to. Numba has no float16."""
    if not isinstance(function, np.ufunc):
        return np.result_type(*operands)
    dtype = of_arrays("", operands[0], operands[-1])
    loop = function.resolve_dtypes((*[dtype] * function.nin, None))
    return FLOAT32 if loop[0] == np.float16 else dtype
