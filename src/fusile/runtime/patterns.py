"""What scripts do with two sparse matrices at once. Each comes as offsets, columns, values and a width."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Arrays = tuple[NDArray[Any], ...]


def _matrices(parts: tuple[Any, ...], flipped: tuple[bool, bool]) -> list[Any]:
    matrices = [
        scipy.sparse.csr_array((values, columns, offsets), shape=(len(offsets) - 1, width))
        for offsets, columns, values, width in (parts[:4], parts[4:])
    ]
    return [each.T.tocsr() if is_flipped else each for each, is_flipped in zip(matrices, flipped)]


def _pattern(matrix: Any) -> Arrays:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


def union(*parts: Any, flipped: tuple[bool, bool]) -> Arrays:
    """The positions that either stores, and the values of each at all of them."""
    matrices = [each.sorted_indices() for each in _matrices(parts, flipped)]
    left, right = (
        scipy.sparse.csr_array((np.full(each.nnz, 1 << side, np.int8), each.indices, each.indptr), each.shape)
        for side, each in enumerate(matrices)
    )
    sides = left + right
    values = [np.zeros(sides.nnz, each.dtype) for each in matrices]
    for side, each in enumerate(matrices):
        values[side][sides.data & (1 << side) != 0] = each.data
    return (*_pattern(sides), *values)


def product(*parts: Any, flipped: tuple[bool, bool]) -> Arrays:
    left, right = _matrices(parts, flipped)
    result = left @ right
    return (*_pattern(result), result.data)
