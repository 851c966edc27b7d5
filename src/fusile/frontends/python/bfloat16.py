"""The library calls that take a bfloat16 array: those that only move its bits, `astype`, and products."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fusile.dialects.poly import ONE
from fusile.frontends.python import operators, registry
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Bfloat16Array, Unsupported, Value, settled_items
from fusile.operations import FLOAT32, FLOAT64, UINT16, DType
from fusile.runtime.matching import is_bfloat16

if TYPE_CHECKING:
    from fusile.frontends.python.tracer import Tracer

_QUESTIONS = (
    *("builtins.len", "builtins.isinstance", "builtins.type", "numpy.shape", "numpy.ndim", "numpy.size"),
    *("@shape", "@ndim", "@size", "@itemsize", "@nbytes"),
)
_REARRANGEMENTS = (
    *("@T", "@mT", ".transpose", ".swapaxes", ".reshape", ".squeeze"),
    *("numpy.transpose", "numpy.reshape", "numpy.moveaxis", "numpy.expand_dims"),
)
_REFUSAL = "this use of a bfloat16 array is not compiled; convert it with `astype(np.float32)` first"


def call(t: Tracer, rule: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
    def is_among(*names: str) -> bool:
        return registry.is_rule(rule, *names)

    if not arguments or any(isinstance(each, Bfloat16Array) for each in keywords.values()):
        raise Unsupported(_REFUSAL)
    first, *rest = arguments = settled_items(tuple(arguments))
    if isinstance(first, Bfloat16Array):
        if is_among(*_QUESTIONS):
            return t.call(rule, first.bits, *rest, **keywords)
        if is_among(*_REARRANGEMENTS):
            return Bfloat16Array.of(t.call(rule, first.bits, *rest, **keywords))
        if is_among(".astype", "numpy.astype") and len(rest) == 1 and keywords.keys() <= {"copy"}:
            return _converted(t.b, first, rest[0])
    if first is np.matmul and is_among("ufunc") and len(rest) == 2:
        return t.call(np.matmul, *(_operand(t.b, each) for each in rest), **keywords)
    if is_among("numpy.dot") and len(arguments) == 2 and not keywords:
        return _dot(t, arguments)
    if is_among("numpy.einsum") and type(first) is str and len(rest) > 1 and keywords.keys() <= {"dtype"}:
        return _einsum(t, first, rest, keywords.get("dtype"))
    raise Unsupported(_REFUSAL)


def _widened(b: Builder, bits: Array) -> Array:
    return elementwise.statement(
        b, "from_bfloat16", [bits.view], bits.shape, FLOAT32, views.kept_order(b, bits)
    )


def _converted(b: Builder, source: Bfloat16Array, dtype: Value) -> Value:
    wanted = operators.run_now(np.dtype, dtype) if operators.is_constant(dtype) else None
    if wanted is None or wanted not in (FLOAT32, FLOAT64):
        raise Unsupported("a bfloat16 array is only converted to float32 or float64")
    return elementwise.cast(b, _widened(b, source.bits), wanted)


def _operand(b: Builder, value: Value) -> Array:
    """A factor of a product. Broadcast axes stay so, because they bear on the result's memory order."""
    stored = value.bits if isinstance(value, Bfloat16Array) else value
    if not isinstance(stored, Array) or not stored.ndim:
        raise Unsupported("a bfloat16 array is only multiplied by an array that has axes")
    if not isinstance(value, Bfloat16Array):
        return stored
    shape = tuple(ONE if step == 0 else extent for extent, step in zip(stored.shape, stored.view.strides()))
    wide = _widened(b, Array(stored.view._replace(shape=shape)))
    return Array(views.broadcast_to(b, wide, stored.shape))


def _numpys_dtype(product: Callable[..., object], operands: Sequence[Value], **options: Value) -> DType:
    bfloat16 = sys.modules["ml_dtypes"].bfloat16
    dtypes = (
        bfloat16 if isinstance(each, Bfloat16Array) else elementwise.dtype_of(each) for each in operands
    )
    found: DType = operators.run_now(product, *(np.ones((1, 1), dtype) for dtype in dtypes), **options).dtype
    return found


def _dot(t: Tracer, operands: Sequence[Value]) -> Value:
    """Unlike `matmul`, it may give bfloat16: the float32 sum, rounded once."""
    result = t.call(np.dot, *(_operand(t.b, each) for each in operands))
    if not is_bfloat16(_numpys_dtype(np.dot, operands)):
        return result
    if isinstance(result, Array):
        result = elementwise.statement(t.b, "to_bfloat16", [result.view], result.shape, UINT16)
    return Bfloat16Array.of(result)


def _einsum(t: Tracer, subscripts: str, operands: Sequence[Value], dtype: Value) -> Value:
    """NumPy has no loop for bfloat16, and so raises unless `dtype` or another operand is wider."""
    factors = [_operand(t.b, each) for each in operands]
    result = t.call(np.einsum, subscripts, *factors, dtype=dtype)
    plain = ",".join(["ij"] * len(operands))
    if _numpys_dtype(partial(np.einsum, plain), operands, dtype=dtype) != elementwise.dtype_of(result):
        raise Unsupported(_REFUSAL)
    return result
