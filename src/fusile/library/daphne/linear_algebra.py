"""The LAPACK calls behind `solve`, `eigen` and `svd`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError


def solve(target: NDArray[Any], matrix: NDArray[Any], right: NDArray[Any]) -> None:
    try:
        target[...] = np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        raise ScriptError("`solve` has no single solution: the matrix is singular") from None


def eigen(values: NDArray[Any], vectors: NDArray[Any], matrix: NDArray[Any]) -> None:
    if not matrix.size:
        return
    if not np.isfinite(largest := np.abs(matrix).max()):
        raise ScriptError("`eigen` needs finite numbers, but the matrix holds NaN or infinity")
    # A regrouped sum may leave a matrix that is symmetric on paper a few roundings short of it.
    gaps = np.abs(matrix - matrix.T)
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[row, column] > 64 * np.finfo(matrix.dtype).eps * largest:
        raise ScriptError(
            f"`eigen` needs a symmetric matrix, but [{row}, {column}] is {matrix[row, column]} "
            f"and [{column}, {row}] is {matrix[column, row]}"
        )
    values[:, 0], found = np.linalg.eigh(matrix)
    vectors[...] = found * _signs(found) + 0.0


def svd(left: NDArray[Any], values: NDArray[Any], right: NDArray[Any], matrix: NDArray[Any]) -> None:
    if not matrix.size:
        return
    if not np.isfinite(matrix).all():
        raise ScriptError("`svd` needs finite numbers, but the matrix holds NaN or infinity")
    u, values[:, 0], transposed = np.linalg.svd(matrix, full_matrices=False)
    signs = _signs(transposed.T)
    left[...], right[...] = u * signs + 0.0, transposed.T * signs + 0.0


def _signs(vectors: NDArray[Any]) -> Any:
    """The sign of each column's largest element, to normalise by: LAPACK's signs vary with the machine."""
    return np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
