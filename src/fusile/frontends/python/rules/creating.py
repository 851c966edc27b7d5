"""New arrays whose elements are one value, or a formula of their positions."""

from collections.abc import Callable, Sequence

import numpy as np

from fusile.dialects.array import Scalar, Shape
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.python import arithmetic, operators
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.rules.arguments import dtype_argument, new_shape
from fusile.frontends.python.rules.layouts import order_letter
from fusile.frontends.python.rules.python_numbers import exact_index, single_number
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, reductions, views
from fusile.frontends.shared.builder import Builder, literal
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, python_int
from fusile.operations import FLOAT16, FLOAT32, FLOAT64, INT64, DType


def unsafely_cast(b: Builder, value: Value, dtype: DType) -> Scalar:
    """A number as `copyto` converts it: only a Python int has its range checked."""
    if elementwise.dtype_of(value) != INT64 or dtype.kind == "b":
        value = elementwise.number(b, value)
    return elementwise.scalar_of(b, value, dtype)


def _filled(t: Tracer, shape: Shape, dtype: DType, order: Sequence[int], value: Value) -> Array:
    """With a value of None, the array is left uninitialised."""
    if value is not None and not isinstance(value, Array):
        return elementwise.statement(t.b, "convert", [unsafely_cast(t.b, value, dtype)], shape, dtype, order)
    result = Array.of(t.b.allocate(shape, dtype, order))
    if value is not None:
        elementwise.assign(t.b, result, value)
    return result


def _new(t: Tracer, shape: Value, value: Value, dtype: DType, order: Value) -> Array:
    extents = new_shape(t, shape)
    axes = views.named_order(t.b, order_letter(t, order, "C"), None, len(extents))
    return _filled(t, extents, dtype, axes, value)


def _new_like(t: Tracer, model: Value, value: Value, dtype: Value, order: Value, shape: Value) -> Array:
    source = operators.as_array(t, model)
    extents = source.shape if shape is None else new_shape(t, shape)
    axes = views.named_order(t.b, order_letter(t, order, "K", source), source, len(extents))
    return _filled(t, extents, dtype_argument(dtype, source.dtype), axes, value)


def _constructor(value: Value) -> Callable[..., Array]:
    def build(t: Tracer, shape: Value, dtype: Value = None, order: Value = "C") -> Array:
        return _new(t, shape, value, dtype_argument(dtype, FLOAT64), order)

    return build


def _like_constructor(value: Value) -> Callable[..., Array]:
    def build(
        t: Tracer, a: Value, dtype: Value = None, order: Value = "K", subok: Value = True, shape: Value = None
    ) -> Array:
        return _new_like(t, a, value, dtype, order, shape)

    return build


for _name, _value in (("empty", None), ("zeros", 0), ("ones", 1)):
    rule(f"numpy.{_name}")(_constructor(_value))
    rule(f"numpy.{_name}_like")(_like_constructor(_value))


@rule("numpy.ndarray")
def _ndarray(t: Tracer, shape: Value, dtype: Value = None, *, order: Value = None) -> Array:
    return _new(t, shape, None, dtype_argument(dtype, FLOAT64), order)


@rule("numpy.full")
def _full(t: Tracer, shape: Value, fill_value: Value, dtype: Value = None, order: Value = "C") -> Array:
    value = operators.numeric(t, fill_value)
    if type(value) is int and not -(2**63) <= value < 2**63 and dtype is None:
        raise Unsupported("an integer this large does not fit a machine word")
    return _new(t, shape, value, dtype_argument(dtype, elementwise.dtype_of(value)), order)


@rule("numpy.full_like")
def _full_like(
    t: Tracer,
    a: Value,
    fill_value: Value,
    dtype: Value = None,
    order: Value = "K",
    subok: Value = True,
    shape: Value = None,
) -> Array:
    return _new_like(t, a, operators.numeric(t, fill_value), dtype, order, shape)


def _by_diagonal(
    t: Tracer, comparison: str, rows: Value, columns: Value, k: Value, dtype: Value, order: Value
) -> Value:
    """A matrix of ones where `comparison(column - row, k)` holds, and zeros elsewhere."""
    shape = new_shape(t, (rows, rows if columns is None else columns))
    axes = views.named_order(t.b, order_letter(t, order, "C"), None, 2)
    diagonals = reductions.positions(t.b, shape, axis(1) - axis(0), axes)
    chosen = elementwise.ufunc(t.b, comparison, diagonals, python_int(views.as_index(t.b, k)))
    return elementwise.cast(t.b, chosen, dtype_argument(dtype, FLOAT64))


@rule("numpy.eye")
def _eye(
    t: Tracer, N: Value, M: Value = None, k: Value = 0, dtype: Value = None, order: Value = "C"
) -> Value:
    return _by_diagonal(t, "equal", N, M, k, dtype, order)


@rule("numpy.identity")
def _identity(t: Tracer, n: Value, dtype: Value = None) -> Value:
    return _eye(t, n, dtype=dtype)


@rule("numpy.tri")
def _tri(t: Tracer, N: Value, M: Value = None, k: Value = 0, dtype: Value = None) -> Value:
    if isinstance(k, Number | Array) and (k.dtype.kind != "i" or k.dtype.itemsize < 4):
        raise Unsupported("NumPy's arithmetic on a `k` of this type may wrap; pass `int(k)`")
    rows, columns = (t.call(max, exact_index(t, each), 0) for each in (N, N if M is None else M))
    return _by_diagonal(t, "less_equal", rows, columns, k, dtype, "C")


@rule("numpy.arange")
def _arange(t: Tracer, *arguments: Value, **keywords: Value) -> Value:
    if not arguments and keywords.get("stop") is None:
        raise Raises
    return t.call(Rule(_progression), *arguments, **keywords)


def _progression(
    t: Tracer, start: Value = None, stop: Value = None, step: Value = None, dtype: Value = None
) -> Value:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = given = [
        single_number(t, each) for each in (start, stop, 1 if step is None else step)
    ]
    kinds = [elementwise.dtype_of(each) for each in given]
    dtype = dtype_argument(dtype, np.result_type(INT64, *kinds))
    if dtype.kind == "b" or any(kind.kind in "bc" for kind in kinds):
        raise Unsupported("`np.arange` is not compiled for booleans or complex limits")
    if set(kinds) == {INT64}:
        start, stop, step = (exact_index(t, each) for each in given)
        length = _whole_steps(t, *(views.as_index(t.b, each) for each in (start, stop, step)))
    else:
        length = _rounded_steps(t, start, stop, step)
    (length,) = new_shape(t, python_int(length))
    # NumPy stores the first two elements, and takes the step from those.
    second = t.binary("add", start, step)
    if dtype.kind in "iu":
        return _integer_progression(t, length, start, second, dtype)
    return _real_progression(t.b, length, start, second, dtype)


def _whole_steps(t: Tracer, start: Poly, stop: Poly, step: Poly) -> Poly:
    b = t.b
    if step not in (1, -1):
        arithmetic.exact_float(b, python_int(stop - start))  # beyond that, NumPy's division rounds
        if not b.facts.nonnegative(step - 1):
            b.require(b.test("not_equal", step, ZERO), ZeroDivisionError, "division by zero")
    return integers.range_length(b, start, stop, step)


def _rounded_steps(t: Tracer, start: Value, stop: Value, step: Value) -> Poly:
    b, span = t.b, t.binary("subtract", stop, start)
    steps, zero = elementwise.scalar_of(b, t.binary("divide", span, step), FLOAT64), literal(0, FLOAT64)
    no_span = b.test("equal", elementwise.scalar_of(b, span, FLOAT64), zero)
    b.exit_unless(b.test("logical_or", b.test("not_equal", steps, zero), no_span))  # it underflowed
    count = t.call(int, Number(b.apply("ceil", [steps], FLOAT64)))
    return integers.maximum(b, views.as_index(b, count), ZERO)


def _integer_progression(t: Tracer, length: Poly, first: Value, second: Value, dtype: DType) -> Value:
    b, limits = t.b, np.iinfo(dtype)
    start, after = (views.as_index(b, t.call(int, each)) for each in (first, second))
    for each in (start, after) if dtype != INT64 else ():
        high = min(limits.max, 2**62)
        if not b.facts.within(each, limits.min, high):
            b.exit_unless(b.both(b.at_least(each, limits.min), b.at_least(Poly.of(high), each)))
    return elementwise.cast(b, reductions.positions(b, (length,), start + (after - start) * axis(0)), dtype)


def _real_progression(b: Builder, length: Poly, first: Value, second: Value, dtype: DType) -> Value:
    stored = dtype.type(0).real.dtype
    working = FLOAT32 if stored == FLOAT16 else stored
    ends = [
        b.convert(b.convert(elementwise.scalar_of(b, each, FLOAT64), stored), working)
        for each in (first, second)
    ]
    delta = b.apply("subtract", ends[::-1], working)
    counter = reductions.positions(b, (length,), axis(0))
    values: Value = elementwise.cast(b, counter, working)
    if [_bits(each) for each in ends] != [_bits(literal(number, working)) for number in (0, 1)]:
        values = elementwise.ufunc(b, "multiply", values, Number(delta))
        values = elementwise.ufunc(b, "add", Number(ends[0]), values)
        for place, end in enumerate(ends):
            offset = b.apply("multiply", [literal(place, working), delta], working)
            if _bits(end) is None or _bits(end) != _bits(b.apply("add", [ends[0], offset], working)):
                values = elementwise.where(
                    b, elementwise.ufunc(b, "equal", counter, place), Number(end), values
                )
    return elementwise.cast(b, values, dtype)


def _bits(scalar: Scalar) -> bytes | None:
    return scalar.value.tobytes() if isinstance(scalar, Literal) else None
