"""A model's inputs, outputs and metadata, and the checks on what a caller feeds."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import onnx

from fusile.errors import ModelError
from fusile.frontends.onnx.values import dtype_in, shape_in


def _type_name(kind: onnx.TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"seq({_type_name(kind.sequence_type.elem_type)})"
    if kind.HasField("optional_type"):
        return f"optional({_type_name(kind.optional_type.elem_type)})"
    if dtype_in(kind) is None:
        return str(kind.WhichOneof("value") or "").removesuffix("_type")
    return f"tensor({onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type).lower()})"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as ONNX Runtime describes it."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]  # a run-time size is its name, or None
    _dtype: np.dtype[Any] | None = field(repr=False)
    _extents: tuple[int | None, ...] | None = field(repr=False)

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> Self:
        extents = shape_in(value.type)
        names = (each.dim_param or None for each in value.type.tensor_type.shape.dim)
        shape = [name if extent is None else extent for extent, name in zip(extents or (), names)]
        return cls(value.name, _type_name(value.type), shape, dtype_in(value.type), extents)


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says of itself, under ONNX Runtime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> Self:
        names = model.producer_name, model.graph.name, model.domain, model.doc_string, model.graph.doc_string
        return cls(*names, model.model_version, {each.key: each.value for each in model.metadata_props})


def checked(wanted: NodeArg, given: Any) -> Any:
    """An input as the compiled code takes it. A list is converted, but an array must have the right dtype."""
    dtype, extents = wanted._dtype, wanted._extents
    if dtype is None:
        return given
    is_typed = isinstance(given, np.ndarray | np.generic) and dtype.kind != "O"
    if is_typed and given.dtype.newbyteorder("=") != dtype:
        raise ModelError(f"the input {wanted.name!r} must be {dtype}, not {given.dtype}")
    try:
        array = np.asarray(given, dtype, order="C")
        if not is_typed and dtype.kind in "biu" and not np.array_equal(array, given):
            raise ValueError("its values would change")
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"the input {wanted.name!r} cannot be made {dtype}: {error}") from None
    if extents is not None and (
        len(extents) != array.ndim
        or any(each not in (None, actual) for each, actual in zip(extents, array.shape))
    ):
        raise ModelError(
            f"the input {wanted.name!r} must have the shape {wanted.shape}, not {list(array.shape)}"
        )
    if array.dtype.type is not dtype.type or not array.flags.aligned:
        return np.array(array).view(dtype)
    return array
