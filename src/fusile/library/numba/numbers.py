"""Numba's arithmetic, as Python runs it. `rules/numba_numbers.py` compiles the same functions.

A 64-bit result is a Python number where one can hold it, since Python is quickest with those.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusile.library.numba import promotion
from fusile.operations import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, PYTHON_OPERATORS, UINT64, DType
from fusile.runtime.matching import PYTHON_NUMBERS

_BINARY = "add subtract multiply divide floor_divide remainder power left_shift right_shift"
OPERATORS = {name: PYTHON_OPERATORS[name] for name in (*_BINARY.split(), *promotion.BITWISE)}
DIVISIONS = ("divide", "floor_divide", "remainder")
# What may follow an operation's name: for a division under NumPy's error model, and a sum under `fastmath`.
QUIETLY, LOOSELY = " quietly", " loosely"
_IN_PLACE = {name: getattr(operator, "i" + each.__name__.rstrip("_")) for name, each in OPERATORS.items()}
LARGE = 2**60  # compiled code would take a Python int of this size for a constant
_DTYPES: dict[type, DType] = dict(PYTHON_NUMBERS)
_DTYPES |= {np.dtype(code).type: np.dtype(np.dtype(code).name) for code in "?bBhHiIlLqQefdFD"}
_PLAIN: dict[type, type] = {int: int, np.int64: int, float: float, np.float64: float}
# For `_as_in_python`, by a name with or without its suffix.
_SPELLED = {name + how: each for name, each in OPERATORS.items() for how in ("", QUIETLY, LOOSELY)}
_TAKE_ZERO = {name for name in _SPELLED if not name.startswith(DIVISIONS)}  # as the right operand
_OF_FLOATS = {k: v for k, v in _SPELLED.items() if k.startswith(("add", "subtract", "multiply", "divide"))}
_OF_INTEGERS = {k: v for k, v in _SPELLED.items() if not k.startswith(("divide", "power"))}


def dtype_of(number: Any) -> DType | None:
    """Numba's type for a number, as a dtype; None for anything else."""
    return UINT64 if type(number) is int and number >= 2**63 else _DTYPES.get(type(number))


def cast(kind: type, value: Any) -> Any:
    """As C converts a number: integers wrap. Anything else is given to the class."""
    if (source := dtype_of(value)) is None:
        return kind(value)
    dtype: DType = np.dtype(kind)
    if dtype.kind in "iu" and source.kind != "c":
        whole = int(value) if source.kind != "f" or math.isfinite(value) else 0
        count = 1 << 8 * dtype.itemsize
        least = -count // 2 if dtype.kind == "i" else 0
        value = (whole - least) % count + least
        return value if dtype == INT64 and abs(value) < LARGE else kind(value)
    if type(value) is kind:
        number: Any = value
    else:
        with np.errstate(all="ignore"):
            number = kind(value)
    return number.item() if dtype in (BOOL, FLOAT64, COMPLEX128) else number


def operate(left: Any, *links: Any) -> Any:
    """Applies operators from left to right. `links` alternates their names with their right operands."""
    for place in range(0, len(links), 2):
        name, right = links[place], links[place + 1]
        result = _as_in_python(name, left, right)
        left = _binary(name, left, right) if result is None else result
    return left


def _as_in_python(name: str, left: Any, right: Any) -> Any:
    """The result, where Python's own operator gives it, which is far quicker. Otherwise None."""
    first, second = _PLAIN.get(type(left)), _PLAIN.get(type(right))
    if first is None or second is None or (not right and name not in _TAKE_ZERO):
        return None
    x, y = first(left), second(right)
    if first is float or second is float:
        return _OF_FLOATS[name](x, y) if name in _OF_FLOATS else None
    if name not in _OF_INTEGERS or max(x, y) >= 2**63 or ("shift" in name and not 0 <= y < 64):
        return None
    result = _OF_INTEGERS[name](x, y)
    return result if abs(result) < LARGE else cast(np.int64, (result + 2**63) % 2**64 - 2**63)


def _binary(spelled: str, left: Any, right: Any) -> Any:
    name = spelled.partition(" ")[0]
    first, second = map(_element_dtype, (left, right))
    if first is None or second is None:
        return OPERATORS[name](left, right)
    with np.errstate(all="ignore"):
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            dtype = promotion.of_arrays(name, first, second)
            return OPERATORS[name](*(np.asarray(each).astype(dtype, copy=False) for each in (left, right)))
        dtype = promotion.of_numbers(name, first, second)
        x, y = (dtype.type(cast(dtype.type, each)) for each in (left, right))
        if spelled in DIVISIONS and y == 0:
            raise ZeroDivisionError("division by zero")
        if name == "power" and second.kind == "i" and right < 0 and dtype.kind != "c":
            if x == 0:
                raise ZeroDivisionError("0 cannot be raised to a negative power")
            if dtype.kind == "i":
                return int(x) ** (int(y) & 1) if x in (1, -1) else 0
        return cast(dtype.type, OPERATORS[name](x, y & dtype.type(63) if name in promotion.SHIFTS else y))


def _element_dtype(value: Any) -> DType | None:
    is_numeric = type(value) is np.ndarray and value.dtype.kind in "biufc"
    return value.dtype if is_numeric else dtype_of(value)


def update(left: Any, name: str, right: Any) -> Any:
    """`left += right` and the like."""
    if _element_dtype(left) is None:
        return _IN_PLACE[name.partition(" ")[0]](left, right)
    result = operate(left, name, right)
    if not isinstance(left, np.ndarray):
        return result
    left[...] = result
    return left


def compare(left: Any, name: str, right: Any) -> Any:
    """A comparison in float64 where NumPy would round a Python float, and find a `float32` equal to 0.1."""
    if type(left) is float and _element_dtype(right) == FLOAT32:
        left = np.float64(left)
    elif type(right) is float and _element_dtype(left) == FLOAT32:
        right = np.float64(right)
    return PYTHON_OPERATORS[name](left, right)


def unary(name: str, value: Any) -> Any:
    if (dtype := dtype_of(value)) is None:
        return PYTHON_OPERATORS[name](value)
    own, result = promotion.of_unary(name, dtype)
    with np.errstate(all="ignore"):
        return cast(result.type, PYTHON_OPERATORS[name](own.type(value)))


def extreme(function: Callable[..., Any], *operands: Any) -> Any:
    """`min` or `max`, of numbers in the type that covers them all."""
    dtypes = [dtype for each in operands if (dtype := dtype_of(each)) is not None]
    if len(dtypes) < len(operands):
        return function(*operands)
    return function(cast(np.result_type(*dtypes).type, each) for each in operands)


def real(function: np.ufunc, *operands: Any) -> Any:
    """A function of `math`, which gives NaN or an infinity where Python's would raise."""
    dtype = promotion.of_real_function(*(dtype_of(each) or FLOAT64 for each in operands))
    with np.errstate(all="ignore"):
        return cast(dtype.type, function(*map(dtype.type, operands)))


def applied(function: Any, *operands: Any) -> Any:
    """A ufunc, or `np.where`."""
    first = int(function is np.where)
    dtypes = [dtype for each in operands[first:] if (dtype := _element_dtype(each)) is not None]
    if len(dtypes) < len(operands) - first:
        return function(*operands)
    dtype = promotion.of_operands(function, *dtypes)
    with np.errstate(all="ignore"):
        return function(
            *operands[:first], *(np.asarray(each).astype(dtype, copy=False) for each in operands[first:])
        )


def whole(rounding: np.ufunc, value: Any) -> Any:
    """`int`, `math.floor` and their kin."""
    if (dtype := dtype_of(value)) is None:
        return int(value)
    return value if dtype.kind in "iu" else cast(np.int64, rounding(float(value)))


def stored(target: Any, value: Any) -> Any:
    """The value cast for an element of the target, since NumPy would refuse an integer that does not fit."""
    target = target.base if isinstance(target, np.flatiter) else target
    is_integers = type(target) is np.ndarray and target.dtype.kind in "iu"
    return cast(target.dtype.type, value) if is_integers and dtype_of(value) is not None else value


def unified(value: Any) -> Any:
    """In compiled code, a number gets the one type that covers all that it might have had."""
    return value


def as_numpys(value: Any) -> Any:
    """A number with the methods of NumPy's."""
    return value if (dtype := dtype_of(value)) is None else dtype.type(value)


def boxed(value: Any) -> Any:
    """A result as Python gets it: with Python's numbers in place of NumPy's."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(boxed, value))
    return value.item() if isinstance(value, np.number | np.bool_) and dtype_of(value) is not None else value


def independent(trips: range, *reductions: str) -> range:
    """The trips of a `prange`. Variables' names alternate with the operations that accumulate in them."""
    return trips
