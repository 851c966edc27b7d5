"""The LAPACK calls behind `solve` and `eigen`."""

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
    # LAPACK's choice of signs varies with the machine.
    vectors[...] = found * np.sign(found[np.abs(found).argmax(axis=0), np.arange(len(found))]) + 0.0
