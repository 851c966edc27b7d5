"""Sums, extremes and counts of a sparse matrix."""

from collections.abc import Callable

import numpy as np

from fusile.dialects import sparse
from fusile.dialects.poly import ONE, axis
from fusile.frontends.python import operators, subscripts
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.sparse import changing, checking, structures
from fusile.frontends.python.sparse.products import along
from fusile.frontends.python.sparse.values import Dressed, Sparse
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, integers, reductions, views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed, python_int
from fusile.operations import FLOAT64, INT64, DType

_REDUCTIONS = sparse.REDUCE, sparse.REDUCE_TRANSPOSED


def _axis(t: Tracer, value: Value) -> int | None:
    if isinstance(value, tuple):
        raise Unsupported("a sparse matrix is only reduced along one axis, or whole")
    return None if value is None else views.normal_axis(t.b, value, 2)


def _lines(t: Tracer, matrix: Sparse, values: Array, summed: int, combine: str = "add") -> Array:
    return along(t.b, matrix, matrix.transposed == bool(summed), _REDUCTIONS, values, combine=combine)


def _counts(t: Tracer, matrix: Sparse, summed: int) -> Array:
    ones = Array(elementwise.as_array(t.b, 1, INT64).view.through(matrix.values.shape, ()))
    return _lines(t, matrix, ones, summed)


def _two_dimensional(vector: Array, summed: int) -> Array:
    shape = (*vector.shape, ONE) if summed else (ONE, *vector.shape)
    return vector.viewed(vector.view.through(shape, [axis(1 - summed)]))


def _as_result(matrix: Sparse, vector: Array, summed: int) -> Value:
    return Dressed(_two_dimensional(vector, summed)) if matrix.is_matrix else vector


def _total(t: Tracer, matrix: Sparse, values: Array, summed: int | None, dtype: DType | None) -> Value:
    """The sum along an axis, or of everything. As in SciPy, `dtype` applies only after summing."""
    checking.require_valid(t.b, matrix.structure)
    if summed is None:
        total = t.call(np.sum, values)
        return elementwise.cast(t.b, total, dtype or elementwise.dtype_of(total))
    result = _lines(t, matrix, structures.cast(t, values, np.zeros(1, values.dtype).sum().dtype), summed)
    return _as_result(matrix, structures.cast(t, result, dtype or result.dtype), summed)


@rule("sparse.sum()", "sparse numpy.sum")
def _sum(t: Tracer, matrix: Sparse, axis: Value = None, dtype: Value = None) -> Value:
    wanted = dtype_argument(dtype)
    is_narrow = matrix.dtype.kind in "biu" and matrix.dtype.itemsize < 8  # repeats add up in that type
    if axis is not None:
        values = (matrix.settle() if is_narrow else matrix).values
        return _total(t, matrix, values, _axis(t, axis), wanted)
    if is_narrow or wanted not in (None, matrix.dtype):
        return t.call(np.sum, changing.summed_repeats(t, matrix).values, dtype=wanted)
    changing.note_sorting(t, matrix)
    return t.call(np.sum, matrix.values)


@rule("sparse.mean()", "sparse numpy.mean")
def _mean(t: Tracer, matrix: Sparse, axis: Value = None, dtype: Value = None) -> Value:
    summed, (height, width) = _axis(t, axis), map(python_int, matrix.shape)
    count = t.binary("multiply", t.call(float, height), width) if summed is None else (height, width)[summed]
    values = (
        structures.cast(t, matrix.settle().values, FLOAT64) if matrix.dtype.kind in "biu" else matrix.values
    )
    shares = narrowed(t.binary("multiply", values, t.binary("divide", 1.0, count)), Array)
    return _total(t, matrix, shares, summed, dtype_argument(dtype))


def _extreme(name: str) -> Callable[..., Value]:
    ufunc = getattr(np, name)

    def build(t: Tracer, matrix: Sparse, axis: Value = None) -> Value:
        b, summed = t.b, _axis(t, axis)
        for extent in matrix.shape if summed is None else [matrix.shape[summed]]:
            b.require(b.at_least(extent, 1), ValueError, "zero-size array to reduction operation")
        in_place = summed is None or matrix.format == ("csr" if summed else "csc")
        ordered = changing.summed_repeats(t, matrix, in_place=in_place)
        values, (height, width) = ordered.values, map(python_int, matrix.shape)
        found: Value
        if summed is None:
            found = views.load(b, reductions.reduce(b, f"reduce_{name}", values, [0]))
            is_full = t.binary(
                "equal",
                t.call(float, python_int(values.shape[0])),
                t.binary("multiply", t.call(float, height), width),
            )
        else:
            found = _lines(t, ordered, values, summed, f"reduce_{name}")
            is_full = t.binary("equal", _counts(t, ordered, summed), (height, width)[summed])
        result = elementwise.where(
            b, is_full, found, t.call(ufunc, elementwise.number(b, 0, matrix.dtype), found)
        )
        if summed is None:
            return result
        assert isinstance(result, Array)
        return (
            Dressed(_two_dimensional(result, summed), "coo_matrix")
            if matrix.is_matrix
            else Dressed(result, "coo_array")
        )

    return build


rule("sparse.max()", "sparse numpy.max")(_extreme("maximum"))
rule("sparse.min()", "sparse numpy.min")(_extreme("minimum"))


def _place_of_extreme(name: str) -> Callable[..., Value]:
    def build(t: Tracer, matrix: Sparse, axis: Value) -> Value:
        if (summed := _axis(t, axis)) is None or matrix.dtype.kind == "c":
            raise Unsupported("`argmax` and `argmin` of a sparse matrix need an axis, and real numbers")
        t.b.exit_unless(t.b.at_least(matrix.shape[summed], 1))
        own = matrix.format == ("csr" if summed else "csc")
        ordered = changing.summed_repeats(t, matrix) if own else structures.in_order(t, matrix, not summed)
        arrays = structures.arrays_of(structures.compressed(t, ordered, not summed))
        places = structures.run(
            t, "extreme_places", *arrays, python_int(matrix.shape[summed]), getattr(np, name)
        )
        return _as_result(matrix, places, summed)

    return build


rule("sparse.argmax()")(_place_of_extreme("greater"))
rule("sparse.argmin()")(_place_of_extreme("less"))


@rule("extremes.toarray()")
def _extremes_to_array(t: Tracer, extremes: Dressed) -> Value:
    # Adding zero turns -0.0, which SciPy would not have stored, into 0.0.
    return t.binary("add", extremes.array, elementwise.number(t.b, 0, extremes.array.dtype))


@rule("sparse.getnnz()")
def _stored(t: Tracer, matrix: Sparse, axis: Value = None) -> Value:
    if not checking.observed(t.b, matrix).is_matrix:
        raise Unsupported("only the `_matrix` classes have `getnnz`")
    if (summed := _axis(t, axis)) is None:
        return python_int(matrix.values.shape[0])
    by_offsets = matrix.format == ("csr" if summed else "csc")
    return structures.cast(
        t, _counts(t, matrix, summed), matrix.index_arrays[1].dtype if by_offsets else INT64
    )


@rule("sparse.count_nonzero()")
def _count_nonzero(t: Tracer, matrix: Sparse) -> Value:
    return t.call(np.count_nonzero, changing.summed_repeats(t, matrix).values)


@rule("sparse.diagonal()")
def _diagonal(t: Tracer, matrix: Sparse) -> Array:
    b, structure = t.b, checking.observed(t.b, matrix).structure
    is_on_it = t.binary("equal", structure.row_of_each(b), structure.columns)
    values = elementwise.where(b, is_on_it, matrix.values, elementwise.number(b, 0, matrix.dtype))
    sums = _lines(t, matrix, operators.as_array(t, values), int(not matrix.transposed))
    length = integers.minimum(b, *matrix.shape)
    return elementwise.copy(b, Array(sums.view._replace(shape=(length,))))


@rule("sparse.nonzero()")
def _nonzero(t: Tracer, matrix: Sparse) -> Value:
    b, structure = t.b, checking.observed(t.b, matrix).structure
    if matrix.format == "csc":
        raise Unsupported("`nonzero` of a CSC matrix is not compiled; call `tocsr()` first")
    mask, coordinates = t.binary("not_equal", matrix.values, 0), (structure.row_of_each(b), structure.columns)
    return tuple(
        subscripts.get_item(t, each, mask) for each in coordinates[:: -1 if matrix.transposed else 1]
    )
