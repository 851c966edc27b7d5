"""`csr_array(...)` and the other classes: from a matrix, dense or sparse, or from its arrays."""

import sys
from collections.abc import Callable

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends.python import attributes, operators
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.primitives import as_extent
from fusile.frontends.python.sparse import checking, conversions, structures
from fusile.frontends.python.sparse.values import CLASSES, Dressed, Sparse, Structure, new_matrix, undressed
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed
from fusile.operations import INT32, INT64, DType

Shape = tuple[Poly, Poly]


def fit_int32(t: Tracer, *extents: Poly) -> None:
    """Exit unless the extents fit int32, since SciPy would then choose wider indices."""
    for extent in extents:
        t.b.exit_unless(t.b.at_least(Poly.of(np.iinfo(INT32).max), extent))


def _shape(t: Tracer, shape: Value) -> Shape:
    extents = [views.as_index(t.b, each) for each in items_of(shape) or ()]
    if len(extents) != 2:
        raise Unsupported("a sparse matrix is only built with two axes")
    for extent in extents:
        if not t.b.facts.nonnegative(extent):
            t.b.exit_unless(t.b.at_least(extent, 0))
    return extents[0], extents[1]


def _extent_of(t: Tracer, indices: Array) -> Poly:
    t.b.exit_unless(t.b.at_least(indices.shape[0], 1))
    largest = t.call(np.int64, t.call(np.max, indices))
    t.b.exit_unless(operators.truth(t, t.binary("equal", t.binary("right_shift", largest, 31), 0)))
    return views.as_index(t.b, t.call(as_extent, largest)) + 1


def _indices(t: Tracer, given: Value) -> Array:
    indices = operators.as_array(t, given)
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise Unsupported("a sparse matrix's indices must be vectors of integers")
    return structures.cast(t, indices, INT32 if np.can_cast(indices.dtype, INT32) else INT64)


def _like(t: Tracer, owner: Sparse, is_matrix: bool, values: Array, shape: Shape) -> Sparse | None:
    """A matrix of new values on `owner`'s structure, which needs no second check. None for another shape."""
    if not all(map(t.b.facts.equal, shape, owner.shape)):
        return None
    checking.require_valid(t.b, owner.structure)
    t.b.exit_unless(checking.same_length(t.b, values, owner.values.shape[0]))
    return conversions.alias(t, owner, is_matrix=is_matrix, data=values)


def _from_arrays(
    t: Tracer, layout: str, is_matrix: bool, values: Array, given: tuple[Value, ...], shape: Value
) -> Sparse:
    """`given` is `indices` and `indptr`, or `row` and `col`."""
    b, (first, second), transposed = t.b, (_indices(t, each) for each in given), layout == "csc"
    rows, columns = (first, second) if layout == "coo" else (second, first)
    if shape is not None:
        height, width = extents = _shape(t, shape)
        owner = t.inputs.index_owners.get((first, second))
        if owner and owner.format == layout and (found := _like(t, owner, is_matrix, values, extents)):
            return found
        height, width = (width, height) if transposed else extents
    elif layout == "coo":
        height, width = _extent_of(t, rows), _extent_of(t, columns)
    else:
        height, width = _shape(t, (t.binary("subtract", t.call(len, rows), 1), 0))[0], _extent_of(t, columns)
    unchecked = Structure(rows, columns, (height, width), layout != "coo", b.anchor(), b.place, values)
    checking.require_valid(b, unchecked)
    dtype = INT32 if is_matrix else np.result_type(rows.dtype, columns.dtype)
    if dtype == INT32:
        fit_int32(t, height, width, columns.shape[0])
    # Copies, so that nothing can walk them before the check, or change them after it.
    copies = [elementwise.copy(b, each, dtype) for each in (Array(unchecked.pattern.rows), columns)]
    structure = Structure(copies[0], copies[1], (height, width), layout != "coo", b.anchor(), b.place)
    result = new_matrix(b, layout, is_matrix, structure, transposed, values)
    result.index_arrays = structures.cast(t, first, dtype), structures.cast(t, second, dtype)
    result.is_shared = result.lends_data = True
    return result


def _from_dense(t: Tracer, layout: str, is_matrix: bool, dense: Array, dtype: DType | None) -> Sparse:
    if dense.ndim != 2 or dense.dtype == np.float16:
        raise Unsupported("a sparse matrix is only built from an array with two axes, and not of float16")
    transposed = layout == "csc"
    stored = views.transpose(dense, (1, 0)) if transposed else dense
    height, width = stored.shape
    fit_int32(t, height, width)
    arrays = structures.run(t, "nonzeros", stored, dtype or dense.dtype)
    result = structures.built(t, is_matrix, arrays, (height, width), transposed, canonical=True)
    return structures.with_values(t, result, result.data, layout)


def _from_sparse(t: Tracer, layout: str, is_matrix: bool, source: Sparse, copies: bool) -> Sparse:
    converted = conversions.to_format(layout)(t, source, copies)
    if converted is source:
        return conversions.alias(t, source, is_matrix=is_matrix)
    converted.is_matrix = is_matrix
    return converted


def _constructor(name: str) -> Callable[..., Sparse]:
    layout, is_matrix = name[:3], name.endswith("matrix")

    def build(
        t: Tracer, arg1: Value, shape: Value = None, dtype: Value = None, copy: Value = False
    ) -> Sparse:
        wanted, copies = dtype_argument(dtype), conversions.is_set(t, copy)
        if isinstance(arg1, tuple):
            data, *rest = arg1 or (None,)
            given = items_of(rest[0]) if len(rest) == 1 else tuple(rest)
            if given is None or len(given) != 2 or (layout == "coo" and len(rest) == 2):
                raise Unsupported(f"this form of `{name}(...)` is not compiled")
            values = structures.as_values(t.call(np.array if copies else np.asarray, data, wanted))
            values = values if len(rest) == 1 else structures.pruned(t, values)
            given = tuple(t.call(np.array, each) for each in given) if copies else given
            result = _from_arrays(t, "coo" if len(rest) == 1 else layout, is_matrix, values, given, shape)
            if result.format != layout:
                return conversions.to_format(layout)(t, result)
            t.inputs.freeze(*result.index_arrays)
            return result
        if shape is not None:
            raise Unsupported(f"`{name}` of a matrix is only compiled without `shape`")
        if isinstance(arg1, Dressed) and arg1.family == "diagonal":
            arg1 = t.call(attributes.read(t, arg1, "tocsr"))
        if not isinstance(arg1, Sparse):
            return _from_dense(t, layout, is_matrix, operators.as_array(t, undressed(arg1)), wanted)
        result = _from_sparse(t, layout, is_matrix, arg1, copies)
        result.data = structures.as_values(structures.cast(t, result.data, wanted or result.dtype))
        return result

    return build


for _name in CLASSES:
    _families = ("", "sparse ", "matrix ", "diagonal ")
    rule(*(f"{family}scipy.sparse.{_name}" for family in _families))(_constructor(_name))


@rule("scipy.sparse.issparse")
def _issparse(t: Tracer, x: Value) -> bool:
    module = sys.modules["scipy.sparse"]
    return bool(issubclass(narrowed(t.call(type, x), type), module.sparray | module.spmatrix))


def _triangle(test: str) -> Callable[..., Sparse]:
    def build(t: Tracer, A: Value, k: Value = 0, format: Value = None) -> Sparse:
        if not isinstance(A, Sparse):
            raise Unsupported("SciPy takes the triangle of a dense matrix")
        structure = checking.observed(t.b, A).structure
        row, column = (structure.row_of_each(t.b), structure.columns)[:: -1 if A.transposed else 1]
        part = structures.kept(t, A, t.binary(test, t.binary("add", row, k), column))
        return conversions.as_format(t, structures.with_values(t, part, part.data, "coo"), format or "coo")

    return build


rule("scipy.sparse.tril", "sparse scipy.sparse.tril")(_triangle("greater_equal"))
rule("scipy.sparse.triu", "sparse scipy.sparse.triu")(_triangle("less_equal"))
