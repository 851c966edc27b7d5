"""Reads the arguments that many NumPy functions share."""

from typing import Any

import numpy as np

from fusile.dialects.array import Shape
from fusile.frontends import elementwise, views
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Array, Number, Unsupported, Value, is_number
from fusile.operations import DType


def dtype_argument(value: Value, default: Any = None) -> Any:
    if value is None:
        return default
    if not operators.is_constant(value):
        raise Unsupported("the dtype is not a plain NumPy type")
    dtype: DType = operators.fold(np.dtype, value)
    return elementwise.supported(dtype)


def shape_argument(t: Tracer, value: Value) -> Shape:
    scalar = is_number(value) or (isinstance(value, Array) and not value.ndim)
    return tuple(views.as_index(t.b, each) for each in ([value] if scalar else iteration.unpack(t, value)))


def new_shape(t: Tracer, value: Value) -> Shape:
    shape = shape_argument(t, value)
    for extent in shape:
        if not t.b.facts.nonnegative(extent):
            t.b.require(t.b.at_least(extent, 0), ValueError, "negative dimensions are not allowed")
    return shape


def flag(t: Tracer, value: Value, name: str) -> bool:
    known = t.decide(operators.truth(t, value)) if isinstance(value, Number) else value
    if not operators.is_constant(known) or (known is None and value is not None):
        raise Unsupported(f"`{name}` is computed at run time; make it a constant or an argument")
    return bool(known)


def unsupported(reason: str) -> None:
    """For the prelude: leave this call to Python."""
    raise NotImplementedError(reason)
