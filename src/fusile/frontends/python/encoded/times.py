"""Units, NaT and arithmetic for `datetime64` and `timedelta64`. NumPy gives each operation's dtypes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fusile.dialects.forms import Literal
from fusile.frontends.python import operators, registry
from fusile.frontends.python.encoded.values import Times
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, is_number
from fusile.operations import FLOAT64, INT64, DType

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

Ticks: TypeAlias = Array | Number  # mostly the bits of `Times`: int64 counts of a unit

NAT = Number(Literal(np.int64(-(2**63))))
_SECONDS = {"W": 7 * 86400, "D": 86400, "h": 3600, "m": 60} | {
    unit: Fraction(1, 1000**power) for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}
_MONTHS = {"Y": 12, "M": 1}
_SAFE = 9e18  # nothing of a smaller magnitude has overflowed


def constant(thing: Any) -> Times:
    return Times(Number(Literal(thing.view(np.int64))), thing.dtype)


def _of(b: Builder, name: str, *operands: Value) -> Ticks:
    return elementwise.ufunc(b, name, *operands)


def is_nat(b: Builder, *operands: Value) -> Ticks:
    """Where any of the operands is NaT."""
    found = (_of(b, "equal", each, NAT) for each in operands)
    return functools.reduce(lambda *pair: _of(b, "logical_or", *pair), found)


def anywhere(b: Builder, mask: Ticks) -> Number:
    if isinstance(mask, Number):
        return mask
    return views.load(b, reductions.reduce(b, "logical_or", mask, range(mask.ndim)))


@functools.cache
def overflow_raises() -> bool:
    """Some versions of NumPy let times wrap around, and some do not."""
    longest = np.array([2**62], "m8[s]")
    for attempt in (
        lambda: longest + longest + longest,
        lambda: longest * 5,
        lambda: longest.astype("m8[ms]"),
    ):
        try:
            attempt()
        except OverflowError:
            return True
    return False


def exit_if_large(b: Builder, rough: Value) -> None:
    """Exits to Python if `rough`, an estimate of a result in floats, is near to overflowing int64."""
    b.exit_unless(b.negation(anywhere(b, _of(b, "greater", _of(b, "absolute", rough), _SAFE)).scalar))


def _wrapping(b: Builder, name: str, left: Ticks, right: Value, skipped: Ticks) -> Ticks:
    """Arithmetic that may overflow. If NumPy would raise for that, Python takes over, unless `skipped`."""
    if overflow_raises():
        rough = _of(b, name, *(elementwise.cast(b, each, FLOAT64) for each in (left, right)))
        is_nat_anyway = _of(b, "logical_or", skipped, _of(b, "isinf", rough))
        exit_if_large(b, elementwise.where(b, is_nat_anyway, 0.0, rough))
    return _of(b, name, left, right)


# Conversions


def _scaled(b: Builder, ticks: Ticks, factor: Fraction, skipped: Ticks) -> Ticks:
    if max(factor.numerator, factor.denominator) >= 2**62:
        raise Raises
    if factor.numerator != 1:
        ticks = _wrapping(b, "multiply", ticks, factor.numerator, skipped)
    return ticks if factor.denominator == 1 else _of(b, "floor_divide", ticks, factor.denominator)


def _length(dtype: DType) -> tuple[bool, Fraction]:
    """Whether its unit is counted in months, and how many of those or of seconds it has."""
    unit, count = np.datetime_data(dtype)
    return unit in _MONTHS, Fraction(count * (_MONTHS | _SECONDS)[unit])


def in_unit(t: Tracer, source: Times, dtype: DType) -> Ticks:
    """The ticks in another unit, rounded down. The result may be the source's own bits."""
    b, ticks = t.b, source.bits
    if source.dtype.kind != dtype.kind:
        raise Unsupported("a date is not converted to a duration, or back; subtract or add a date")
    if source.dtype == dtype or np.datetime_data(source.dtype)[0] == "generic":
        return ticks
    operators.run_now(np.zeros(1, source.dtype).astype, dtype)
    if np.datetime_data(dtype)[0] == "generic":
        raise Raises
    (from_months, old), (to_months, new), skipped = _length(source.dtype), _length(dtype), is_nat(b, ticks)
    if from_months != to_months:
        if dtype.kind == "m":
            raise Unsupported("months and years are not converted to other durations, or back")
        day, calendar = _SECONDS["D"], "days_of_months" if from_months else "months_of_days"
        counted = _scaled(b, ticks, old if from_months else old / day, skipped)
        found = t.call(registry.prelude_function(calendar), counted)
        assert isinstance(found, Array | Number)
        ticks, old = found, Fraction(day if from_months else 1)
    return elementwise.where(b, skipped, NAT, _scaled(b, ticks, old / new, skipped))


def _from_floats(b: Builder, values: Ticks) -> Ticks:
    return elementwise.where(b, _of(b, "isfinite", values), elementwise.cast(b, values, INT64), NAT)


def parsed(text: Value, dtype: DType) -> Times:
    if type(text) is str and text.strip().lower() in ("now", "today"):
        raise Unsupported("it reads the clock")
    return constant(operators.run_now(np.array, text, dtype)[()])


def converted(t: Tracer, value: Value, dtype: DType) -> Times:
    """As `astype` would. Where the dtype has no unit, it takes the value's."""
    is_generic = np.datetime_data(dtype)[0] == "generic"
    if type(value) is str or value is None:
        return parsed(value, dtype)
    if isinstance(value, Times):
        dtype = value.dtype if is_generic and value.dtype.kind == dtype.kind else dtype
        return Times(in_unit(t, value, dtype), dtype)
    numbers = operators.numeric(t, value)
    kind = elementwise.dtype_of(numbers).kind
    if (is_generic and dtype.kind == "M") or kind not in ("iuf" if isinstance(numbers, Array) else "i"):
        raise Unsupported(f"this conversion to {dtype} is not compiled; start from integers, and give a unit")
    if isinstance(numbers, Array) and kind == "f":
        return Times(_from_floats(t.b, numbers), dtype)
    return Times(elementwise.cast(t.b, numbers, INT64), dtype)


def as_numbers(b: Builder, source: Times, dtype: DType) -> Ticks:
    result = elementwise.cast(b, source.bits, dtype)
    with np.errstate(all="ignore"):
        of_nat = np.array(["NaT"], source.dtype).astype(dtype)[0]
    return (
        elementwise.where(b, is_nat(b, source.bits), Number(Literal(of_nat)), result)
        if of_nat != of_nat
        else result
    )


# Ufuncs


def sort_key(b: Builder, ticks: Value) -> Ticks:
    """Integers in the order of `np.sort`. NaT, the least integer, wraps around to the greatest."""
    return _of(b, "subtract", ticks, 1)


def from_key(b: Builder, key: Value) -> Ticks:
    return _of(b, "add", key, 1)


def _operand(t: Tracer, value: Value, dtype: DType) -> Ticks:
    if isinstance(value, Times):
        return in_unit(t, value, dtype)
    return elementwise.cast(t.b, value, INT64 if dtype.kind in "mMi" else dtype)


def _loop(name: str, operands: Sequence[Value]) -> Sequence[DType]:
    """The dtypes of the operands and of the result in the loop that NumPy picks for this ufunc."""
    given = [each.dtype if isinstance(each, Times) else elementwise.dtype_of(each) for each in operands]
    found: Sequence[DType] = operators.run_now(getattr(np, name).resolve_dtypes, (*given, None))
    return found


def ufunc(t: Tracer, name: str, *operands: Value) -> Value:
    if name == "divmod":
        return ufunc(t, "floor_divide", *operands), ufunc(t, "remainder", *operands)
    for each in operands:
        if not (isinstance(each, Times | Array) or is_number(each)):
            raise Unsupported(f"a date or a duration is combined with {operators.describe(each)}")
    *inputs, output = _loop(name, operands)
    if any(dtype.kind not in "mMif" for dtype in inputs):
        raise Unsupported(f"`{name}` is not compiled for dates and durations")
    ticks = [_operand(t, *pair) for pair in zip(operands, inputs)]
    if all(dtype.kind in "mM" for dtype in inputs):
        result = _of_one(t.b, name, *ticks) if len(ticks) == 1 else _of_two(t.b, name, *ticks)
    else:
        duration, number = ticks if inputs[0].kind == "m" else ticks[::-1]
        # NumPy truncates a duration that is divided by a number, with `//` as with `/`.
        result = _with_number(t.b, "divide" if name == "floor_divide" else name, duration, number)
    return Times(result, output) if output.kind in "mM" else result


def _of_one(b: Builder, name: str, ticks: Ticks) -> Ticks:
    if name in ("negative", "positive", "absolute"):  # each wraps NaT around to itself
        return _of(b, name, ticks)
    if name in ("isnat", "isnan", "isfinite"):
        return _of(b, "not_equal" if name == "isfinite" else "equal", ticks, NAT)
    raise Unsupported(f"`{name}` is not compiled for dates and durations")


def _of_two(b: Builder, name: str, left: Ticks, right: Ticks) -> Ticks:
    if name in ("minimum", "fmax"):
        return _of(b, name.replace("fmax", "maximum"), left, right)
    if name in ("maximum", "fmin"):
        return from_key(b, _of(b, name.replace("fmin", "minimum"), sort_key(b, left), sort_key(b, right)))
    if name in elementwise.COMPARISONS:  # NaT is the least integer, so only the lesser side needs a test
        lesser = is_nat(b, right if name.startswith("greater") else left)
        if name == "not_equal":
            return _of(b, "logical_or", _of(b, name, left, right), lesser)
        return _of(b, "logical_and", _of(b, name, left, right), _of(b, "logical_not", lesser))
    skipped = is_nat(b, left, right)
    if name in ("add", "subtract"):
        return elementwise.where(b, skipped, NAT, _wrapping(b, name, left, right, skipped))
    if name == "divide":
        return elementwise.where(b, skipped, float("nan"), _of(b, name, left, right))
    if name == "floor_divide":
        return elementwise.where(b, skipped, 0, _of(b, name, left, right))
    if name == "remainder":
        undefined = _of(b, "logical_or", skipped, _of(b, "equal", right, 0))
        return elementwise.where(b, undefined, NAT, _of(b, name, left, right))
    raise Unsupported(f"`{name}` is not compiled for dates and durations")


def _with_number(b: Builder, name: str, duration: Ticks, number: Ticks) -> Ticks:
    skipped = is_nat(b, duration)
    if number.dtype.kind == "f":
        return elementwise.where(
            b, skipped, NAT, _from_floats(b, _wrapping(b, name, duration, number, skipped))
        )
    if name == "multiply":
        return elementwise.where(b, skipped, NAT, _wrapping(b, name, duration, number, skipped))
    exact = _of(b, "subtract", duration, _of(b, "fmod", duration, number))
    undefined = _of(b, "logical_or", skipped, _of(b, "equal", number, 0))
    return elementwise.where(b, undefined, NAT, _of(b, "floor_divide", exact, number))
