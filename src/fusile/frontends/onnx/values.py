"""What the translation knows of a graph's value: a constant, a few integers, or only a variable's name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from fusile.runtime.matching import DTYPES

LONGEST_SIZES = 16


@dataclass(eq=False)
class Known:
    array: NDArray[Any]


@dataclass(eq=False)
class Sizes:
    """A shape, or a part of one. Its elements are Python ints, so that the compiler can reason about them."""

    items: NDArray[Any]  # of objects: constants, and the text of expressions
    dtype: np.dtype[Any]


class Origin(NamedTuple):
    """The node that gives a value."""

    operator: str
    inputs: list[Value | None]
    attributes: dict[str, Any]


@dataclass(eq=False)
class Variable:
    name: str
    type: onnx.TypeProto  # empty where it is not known
    origin: Origin | None = None


Value: TypeAlias = Known | Sizes | Variable


def type_of(value: Value) -> onnx.TypeProto:
    if isinstance(value, Variable):
        return value.type
    dtype, array = (
        (value.array.dtype, value.array) if isinstance(value, Known) else (value.dtype, value.items)
    )
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), array.shape)


def dtype_in(kind: onnx.TypeProto) -> np.dtype[Any] | None:
    element = kind.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(element) if element in helper.get_all_tensor_dtypes() else None


def shape_in(kind: onnx.TypeProto) -> tuple[int | None, ...] | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    dimensions = kind.tensor_type.shape.dim
    return tuple(
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None for each in dimensions
    )


def is_compiled(kind: onnx.TypeProto) -> bool:
    """Whether values of a type compile. Sequences, strings and floats not of 16, 32 or 64 bits do not."""
    dtype = dtype_in(kind)
    return kind.WhichOneof("value") in (None, "tensor_type") and (dtype is None or dtype in DTYPES)


def tuple_text(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"


def literal(thing: Any) -> str:
    """The text of a number, a string, a scalar type, or a tuple of those."""
    if isinstance(thing, tuple | list):
        return tuple_text(map(literal, thing))
    if isinstance(thing, np.generic):
        return f"np.{thing.dtype.name}({literal(thing.item())})"
    if isinstance(thing, float) and not np.isfinite(thing):
        return "np.nan" if thing != thing else "np.inf" if thing > 0 else "-np.inf"
    return f"np.{np.dtype(thing).name}" if isinstance(thing, type) else ascii(thing)


def item_text(item: Any) -> str:
    return item if isinstance(item, str) else literal(item)
