"""Better ways to compute a node, from the inputs of the nodes before it."""

from typing import Any

import numpy as np

from fusile.frontends.onnx.calls import Call, call_of
from fusile.frontends.onnx.operators import quantising, reductions
from fusile.frontends.onnx.table import Row
from fusile.frontends.onnx.values import Known, Origin, Value, Variable, dtype_in, shape_in, type_of
from fusile.operations import FLOAT32

_BYTES = np.dtype(np.int8), np.dtype(np.uint8)


def shortcut(node: Origin) -> Call | None:
    if node.operator == "Log":
        return _log_sum_exp(node)
    return _on_bytes(node) if node.operator in ("Conv", "MatMul", "Gemm") else None


def _made_by(operator: str, value: Value | None) -> Origin | None:
    origin = value.origin if isinstance(value, Variable) else None
    return origin if origin is not None and origin.operator == operator else None


def _call(function: Any, inputs: list[Value | None], attributes: dict[str, Any]) -> Call | None:
    return call_of(Row(function, 1, lambda _: True), inputs, attributes, 1)


def _log_sum_exp(log: Origin) -> Call | None:
    """`Log(ReduceSum(Exp(x)))` as one step, which neither overflows nor loses small terms."""
    total = _made_by("ReduceSum", log.inputs[0])
    if total is None or (powers := _made_by("Exp", total.inputs[0])) is None:
        return None
    return _call(reductions.reduce_log_sum_exp, [*powers.inputs, *total.inputs[1:]], total.attributes)


def _on_bytes(product: Origin) -> Call | None:
    """A product of dequantised activations and weights is a scaled product of their bytes."""
    left, right = (_made_by("DequantizeLinear", each) for each in [*product.inputs, None][:2])
    if left is None or right is None or not isinstance(weights := right.inputs[0], Known):
        return None
    function = quantising.scaled_conv if product.operator == "Conv" else quantising.scaled_matmul
    attributes = product.attributes
    if product.operator == "Gemm":  # drop those at their defaults: 1 for `alpha` and `beta`, else 0
        attributes = {name: each for name, each in attributes.items() if each != (name in ("alpha", "beta"))}
    rank = weights.array.ndim
    columns = 0 if product.operator == "Conv" or attributes.get("transB") else rank - 1
    is_by_column = rank > 1 and right.attributes.get("axis", 1) % rank == columns
    if not (_is_scaled_bytes(left, by_axis=False) and _is_scaled_bytes(right, by_axis=is_by_column)):
        return None
    return _call(
        function, [*[*left.inputs, None][:3], *[*right.inputs, None][:3], *product.inputs[2:]], attributes
    )


def _is_scaled_bytes(node: Origin, *, by_axis: bool) -> bool:
    levels, scale = (type_of(each) for each in node.inputs[:2] if each is not None)
    shape = shape_in(scale)
    is_shaped = shape in ((), (1,)) or (by_axis and shape is not None and len(shape) == 1)
    is_plain = not any(each for name, each in node.attributes.items() if name != "axis")
    return dtype_in(levels) in _BYTES and dtype_in(scale) == FLOAT32 and is_shaped and is_plain
