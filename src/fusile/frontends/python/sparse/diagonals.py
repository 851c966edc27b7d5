"""`diags` and `eye`, for the main diagonal of a square matrix, which is then just a vector."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from fusile.dialects.poly import ZERO, axis
from fusile.frontends.python import operators
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import ABSENT, rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.primitives import constant
from fusile.frontends.python.sparse import checking, conversions, structures
from fusile.frontends.python.sparse.constructors import fit_int32
from fusile.frontends.python.sparse.products import MISMATCH, common_dtype, is_scalar
from fusile.frontends.python.sparse.values import FORMATS, Dressed, Sparse
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reductions, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, narrowed, python_int
from fusile.operations import INT32

_ELSEWHERE = "SciPy builds a DIA matrix, unless it is square and has only the main diagonal"


def _is_diagonal(value: Value) -> TypeGuard[Dressed]:
    return isinstance(value, Dressed) and value.family == "diagonal"


def _diagonal_first(left: Value, right: Value) -> tuple[Dressed, Value]:
    return (left, right) if _is_diagonal(left) else (narrowed(right, Dressed), left)


def _with_values(like: Dressed, values: Value) -> Dressed:
    return Dressed(structures.as_values(values), like.class_name)


def _with_zeros(t: Tracer, matrix: Dressed) -> Sparse:
    b, (size,) = t.b, matrix.array.shape
    fit_int32(t, size)
    offsets, columns = (
        structures.cast(t, reductions.positions(b, (length,), axis(0)), INT32) for length in (size + 1, size)
    )
    arrays = offsets, columns, elementwise.copy(b, matrix.array)
    return structures.built(t, matrix.is_matrix, arrays, (size, size), False, canonical=True)


def _without_zeros(t: Tracer, matrix: Dressed) -> Sparse:
    return structures.nonzeros(t, _with_zeros(t, matrix), matrix.array)


def _as_csr(t: Tracer, value: Value) -> Value:
    return _without_zeros(t, value) if _is_diagonal(value) else value


def _as_format(t: Tracer, matrix: Dressed, layout: Value) -> Value:
    if t.call(constant, layout, "format") in (None, "dia"):
        return matrix
    return conversions.as_format(t, _without_zeros(t, matrix), layout)


def _diags(t: Tracer, name: str, diagonals: Value, offsets: Value, shape: Value, dtype: Value) -> Dressed:
    if (listed := items_of(offsets)) is not None:
        if len(listed) != 1 or len(items_of(diagonals) or ()) != 1:
            raise Unsupported(_ELSEWHERE)
        offsets, (diagonals,) = listed[0], items_of(diagonals) or ()
    values = operators.as_array(t, diagonals)
    if values.ndim != 1 or t.call(constant, offsets, "offsets") != 0:
        raise Unsupported(_ELSEWHERE)
    for extent in () if shape is None else items_of(shape) or [None]:
        if not t.b.facts.equal(views.as_index(t.b, extent), values.shape[0]):
            raise Unsupported(_ELSEWHERE)
    if dtype is ABSENT and values.dtype.kind not in "fc":
        raise Unsupported("SciPy warns of a diagonal of integers; give a `dtype`")
    wanted = None if dtype is ABSENT else dtype_argument(dtype)
    return Dressed(structures.as_values(elementwise.copy(t.b, values, wanted)), name)


@rule("scipy.sparse.diags")
def _diags_matrix(
    t: Tracer,
    diagonals: Value,
    offsets: Value = 0,
    shape: Value = None,
    format: Value = None,
    dtype: Value = ABSENT,
) -> Value:
    return _as_format(t, _diags(t, "dia_matrix", diagonals, offsets, shape, dtype), format)


@rule("scipy.sparse.diags_array")
def _diags_array(
    t: Tracer,
    diagonals: Value,
    /,
    *,
    offsets: Value = 0,
    shape: Value = None,
    format: Value = None,
    dtype: Value = ABSENT,
) -> Value:
    return _as_format(t, _diags(t, "dia_array", diagonals, offsets, shape, dtype), format)


def _eye(t: Tracer, name: str, m: Value, n: Value, k: Value, dtype: Value, layout: Value) -> Value:
    ones = _diags(t, name, t.call(np.ones, m, dtype), k, None if n is None else (n,), None)
    return (
        conversions.as_format(t, _with_zeros(t, ones), layout)
        if layout in FORMATS
        else _as_format(t, ones, layout)
    )


rule("scipy.sparse.eye")(
    lambda t, m, n=None, k=0, dtype=float, format=None: _eye(t, "dia_matrix", m, n, k, dtype, format)
)
rule("scipy.sparse.eye_array")(
    lambda t, m, n=None, *, k=0, dtype=float, format=None: _eye(t, "dia_array", m, n, k, dtype, format)
)
rule("scipy.sparse.identity")(
    lambda t, n, dtype=float, format=None: _eye(t, "dia_matrix", n, None, 0, dtype, format)
)

rule("diagonal@shape")(lambda t, matrix: (python_int(matrix.array.shape[0]),) * 2)
rule("diagonal@dtype")(lambda t, matrix: matrix.array.dtype)
rule("diagonal@T", "diagonal.transpose()", "diagonal.copy()")(
    lambda t, matrix: _with_values(matrix, elementwise.copy(t.b, matrix.array))
)
rule("diagonal.negative")(lambda t, matrix: _with_values(matrix, t.call(np.negative, matrix.array)))
rule("diagonal.toarray()")(lambda t, matrix: conversions.to_array(t, _with_zeros(t, matrix)))
for _name in FORMATS:
    rule(f"diagonal.to{_name}()")(lambda t, matrix, *, _layout=_name: _as_format(t, matrix, _layout))


def _times_dense(t: Tracer, vector: Array, dense: Array) -> Array:
    if dense.ndim not in (1, 2):
        raise Unsupported("a sparse matrix is only multiplied by a vector or a matrix")
    views.same_extent(t.b, vector.shape[0], dense.shape[0], ValueError, MISMATCH)
    dtype = common_dtype(vector.dtype, dense.dtype)
    terms = t.binary("multiply", Array(vector.view.through(dense.shape, [axis(0)])), dense)
    total = t.binary("add", terms, elementwise.number(t.b, 0, dtype))  # which is never -0.0
    return elementwise.copy(t.b, narrowed(total, Array), dtype, range(dense.ndim))


def _times_sparse(t: Tracer, diagonal: Dressed, other: Sparse, *, on_left: bool) -> Sparse | None:
    """A product with a diagonal, by scaling each entry. None if entries may repeat, and so need summing."""
    b, transposed = t.b, other.format == "csc" and not on_left
    views.same_extent(b, diagonal.array.shape[0], other.shape[not on_left], ValueError, MISMATCH)
    checking.assume_canonical(b, checking.observed(b, other).structure)
    if not (other.structure.is_distinct or other.format == "coo"):
        return None
    matrix = structures.compressed(t, other, transposed)
    dtype = common_dtype(diagonal.array.dtype, matrix.dtype)
    offsets, columns, values = structures.arrays_of(matrix, structures.cast(t, matrix.values, dtype))
    factors, by_rows = structures.cast(t, diagonal.array, dtype), on_left or transposed
    arrays = structures.run(t, "scaled", offsets, columns, values, factors, by_rows)
    is_matrix = (diagonal if on_left else other).is_matrix
    result = structures.built(t, is_matrix, arrays, matrix.structure.shape, transposed, canonical=False)
    result.structure.distinct = True
    return result


@rule("diagonal.matmul")
def _matmul(t: Tracer, left: Value, right: Value) -> Value:
    on_left = _is_diagonal(left)
    diagonal, other = _diagonal_first(left, right)
    if is_scalar(other):
        raise Raises
    if isinstance(other, Sparse):
        scaled = _times_sparse(t, diagonal, other, on_left=on_left)
        return scaled or t.binary("matmul", _as_csr(t, left), _as_csr(t, right))
    if _is_diagonal(other):
        t.b.exit_unless(t.b.test("not_equal", diagonal.array.shape[0], ZERO))  # it would have no diagonal
        return _with_values(diagonal, _times_dense(t, diagonal.array, other.array))
    dense = operators.as_array(t, other)
    axes = range(dense.ndim)[:: 1 if on_left else -1]
    return views.transpose(_times_dense(t, diagonal.array, views.transpose(dense, axes)), axes)


@rule("diagonal.multiply")
def _times(t: Tracer, left: Value, right: Value) -> Value:
    diagonal, other = _diagonal_first(left, right)
    if is_scalar(other):
        return _with_values(diagonal, t.binary("multiply", diagonal.array, other))
    if (left if isinstance(left, Sparse) else diagonal).is_matrix:
        return _matmul(t, left, right)
    raise Unsupported("an elementwise product with a DIA matrix is not compiled; call `tocsr()` on it")


def _sum_or_difference(name: str) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        if _is_diagonal(left) and _is_diagonal(right):
            t.b.exit_unless(checking.same_length(t.b, left.array, right.array.shape[0]))
            return _with_values(left, t.binary(name, left.array, right.array))
        if not any(isinstance(each, Sparse) for each in (left, right)):
            raise Unsupported("a DIA matrix is only added to a sparse one; call `tocsr()` on it")
        if name == "add" and _is_diagonal(left):
            left, right = right, left
        return t.binary(name, _as_csr(t, left), _as_csr(t, right))

    return build


for _name in ("add", "subtract"):
    rule(f"diagonal.{_name}")(_sum_or_difference(_name))
