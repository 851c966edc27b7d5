"""Matrix products that have a sparse operand."""

import numpy as np

from fusile.dialects import sparse
from fusile.dialects.poly import ONE, ZERO, axis
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.sparse import checking, structures
from fusile.frontends.python.sparse.values import Dressed, Sparse, sparse_first
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, python_int
from fusile.operations import FLOAT16, FLOAT32, DType

MISMATCH = "matmul: dimension mismatch: the summed extents are {} and {}"


def common_dtype(*dtypes: DType) -> DType:
    dtype = np.result_type(*dtypes)
    return FLOAT32 if dtype == FLOAT16 else elementwise.supported(dtype)


def is_scalar(value: Value) -> bool:
    return is_number(value) or (isinstance(value, Array) and not value.ndim)


def along(
    b: Builder, matrix: Sparse, transposed: bool, kinds: tuple[str, str], *operands: Array, **named: str
) -> Array:
    """A statement whose result has an element, or a row, for each of the structure's rows or columns.

    `kinds` are the statement for rows, and the one for columns.
    """
    structure, pattern = matrix.structure, matrix.structure.pattern
    checking.require_valid(b, structure)
    result = Array.of(b.allocate((structure.shape[transposed], *operands[-1].shape[1:]), operands[0].dtype))
    if not (pattern.compressed or transposed):
        pattern = sparse.Pattern(pattern.columns, pattern.rows, False)
    kind = kinds[transposed or not pattern.compressed]
    b.add(sparse.compute(kind, result.view, pattern, *(each.view for each in operands), **named))
    return result


def _times_dense(t: Tracer, matrix: Sparse, dense: Array, *, transposed: bool) -> Array:
    """`matrix @ dense`, or `matrix.T @ dense`."""
    b, (height, depth) = t.b, matrix.shape[:: -1 if transposed else 1]
    if dense.ndim not in (1, 2):
        raise Unsupported("a sparse matrix is only multiplied by a vector or a matrix")
    views.same_extent(b, depth, dense.shape[0], ValueError, MISMATCH)
    if matrix.class_name == "coo_array" and not b.facts.nonnegative(height - 2):
        b.exit_unless(b.test("not_equal", height, ONE))  # SciPy then gives a scalar for a vector
    dtype = common_dtype(matrix.dtype, dense.dtype)
    is_column = dense.ndim == 2 and b.facts.simplify(dense.shape[1]) == 1
    factor = dense.view.through([depth], [axis(0), ZERO]) if is_column else dense.view
    operands = matrix.values, Array(factor._replace(shape=(depth, *factor.shape[1:])))
    kinds = sparse.MULTIPLY, sparse.MULTIPLY_TRANSPOSED
    result = along(
        b,
        matrix,
        matrix.transposed != transposed,
        kinds,
        *(structures.cast(t, each, dtype) for each in operands),
    )
    return result.viewed(result.view.through([height, ONE], [axis(0)])) if is_column else result


def _times_sparse(t: Tracer, left: Sparse, right: Sparse) -> Sparse:
    b, by_columns = t.b, left.format == "csc"
    views.same_extent(b, left.shape[1], right.shape[0], ValueError, MISMATCH)
    first, second = (structures.compressed(t, each, by_columns) for each in (left, right))
    if by_columns:
        first, second = second, first
    dtype = common_dtype(left.dtype, right.dtype)
    a, c = (structures.arrays_of(each, structures.cast(t, each.values, dtype)) for each in (first, second))
    shape = first.structure.shape[0], second.structure.shape[1]
    lengths = structures.run(t, "lengths", c[0], a[1])
    terms = first.structure.compute(b, sparse.REDUCE, shape[:1], lengths.view)
    index_dtype = np.result_type(*(each.dtype for each in (*a[:2], *c[:2])))
    arrays = structures.run(t, "product", a, c, terms, index_dtype, python_int(shape[1]))
    result = structures.built(t, left.is_matrix, arrays, shape, by_columns, canonical=False)
    result.structure.distinct = True
    return result


@rule("sparse.matmul")
def matmul(t: Tracer, left: Value, right: Value) -> Value:
    if isinstance(left, Sparse) and isinstance(right, Sparse):
        return _times_sparse(t, left, right)
    matrix, other = sparse_first(left, right)
    if is_scalar(other):
        raise Raises
    if isinstance(other, Dressed) and other.family == "matrix":
        result = matmul(t, *(each.array if each is other else each for each in (left, right)))
        return Dressed(narrowed(result, Array)) if matrix.is_matrix else result
    dense = operators.as_array(t, other)
    if isinstance(left, Sparse):
        return _times_dense(t, left, dense, transposed=False)
    reverse = range(dense.ndim)[::-1]
    return views.transpose(_times_dense(t, matrix, views.transpose(dense, reverse), transposed=True), reverse)
