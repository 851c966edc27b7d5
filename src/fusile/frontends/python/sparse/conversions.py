"""A sparse matrix's attributes, its copies in other formats and types, and its dense form."""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fusile.dialects import sparse
from fusile.frontends import elementwise, gathering, views
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.primitives import constant
from fusile.frontends.python.sparse import checking, structures
from fusile.frontends.python.sparse.products import common_dtype
from fusile.frontends.python.sparse.structures import with_values
from fusile.frontends.python.sparse.values import CLASSES, Dressed, Sparse, Wrapper
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Array, Unsupported, Value, python_int

rule("sparse@shape", "sparse numpy.shape", "sparse.get_shape()")(
    lambda t, matrix: tuple(map(python_int, matrix.shape))
)
rule("sparse@ndim", "sparse numpy.ndim")(lambda t, matrix: 2)
rule("sparse@dtype")(lambda t, matrix: matrix.dtype)
rule("sparse@format")(lambda t, matrix: matrix.format)


@rule(
    "scipy.sparse.issparse",
    "sparse scipy.sparse.issparse",
    "matrix scipy.sparse.issparse",
    "extremes scipy.sparse.issparse",
)
def _issparse(t: Tracer, x: Value) -> bool:
    return bool(
        issubclass(
            t.call(type, x), sys.modules["scipy.sparse"].sparray | sys.modules["scipy.sparse"].spmatrix
        )
    )


@rule("sparse@nnz", "sparse@size")
def _entries(t: Tracer, matrix: Sparse) -> Value:
    return python_int(checking.observed(t.b, matrix).values.shape[0])


def _shared(t: Tracer, matrix: Sparse) -> Sparse:
    """For a use that hands out its arrays."""
    if matrix.was_sorted:
        checking.require_canonical(t.b, matrix)
    matrix.is_shared = True
    return matrix


rule("sparse@data")(lambda t, matrix: _shared(t, matrix).data)


def _index_array(place: int | slice, formats: tuple[str, ...]) -> Callable[..., Value]:
    def build(t: Tracer, matrix: Sparse) -> Value:
        if matrix.format not in formats:
            raise Unsupported(f"a {matrix.class_name} has no such index array")
        t.inputs.freeze(*matrix.index_arrays)
        t.inputs.index_owners[matrix.index_arrays] = _shared(t, matrix)
        return matrix.index_arrays[place]

    return build


for _name, _place in (("indices", 0), ("indptr", 1)):
    rule(f"sparse@{_name}")(_index_array(_place, ("csr", "csc")))
for _name, _part in (("row", 0), ("col", 1), ("coords", slice(2))):
    rule(f"sparse@{_name}")(_index_array(_part, ("coo",)))


def _is_set(t: Tracer, flag: Value) -> bool:
    return bool(t.call(constant, flag, "copy"))


def _alias(t: Tracer, matrix: Sparse, **changes: Value) -> Sparse:
    """Another object with the same arrays."""
    return replace(_shared(t, matrix), slot=None, home=t.b.block, birth=t.b.facts.tick(), **changes)


@rule("sparse.copy()")
def copy(t: Tracer, matrix: Sparse) -> Sparse:
    return with_values(t, matrix, elementwise.copy(t.b, checking.observed(t.b, matrix).values))


@rule("sparse@T", "sparse.transpose()", "sparse numpy.transpose")
def _transpose(t: Tracer, matrix: Sparse) -> Sparse:
    layout = {"csr": "csc", "csc": "csr"}.get(matrix.format, "coo")
    arrays = matrix.index_arrays[:: -1 if layout == "coo" else 1]
    return _alias(t, matrix, format=layout, transposed=not matrix.transposed, index_arrays=arrays)


def _to(layout: str) -> Callable[..., Sparse]:
    def build(t: Tracer, matrix: Sparse, copy: Value = None) -> Sparse:
        copies = matrix.format == "csc" and layout == "coo" if copy is None else _is_set(t, copy)
        if layout == matrix.format and not copies:
            return matrix
        if layout == "coo" or layout == matrix.format:
            source = checking.observed(t.b, matrix)
        else:
            source, copies = structures.compressed(t, matrix, layout == "csc"), True
            if source.structure is not matrix.structure:
                return source
        result = with_values(
            t, source, elementwise.copy(t.b, source.values) if copies else _shared(t, source).data, layout
        )
        result.is_shared = not copies
        return result

    return build


for _name in ("csr", "csc", "coo"):
    rule(f"sparse.to{_name}()")(_to(_name))


@rule("sparse.astype()")
def astype(t: Tracer, matrix: Sparse, dtype: Value, *, copy: Value = True) -> Sparse:
    if (wanted := dtype_argument(dtype)) is None or wanted == matrix.dtype:
        return _to(matrix.format)(t, matrix, copy)
    converted = with_values(t, matrix, structures.cast(t, checking.observed(t.b, matrix).values, wanted))
    ordered = structures.summed_repeats(t, converted, in_place=False)
    return with_values(t, ordered, ordered.values, matrix.format)


def _constructor(name: str) -> Callable[..., Sparse]:
    layout, is_matrix = name[:3], name.endswith("matrix")

    def build(t: Tracer, arg1: Value, shape: Value = None) -> Sparse:
        """From another matrix, or from new values and another's index arrays."""
        if isinstance(arg1, Sparse) and shape is None and (layout == "coo") == (arg1.format == "coo"):
            return _alias(t, _to(layout)(t, arg1), is_matrix=is_matrix)
        if isinstance(arg1, Sparse) and shape is None and layout != "coo":
            return replace(_to(layout)(t, arg1), is_matrix=is_matrix)
        data, *rest = arg1 if isinstance(arg1, tuple) and arg1 else (None,)
        arrays = (
            tuple(rest[0])
            if layout == "coo" and len(rest) == 1 and isinstance(rest[0], tuple)
            else tuple(rest)
        )
        owner = t.inputs.index_owners.get(arrays) if all(isinstance(each, Array) for each in arrays) else None
        if owner is None or owner.format != layout or not isinstance(shape, tuple) or len(shape) != 2:
            raise Unsupported(
                "SciPy builds a sparse matrix, unless it takes another's index arrays and shape"
            )
        values = operators.as_array(t, data)
        if values.ndim != 1 or values.dtype == np.float16:
            raise Unsupported("a sparse matrix's values must be a vector, and not of float16")
        checking.require_valid(t.b, owner.structure)
        sizes = zip(
            (*(views.as_index(t.b, each) for each in shape), *values.shape),
            (*owner.shape, *owner.values.shape),
        )
        for given, needed in sizes:
            if not t.b.facts.equal(given, needed):
                t.b.restart_unless(t.b.test("equal", given, needed))
        return _alias(t, owner, is_matrix=is_matrix, data=values)

    return build


for _name in CLASSES:
    rule(f"scipy.sparse.{_name}", f"sparse scipy.sparse.{_name}")(_constructor(_name))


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


@rule("sparse.todense()", "extremes.todense()")
def _to_dense(t: Tracer, matrix: Wrapper) -> Value:
    dense = t.call(operators.get_attribute(t, matrix, "toarray"))
    return Dressed(dense) if matrix.class_name.endswith("_matrix") else dense


@rule("sparse assign")
def _assign(t: Tracer, matrix: Sparse, name: str, value: Value) -> None:
    """Changing the traced object is right for all its names, if every path to here has made it."""
    if name == "data" and value is matrix.data:
        return
    if name != "data" or matrix.home is not t.b.block or t.has_pending_jump_since(matrix.birth):
        raise Unsupported("it assigns an attribute of a sparse matrix, other than `data` of one just made")
    if not isinstance(value, Array) or value.ndim != 1 or value.dtype == np.float16:
        raise Unsupported("a sparse matrix's values must be a vector, and not of float16")
    t.b.restart_unless(checking.same_length(t.b, value, _shared(t, matrix).values.shape[0]))
    matrix.data = value
