"""Python's built-in functions of numbers."""

from collections.abc import Callable

import numpy as np

from fusile.dialects.array import Scalar
from fusile.frontends.python import arithmetic, operators
from fusile.frontends.python.heap import instances
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import (
    Array,
    Number,
    PythonNumber,
    Raises,
    Unsupported,
    Value,
    is_number,
    narrowed,
)
from fusile.operations import COMPLEX128, FLOAT64


def single_number(t: Tracer, value: Value) -> Number | PythonNumber:
    """A number, or the element of a 0-d array."""
    if isinstance(value, Array) and not value.ndim:
        return views.load(t.b, value)
    if isinstance(value, Array | tuple) or value is None:
        raise Raises
    if not is_number(value):
        raise Unsupported(f"{operators.describe(value)} is used as a number")
    return value


def as_float(t: Tracer, value: Value) -> Scalar:
    value = single_number(t, value)
    if elementwise.dtype_of(value).kind == "c":
        raise Raises
    return elementwise.scalar_of(t.b, value, FLOAT64)


def _folding(builtin: Callable[..., object]) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register the rule for a built-in, which is simply called if its arguments are constants."""

    def register(build: Callable[..., Value]) -> Callable[..., Value]:
        @rule(f"builtins.{builtin.__name__}", splits=2)
        def folded(t: Tracer, *arguments: Value, **keywords: Value) -> Value:
            if operators.is_constant((*arguments, *keywords.values())):
                return operators.fold(builtin, *arguments, **keywords)
            if builtin in (int, float) and arguments and family_of(arguments[0]) in ("text", "instance"):
                if (number := instances.plain(t, arguments[0])) is not arguments[0]:
                    return t.call(builtin, number, *arguments[1:], **keywords)
                return t.call(t.rule_for(arguments[0], builtin.__name__), *arguments, **keywords)
            return t.call(unfolded, *arguments, **keywords)

        unfolded = Rule(build, splits=2)
        return build

    return register


@_folding(int)
def _int(t: Tracer, value: Value, /) -> Value:
    return arithmetic.to_int(t.b, narrowed(single_number(t, value), Number))  # constants are folded


@_folding(float)
def _float(t: Tracer, value: Value, /) -> Value:
    is_float = isinstance(value, Number) and value.python and value.dtype == FLOAT64
    return value if is_float else arithmetic.python_number(t.b, as_float(t, value))


@_folding(bool)
def _bool(t: Tracer, value: Value, /) -> Value:
    return arithmetic.python_number(t.b, operators.truth(t, value))


@_folding(complex)
def _complex(t: Tracer, real: Value, imag: Value = ...) -> Value:
    b, real = t.b, single_number(t, real)
    if imag is ...:
        return arithmetic.python_number(b, elementwise.scalar_of(b, real, COMPLEX128))
    parts = real, single_number(t, imag)
    if any(elementwise.dtype_of(part).kind == "c" for part in parts):
        raise Unsupported("`complex(a, b)` is only compiled for real numbers; write `a + 1j * b`")
    return arithmetic.python_number(b, b.apply("make_complex", [as_float(t, x) for x in parts], COMPLEX128))


@_folding(round)
def _round(t: Tracer, number: Value, ndigits: Value = None) -> Value:
    if not is_number(number):
        raise Raises
    kind, python = elementwise.dtype_of(number).kind, elementwise.is_python(number)
    if kind == "c" or (kind == "b" and not python):
        raise Raises
    if ndigits is None:
        return t.call(
            int, Number(t.b.apply("rint", [as_float(t, number)], FLOAT64)) if kind == "f" else number
        )
    if not python:
        return t.call(np.round, number, ndigits)
    if kind != "f" and t.b.facts.nonnegative(views.as_index(t.b, ndigits)):
        return t.call(int, number)
    return t.call(t.rule("round in decimal"), number, ndigits)


@rule("operator.index")
def exact_index(t: Tracer, value: Value, /) -> Value:
    """`operator.index`. Unlike `views.as_index`, it does not saturate a huge value."""
    value = single_number(t, value)
    kind = elementwise.dtype_of(value).kind
    if kind not in "iu" and not (kind == "b" and elementwise.is_python(value)):
        raise Raises
    return t.call(int, value)


@rule("builtins.abs", lazy=True)
def _abs(t: Tracer, value: Value, /) -> Value:
    return operators.unary(t, "absolute", value)


@rule("builtins.pow", lazy=True)
def _pow(t: Tracer, base: Value, exp: Value, mod: Value = None) -> Value:
    if mod is None:
        return t.binary("power", base, exp)
    if not operators.is_constant((base, exp, mod)):
        raise Unsupported("`pow` with a modulus is not compiled")
    return operators.fold(pow, base, exp, mod)


@rule("builtins.divmod")
def _divmod(t: Tracer, left: Value, right: Value, /) -> Value:
    return t.binary("floor_divide", left, right), t.binary("remainder", left, right)
