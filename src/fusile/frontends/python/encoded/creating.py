"""Making and converting arrays of records and of times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusile.dialects.array import Shape
from fusile.frontends.python import operators, registry, subscripts
from fusile.frontends.python.encoded import packing, records, times
from fusile.frontends.python.encoded.functions import dtype_of, handles, on_copies, refusal, spelled
from fusile.frontends.python.encoded.syntax import readable, with_ticks
from fusile.frontends.python.encoded.values import Encoded, Packed, Times
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import is_rule, rule
from fusile.frontends.python.rules.arguments import flag, new_shape
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Number, Unsupported, Value, is_number, narrowed, python_int
from fusile.operations import FLOAT64, INT64, DType


def outline_of(value: Value) -> Value:
    """Plain numbers of the same shape."""
    return value.outline if isinstance(value, Packed) else value.bits if isinstance(value, Times) else value


# Questions


@handles("numpy.shape", "numpy.ndim", "numpy.size", "@shape", "@ndim", "@size")
def _measure(t: Tracer, known: Value, a: Value, *axis: Value) -> Value:
    return t.call(known, outline_of(a if isinstance(a, Encoded) else t.call(np.array, a)), *axis)


handles("@dtype")(lambda t, known, owner: owner.dtype)
handles("@itemsize")(lambda t, known, owner: owner.dtype.itemsize)
handles("@nbytes")(lambda t, known, owner: t.binary("multiply", t.call(np.size, owner), owner.dtype.itemsize))
handles("numpy.isscalar")(lambda t, known, element: isinstance(element, Encoded) and element.is_scalar)


@handles("numpy.dtype")
def _dtype(t: Tracer, known: Value, dtype: Value, align: Value = False) -> Value:
    return operators.fold(np.dtype, spelled(t, dtype), align=flag(t, align, "align"))


@handles("numpy.result_type", "numpy.promote_types", "numpy.can_cast", "numpy.issubdtype")
def _about_dtypes(t: Tracer, known: Value, *given: Value) -> Value:
    name = next(
        name
        for name in ("result_type", "promote_types", "can_cast", "issubdtype")
        if is_rule(known, f"numpy.{name}")
    )
    samples = (
        np.zeros(1, each.dtype) if isinstance(each, Encoded | Array) else spelled(t, each) for each in given
    )
    return operators.fold(getattr(np, name), *samples)


# New arrays


def _new(t: Tracer, shape: Shape, dtype: DType, order: Sequence[int] | None, fill: Value) -> Value:
    """With a `fill` of None, the array is left uninitialised."""
    result: Value
    if dtype.names is not None:
        if fill is None:
            return packing.allocate(t.b, shape, dtype, order)
        result = records.zeros(t, shape, dtype, order)
        if type(fill) is int and fill == 0:
            return result
    elif dtype.kind in "mM":
        result = Times(Array.of(t.b.allocate(shape, INT64, order)), dtype)
    else:
        return t.call(np.full, tuple(map(python_int, shape)), 0 if fill is None else fill, dtype)
    if fill is not None:
        subscripts.set_item(t, result, ..., fill)
    return result


def _fill_of(known: Value) -> Value:
    return (
        0
        if is_rule(known, "numpy.zeros", "numpy.zeros_like")
        else 1
        if is_rule(known, "numpy.ones", "numpy.ones_like")
        else None
    )


@handles("numpy.zeros", "numpy.ones", "numpy.empty")
def _filled(t: Tracer, known: Value, shape: Value, dtype: Value) -> Value:
    return _new(t, new_shape(t, shape), dtype_of(t, dtype), None, _fill_of(known))


@handles("numpy.full")
def _full(t: Tracer, known: Value, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    kind = dtype_of(t, dtype, fill_value.dtype if isinstance(fill_value, Encoded) else FLOAT64)
    if kind.kind not in "mM" and not isinstance(fill_value, Packed):
        raise refusal(known, [fill_value])
    return _new(t, new_shape(t, shape), kind, None, "NaT" if fill_value is None else fill_value)


def _like(t: Tracer, known: Value, model: Value, dtype: Value, fill: Value) -> Value:
    model = model if isinstance(model, Encoded) else operators.as_array(t, model)
    if isinstance(model, Encoded) and model.python_type is np.recarray:
        raise refusal(known, [model])
    outline, kind = operators.as_array(t, outline_of(model)), dtype_of(t, dtype, model.dtype)
    if kind.kind not in "mMV":
        return t.call(known, outline, *[fill] * is_rule(known, "numpy.full_like"), kind)
    order = packing.kept_order(t.b, model) if isinstance(model, Packed) else views.kept_order(t.b, outline)
    return _new(t, outline.shape, kind, order, fill)


@handles("numpy.zeros_like", "numpy.ones_like", "numpy.empty_like")
def _filled_like(t: Tracer, known: Value, a: Value, dtype: Value = None) -> Value:
    return _like(t, known, a, dtype, _fill_of(known))


@handles("numpy.full_like")
def _full_like(t: Tracer, known: Value, a: Value, fill_value: Value, dtype: Value = None) -> Value:
    if fill_value is None or isinstance(fill_value, tuple):
        raise refusal(known, [a])
    return _like(t, known, a, dtype, fill_value)


@handles(".fill")
def _fill(t: Tracer, known: Value, target: Value, value: Value, /) -> None:
    is_single = is_number(value) or (isinstance(value, Encoded) and value.is_scalar)
    if not is_single or (isinstance(target, Encoded) and target.is_scalar):
        raise refusal(known, [target, value])
    subscripts.set_item(t, target, ..., value)


@handles("scalar_type")
def _scalar(t: Tracer, known: Value, kind: type, value: Value, unit: Value = None, /) -> Value:
    if kind not in (np.datetime64, np.timedelta64):
        return on_copies(t, known, kind, value)
    if not (is_number(value) or type(value) is str or (isinstance(value, Times) and value.is_scalar)):
        raise Unsupported(f"`np.{kind.__name__}` is only compiled for an integer, a time or a fixed text")
    model = operators.run_now(kind, "NaT", *[spelled(t, unit)] * (unit is not None))
    return times.converted(t, value, model.dtype)


@handles("numpy.arange")
def _arange(
    t: Tracer, known: Value, start: Value, stop: Value, step: Value = 1, dtype: Value = None
) -> Value:
    b, wanted = t.b, None if dtype is None else dtype_of(t, dtype)
    ends = [times.parsed(each, np.dtype("M8")) if type(each) is str else each for each in (start, stop)]
    if not all(isinstance(each, Times) and each.is_scalar for each in ends) or not (
        is_number(step) or isinstance(step, Times)
    ):
        raise refusal(known, [start, stop, step])
    first, last = (narrowed(each, Times) for each in ends)
    samples: list[Any] = [
        np.ones((), each.dtype)[()] if isinstance(each, Times) else 1 for each in (first, last, step)
    ]
    kind = operators.run_now(np.arange, samples[0], samples[0].astype(last.dtype), samples[2], wanted).dtype
    unit = np.dtype(kind.str.replace("M", "m"))
    low, high, stride = ticks = [
        narrowed(times.converted(t, *pair).bits, Number)
        for pair in ((first, kind), (last, kind), (step, unit))
    ]
    is_odd = elementwise.ufunc(
        b, "logical_or", times.is_nat(b, *ticks), elementwise.ufunc(b, "equal", stride, 0)
    )
    b.exit_unless(b.negation(times.anywhere(b, is_odd).scalar))
    count = operators.unary(t, "negative", t.binary("floor_divide", t.binary("subtract", low, high), stride))
    counted = t.call(np.arange, t.call(int, count))
    return with_ticks(Times(low, kind), t.binary("add", t.binary("multiply", counted, stride), low))


# Conversions


def _owned(t: Tracer, result: Value, source: Value) -> Value:
    """The result as an array that shares nothing with the source."""
    if isinstance(result, Packed):
        shares = isinstance(source, Packed) and result.bits is source.bits
        return replace(packing.copy(t.b, result) if shares else result, holder=np.ndarray)
    bits = outline_of(result)
    shares = isinstance(bits, Array) and bits is outline_of(source)
    new = elementwise.copy(t.b, narrowed(bits, Array)) if shares else elementwise.as_array(t.b, bits)
    return with_ticks(result, new) if isinstance(result, Times) else new


def nested_ticks(t: Tracer, value: Value, dtype: DType) -> Value:
    if (items := items_of(value)) is None:
        return times.converted(t, readable(t, value), dtype).bits
    return tuple(nested_ticks(t, each, dtype) for each in items)


def common_time(t: Tracer, value: Value, dtype: DType | None) -> DType:
    if dtype is not None and np.datetime_data(dtype)[0] != "generic":
        return dtype
    if (items := items_of(value)) is not None and items:
        return operators.run_now(np.result_type, *(common_time(t, each, dtype) for each in items))  # type: ignore[no-any-return]
    if type(value) is str and dtype is not None:
        return times.parsed(value, dtype).dtype
    if not isinstance(value, Encoded) or value.dtype.kind not in "mM":
        raise Unsupported("a list mixes times with other values; give the array a dtype with a unit")
    return value.dtype


def _first_leaf(value: Value) -> Value:
    items = items_of(value)
    return _first_leaf(items[0]) if items else value


def _as_dtype(t: Tracer, known: Value, source: Value, dtype: DType | None) -> Value:
    """The source converted to the dtype. The result may share its memory, and may be a scalar."""
    first = _first_leaf(source)
    kind = dtype if dtype is not None else first.dtype if isinstance(first, Encoded) else FLOAT64
    if kind.names is not None:
        if dtype is None and any(getattr(each, "dtype", None) != kind for each in items_of(source) or ()):
            raise refusal(known, [source])
        return records.converted(t, source, kind)
    if items_of(source) is not None:
        if kind.kind not in "mM":
            return on_copies(t, registry.prelude_function("numpy.array"), source, dtype)
        kind = common_time(t, source, dtype)
        return Times(narrowed(t.call(np.array, nested_ticks(t, source, kind), INT64), Array), kind)
    source = readable(t, source)
    if isinstance(source, Packed):
        raise refusal(known, [source])
    if kind.kind in "mM":
        result = times.converted(t, source, kind)
        return _owned(t, result, source)
    plain = (
        times.as_numbers(t.b, source, kind)
        if isinstance(source, Times)
        else elementwise.cast(t.b, source, kind)
    )
    return _owned(t, plain, source)


@handles("numpy.array")
def _array(t: Tracer, known: Value, object: Value, dtype: Value = None) -> Value:
    result = _as_dtype(t, known, object, None if dtype is None else dtype_of(t, dtype))
    return _owned(t, result, object) if isinstance(result, Packed) else result


@handles("numpy.asarray")
def _asarray(t: Tracer, known: Value, a: Value, dtype: Value = None) -> Value:
    if not isinstance(a, Encoded):
        return _array(t, known, a, dtype)
    kind = dtype_of(t, dtype, a.dtype)
    if kind != a.dtype and (kind.kind != a.dtype.kind or kind not in ("M8", "m8")):
        return _array(t, known, a, dtype)
    if isinstance(a, Packed) and a.python_type is not np.ndarray:
        return Packed(a.bits.viewed(a.bits.view), a.dtype)
    return _array(t, known, a) if a.is_scalar else a


@handles(".astype", "numpy.astype")
def _astype(t: Tracer, known: Value, source: Value, /, dtype: Value) -> Value:
    if isinstance(source, Packed) and source.python_type is not np.ndarray:
        raise refusal(known, [source])
    if is_number(source):
        return subscripts.get_item(t, _array(t, known, elementwise.as_array(t.b, source), dtype), ())
    if isinstance(source, Times) and source.is_scalar:
        kind = dtype_of(t, dtype, FLOAT64)
        return (
            times.converted(t, source, kind)
            if kind.kind in "mM"
            else times.as_numbers(t.b, source, elementwise.supported(kind))
        )
    return _array(t, known, source, dtype_of(t, dtype, FLOAT64))


@handles(".copy")
def _copy(t: Tracer, known: Value, source: Encoded, /) -> Value:
    if isinstance(source, Packed) and source.dtype.names is not None:
        return packing.copy(t.b, source, range(source.ndim))
    found = readable(t, source)
    return with_ticks(found, t.call(known, found.bits)) if isinstance(found, Times) else t.call(known, found)


handles("numpy.copy")(lambda t, known, a: _array(t, known, a))


@rule("encoded view()")
def _view(t: Tracer, source: Encoded, /, dtype: Value) -> Value:
    if isinstance(source, Packed) and dtype is np.recarray and source.dtype.names and not source.is_scalar:
        kind = np.zeros(0, source.dtype).view(np.recarray).dtype
        return Packed(source.bits.viewed(source.bits.view), kind, np.recarray)
    if not isinstance(source, Times) or dtype_of(t, dtype) != INT64:
        raise Unsupported(f"this view of {source.description} is not compiled; use `astype`")
    return source.bits.viewed(source.bits.view) if isinstance(source.bits, Array) else source.bits
