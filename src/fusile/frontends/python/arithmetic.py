"""Operators on Python's own numbers, which raise and grow where NumPy's would wrap or give NaN."""

from fusile.dialects.array import Scalar, dtype_of
from fusile.dialects.poly import ZERO, Poly
from fusile.frontends.shared import elementwise, integers, views
from fusile.frontends.shared.builder import TRUE, Builder, constant_of, literal
from fusile.frontends.shared.facts import CARRIED, CHECKED, SAFE, WORD, Bounds
from fusile.frontends.shared.integers import is_within
from fusile.frontends.shared.values import (
    Number,
    PythonNumber,
    Raises,
    Unsupported,
    Value,
    is_sentinel,
    python_int,
)
from fusile.operations import BOOL, COMPLEX128, FLOAT64, INT64

_EXACT_IN_FLOAT = 2**53
# Room for the rounding of a test in floating point, and then for adding a constant with no further test.
_LARGEST_RESULT, _RESULT_BOUND = SAFE - 2**41, SAFE - 2**40
_SMALL_FACTOR = 8
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")


def python_number(b: Builder, scalar: Scalar) -> Value:
    if (constant := constant_of(scalar)) is not None:
        number: PythonNumber = constant.item()
        return number
    return python_int(b.poly(scalar)) if dtype_of(scalar) == INT64 else Number(scalar, python=True)


def _small(b: Builder, real: Scalar, limit: int = CHECKED) -> Scalar:
    return b.test("less", b.apply("absolute", [real], FLOAT64), literal(limit, FLOAT64))


def _checked(b: Builder, name: str, left: Poly, right: Poly) -> Poly:
    """The operation in 64 bits, after a test has shown that it fits."""
    exact, scale = left + right if name == "add" else left - right, left.constant or right.constant
    largest, bound = _LARGEST_RESULT, _RESULT_BOUND
    if name in ("add", "subtract") and b.facts.magnitude(exact) < WORD:
        fits = is_within(b, exact, largest)
    elif name == "multiply" and scale:
        if abs(scale) < _SMALL_FACTOR:  # then a loop can carry the result with no other test
            largest = bound = CARRIED
        fits = is_within(b, right if left.constant else left, largest // abs(scale))
    else:
        real = b.apply(name, [b.convert(left, FLOAT64), b.convert(right, FLOAT64)], FLOAT64)
        fits = _small(b, real, largest)
    b.exit_unless(fits)
    return integers.bounded(b, b.apply(name, [left, right], INT64), Bounds(-bound, bound))


def exact_float(b: Builder, value: Value) -> Scalar:
    if elementwise.dtype_of(value) == INT64:
        integer = views.as_index(b, value)
        if not b.facts.within(integer, -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT):
            b.exit_unless(
                b.both(b.at_least(integer, -_EXACT_IN_FLOAT), b.at_least(Poly.of(_EXACT_IN_FLOAT), integer))
            )
    return elementwise.scalar_of(b, value, FLOAT64)


def to_int(b: Builder, value: Number) -> Value:
    """`int(value)`"""
    if value.dtype.kind == "c":
        raise Raises
    if value.python and value.dtype == INT64:
        return value
    if value.dtype.kind != "f" and value.dtype.itemsize < 8:
        return python_int(b.poly(value.scalar))
    if value.dtype == INT64:
        b.exit_unless(is_within(b, b.poly(value.scalar), CHECKED))
    else:
        b.exit_unless(_small(b, b.convert(value.scalar, FLOAT64)))
    whole = b.convert(value.scalar, INT64)
    if value.dtype == INT64:  # bounds on the NumPy scalar itself would outlive the check
        whole = b.apply("positive", [whole], INT64)
    return python_int(integers.bounded(b, whole, Bounds(-CHECKED - 2**12, CHECKED + 2**12)))


def compare_integers(b: Builder, name: str, left: Poly, right: Poly) -> Scalar:
    match name:
        case "less":
            return b.at_least(right, left + 1)
        case "less_equal":
            return b.at_least(right, left)
        case "greater":
            return b.at_least(left, right + 1)
        case "greater_equal":
            return b.at_least(left, right)
    if (gap := b.facts.simplify(left - right).constant) is not None:
        return literal((gap == 0) == (name == "equal"), BOOL)
    since, condition = b.facts.now, b.test(name, left, right)
    is_new = b.facts.now > since  # or else it is also used where what is known here does not hold
    b.implied[condition, name == "equal"] = [left - right, right - left]
    for gap_poly in (left - right, right - left):
        if b.facts.nonnegative(gap_poly, assume=False) and b.hint(condition) is None:
            if b.facts.nonnegative(gap_poly - 1, assume=False):
                return literal(name == "not_equal", BOOL)
            if is_new:
                b.implied[condition, name == "not_equal"] = [gap_poly - 1]
    return condition


def _nonzero(b: Builder, divisor: Poly, message: str) -> None:
    if not b.facts.nonnegative(divisor - 1):
        b.require(b.test("not_equal", divisor, ZERO), ZeroDivisionError, message)


def _integer_power(b: Builder, base: Poly, exponent: Poly) -> Value:
    if exponent.constant is not None and 0 <= exponent.constant <= 4:
        result: Value = 1
        for _ in range(exponent.constant):
            result = _on_integers(b, "multiply", views.as_index(b, result), base)
        return result
    if b.facts.nonnegative(-exponent - 1):
        return _float_power(b, python_int(base), python_int(exponent))
    if not b.facts.nonnegative(exponent):
        b.exit_unless(b.at_least(exponent, 0))
    return python_int(_checked(b, "power", base, exponent))


def _on_integers(b: Builder, name: str, left: Poly, right: Poly) -> Value:
    if name in elementwise.COMPARISONS:
        return python_number(b, compare_integers(b, name, left, right))
    if name in ("add", "subtract", "multiply"):
        exact = left + right if name == "add" else left - right if name == "subtract" else left * right
        return python_int(exact if b.facts.magnitude(exact) <= SAFE else _checked(b, name, left, right))
    if name in ("floor_divide", "remainder"):
        _nonzero(b, right, "integer division or modulo by zero")
        return python_int(
            (integers.floor_divide if name == "floor_divide" else integers.remainder)(b, left, right)
        )
    if name == "divide":
        _nonzero(b, right, "division by zero")
        return python_number(
            b, b.apply(name, [exact_float(b, python_int(each)) for each in (left, right)], FLOAT64)
        )
    if name == "power":
        return _integer_power(b, left, right)
    size = b.facts.magnitude(left)
    if name in _BITWISE:
        size = 1 << max(size, b.facts.magnitude(right)).bit_length()
        masks = [each for each in (left, right) if name == "bitwise_and" and b.facts.nonnegative(each)]
        if masks:
            bounds = Bounds(0, min(map(b.facts.magnitude, masks)), upper=masks)
            return python_int(integers.bounded(b, b.apply(name, [left, right], INT64), bounds))
        if size > SAFE:
            b.exit_unless(b.both(*(_small(b, b.convert(each, FLOAT64)) for each in (left, right))))
            size = SAFE // 2
    elif not b.facts.nonnegative(right):
        b.require(b.at_least(right, 0), ValueError, "negative shift count")
    if name == "left_shift":
        return _on_integers(b, "multiply", left, _power_of_two(b, right))
    return python_int(integers.bounded(b, b.apply(name, [left, right], INT64), Bounds(-size, size)))


def _power_of_two(b: Builder, exponent: Poly) -> Poly:
    if not b.facts.nonnegative(59 - exponent):
        b.exit_unless(b.at_least(Poly.of(59), exponent))
    return integers.bounded(b, b.apply("left_shift", [Poly.of(1), exponent], INT64), Bounds(1, 2**59))


def _float_power(b: Builder, base: Value, exponent: Value) -> Value:
    x, y = (elementwise.scalar_of(b, each, FLOAT64) for each in (base, exponent))
    zero = literal(0, FLOAT64)
    result = (
        b.apply("multiply", [x, x], FLOAT64) if constant_of(y) == 2 else b.apply("power", [x, y], FLOAT64)
    )
    whole = (
        TRUE
        if elementwise.dtype_of(exponent).kind != "f"
        else b.test("equal", y, b.apply("floor", [y], FLOAT64))
    )
    if whole != TRUE:  # the result would be complex
        b.exit_unless(b.test("logical_or", whole, b.test("logical_not", b.test("less", x, zero))))
    from_finite = b.both(b.test("isfinite", x), b.test("isfinite", y))
    fine = b.test("logical_not", b.both(from_finite, b.test("isinf", result)))
    if not (constant_of(y) is not None and constant_of(y) >= 0):
        allowed = b.test("logical_or", fine, b.test("not_equal", x, zero))
        b.require(allowed, ZeroDivisionError, "0.0 cannot be raised to a negative power")
    b.require(fine, OverflowError, "(34, 'Numerical result out of range')")
    return python_number(b, result)


def binary(b: Builder, name: str, left: Value, right: Value) -> Value:
    """One operand at least is known only at run time. `name` is that of the matching ufunc."""
    kinds = {elementwise.dtype_of(left).kind, elementwise.dtype_of(right).kind}
    if name == "matmul":
        raise Raises
    if kinds == {"b"} and name in _BITWISE:
        return python_number(
            b, b.test(name, *(elementwise.scalar_of(b, each, BOOL) for each in (left, right)))
        )
    if kinds <= {"b", "i"} and name in elementwise.COMPARISONS and (is_sentinel(left) or is_sentinel(right)):
        ranks = (Poly.of((1 if each > 0 else -1) if is_sentinel(each) else 0) for each in (left, right))
        return python_number(b, compare_integers(b, name, *ranks))
    if kinds <= {"b", "i"}:
        return _on_integers(b, name, views.as_index(b, left), views.as_index(b, right))
    dtype = COMPLEX128 if "c" in kinds else FLOAT64
    allowed = ("add", "subtract", "multiply", "divide", "power", "equal", "not_equal")
    if name not in allowed and (
        dtype == COMPLEX128 or name not in (*elementwise.COMPARISONS, "floor_divide", "remainder")
    ):
        raise Raises
    if name in elementwise.COMPARISONS and dtype == FLOAT64:
        return python_number(b, b.test(name, exact_float(b, left), exact_float(b, right)))
    if name == "power" and dtype == FLOAT64:
        return _float_power(b, left, right)
    x, y = (elementwise.scalar_of(b, each, dtype) for each in (left, right))
    if name == "power":
        if type(right) is not int or not 1 <= right <= 4:
            raise Unsupported("this power of a Python complex is not compiled; use np.power")
        result = x
        for _ in range(right - 1):
            result = b.apply("multiply", [result, x], dtype)
        b.exit_unless(b.test("isfinite", result))
        return python_number(b, result)
    if name in ("divide", "floor_divide", "remainder"):
        b.require(b.test("not_equal", y, literal(0, dtype)), ZeroDivisionError, "float division by zero")
    return python_number(b, b.apply(name, [x, y], BOOL if name in elementwise.COMPARISONS else dtype))


def unary(b: Builder, name: str, value: Number) -> Value:
    if value.dtype.kind in "bi":
        integer = views.as_index(b, value)
        if name == "absolute":
            size = b.facts.magnitude(integer)
            return python_int(integers.select(b, b.at_least(integer, 0), integer, -integer, Bounds(0, size)))
        return python_int({"negative": -integer, "positive": integer, "invert": -integer - 1}[name])
    if name == "invert":
        raise Raises
    result = b.apply(name, [value.scalar], FLOAT64 if name == "absolute" else value.dtype)
    if name == "absolute" and value.dtype.kind == "c":
        fine = b.test("logical_not", b.both(b.test("isfinite", value.scalar), b.test("isinf", result)))
        b.require(fine, OverflowError, "absolute value too large")
    return python_number(b, result)
