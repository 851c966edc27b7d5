"""Reads the arguments that many NumPy functions share."""

import math
from typing import overload

import numpy as np

from fusile.dialects.array import Scalar, Shape
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.facts import LARGEST_EXTENT
from fusile.frontends.shared.values import Array, Number, Raises, Unsupported, Value, is_number
from fusile.operations import FLOAT64, DType

_LARGEST_SIZE = 2**58


@overload
def dtype_argument(value: type) -> DType: ...
@overload
def dtype_argument(value: Value, default: DType) -> DType: ...
@overload
def dtype_argument(value: Value, default: None = None) -> DType | None: ...
def dtype_argument(value: Value, default: DType | None = None) -> DType | None:
    if value is None:
        return default
    if not operators.is_constant(value):
        raise Unsupported("the dtype is not a plain NumPy type")
    dtype: DType = operators.run_now(np.dtype, value)
    return elementwise.supported(dtype)


def shape_argument(t: Tracer, value: Value) -> Shape:
    scalar = is_number(value) or (isinstance(value, Array) and not value.ndim)
    extents = [value] if scalar else iteration.unpack(t, value)
    if any(is_number(each) and elementwise.dtype_of(each).kind == "b" for each in extents):
        raise Raises
    return tuple(views.as_index(t.b, each) for each in extents)


def new_shape(t: Tracer, value: Value) -> Shape:
    shape = shape_argument(t, value)
    for extent in shape:
        if not t.b.facts.nonnegative(extent):
            t.b.require(t.b.at_least(extent, 0), ValueError, "negative dimensions are not allowed")
    _require_addressable(t, shape)
    return shape


def _require_addressable(t: Tracer, shape: Shape) -> None:
    """A size in bytes must not wrap. Python raises the error for one too large for any machine."""
    b, varying = t.b, [extent for extent in shape if extent.constant is None]
    room = _LARGEST_SIZE // math.prod(extent.constant or 1 for extent in shape)
    if not room:
        raise Raises
    share = min(int(room ** (1 / max(len(varying), 1))), LARGEST_EXTENT)
    if not all(b.facts.nonnegative(share - extent) for extent in varying):
        size: Scalar = literal(1, FLOAT64)
        for extent in varying:
            size = b.apply("multiply", [size, b.convert(extent + 1, FLOAT64)], FLOAT64)
        b.exit_unless(b.test("less", size, literal(min(room, LARGEST_EXTENT), FLOAT64)))


def flag(t: Tracer, value: Value, name: str) -> bool:
    known = t.decide(operators.truth(t, value)) if isinstance(value, Number) else value
    if not operators.is_constant(known) or (known is None and value is not None):
        raise Unsupported(f"`{name}` is computed at run time; make it a constant or an argument")
    return bool(known)


def unsupported(reason: str) -> None:
    """For the prelude: leave this call to Python."""
    raise NotImplementedError(reason)
