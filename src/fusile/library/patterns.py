"""What scripts leave to SciPy. A program holds a sparse matrix as offsets, columns, values and a width."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Arrays = tuple[NDArray[Any], ...]


def canonical(matrix: Any) -> Any:
    """As a valid CSR or CSC array with no repeated entry, in the same memory if it is one already."""
    if matrix.format == "coo":  # its constructor checks the coordinates, which the conversion trusts
        matrix = scipy.sparse.coo_array((matrix.data, matrix.coords), matrix.shape)
    matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
    kind = getattr(scipy.sparse, f"{matrix.format}_array")
    result = kind(
        tuple(map(np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr))), matrix.shape
    )
    if np.any(result.indptr[1:] < result.indptr[:-1]):
        raise ValueError("indptr must be a non-decreasing sequence")
    result.check_format()
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


def arrays(matrix: Any) -> tuple[Any, ...]:
    return (*_pattern(matrix), matrix.data, *matrix.shape)


def from_dense(cells: NDArray[Any]) -> Any:
    return scipy.sparse.csr_array(cells)


def from_arrays(offsets: Any, columns: Any, values: Any, width: int, *, flipped: bool) -> Any:
    """Without its zeros, like `from_dense`."""
    matrix = _matrix(offsets, columns, values, width, flipped)
    if not values.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def _matrix(offsets: Any, columns: Any, values: Any, width: int, flipped: bool) -> Any:
    offsets = offsets - offsets[0] if offsets[0] else offsets
    matrix = scipy.sparse.csr_array((values, columns, offsets), shape=(len(offsets) - 1, width))
    return matrix.T.tocsr() if flipped else matrix


def _matrices(parts: tuple[Any, ...], flipped: tuple[bool, bool]) -> list[Any]:
    return [_matrix(*parts[:4], flipped[0]), _matrix(*parts[4:], flipped[1])]  # type: ignore[call-arg]


def _pattern(matrix: Any) -> Arrays:
    return matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int64, copy=False)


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
