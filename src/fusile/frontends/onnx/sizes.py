"""Evaluates the nodes that compute shapes, on Python expressions in place of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from fusile.frontends.onnx.primitives import decided
from fusile.frontends.onnx.values import (
    LONGEST_SIZES,
    Known,
    Sizes,
    Value,
    Variable,
    dtype_in,
    item_text,
    shape_in,
    type_of,
)
from fusile.frontends.onnx.writing import Writer
from fusile.operations import BOOL, INT32, INT64

# These only move the elements of their first input (`Concat`: of all), so they work on expressions too.
MOVES = frozenset({"Concat", "Expand", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze"})

_ARITHMETIC = {
    **{"Add": "{} + {}", "Sub": "{} - {}", "Mul": "{} * {}", "Neg": "-{}", "Abs": "abs({})"},
    **{"Max": "max({}, {})", "Min": "min({}, {})", "Mod": "{} % {}"},
    "Div": "{0} // {1} if decided({0} >= 0) == decided({1} > 0) else -(-{0} // {1})",
    "Where": "{1} if decided({0}) else {2}",
}
_TESTS = {
    **{"Equal": "{} == {}", "Less": "{} < {}", "Greater": "{} > {}"},
    **{"LessOrEqual": "{} <= {}", "GreaterOrEqual": "{} >= {}"},
    **{"Not": "not {}", "And": "{} & {}", "Or": "{} | {}"},
}


def _objects(items: Any) -> NDArray[Any]:
    return np.array(items, object)


def shape_of(value: Value, declared: bool) -> NDArray[Any] | None:
    """A value's extents, as numbers or expressions; None if its rank is unknown.

    `declared` says that it is an input of the model. Only an input's extents are checked against its type, so
    only those count as constants.
    """
    if (shape := shape_in(type_of(value))) is None:
        return None
    if not isinstance(value, Variable):
        return _objects(shape)
    return _objects(
        [
            size if declared and size is not None else f"{value.name}.shape[{n}]"
            for n, size in enumerate(shape)
        ]
    )


def of(items: Any, dtype: np.dtype[Any]) -> Known | Sizes:
    """The value that has these elements: a constant, unless one of them is an expression."""
    objects = _objects(items)
    is_constant = not any(isinstance(each, str) for each in objects.flat)
    return Known(objects.astype(dtype)) if is_constant else Sizes(objects, dtype)


def items_of(value: Value | None, writer: Writer) -> NDArray[Any] | None:
    """A short tensor of integers or booleans, as numbers and expressions. None for any other value."""
    if value is None or isinstance(value, Sizes):
        return None if value is None else value.items
    kind = type_of(value)
    shape = shape_in(kind)
    if dtype_in(kind) not in (INT64, INT32, BOOL) or shape is None or len(shape) > 1 or None in shape:
        return None
    if (length := int(np.prod(shape))) > LONGEST_SIZES:  # type: ignore[arg-type]
        return None
    if isinstance(value, Known):
        return value.array.astype(object)
    return _objects([f"{writer.numbers(value)}[{n}]" for n in range(length)]).reshape(shape)  # type: ignore[arg-type]


def computed(
    name: str, inputs: Sequence[Value | None], attributes: dict[str, Any], writer: Writer
) -> Value | None:
    """The result of an elementwise node on `Sizes`, or None if it must be computed on tensors."""
    if name == "Cast" and isinstance(first := inputs[0], Sizes) and first.dtype != BOOL:
        return Sizes(first.items, INT64) if attributes.get("to") == TensorProto.INT64 else None
    pattern = _ARITHMETIC.get(name) or _TESTS.get(name)
    if pattern is None or any(attributes.values()) or (name in ("Max", "Min") and len(inputs) != 2):
        return None
    operands = [items for each in inputs if (items := items_of(each, writer)) is not None]
    if len(operands) < len(inputs) or inputs[-1] is None:
        return None
    dtype = BOOL if name in _TESTS else dtype_in(type_of(inputs[-1]))
    if dtype not in (INT64, BOOL):
        return None
    writer.globals[decided.__name__] = decided
    spread = np.broadcast_arrays(*operands)
    texts = (pattern.format(*map(item_text, each)) for each in zip(*(each.flat for each in spread)))
    return of(_objects([writer.assigned(text, "n") for text in texts]).reshape(spread[0].shape), dtype)
