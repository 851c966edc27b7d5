"""Routines that pass variables between Python and a script."""

from collections.abc import Mapping
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided


def given(inputs: Mapping[str, Any], name: str) -> Any:
    return inputs[name]


def given_extent(inputs: Mapping[str, Any], name: str, axis: int) -> Any:
    return inputs[name].shape[axis]


def given_matrix(inputs: Mapping[str, Any], name: str, layout: str) -> Any:
    """C-contiguous arrays over the same memory and, if the matrix is strided, how it lies in them."""
    matrix = inputs[name]
    if layout in ("csr", "csc"):
        return matrix.indptr, matrix.indices, matrix.data
    if layout != "strided":
        return matrix if layout == "C" else matrix.T
    (low, high), size = byte_bounds(matrix), matrix.itemsize
    ascending = matrix[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in matrix.strides)]
    span = as_strided(ascending, ((high - low) // size,), (size,), writeable=False)
    return span, (matrix.ctypes.data - low) // size, *(stride // size for stride in matrix.strides)


def named(*values: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))
