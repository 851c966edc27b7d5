"""Transposes and matrix products."""

import math
from dataclasses import replace

from fusile.dialects.poly import ZERO, axis
from fusile.frontends.daphne import casts, cells
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import reductions, views
from fusile.frontends.shared.values import Array


def transposed(matrix: Matrix) -> Matrix:
    return replace(matrix, array=views.transpose(matrix.array, (1, 0)))


def is_transpose(left: Matrix, right: Matrix) -> bool:
    return transposed(left).view == right.view


def multiply(b: ScriptBuilder, left: Matrix, right: Matrix) -> Matrix:
    message = "the shapes of `@` do not match: {}x{} and {}x{}"
    b.check(b.equal(left.columns, right.rows), message, *left.shape, *right.shape)
    kind, (rows, depth), columns = max(left.type, right.type), left.shape, right.columns
    first, second = (casts.to_type(b, side, kind).view for side in (left, right))
    second = second._replace(shape=(depth, columns))
    if depth == 1:  # an outer product, which is cell-wise
        spread = (
            first.through((rows, columns), (axis(0), ZERO)),
            second.through((rows, columns), (ZERO, axis(1))),
        )
        x, y = (cells.term(b, Matrix(Array(view), kind)) for view in spread)
        product = x * y + 0 if kind.is_float else x * y  # a sum starts at +0
    else:
        if rows == 1:
            first = first.through([depth], (ZERO, axis(0)))
        if columns == 1:
            second = second.through([depth], (axis(0), ZERO))
        product = Term(b, reductions.matmul(b, Array(first), Array(second)))
    result = cells.matrix_of(product, (rows, columns), kind)
    if b.request.select_matrix_repr and 1 not in (rows, columns):
        b.factors[result.view] = b.version, left, right
    return replace(
        result,
        sparsity=_sparsity(left, right),
        symmetric=is_transpose(left, right),
        nonnegative=kind.is_float and left.nonnegative and right.nonnegative,
    )


def forbid_negative(b: ScriptBuilder, value: Scalar | Matrix, message: str) -> None:
    """Checks that no cell is negative.

    A sparse matrix may need only some cells of a product. So all of a product's cells are looked at only if
    one of its factors has a negative cell.
    """
    known = b.factors.get(value.view) if isinstance(value, Matrix) else None
    if known is None or known[0] != b.version:
        cells.forbid(cells.term(b, value) < 0, message)
        return
    factors = known[1:]

    def check() -> None:
        doubt = b.either(*((cells.term(b, factor) < 0).total("logical_or").scalar for factor in factors))
        b.when(doubt, lambda: cells.forbid(cells.term(b, multiply(b, *factors)) < 0, message))

    b.postpone(check)


def _sparsity(left: Matrix, right: Matrix) -> float | None:
    depth = left.columns.constant
    if left.sparsity is None or right.sparsity is None or depth is None:
        return None
    return 1 - math.pow(1 - left.sparsity * right.sparsity, depth)
