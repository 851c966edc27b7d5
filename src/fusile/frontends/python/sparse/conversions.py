"""A sparse matrix's attributes, its copies in other formats and types, and its dense form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fusile.dialects import sparse
from fusile.frontends.python import attributes
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.primitives import constant
from fusile.frontends.python.sparse import checking, structures
from fusile.frontends.python.sparse.products import common_dtype
from fusile.frontends.python.sparse.structures import with_values
from fusile.frontends.python.sparse.values import FORMATS, Dressed, Sparse, Wrapper
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, gathering, views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed, python_int

rule("sparse@shape", "sparse numpy.shape", "sparse.get_shape()")(
    lambda t, matrix: tuple(map(python_int, matrix.shape))
)
rule("sparse@ndim", "sparse numpy.ndim")(lambda t, matrix: 2)
rule("sparse@dtype")(lambda t, matrix: matrix.dtype)
rule("sparse@format")(lambda t, matrix: matrix.format)


@rule("sparse@nnz", "sparse@size")
def _entries(t: Tracer, matrix: Sparse) -> Value:
    return python_int(checking.observed(t.b, matrix).values.shape[0])


rule("sparse@data")(lambda t, matrix: matrix.lend_data())


def _index_array(place: int | slice, formats: tuple[str, ...]) -> Callable[..., Value]:
    def build(t: Tracer, matrix: Sparse) -> Value:
        if matrix.format not in formats:
            raise Unsupported(f"a {matrix.class_name} has no such index array")
        t.inputs.freeze(*matrix.share().index_arrays)
        t.inputs.index_owners[matrix.index_arrays] = replace(matrix)
        return matrix.index_arrays[place]

    return build


for _name, _place in (("indices", 0), ("indptr", 1)):
    rule(f"sparse@{_name}")(_index_array(_place, ("csr", "csc")))
for _name, _part in (("row", 0), ("col", 1), ("coords", slice(2))):
    rule(f"sparse@{_name}")(_index_array(_part, ("coo",)))


def is_set(t: Tracer, flag: Value) -> bool:
    return bool(t.call(constant, flag, "copy"))


def alias(t: Tracer, matrix: Sparse, **changes: Any) -> Sparse:
    """Another object with the same arrays."""
    return replace(
        matrix.share(), slot=None, is_merged=False, home=t.b.block, timestamp=t.b.facts.tick(), **changes
    )


@rule("sparse.copy()")
def copy(t: Tracer, matrix: Sparse) -> Sparse:
    return with_values(t, matrix, elementwise.copy(t.b, checking.observed(t.b, matrix).values))


@rule("sparse@T", "sparse.transpose()", "sparse numpy.transpose")
def _transpose(t: Tracer, matrix: Sparse) -> Sparse:
    layout = {"csr": "csc", "csc": "csr"}.get(matrix.format, "coo")
    arrays = matrix.settle().index_arrays[:: -1 if layout == "coo" else 1]
    return alias(t, matrix, format=layout, transposed=not matrix.transposed, index_arrays=arrays)


def to_format(layout: str) -> Callable[..., Sparse]:
    def build(t: Tracer, matrix: Sparse, copy: Value = None) -> Sparse:
        copies = matrix.format == "csc" and layout == "coo" if copy is None else is_set(t, copy)
        if layout == matrix.format and not copies:
            return matrix
        if layout == "coo" or layout == matrix.format:
            source = checking.observed(t.b, matrix)
        else:
            source, copies = structures.compressed(t, matrix, layout == "csc"), True
            if source.structure is not matrix.structure:
                return source
        result = with_values(
            t, source, elementwise.copy(t.b, source.values) if copies else source.share().data, layout
        )
        return result if copies else result.share()

    return build


for _name in ("csr", "csc", "coo"):
    rule(f"sparse.to{_name}()")(to_format(_name))


@rule("sparse.asformat()")
def as_format(t: Tracer, matrix: Sparse, format: Value) -> Sparse:
    if format is not None and format not in FORMATS:
        raise Unsupported("SciPy converts to formats other than CSR, CSC and COO")
    return to_format(matrix.format if format is None else narrowed(format, str))(t, matrix, False)


@rule("sparse.astype()")
def astype(t: Tracer, matrix: Sparse, dtype: Value, *, copy: Value = True) -> Sparse:
    if (wanted := dtype_argument(dtype)) is None or wanted == matrix.dtype:
        return to_format(matrix.format)(t, matrix, copy)
    converted = with_values(t, matrix, structures.cast(t, checking.observed(t.b, matrix).values, wanted))
    ordered = structures.in_order(t, converted, matrix.format == "csc")
    return with_values(t, ordered, ordered.values, matrix.format)


def added_to(t: Tracer, matrix: Sparse, base: Array) -> Array:
    """A new dense array."""
    b, structure, dtype = t.b, matrix.structure, common_dtype(matrix.dtype, base.dtype)
    checking.require_valid(b, structure)
    values, axes = structures.cast(t, matrix.values, dtype), (1, 0) if matrix.transposed else (0, 1)
    order = views.kept_order(b, base) if matrix.format == "coo" else axes
    if not structure.compressed:
        result = elementwise.copy(b, base, dtype, order)
        stored, key = views.transpose(result, axes), [structure.row_of_each(b), structure.columns]
        offsets = gathering.offsets_of(
            b, stored, [structures.cast(t, each, np.dtype(np.int64)) for each in key], trusted=True
        )
        gathering.scatter(b, stored, offsets, values, "add")
        return result
    start = views.transpose(structures.cast(t, base, dtype), axes)
    result = Array.of(b.allocate(matrix.shape, dtype, order))
    b.add(
        sparse.compute(
            sparse.DENSIFY, views.transpose(result, axes).view, structure.pattern, values.view, start.view
        )
    )
    return result


@rule("sparse.toarray()")
def to_array(t: Tracer, matrix: Sparse) -> Array:
    zero = elementwise.as_array(t.b, 0, matrix.dtype)
    return added_to(t, matrix, Array(zero.view.through(matrix.shape, ())))


@rule("sparse.todense()", "extremes.todense()", "diagonal.todense()")
def _to_dense(t: Tracer, matrix: Wrapper) -> Value:
    dense = t.call(attributes.read(t, matrix, "toarray"))
    return Dressed(narrowed(dense, Array)) if matrix.class_name.endswith("_matrix") else dense
