"""Attributes as Numba has them. `library/numba/fields.py` says what these functions mean."""

import numpy as np

from fusile.frontends.python import attributes
from fusile.frontends.python.encoded.values import Packed
from fusile.frontends.python.heap.values import class_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Value
from fusile.library.numba import fields, numbers


def _is_item(owner: Value, name: str) -> bool:
    return isinstance(owner, Packed) and fields.is_of_record(owner.dtype, name, is_array=not owner.is_scalar)


def _declared(t: Tracer, owner: Value, name: str) -> Value:
    key = fields.TYPE_OF + name
    return t.attribute(owner, key) if hasattr(class_of(owner), key) else None


@rule(f"{fields.__name__}.field", lazy=True, splits=1)
def _field(t: Tracer, owner: Value, name: str) -> Value:
    if _is_item(owner, name):
        return t.item(owner, name)
    kind, value = _declared(t, owner, name), t.attribute(owner, name)
    return value if kind is None else t.call(numbers.cast, kind, value)


@rule(f"{fields.__name__}.set_field", splits=1)
def _set_field(t: Tracer, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Packed) and _is_item(owner, name):
        dtype = owner.dtype[name]
        value = t.call(numbers.cast, dtype.type, value) if dtype.kind in "iu" else value
        t.each_type(lambda each: owner.apply(t, "[]=", owner, name, each), value)
        return
    if (kind := _declared(t, owner, name)) is not None:
        value = t.call(numbers.cast, kind, value)
        if kind not in (np.int64, np.uint64):  # Python's ints would need a test of their size
            value = t.call(numbers.boxed, value)
    attributes.assign(t, owner, name, value)
