"""The `math` module, which raises where NumPy would give NaN or infinity."""

import math
from collections.abc import Callable

from fusile.dialects.array import Scalar
from fusile.frontends.python import arithmetic, operators
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.rules.python_numbers import as_float, exact_index, single_number
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.values import Number, Raises, Unsupported, Value
from fusile.operations import FLOAT64, INT32, INT64

_SPELLINGS = {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh")
_TOTAL = ("atan", "asinh", "tanh", "erf", "erfc", "cbrt", "fabs", "degrees", "radians")
# Outside the domain: (comparison, limit, whether it is the magnitude that is compared).
_OUTSIDE = {
    "sqrt": ("less", 0, False),
    "acosh": ("less", 1, False),
    "log1p": ("less_equal", -1, False),
    "atanh": ("greater_equal", 1, True),
    **dict.fromkeys(("log", "log2", "log10"), ("less_equal", 0, False)),
    **dict.fromkeys(("asin", "acos"), ("greater", 1, True)),
    **dict.fromkeys(("sin", "cos", "tan"), ("equal", math.inf, True)),
}
_ON_CONSTANTS_ONLY = ("factorial", "comb", "perm", "gamma", "lgamma")


def _register(name: str, build: Callable[..., Value] | None) -> None:
    @rule(f"math.{name}")
    def folded(t: Tracer, *arguments: Value) -> Value:
        if operators.is_constant(arguments):
            return operators.fold(getattr(math, name), *arguments)
        if unfolded is None:
            raise Unsupported(f"`math.{name}` is only compiled for constants")
        return t.call(unfolded, *arguments)

    unfolded = None if build is None else Rule(build)


def _domain_error_if(b: Builder, condition: Scalar) -> None:
    b.require(b.test("logical_not", condition), ValueError, "math domain error")


def _require_no_overflow(b: Builder, result: Scalar, *operands: Scalar) -> None:
    overflowed = b.test("isinf", result)
    for operand in operands:
        overflowed = b.both(overflowed, b.test("isfinite", operand))
    b.require(b.test("logical_not", overflowed), OverflowError, "math range error")


def _of_one(name: str) -> Callable[..., Value]:
    def build(t: Tracer, value: Value) -> Value:
        b, x = t.b, as_float(t, value)
        if name in _OUTSIDE:
            comparison, limit, by_magnitude = _OUTSIDE[name]
            compared = b.apply("absolute", [x], FLOAT64) if by_magnitude else x
            _domain_error_if(b, b.test(comparison, compared, literal(limit, FLOAT64)))
        result = b.apply(_SPELLINGS.get(name, name), [x], FLOAT64)
        if name in _OVERFLOWING:
            _require_no_overflow(b, result, x)
        return arithmetic.python_number(b, result)

    return build


def _of_two(name: str) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        b, x, y = t.b, as_float(t, left), as_float(t, right)
        result = b.apply("power" if name == "pow" else _SPELLINGS.get(name, name), [x, y], FLOAT64)
        if name in ("pow", "fmod"):
            from_numbers = b.both(b.test("equal", x, x), b.test("equal", y, y))
            _domain_error_if(b, b.both(b.test("isnan", result), from_numbers))
        if name == "pow":
            pole = b.both(b.test("equal", x, literal(0, FLOAT64)), b.test("isinf", result))
            _domain_error_if(b, b.both(pole, b.test("isfinite", y)))
            _require_no_overflow(b, result, x, y)
        return arithmetic.python_number(b, result)

    return build


def _predicate(name: str) -> Callable[..., Value]:
    return lambda t, value: arithmetic.python_number(t.b, t.b.test(name, as_float(t, value)))


def _to_integer(name: str) -> Callable[..., Value]:
    def build(t: Tracer, value: Value) -> Value:
        python = elementwise.is_python(value)
        if python and elementwise.dtype_of(value).kind in "bi":
            return t.call(int, value)
        if name == "trunc" and not (python or (isinstance(value, Number) and value.dtype == FLOAT64)):
            raise Raises
        return t.call(int, Number(t.b.apply(name, [as_float(t, value)], FLOAT64)))

    return build


def _log(t: Tracer, value: Value, base: Value = ...) -> Value:
    natural = _of_one("log")
    return natural(t, value) if base is ... else t.binary("divide", natural(t, value), natural(t, base))


def _hypot(t: Tracer, first: Value, *others: Value) -> Value:
    if len(others) > 2:
        raise Unsupported("`math.hypot` is only compiled for up to three numbers; use `np.linalg.norm`")
    length = t.b.apply("absolute", [as_float(t, first)], FLOAT64)
    for other in others:
        length = t.b.apply("hypot", [length, as_float(t, other)], FLOAT64)
    return arithmetic.python_number(t.b, length)


def _gcd(t: Tracer, *values: Value) -> Value:
    result: Value = 0
    for value in values:
        pair = [elementwise.scalar_of(t.b, each, INT64) for each in (result, exact_index(t, value))]
        result = t.call(int, Number(t.b.apply("gcd", pair, INT64)))
    return result


def _lcm(t: Tracer, *values: Value) -> Value:
    result: Value = 1
    for value in (exact_index(t, each) for each in values):
        common = t.call(max, _gcd(t, result, value), 1)
        result = t.call(abs, t.binary("multiply", t.binary("floor_divide", result, common), value))
    return result


def _modf(t: Tracer, value: Value) -> Value:
    x = as_float(t, value)
    parts = (t.b.apply(name, [x], FLOAT64) for name in ("modf_fraction", "modf_whole"))
    return tuple(arithmetic.python_number(t.b, part) for part in parts)


def _frexp(t: Tracer, value: Value) -> Value:
    b, x = t.b, as_float(t, value)
    exponent = b.apply("frexp_exponent", [x], INT32)
    exponent = b.apply("where", [b.test("isfinite", x), exponent, literal(0, INT32)], INT32)
    return arithmetic.python_number(b, b.apply("frexp_mantissa", [x], FLOAT64)), t.call(int, Number(exponent))


def _ldexp(t: Tracer, value: Value, exponent: Value) -> Value:
    b, x = t.b, as_float(t, value)
    if not elementwise.is_python(single_number(t, exponent)):
        raise Raises
    result = b.apply("ldexp", [x, elementwise.scalar_of(b, exact_index(t, exponent), INT64)], FLOAT64)
    _require_no_overflow(b, result, x)
    return arithmetic.python_number(b, result)


for _name, _build in {
    **{name: _of_one(name) for name in (*_OUTSIDE, *_OVERFLOWING, *_TOTAL)},
    **{name: _of_two(name) for name in ("atan2", "copysign", "nextafter", "fmod", "pow")},
    **{name: _predicate(name) for name in ("isnan", "isinf", "isfinite")},
    **{name: _to_integer(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(_ON_CONSTANTS_ONLY),
    "log": _log,
    "hypot": _hypot,
    "gcd": _gcd,
    "lcm": _lcm,
    "modf": _modf,
    "frexp": _frexp,
    "ldexp": _ldexp,
}.items():
    _register(_name, _build)
