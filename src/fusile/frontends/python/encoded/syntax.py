"""Subscripts, attributes, operators and loops, where an operand is encoded."""

import numpy as np

from fusile.frontends.python import iteration, operators, registry, subscripts
from fusile.frontends.python.encoded import packing, records, times
from fusile.frontends.python.encoded.values import Encoded, Packed, Times, first_encoded
from fusile.frontends.python.objects import Iteration, Method, items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Unsupported,
    Value,
    narrowed,
    python_int,
    settled,
)


@rule("encoded values")
def readable(t: Tracer, value: Value) -> Value:
    """The value, only to be read. Unaligned elements are copied."""
    if isinstance(value, Packed) and value.dtype.names is None:
        return packing.unpacked(t, value)
    return settled(value)


def with_ticks(model: Times, ticks: Value) -> Times:
    ticks = settled(ticks)
    assert isinstance(ticks, Array | Number)
    return Times(ticks, model.dtype)


@rule("encoded []")
def _get_item(t: Tracer, source: Times | Packed, key: Value) -> Value:
    if isinstance(source, Packed):
        return records.get_item(t, source, key)
    return with_ticks(source, subscripts.get_item(t, source.bits, key))


@rule("encoded []=")
def _set_item(t: Tracer, target: Value, key: Value, value: Value) -> None:
    if isinstance(target, Packed):
        return records.set_item(t, target, settled(key), settled(value))
    value = readable(t, value)
    if isinstance(target, Times):
        if target.is_scalar:
            raise Raises
        value = t.call(np.array, value, target.dtype) if items_of(value) is not None else value
        if np.datetime_data(target.dtype)[0] == "generic":
            raise Unsupported("it writes to times that have no unit")
        target, value = target.bits, times.converted(t, value, target.dtype).bits
    elif isinstance(value, Times) and not value.is_scalar:
        value = times.as_numbers(t.b, value, narrowed(target, Array).dtype)
    elif isinstance(value, Encoded):
        raise Unsupported(f"{value.description} is stored in an array of numbers; convert it with `astype`")
    return subscripts.set_item(t, target, key, value)


def _is_field(owner: Encoded, name: str) -> bool:
    kind = owner.python_type
    return kind in (np.recarray, np.record) and name in (owner.dtype.fields or ()) and not hasattr(kind, name)


@rule("encoded attribute")
def _attribute(t: Tracer, owner: Encoded, name: str) -> Value:
    if _is_field(owner, name):
        return subscripts.get_item(t, owner, name)
    if not hasattr(owner.python_type, name):
        raise Raises
    if (found := registry.attribute_rule(name)) is not None:
        return t.call(found, owner)
    if (found := registry.find(f"encoded {name}()") or registry.method_rule(name)) is not None:
        return Method(found, owner, name=name)
    raise Unsupported(f"`.{name}` of {owner.description} is not compiled")


@rule("encoded attribute=")
def _set_attribute(t: Tracer, owner: Encoded, name: str, value: Value) -> None:
    if not _is_field(owner, name):
        raise Unsupported(f"it assigns `.{name}` of {owner.description}")
    subscripts.set_item(t, owner, name, value)


@rule("encoded iterate")
def _iterate(t: Tracer, source: Times | Packed) -> Iteration:
    if isinstance(source, Packed):
        return records.iterate(t, source)
    items = iteration.iterate(t, source.bits)
    return Iteration(items.length, lambda position: with_ticks(source, items.item(position)))


@rule("encoded len")
def _length(t: Tracer, source: Encoded) -> Value:
    if not isinstance(source, Packed):
        return operators.length(t, source.bits)
    if source.is_scalar:
        return len(source.dtype.names or ())
    if not source.ndim:
        raise Raises
    return python_int(source.shape[0])


@rule("encoded truth")
def _truth(t: Tracer, source: Encoded) -> Value:
    """A plain value that has the same truth value."""
    value = readable(t, source)
    if isinstance(value, Packed) or source.dtype.kind == "M":
        raise Unsupported(f"the truth value of {source.description} is not compiled")
    return value.bits if isinstance(value, Times) else value


def operands_of(t: Tracer, values: tuple[Value, ...]) -> list[Value]:
    found = [readable(t, t.call(np.array, each) if items_of(each) is not None else each) for each in values]
    if any(isinstance(each, Packed) for each in found):
        raise Unsupported("whole records are not compared or computed with; use their fields")
    return found


@rule("encoded operator")
def _operator(t: Tracer, name: str, *values: Value) -> Value:
    if any(items_of(each) is not None for each in values) and all(
        each.is_scalar for each in values if isinstance(each, Encoded)
    ):
        raise Unsupported("a list is combined with a date, a duration or a record; make it an array")
    operands = operands_of(t, values)
    if first_encoded(*operands):
        return times.ufunc(t, name, *operands)
    return operators.unary(t, name, *operands) if len(operands) == 1 else operators.binary(t, name, *operands)


@rule("encoded in place")
def _in_place(t: Tracer, name: str, left: Value, right: Value) -> Value:
    result = _operator(t, name, left, right)
    if not (isinstance(left, Array) or (isinstance(left, Encoded) and not left.is_scalar)):
        return result
    write_result(t, left, settled(result))
    return left


def write_result(t: Tracer, target: Array | Encoded, result: Value) -> None:
    """Put a ufunc's result in its `out`."""
    assert isinstance(result, Array | Number | Times)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise Raises
    if (result.dtype.kind in "mM") != (target.dtype.kind in "mM"):
        raise Unsupported("the result and `out` must both be numbers, or both be times")
    if narrowed(t.call(np.ndim, result), int) > narrowed(t.call(np.ndim, target), int):
        raise Raises
    subscripts.set_item(
        t, target, ..., result if isinstance(result, Times) else elementwise.cast(t.b, result, target.dtype)
    )
