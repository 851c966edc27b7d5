"""Encoded values as inputs and as results."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile.frontends.python.encoded.values import Encoded, Packed, Times
from fusile.frontends.shared.values import Array, Number, Value, narrowed
from fusile.runtime import encodings, matching
from fusile.runtime import signature as sig

if TYPE_CHECKING:
    from fusile.frontends.python.inputs import Inputs
    from fusile.frontends.python.outputs import Results


def is_encoded(thing: Any) -> bool:
    kind = type(thing)
    if kind in (np.void, np.record):
        return encodings.is_encoded(thing[...])
    return kind in encodings.TIME_TYPES or (kind in encodings.ARRAY_TYPES and encodings.is_encoded(thing))


def decoded(guard: sig.Guard, value: Array | Number) -> Value:
    """The input, from the bits that its guard gives."""
    if isinstance(guard, sig.Number):
        return Times(value, guard.dtype) if guard.dtype.kind in "mM" else value
    if not isinstance(guard, sig.Array) or guard.encoded is None:
        return value
    if not encodings.is_packed(guard):
        return Times(value, guard.encoded)
    return Packed(narrowed(value, Array), guard.encoded, np.recarray if guard.recarray else np.ndarray)


def read_row(inputs: Inputs, source: sig.Source, row: Any, name: str) -> Value:
    """Read a single record as an input. It is a view, so the program gets the 0-d array `row[...]`."""
    slot = inputs.guard(source, sig.Instance(matching.type_fingerprint(type(row))))
    inputs.steady.add(as_array := sig.Item(slot, ...))
    whole = narrowed(inputs.read(as_array, name), Packed)
    return replace(whole, bits=whole.bits.viewed(whole.bits.view), holder=type(row))


def member(results: Results, value: Encoded) -> int:
    bits = value.bits
    if (slot := results.inputs.slot_with(value)) is not None:
        return results.leaf(sig.Passed(slot))
    if isinstance(bits, Number):
        return results.leaf(sig.Number(value.dtype, python=False), bits.scalar)
    rank = bits.ndim - isinstance(value, Packed)
    leaf = sig.ArrayResult(bits.dtype, rank, bits.writeable, encoded=value.dtype)
    array = results.leaf(leaf, results.handle(bits), *bits.shape[:rank], *bits.view.strides()[:rank])
    if value.python_type is np.ndarray:
        return array
    return results.part("row" if value.is_scalar else "recarray", array)
