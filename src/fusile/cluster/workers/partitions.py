"""Tasks on the chunks of a user's Dask arrays, dense or CSR."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fusile.runtime.finish import matrix_of
from fusile.runtime.frozen import frozen


@frozen
class Survey:
    shape: tuple[int, ...]
    entries: int


def survey(chunk: Any) -> Survey:
    return Survey(chunk.shape, _canonical(chunk).nnz if scipy.sparse.issparse(chunk) else 0)


def _canonical(chunk: Any) -> Any:
    """Kernels trust the structure, and SciPy's flags may be stale, so a new matrix is checked in full."""
    chunk = chunk if getattr(chunk, "format", None) == "csr" else scipy.sparse.csr_array(chunk)
    matrix = scipy.sparse.csr_array((chunk.data, chunk.indices, chunk.indptr), chunk.shape)
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def tidied(chunks: Sequence[Any], *, columns: int, dtype: np.dtype[Any], index: np.dtype[Any]) -> Any:
    """One valid, canonical CSR matrix from the chunks that share some rows."""
    parts = [*map(_canonical, chunks)]
    matrix = parts[0] if len(parts) == 1 else _canonical(scipy.sparse.hstack(parts, "csr"))
    if matrix.shape[1] != columns:
        raise ValueError(f"a chunk has {matrix.shape[1]} columns, but its Dask array announces {columns}")
    matrix.data = matrix.data.astype(dtype, copy=False)
    matrix.indices, matrix.indptr = (
        each.astype(index, copy=False) for each in (matrix.indices, matrix.indptr)
    )
    return matrix


def global_offsets(matrix: Any, starts: Sequence[int], block_id: Sequence[int] = (0,)) -> Any:
    """A partition's part of the whole matrix's `indptr`. The last has the end, too."""
    is_last = block_id[0] == len(starts) - 2
    return (matrix.indptr if is_last else matrix.indptr[:-1]) + starts[block_id[0]]


def compressed_chunk(class_name: str, lines: int, width: int, data: Any, indices: Any, offsets: Any) -> Any:
    """The reverse: so many rows of a CSR matrix, or columns of a CSC matrix."""
    own = np.append(offsets[:lines] - offsets[0], len(data)).astype(offsets.dtype)
    return matrix_of(
        class_name, data, indices, own, *((lines, width) if "csr" in class_name else (width, lines))
    )
