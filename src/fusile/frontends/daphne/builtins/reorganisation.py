"""Built-ins that move cells, and the named products."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from fusile.dialects.poly import ONE, ZERO, axis
from fusile.frontends.daphne import casts, cells, indexing, literals, products
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.parameters import Count, Flag, Numbers
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix
from fusile.frontends.shared.values import Array


@builtin("t", "transpose", mnemonic="transpose")
def _transpose(b: ScriptBuilder, arg: Matrix) -> Matrix:
    return products.transposed(arg)


@builtin("reshape")
def _reshape(b: ScriptBuilder, arg: Matrix, numRows: Count, numCols: Count) -> Matrix:
    return literals.reshaped(b, arg, (numRows, numCols))


@builtin("cbind", mnemonic="colBind")
def _bind_columns(b: ScriptBuilder, lhs: Matrix, rhs: Matrix, *more: Matrix) -> Matrix:
    return _bound(b, "cbind", [lhs, rhs, *more], 1)


@builtin("rbind", mnemonic="rowBind")
def _bind_rows(b: ScriptBuilder, lhs: Matrix, rhs: Matrix, *more: Matrix) -> Matrix:
    return _bound(b, "rbind", [lhs, rhs, *more], 0)


def _bound(b: ScriptBuilder, name: str, parts: Sequence[Matrix], along: int) -> Matrix:
    kind, across, first = max(part.type for part in parts), 1 - along, parts[0]
    message = (
        f"`{name}` needs equally many {indexing.NOUNS[across]}s, but the shapes are {{}}x{{}} and {{}}x{{}}"
    )
    for part in parts[1:]:
        b.check(b.equal(first.shape[across], part.shape[across]), message, *first.shape, *part.shape)
    shape, starts = list(first.shape), list(accumulate((part.shape[along] for part in parts), initial=ZERO))
    shape[along] = starts[-1]
    sides = [casts.to_type(b, part, kind) for part in parts]
    result = b.new_matrix(shape[0], shape[1], kind, checked=True)
    for side, start in zip(sides, starts):
        spans = [(ZERO, extent) for extent in shape]
        spans[along] = start, side.shape[along]
        place = indexing.part(result, *spans)
        cells.write(place, cells.term(b, replace(side, array=Array(side.view._replace(shape=place.shape)))))
    return result


@builtin("reverse")
def _reverse(b: ScriptBuilder, arg: Matrix) -> Matrix:
    return Matrix(arg.array.viewed(arg.view.through(arg.shape, (arg.rows - 1 - axis(0), axis(1)))), arg.type)


@builtin("diagVector")
def _diagonal(b: ScriptBuilder, arg: Matrix) -> Matrix:
    square = cells.square(b, arg, "diagVector")
    return Matrix(arg.array.viewed(square.view.through((square.rows, ONE), (axis(0), axis(0)))), arg.type)


def _triangle(name: str, *, upper: bool) -> None:
    @builtin(name, mnemonic="tri")
    def build(b: ScriptBuilder, arg: Numbers, diag: Flag, values: Flag) -> Matrix:
        square = cells.square(b, arg, name)
        near, far = (cells.positions(b, square.shape, number) for number in ((0, 1) if upper else (1, 0)))
        x = cells.term(b, square)
        kept = cells.scalar_term(b, values).choose(x, x.apply("not_equal", 0).astype(arg.type.dtype))
        result = cells.matrix_of((near < far + b.poly(diag)).choose(kept, 0), square.shape, arg.type)
        return replace(result, sparsity=None if arg.sparsity is None else arg.sparsity / 2)


_triangle("lowerTri", upper=False)
_triangle("upperTri", upper=True)


@builtin("syrk")
def _syrk(b: ScriptBuilder, arg: Numbers) -> Matrix:
    return replace(products.multiply(b, products.transposed(arg), arg), sparsity=None)


@builtin("gemv")
def _gemv(b: ScriptBuilder, lhs: Numbers, rhs: Numbers) -> Matrix:
    column = cells.same_shape(b, rhs, (lhs.rows, ONE), "`rhs` of `gemv` is {}x{}, but must be {}x{}")
    return products.multiply(b, products.transposed(lhs), column)
