"""Changes of structure: other formats, canonical order, and dropping entries."""

from typing import Any

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends import elementwise
from fusile.frontends.python import operators, registry
from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.reading import claims_order
from fusile.frontends.python.sparse.values import Sparse, Structure, new_matrix, new_structure
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Array, Value, python_int
from fusile.operations import INT64, DType


def run(t: Tracer, name: str, *arguments: Value) -> Any:
    """One of `loops`."""
    return t.call(registry.prelude_function(f"sparse {name}"), *arguments)


def cast(t: Tracer, source: Array, dtype: DType) -> Array:
    return elementwise.as_array(t.b, elementwise.cast(t.b, source, dtype))


def arrays_of(matrix: Sparse, values: Array | None = None) -> tuple[Array, Array, Array]:
    return Array(matrix.structure.pattern.rows), matrix.structure.columns, values or matrix.values


def with_values(t: Tracer, matrix: Sparse, values: Value, layout: str | None = None) -> Sparse:
    data = operators.as_array(t, values)
    return new_matrix(
        t.b, layout or matrix.format, matrix.is_matrix, matrix.structure, matrix.transposed, data
    )


def built(
    t: Tracer,
    like: Sparse,
    arrays: tuple[Array, Array, Array],
    shape: tuple[Poly, Poly],
    transposed: bool,
    *,
    canonical: bool,
) -> Sparse:
    """A CSR matrix, or if `transposed` a CSC one, of new arrays. `shape` is the structure's."""
    b, (offsets, columns, values) = t.b, arrays
    if columns.dtype != INT64:  # SciPy would widen the indices
        b.restart_unless(b.at_least(Poly.of(np.iinfo(columns.dtype).max), columns.shape[0]))
    structure = new_structure(b, cast(t, offsets, columns.dtype), columns, shape, canonical=canonical)
    return new_matrix(
        b, "csc" if transposed else "csr", like.is_matrix, structure, transposed, values, owns=True
    )


def _regrouped(t: Tracer, matrix: Sparse, *, by_columns: bool) -> Sparse:
    """The same entries, compressed by the structure's rows or columns, and otherwise in the same order."""
    structure, (height, width) = matrix.structure, matrix.structure.shape
    keys, others = structure.row_of_each(t.b), structure.columns
    if by_columns:
        keys, others, height, width = others, keys, width, height
    arrays = run(t, "buckets", keys, python_int(height), others, matrix.values)
    result = built(t, matrix, arrays, (height, width), matrix.transposed != by_columns, canonical=False)
    if structure.canonical:
        result.structure.canonical.add(False)
    if structure.likely_canonical:
        result.structure.likely_canonical = frozenset([False])
    return result


def _grouped(t: Tracer, matrix: Sparse, transposed: bool) -> Sparse:
    if matrix.structure.compressed and matrix.transposed == transposed:
        return matrix
    return _regrouped(t, matrix, by_columns=matrix.transposed != transposed)


def in_order(t: Tracer, matrix: Sparse, transposed: bool) -> Sparse:
    """Sorted by rows, or if `transposed` by columns, with repeats summed. It may be in any format."""
    b, structure = t.b, matrix.structure
    checking.require_valid(b, structure)
    flipped = matrix.transposed != transposed
    if not (structure.compressed and flipped) and checking.assume_canonical(b, structure, flipped):
        return matrix
    if checking.assume_canonical(b, structure, not structure.compressed and not flipped):
        return _grouped(t, matrix, transposed)
    ordered = _grouped(t, _grouped(t, matrix, not transposed), transposed)
    arrays = run(t, "sum_repeats", *arrays_of(ordered))
    return built(t, matrix, arrays, ordered.structure.shape, transposed, canonical=True)


def compressed(t: Tracer, matrix: Sparse, transposed: bool) -> Sparse:
    """What `tocsr` or `tocsc` holds. Only from COO are repeats summed. It may share the matrix's arrays."""
    if matrix.format == "coo":
        return _grouped(t, in_order(t, matrix, transposed), transposed)
    return _grouped(t, checking.observed(t.b, matrix), transposed)


def summed_repeats(t: Tracer, matrix: Sparse, *, in_place: bool = True) -> Sparse:
    """What `sum_duplicates` would leave. SciPy calls that before whatever is not linear."""
    if in_place:
        if claims_order(t.inputs, matrix):
            return checking.observed(t.b, matrix)
        checking.note_sorting(t.b, matrix)
    return in_order(t, matrix, matrix.format == "csc")


def kept(
    t: Tracer, matrix: Sparse, mask: Value, columns: Array | None = None, width: Poly | None = None
) -> Sparse:
    """The entries of a compressed matrix where the mask holds, perhaps with their columns renumbered."""
    old: Structure = matrix.structure
    offsets, own_columns, values = arrays_of(matrix)
    arrays = run(t, "keep", offsets, columns or own_columns, values, mask)
    shape = old.shape[0], old.shape[1] if width is None else width
    result = built(t, matrix, arrays, shape, matrix.transposed, canonical=False in old.canonical)
    result.structure.likely_canonical |= old.likely_canonical
    return result
