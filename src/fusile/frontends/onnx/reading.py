"""Reads a model and its weights, and checks what the file claims before anything is allocated."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from fusile.errors import ModelError
from fusile.runtime.matching import DTYPES
from fusile.runtime.weight_files import WeightFiles

_MANY_WEIGHTS = 1 << 22


class Model(NamedTuple):
    proto: onnx.ModelProto
    path: Path | None
    files: WeightFiles | None  # for the weights of a large model

    @property
    def name(self) -> str:
        return "model" if self.path is None else self.path.name

    def weights(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> NDArray[Any]:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self._densified(tensor)
        try:
            return self._array(tensor)
        except (ValueError, TypeError, KeyError, OSError) as error:
            raise ModelError(f"the tensor {tensor.name!r} cannot be read: {error}") from None

    def _array(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("an extent is negative")
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        is_external = tensor.data_location == onnx.TensorProto.EXTERNAL
        wanted = math.prod(tensor.dims) * dtype.itemsize
        data = self._external(tensor, wanted) if is_external else tensor.raw_data
        if dtype not in DTYPES or not (is_external or data):
            if wanted > 64 * (len(data) + tensor.ByteSize()):
                raise ValueError(f"its shape {list(tensor.dims)} is larger than its data")
            if is_external:
                tensor = onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
            return numpy_helper.to_array(tensor)
        if len(data) != wanted:
            raise ValueError(f"its shape {list(tensor.dims)} takes {wanted} bytes, but it has {len(data)}")
        array = np.frombuffer(data, dtype).reshape(tuple(tensor.dims))
        return array if self.files is None else self.files.stored(array)

    def _external(self, tensor: onnx.TensorProto, most: int) -> bytes:
        if self.path is None:
            raise ValueError("its data is in another file, so the model must be given by its path")
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        path: Path = (self.path.parent / location).resolve()
        # A hub's cache holds links, both to the model and to its data, into one other folder.
        folders = self.path.parent.resolve(), self.path.resolve().parent
        if os.path.isabs(location) or not any(map(path.is_relative_to, folders)):
            raise ValueError(f"its data file {location!r} lies outside the model's folder")
        if not path.is_file():
            raise ValueError(f"its data file {location!r} is missing")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        length = int(entries.get("length", min(most, size - offset)))
        if not 0 <= offset <= offset + length <= size:
            raise ValueError(f"its data does not lie within the {size} bytes of {location!r}")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def _densified(self, tensor: onnx.SparseTensorProto) -> NDArray[Any]:
        values, indices = self.weights(tensor.values), self.weights(tensor.indices)
        try:
            dense = np.zeros(tuple(tensor.dims), values.dtype)
            (dense if indices.ndim > 1 else dense.reshape(-1))[tuple(np.atleast_2d(indices.T))] = values
        except (ValueError, IndexError, MemoryError) as error:
            raise ModelError(f"the tensor {tensor.values.name!r} cannot be read: {error}") from None
        return dense


def read(source: str | os.PathLike[str] | bytes | onnx.ModelProto) -> Model:
    if isinstance(source, onnx.ModelProto):
        model = Model(source, None, None)
    else:
        path = None if isinstance(source, bytes) else Path(source)
        model = Model(onnx.ModelProto(), path, None)
        try:
            model.proto.ParseFromString(source if path is None else path.read_bytes())
        except DecodeError:
            raise ModelError(f"{path or 'this'} is not an ONNX model, or it is cut short") from None
    if not model.proto.graph.output or not model.proto.opset_import:
        lacking = "opset" if model.proto.graph.output else "outputs"
        raise ModelError(f"{model.path or 'this'} is not a whole ONNX model: it has no {lacking}")
    is_large = sum(math.prod(each.dims) for each in model.proto.graph.initializer) >= _MANY_WEIGHTS
    return model._replace(files=WeightFiles()) if is_large else model
