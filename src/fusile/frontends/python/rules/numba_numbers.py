"""Numba's arithmetic. `library/numba/numbers.py` says what each function means."""

import ast
import functools
from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import OpResult

from fusile.dialects.array import LOOSE, Scalar
from fusile.frontends.python import arithmetic, operators, wide
from fusile.frontends.python.objects import Flat, IndependentRange, Range, tuple_like
from fusile.frontends.python.registry import rule
from fusile.frontends.python.selection import Selection, is_lazy
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder, constant_of, literal
from fusile.frontends.shared.facts import CARRIED, CHECKED, SMALL_STEP
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Union,
    Value,
    is_number,
    narrowed,
    python_int,
    settled,
)
from fusile.frontends.shared.widening import AS_PYTHONS, common_dtype, converted, dtype_of
from fusile.library.numba import numbers, promotion
from fusile.operations import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, DType

_MODULE = numbers.__name__
_POLYNOMIAL = ("add", "subtract", "multiply")
_NO_LARGER = ("floor_divide", "remainder", "bitwise_and")  # whose results are no larger than an operand


def _is_carried_freely(b: Builder, value: Value) -> bool:
    """Whether it is provably small enough to be held as a Python int, about which more can be proved."""
    if isinstance(value, Number):
        is_signed = value.dtype.kind in "biu" and value.dtype != UINT64
        return is_signed and b.facts.magnitude(b.poly(value.scalar)) <= CARRIED + SMALL_STEP
    return isinstance(value, int) and abs(value) < CHECKED


def _result(b: Builder, scalar: Scalar) -> Value:
    number = Number(scalar)
    constant = constant_of(scalar)
    is_small = number.dtype == INT64 and _is_carried_freely(b, number)
    is_plain = number.dtype in AS_PYTHONS or is_small
    if is_small and constant is not None and abs(int(constant)) >= CHECKED:
        return number
    return arithmetic.python_number(b, scalar) if is_plain else number


@rule(f"{_MODULE}.unified", splits=0)
def unified(t: Tracer, value: Value) -> Value:
    """One number in place of several alternatives, so that what follows is built only once."""
    if isinstance(value, wide.Unsigned):
        return Number(value.bits)
    dtype = common_dtype([value]) if isinstance(value, Union) else None
    return value if dtype is None else _result(t.b, converted(t.b, value, dtype))


def _for_each_type(t: Tracer, use: Callable[..., Value], *values: Value) -> Value:
    return t.split_outermost(use, *(unified(t, each) for each in values))


@rule(f"{_MODULE}.operate", lazy=True, splits=0)
def operate(t: Tracer, left: Value, *links: Value) -> Value:
    for name, right in zip(links[::2], links[1::2]):
        left = _for_each_type(t, functools.partial(_binary, t, narrowed(name, str)), left, right)
    return left


def _binary(t: Tracer, spelled: str, left: Value, right: Value) -> Value:
    name = spelled.partition(" ")[0]
    if is_number(left) and is_number(right):
        result = _on_numbers(t, name, left, right, raises=spelled in numbers.DIVISIONS)
        scalar = result.scalar if isinstance(result, Number) and result.dtype.kind == "f" else None
        if spelled.endswith(numbers.LOOSELY) and isinstance(scalar, OpResult):
            scalar.op.attributes[LOOSE] = UnitAttr()
        return result
    if _is_numeric(left) and _is_numeric(right):
        return _on_arrays(t, name, left, right)
    return operators.binary(t, name, left, right)


@rule(f"{_MODULE}.compare", lazy=True, splits=0)
def _compare(t: Tracer, left: Value, name: str, right: Value) -> Value:
    def against(value: Value, other: Value) -> Value:
        is_narrow = _is_numeric(other) and dtype_of(_element(other)) == FLOAT32
        is_wide = is_number(value) and dtype_of(value) == FLOAT64
        return _in_type(t, value, FLOAT64) if is_narrow and is_wide else value

    def of_one(t: Tracer, name: str, x: Value, y: Value) -> Value:
        return operators.binary(t, name, against(x, y), against(y, x))

    return wide.operate(t, name, left, right, of_one)


def _element(value: Value) -> Value:
    return value.values if isinstance(value, Selection) else value


def _in_type(t: Tracer, value: Value, dtype: DType) -> Value:
    if is_number(value):
        return Number(converted(t.b, value, dtype))
    return value if dtype_of(_element(value)) == dtype else elementwise.cast(t.b, settled(value), dtype)


def _on_arrays(t: Tracer, name: str, left: Value, right: Value) -> Value:
    dtype = promotion.of_arrays(name, *(dtype_of(_element(each)) for each in (left, right)))
    keeps_exponent = (
        name == "power" and dtype.kind in "fc" and elementwise.is_python(right) and dtype_of(right) == INT64
    )
    return operators.binary(
        t, name, _in_type(t, left, dtype), right if keeps_exponent else _in_type(t, right, dtype)
    )


@rule(f"{_MODULE}.applied", lazy=True, splits=0)
def _applied(t: Tracer, function: Value, *operands: Value) -> Value:
    def of_one(*given: Value) -> Value:
        first = int(function is np.where)
        if not all(map(_is_numeric, given[first:])):
            return t.call(function, *given)
        dtypes = (dtype_of(_element(each)) for each in given[first:])
        dtype = operators.run_now(promotion.of_operands, function, *dtypes)
        result = t.call(function, *given[:first], *(_in_type(t, each, dtype) for each in given[first:]))
        return _result(t.b, result.scalar) if isinstance(result, Number) else result

    return _for_each_type(t, of_one, *operands)


def _is_numeric(value: Value) -> bool:
    return is_number(value) or isinstance(value, Array | Selection)


def _on_numbers(t: Tracer, name: str, left: Value, right: Value, *, raises: bool) -> Value:
    b, dtype = t.b, promotion.of_numbers(name, dtype_of(left), dtype_of(right))
    x, y = converted(b, left, dtype), converted(b, right, dtype)
    if dtype == INT64 and (exact := _without_wrapping(b, name, x, y, raises=raises)) is not None:
        return exact
    if raises:
        b.require(b.test("not_equal", y, literal(0, dtype)), ZeroDivisionError, "division by zero")
    if name == "power":
        return _result(b, _power(b, x, y, right, dtype))
    if name in promotion.SHIFTS and dtype.kind in "iu":
        y = b.apply("bitwise_and", [y, literal(63, dtype)], dtype)
    return _result(b, narrowed(elementwise.ufunc(b, name, Number(x), Number(y)), Number).scalar)


def _without_wrapping(b: Builder, name: str, x: Scalar, y: Scalar, *, raises: bool) -> Value:
    """The operation on Python ints, so that indices stay polynomials. None if the result might overflow."""
    left, right = b.poly(x), b.poly(y)
    if name in _POLYNOMIAL:
        exact = numbers.OPERATORS[name](left, right)
        is_small = b.facts.magnitude(exact) <= (CHECKED if exact.constant else CARRIED + SMALL_STEP)
        return python_int(exact) if is_small else None
    is_safe = raises or name == "bitwise_and" or bool(right.constant)
    if name in _NO_LARGER and is_safe and all(_is_carried_freely(b, Number(each)) for each in (x, y)):
        result = arithmetic.binary(b, name, python_int(left), python_int(right))
        return result if _is_carried_freely(b, result) else Number(views.as_index(b, result))
    return None


def _power(b: Builder, x: Scalar, y: Scalar, exponent: Value, dtype: DType) -> Scalar:
    def raised_to(power: Scalar) -> Scalar:
        return narrowed(elementwise.ufunc(b, "power", Number(x), Number(power)), Number).scalar

    if dtype_of(exponent).kind != "i" or dtype.kind == "c":
        return raised_to(y)
    is_natural = b.test("greater_equal", y, literal(0, dtype))
    if b.assume(is_natural):
        return raised_to(y)
    is_defined = b.test("logical_or", is_natural, b.test("not_equal", x, literal(0, dtype)))
    b.require(is_defined, ZeroDivisionError, "0 cannot be raised to a negative power")
    if dtype.kind == "f":
        return raised_to(y)
    one = literal(1, dtype)
    power = raised_to(b.apply("where", [is_natural, y, b.apply("bitwise_and", [y, one], dtype)], dtype))
    survives = b.test("logical_or", is_natural, b.test("equal", b.apply("absolute", [x], dtype), one))
    return b.apply("where", [survives, power, literal(0, dtype)], dtype)


@rule(f"{_MODULE}.update", lazy=True, splits=0)
def _update(t: Tracer, left: Value, spelled: str, right: Value) -> Value:
    def of_one(target: Value, other: Value) -> Value:
        if not _is_numeric(target):
            return operators.in_place(t, spelled.partition(" ")[0], target, other)
        result = _binary(t, spelled, target, other)
        if is_number(target) or (is_lazy(target) and is_lazy(result) and _is_item(t)):
            return result
        target = settled(target)
        elementwise.assign(t.b, narrowed(target, Array), settled(result))
        return target

    return _for_each_type(t, of_one, left, right)


def _is_item(t: Tracer) -> bool:
    """Whether the value that is updated is stored back at once, so that `x[mask] += 1` may stay lazy."""
    node = t.path[-1]
    return isinstance(node, ast.Call) and isinstance(node.args[0], ast.Subscript)


@rule(f"{_MODULE}.unary", splits=0)
def _unary(t: Tracer, name: str, value: Value) -> Value:
    def of_one(each: Value) -> Value:
        if not is_number(each):
            return operators.unary(t, name, each)
        own, result = promotion.of_unary(name, dtype_of(each))
        if name == "negative" and own == INT64:
            return _on_numbers(t, "subtract", 0, each, raises=False)
        return _cast(t, result.type, elementwise.ufunc(t.b, name, Number(converted(t.b, each, own))))

    return _for_each_type(t, of_one, value)


@rule(f"{_MODULE}.extreme", splits=0)
def _extreme(t: Tracer, function: Value, *operands: Value) -> Value:
    def of_one(*given: Value) -> Value:
        if not all(map(is_number, given)):
            return t.call(function, *given)
        dtype = np.result_type(*map(dtype_of, given))
        alike = [_result(t.b, converted(t.b, each, dtype)) for each in given]
        if not all(map(elementwise.is_python, alike)):
            alike = [Number(converted(t.b, each, dtype)) for each in given]
        return t.call(function, *alike)

    return _for_each_type(t, of_one, *operands)


@rule(f"{_MODULE}.cast", splits=0)
def _cast(t: Tracer, kind: type, value: Value) -> Value:
    def of_one(each: Value) -> Value:
        return _result(t.b, converted(t.b, each, np.dtype(kind))) if is_number(each) else t.call(kind, each)

    return _for_each_type(t, of_one, value)


@rule(f"{_MODULE}.real", splits=0)
def _real(t: Tracer, function: np.ufunc, *operands: Value) -> Value:
    def of_one(*given: Value) -> Value:
        if not all(map(is_number, given)):
            raise Raises
        dtype = promotion.of_real_function(*map(dtype_of, given))
        number = t.call(function, *(Number(converted(t.b, each, dtype)) for each in given))
        return _result(t.b, narrowed(number, Number).scalar)

    return _for_each_type(t, of_one, *operands)


@rule(f"{_MODULE}.whole", splits=0)
def _whole(t: Tracer, rounding: np.ufunc, value: Value) -> Value:
    def of_one(each: Value) -> Value:
        if not is_number(each):
            return t.call(int, each)
        if dtype_of(each).kind in "iu":
            return each
        is_rounded = dtype_of(each).kind == "f" and rounding is not np.trunc
        return _cast(t, np.int64, t.call(rounding, each) if is_rounded else each)

    return _for_each_type(t, of_one, value)


@rule(f"{_MODULE}.stored", lazy=True, splits=0)
def _stored(t: Tracer, target: Value, value: Value) -> Value:
    target = target.array if isinstance(target, Flat) else target
    if not isinstance(target, Array):
        return value

    def of_one(each: Value) -> Value:
        is_wrapped = is_number(each) and target.dtype.kind in "iu"
        return Number(converted(t.b, each, target.dtype)) if is_wrapped else each

    return _for_each_type(t, of_one, value)


@rule(f"{_MODULE}.as_numpys", splits=0)
def _as_numpys(t: Tracer, value: Value) -> Value:
    return _for_each_type(t, lambda x: _in_type(t, x, dtype_of(x)) if is_number(x) else x, value)


@rule(f"{_MODULE}.boxed", splits=0)
def _boxed(t: Tracer, value: Value) -> Value:
    def of_one(each: Value) -> Value:
        if isinstance(each, tuple):
            return tuple_like(each, [_boxed(t, item) for item in each])
        if not isinstance(each, Number) or each.python:
            return each
        if each.dtype == UINT64:
            return wide.Unsigned(each.scalar)
        if each.dtype == INT64:  # its size needs a test, unless it goes straight back to Python
            is_final = not t.callers and t.frame.on_return is None and t.root is None
            return python_int(t.b.poly(each.scalar)) if is_final else arithmetic.to_int(t.b, each)
        wider = {"b": BOOL, "f": FLOAT64, "c": COMPLEX128}.get(each.dtype.kind, INT64)
        return arithmetic.python_number(t.b, t.b.convert(each.scalar, wider))

    return _for_each_type(t, of_one, value)


@rule(f"{_MODULE}.independent")
def _independent(t: Tracer, trips: Range, *reductions: str) -> Value:
    return IndependentRange(trips.start, trips.stop, trips.step, dict(zip(reductions[::2], reductions[1::2])))
