"""Which matrices come from Python, and go to it, in CSR."""

from collections.abc import Sequence
from typing import Any

from fusile.dialects import sparse
from fusile.dialects.poly import Poly
from fusile.frontends.daphne.building import Operand, ScriptBuilder
from fusile.frontends.daphne.values import Handle, Matrix
from fusile.frontends.shared import hosting, integers, stored
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.library.daphne.value_types import ValueType
from fusile.library.scripts.request import MatrixInput
from fusile.operations import INT64

_FEWEST_CELLS = 1 << 16  # a smaller matrix is as fast dense


def wants_csr(b: ScriptBuilder, sparsity: float | None, rows: Poly | None, columns: Poly | None) -> bool:
    if sparsity is None or sparsity >= b.request.sparsity_threshold or rows == 1 or columns == 1:
        return False
    cells = None if rows is None or columns is None else (rows * columns).constant
    return b.request.select_matrix_repr or cells is None or cells >= _FEWEST_CELLS


def from_routine(
    b: ScriptBuilder,
    routine: str,
    operands: Sequence[Operand],
    kind: ValueType,
    shape: tuple[Poly | None, Poly | None],
    sparsity: float,
    **options: Any,
) -> Matrix:
    """The matrix that a host routine gives as a canonical SciPy CSR array."""
    (held,) = b.host(routine, [Handle], *operands, **options)
    results = [hosting.ArrayOf(dtype, (None,)) for dtype in (INT64, INT64, kind.dtype)]
    *arrays, height, width = hosting.call(
        b, "patterns.arrays", [held.value], [*results, INT64, INT64], pure=True
    )
    found = (integers.bounded(b, extent, Bounds(0, LARGEST_EXTENT)) for extent in (height, width))
    extents = tuple(actual if known is None else known for actual, known in zip(found, shape))
    b.check_size(*extents)
    cells = stored.densified(b, arrays, extents, sparsity, skips_zeros=b.request.select_matrix_repr)
    return Matrix(cells, kind, sparsity)


def leaves_as_csr(b: ScriptBuilder, matrix: Matrix) -> bool:
    """Whether a variable goes back to Python as a SciPy array."""
    given = any(isinstance(kind, MatrixInput) and kind.index_dtype for kind in b.request.inputs.values())
    is_below = matrix.sparsity is not None and matrix.sparsity < b.request.sparsity_threshold
    return is_below and (given or b.request.select_matrix_repr)


def as_csr(b: ScriptBuilder, matrix: Matrix) -> Handle:
    held: Handle = b.host(sparse.TO_SCIPY, [Handle], matrix, keeps=False, pure=True)[0]
    return held
