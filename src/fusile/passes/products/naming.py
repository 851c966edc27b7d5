"""Notes, for `explain`, the products that generated loops compute."""

from xdsl.dialects import func

from fusile.analysis.products import moving_axes, terms_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import note_operators
from fusile.dialects import array
from fusile.dialects.poly import product
from fusile.dialects.walking import walk
from fusile.operations import BOOL

_SMALL_RESULT = 128  # elements; the front ends leave no larger product to loops, unless it is of bools


def name_generated_products(function: func.FuncOp) -> None:
    sums = (op for op in walk(function) if isinstance(op, array.ReduceOp))
    note_operators(function, ((op, name) for op in sums if (name := _name(op))))


def _name(op: array.ReduceOp) -> str | None:
    if (terms := terms_of(op)) is None:
        return None
    left, right, summed = moving_axes(terms.left), moving_axes(terms.right), set(op.form.axes)
    rows, columns = left - right - summed, right - left - summed
    if not (left & right & summed) or not (rows or columns):
        return None
    if not (rows and columns):
        return "gemv in generated loops"
    if array.dtype_of(op.form.target) == BOOL:
        return "gemm in generated loops, because no microkernel multiplies bool"
    if estimate(product(op.form.source.shape[number] for number in rows | columns)) <= _SMALL_RESULT:
        return "gemm in generated loops, because it is too small to repay a microkernel call"
    return "gemm in generated loops, because it is written as a multiplication and a sum"
