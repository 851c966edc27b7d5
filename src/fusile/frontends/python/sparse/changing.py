"""What changes a matrix in place: assignments, and the sorting that SciPy does before whatever is not linear.

The tracer mutates its own `Sparse` object. That is right for all the matrix's names, as long as the matrix
was made in the current block and no path has branched off since.
"""

from dataclasses import replace

import numpy as np

from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.sparse import checking, structures
from fusile.frontends.python.sparse.products import is_scalar
from fusile.frontends.python.sparse.reading import claims_order
from fusile.frontends.python.sparse.values import Sparse, resized
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.values import Array, Unsupported, Value


def _is_local(t: Tracer, matrix: Sparse) -> bool:
    return matrix.home is t.b.block and not t.has_pending_jump_since(matrix.timestamp)


def _refuse_escape() -> None:
    raise Unsupported("a function with several ways out changes a sparse matrix that its caller has made")


def _become(t: Tracer, matrix: Sparse, new: Sparse) -> None:
    """Give `matrix` the contents of `new`. SciPy replaces COO's arrays, and overwrites CSR's or CSC's."""
    new = structures.with_values(t, new, new.data, matrix.format)
    if matrix.format == "coo":
        matrix.is_shared = matrix.lends_data = False
    elif matrix.lends_data:
        prefix = Array(resized(matrix.data, new.values.shape[0]))
        elementwise.assign(t.b, prefix, new.values)
        new.data = structures.pruned(t, prefix)
    matrix.structure, matrix.transposed = new.structure, new.transposed
    matrix.data, matrix.index_arrays = new.data, new.index_arrays


def _can_sort(t: Tracer, matrix: Sparse) -> bool:
    if not _is_local(t, matrix) or checking.is_likely_canonical(matrix):
        return False
    is_seen = matrix.is_shared or (matrix.lends_data and not matrix.structure.distinct)
    return matrix.format == "coo" or not is_seen


def note_sorting(t: Tracer, matrix: Sparse) -> None:
    """Note that SciPy sorts the matrix in place here. The sort is built only if later code depends on it."""
    b, anchor, place, before = t.b, t.b.anchor(), t.b.place, replace(matrix)
    checking.require_valid(b, matrix.structure)
    if matrix.pending_sort or claims_order(t.inputs, matrix):
        return

    def sort() -> None:
        with b.after(anchor, place):
            _become(t, matrix, structures.in_order(t, matrix, matrix.format == "csc"))

    def insist() -> None:
        checking.require_canonical(b, matrix)

    def take_back() -> None:
        if matrix.is_shared or matrix.lends_data:
            _refuse_escape()
        vars(matrix).update(vars(before), pending_sort=insist)

    if _can_sort(t, matrix):
        matrix.pending_sort = sort
        t.note_change(matrix.timestamp, take_back)
    else:
        matrix.pending_sort = insist
    if matrix.is_shared or matrix.lends_data or matrix.home is not b.block:
        matrix.settle()


def summed_repeats(t: Tracer, matrix: Sparse, *, in_place: bool = True) -> Sparse:
    """What `sum_duplicates` would leave."""
    if in_place:
        if claims_order(t.inputs, matrix):
            return checking.observed(t.b, matrix)
        sorts = _can_sort(t, matrix)
        note_sorting(t, matrix)
        if sorts:
            matrix.settle()
    return structures.in_order(t, matrix, matrix.format == "csc")


@rule("sparse.sum_duplicates()")
def _sum_duplicates(t: Tracer, matrix: Sparse) -> None:
    note_sorting(t, matrix)


@rule("sparse.sort_indices()")
def _sort_indices(t: Tracer, matrix: Sparse) -> None:
    if matrix.format == "coo":
        raise Unsupported("a COO matrix has no `sort_indices`")
    if matrix.structure.distinct:
        note_sorting(t, matrix)
    else:
        checking.require_canonical(t.b, checking.observed(t.b, matrix))


@rule("sparse.eliminate_zeros()")
def _eliminate_zeros(t: Tracer, matrix: Sparse) -> None:
    if not _is_local(t, matrix) or (matrix.is_shared and matrix.format != "coo"):
        raise Unsupported("`eliminate_zeros` is only compiled for a matrix just made; `copy()` it first")
    _become(t, matrix, structures.nonzeros(t, matrix, checking.observed(t.b, matrix).values))
    t.note_change(matrix.timestamp, _refuse_escape)


@rule("sparse assign")
def _assign(t: Tracer, matrix: Sparse, name: str, value: Value) -> None:
    if name == "data" and value is matrix.data and not matrix.pending_sort:
        return
    if name != "data" or not _is_local(t, matrix):
        raise Unsupported("it assigns an attribute of a sparse matrix, other than `data` of one just made")
    values = structures.as_values(value)
    matrix.lend_data()
    t.b.exit_unless(checking.same_length(t.b, values, matrix.values.shape[0]))
    matrix.data = values
    t.note_change(matrix.timestamp, _refuse_escape)


@rule("sparse in place")
def _in_place(t: Tracer, name: str, left: Value, right: Value) -> Value:
    if not isinstance(left, Sparse):
        raise Unsupported(f"it changes {operators.describe(left)} by a sparse matrix; write `a = a + b`")
    if name not in ("multiply", "divide") or not is_scalar(right):
        return t.binary(name, left, right)
    factor = right if name == "multiply" else t.binary("divide", 1.0, right)
    t.call(np.multiply, left.lend_data(), factor, out=left.data)
    return left
