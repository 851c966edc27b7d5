"""Changes of structure: other formats, canonical order, and dropping entries."""

from typing import Any

import numpy as np

from fusile.analysis.aliasing import memory_of
from fusile.dialects import array
from fusile.dialects.poly import Poly, product
from fusile.frontends.python import operators, registry
from fusile.frontends.python.rules.primitives import picked
from fusile.frontends.python.sparse import checking
from fusile.frontends.python.sparse.values import Sparse, Structure, new_matrix, new_structure
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed, python_int
from fusile.operations import FLOAT16, INT64, DType
from fusile.runtime import signature as sig


def run(t: Tracer, name: str, *arguments: Value) -> Any:
    """Inline one of the functions of `sparse/loops.py`."""
    return t.call(registry.prelude_function(f"sparse {name}"), *arguments)


def cast(t: Tracer, source: Value, dtype: DType) -> Array:
    return elementwise.as_array(t.b, elementwise.cast(t.b, source, dtype))


def as_values(value: Value) -> Array:
    if not isinstance(value, Array) or value.ndim != 1 or value.dtype == FLOAT16:
        raise Unsupported("a sparse matrix's values must be a vector, and not of float16")
    return value


def arrays_of(matrix: Sparse, values: Array | None = None) -> tuple[Array, Array, Array]:
    return Array(matrix.structure.pattern.rows), matrix.structure.columns, values or matrix.values


def with_values(t: Tracer, matrix: Sparse, values: Value, layout: str | None = None) -> Sparse:
    data = operators.as_array(t, values)
    return new_matrix(
        t.b, layout or matrix.format, matrix.is_matrix, matrix.structure, matrix.transposed, data
    )


def built(
    t: Tracer,
    is_matrix: bool,
    arrays: tuple[Array, Array, Array],
    shape: tuple[Poly, Poly],
    transposed: bool,
    *,
    canonical: bool,
) -> Sparse:
    """A CSR matrix, or if `transposed` a CSC one, of new arrays. `shape` is the structure's."""
    b, (offsets, columns, values) = t.b, arrays
    if columns.dtype != INT64:  # SciPy would widen the indices
        b.exit_unless(b.at_least(Poly.of(np.iinfo(columns.dtype).max), columns.shape[0]))
    structure = new_structure(b, cast(t, offsets, columns.dtype), columns, shape, canonical=canonical)
    return new_matrix(b, "csc" if transposed else "csr", is_matrix, structure, transposed, values, owns=True)


def _regrouped(t: Tracer, matrix: Sparse, *, by_columns: bool) -> Sparse:
    """The same entries, compressed by the structure's rows or columns, and otherwise in the same order."""
    structure, (height, width) = matrix.structure, matrix.structure.shape
    keys, others = structure.row_of_each(t.b), structure.columns
    if by_columns:
        keys, others, height, width = others, keys, width, height
    arrays = run(t, "buckets", keys, python_int(height), others, matrix.values)
    result = built(
        t, matrix.is_matrix, arrays, (height, width), matrix.transposed != by_columns, canonical=False
    )
    if structure.canonical:
        result.structure.canonical.add(False)
    if structure.likely_canonical:
        result.structure.likely_canonical = frozenset([False])
    result.structure.distinct = structure.distinct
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
    grouped = _grouped(t, matrix, transposed)
    offsets, *entries = arrays_of(grouped)
    scratch = (elementwise.copy(b, each) if grouped is matrix else each for each in entries)
    arrays = run(t, "sum_repeats", offsets, *scratch)
    return built(t, matrix.is_matrix, arrays, grouped.structure.shape, transposed, canonical=True)


def compressed(t: Tracer, matrix: Sparse, transposed: bool) -> Sparse:
    """What `tocsr` or `tocsc` holds. Only from COO are repeats summed. It may share the matrix's arrays."""
    if matrix.format == "coo":
        if (columns := matrix.structure.columns).dtype == INT64:  # for no entries, SciPy gives int32 indices
            t.b.exit_unless(t.b.at_least(columns.shape[0], 1))
        return _grouped(t, in_order(t, matrix, transposed), transposed)
    return _grouped(t, checking.observed(t.b, matrix), transposed)


def kept(
    t: Tracer, matrix: Sparse, mask: Value, columns: Array | None = None, width: Poly | None = None
) -> Sparse:
    """The entries where the mask holds, perhaps with their columns renumbered."""
    b, old = t.b, matrix.structure
    rows, own_columns, values = arrays_of(matrix)
    arrays, shape = (
        (rows, columns or own_columns, values),
        (old.shape[0], old.shape[1] if width is None else width),
    )
    if old.compressed:
        result = built(
            t, matrix.is_matrix, run(t, "keep", *arrays, mask), shape, matrix.transposed, canonical=False
        )
    else:
        places = t.call(np.flatnonzero, mask)
        rows, columns, values = (narrowed(t.call(picked, each, (places,)), Array) for each in arrays)
        structure = Structure(rows, columns, shape, False, b.anchor(), b.place)
        result = new_matrix(b, "coo", matrix.is_matrix, structure, matrix.transposed, values, owns=True)
    result.structure.inherit_order(old)
    return result


def nonzeros(t: Tracer, matrix: Sparse, values: Value) -> Sparse:
    return kept(t, with_values(t, matrix, values), t.binary("not_equal", values, 0))


def pruned(t: Tracer, values: Array) -> Array:
    """SciPy's CSR and CSC matrices copy their values if those are under half of the array that they view."""
    memory = memory_of(values.view.buffer)
    if (holder := t.inputs.buffers.get(memory)) is not None:
        base = t.inputs.container(sig.Attribute(holder, "base"))
        holder = base if type(t.inputs.objects[base]) is np.ndarray else holder
        size = views.as_index(t.b, t.inputs.read(sig.Attribute(holder, "size")))
    elif isinstance(memory.owner, array.AllocOp) and not values.whole:
        size = product(memory.owner.form.shape)
    else:
        return values
    is_large = t.b.at_least(values.size * 2 + 1, size)
    return narrowed(t.choose(is_large, lambda: values, lambda: elementwise.copy(t.b, values)), Array)
