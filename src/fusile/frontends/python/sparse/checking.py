"""Run-time checks of a structure: that it is valid, and that its entries are in order."""

from contextlib import nullcontext

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Scalar
from fusile.dialects.poly import ZERO, Poly, axis
from fusile.frontends.python.sparse.values import Sparse, Structure
from fusile.frontends.shared import elementwise, gathering, integers, reductions, views
from fusile.frontends.shared.builder import TRUE, Builder
from fusile.frontends.shared.values import Array, Number, Unsupported, Value, python_int
from fusile.operations import BOOL, INT64
from fusile.runtime.signature import Status

BAD_OFFSETS = "a sparse matrix's `indptr` must have an offset per row, rising from 0 to the number of entries"


def _extreme(b: Builder, name: str, vector: Array) -> Poly:
    return b.poly(views.load(b, reductions.reduce(b, f"reduce_{name}", vector, [0])).scalar)


def _neighbours(b: Builder, vector: Array) -> tuple[Array, Array]:
    count = integers.maximum(b, vector.shape[0] - 1, ZERO)
    return Array(vector.view.through([count], [axis(0)])), Array(vector.view.through([count], [axis(0) + 1]))


def _count(b: Builder, mask: Value) -> Poly:
    ones = elementwise.as_array(b, elementwise.cast(b, mask, INT64))
    return b.poly(views.load(b, reductions.reduce(b, "add", ones, [0])).scalar)


def _none(b: Builder, mask: Array | Number) -> Scalar:
    found = reductions.reduce(b, "logical_or", elementwise.as_array(b, mask), [0])
    return b.test("logical_not", elementwise.scalar_of(b, found, BOOL))


def _all(b: Builder, *conditions: Scalar) -> Scalar:
    result: Scalar = TRUE
    for condition in conditions:
        result = b.both(result, condition)
    return result


def same_length(b: Builder, vector: Array, length: Poly) -> Scalar:
    return TRUE if b.facts.equal(vector.shape[0], length) else b.test("equal", vector.shape[0], length)


def _all_below(b: Builder, indices: Array, limit: Poly) -> Scalar:
    """Whether all are in `range(limit)`. One pass serves: as unsigned numbers, negative ones are largest."""
    unsigned = elementwise.copy(b, indices, np.dtype(f"u{indices.dtype.itemsize}"))
    largest = _extreme(b, "maximum", unsigned)
    signed_limit = (
        integers.minimum(b, limit, Poly.of(2 ** (8 * indices.dtype.itemsize - 1) - 1))
        if indices.dtype != INT64
        else limit
    )
    inside = b.both(b.test("greater_equal", largest, ZERO), b.test("less", largest, signed_limit))
    return b.test("logical_or", inside, b.test("equal", indices.shape[0], ZERO))


def require_valid(b: Builder, structure: Structure) -> None:
    """Check the index arrays, once. SciPy would crash on invalid ones, so the error is never left to it."""
    data, structure.unchecked_data = structure.unchecked_data, None
    if data is None:
        return
    rows, columns, (height, width) = structure.rows, structure.columns, structure.shape
    entries = columns.shape[0]
    with b.after(structure.anchor, structure.place):
        lengths = same_length(b, data, entries), same_length(b, rows, structure.pattern.rows.shape[0])
        in_range = _all_below(b, columns, width)
        if structure.compressed:
            last = _extreme(b, "maximum", rows)
            ascending = _none(b, elementwise.ufunc(b, "greater", *_neighbours(b, rows)))
            ends = b.test("equal", _extreme(b, "minimum", rows), ZERO), b.test("less_equal", last, entries)
            b.raise_unless(_all(b, ascending, *ends, *lengths), ValueError, BAD_OFFSETS)
            b.raise_unless(in_range, ValueError, "a sparse matrix's `indices` must lie in range({})", width)
            b.exit_unless(b.test("equal", last, entries))
        else:
            message = "a sparse matrix's `row` and `col` must be as long as `data`, and lie within ({}, {})"
            valid = _all(b, in_range, _all_below(b, rows, height), *lengths)
            b.raise_unless(valid, ValueError, message, height, width)


def is_canonical(b: Builder, structure: Structure, transposed: bool = False) -> Scalar:
    """Whether the entries ascend by row, and then strictly by column."""
    if transposed in structure.canonical:
        return TRUE
    rows, columns = Array(structure.pattern.rows), structure.columns

    def apply(name: str, *operands: Value) -> Array | Number:
        return elementwise.ufunc(b, name, *operands)

    if not structure.compressed:
        major, minor = (_neighbours(b, each) for each in ((columns, rows) if transposed else (rows, columns)))
        level = apply("logical_and", apply("equal", *major), apply("greater_equal", *minor))
        return _none(b, apply("logical_or", apply("greater", *major), level))
    # The columns may fall only from the last entry of one row to the first of the next.
    falls = _count(b, apply("greater_equal", *_neighbours(b, columns)))
    entries, (starts, stops) = columns.shape[0], _neighbours(b, rows)
    count = integers.select(b, b.at_least(entries, 2), starts.shape[0], ZERO)
    starts, stops = (Array(each.view._replace(shape=(count,))) for each in (starts, stops))
    first = apply("clip", elementwise.cast(b, starts, INT64), 1, python_int(entries - 1))
    pair = (
        gathering.offsets_of(b, columns, [each], trusted=True)
        for each in (apply("subtract", first, 1), first)
    )
    fell = apply("greater_equal", *(gathering.gather(b, columns, offsets) for offsets in pair))
    begins_a_row = apply("logical_and", apply("less", starts, stops), apply("greater", starts, 0))
    return b.test("equal", falls, _count(b, apply("logical_and", begins_a_row, fell)))


def _insist(b: Builder, structure: Structure, transposed: bool, *, on_entry: bool = False) -> None:
    require_valid(b, structure)
    if transposed in structure.canonical:
        return
    with nullcontext() if structure.may_be_absent else b.after(structure.anchor, structure.place):
        if on_entry:
            b.add(array.CheckOp.of(is_canonical(b, structure, transposed), int(Status.MISS), ()))
        else:
            b.exit_unless(is_canonical(b, structure, transposed))
    if not structure.may_be_absent:
        structure.canonical.add(transposed)


def assume_canonical(b: Builder, structure: Structure, transposed: bool = False) -> bool:
    """Whether code may rely on canonical order. If that is only likely, add a test of it.

    An input that fails the test gets another variant, which does not rely on it.
    """
    if transposed in structure.likely_canonical:
        _insist(b, structure, transposed, on_entry=structure.is_input)
        return True
    return transposed in structure.canonical


def orientation(matrix: Sparse) -> bool:
    """Whether SciPy's canonical order goes by the structure's columns. A COO matrix goes by its own rows."""
    return matrix.format == "coo" and matrix.transposed


def is_likely_canonical(matrix: Sparse) -> bool:
    structure, transposed = matrix.structure, orientation(matrix)
    is_possible = not (structure.compressed and transposed)
    return is_possible and transposed in structure.canonical | structure.likely_canonical


def require_canonical(b: Builder, matrix: Sparse) -> None:
    """Exit unless the matrix is canonical. SciPy then runs the call, and sorts the matrix in place."""
    if matrix.structure.compressed and orientation(matrix):
        raise Unsupported("SciPy would reorder this COO matrix in place; call `tocsr()` on it first")
    _insist(b, matrix.structure, orientation(matrix))


def observed(b: Builder, matrix: Sparse) -> Sparse:
    """The matrix, validated and with any pending sort done, for a use that depends on the entries' order."""
    require_valid(b, matrix.structure)
    return matrix.settle()
