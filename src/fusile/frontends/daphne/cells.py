"""Scalars and matrices as terms of a formula, and back. A 1x1 matrix is computed as a scalar."""

from fusile.dialects import array
from fusile.dialects.array import Shape
from fusile.dialects.poly import ONE, ZERO, axis
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import reductions, views
from fusile.frontends.shared.builder import FALSE, TRUE, constant_of
from fusile.frontends.shared.values import Array, Number
from fusile.library.daphne.value_types import ValueType


def term(b: ScriptBuilder, value: Scalar | Matrix) -> Term:
    if isinstance(value, Scalar):
        return Term.of(b, value)
    return Term(b, Number(b.only_cell(value)) if value.shape == (ONE, ONE) else layouts.squeezed(value.array))


def matrix_of(cells: Term, shape: Shape, kind: ValueType) -> Matrix:
    """A term as a matrix. It has the shape's axes that are not of extent 1, or is a scalar."""
    cells = cells.astype(kind.dtype)
    if isinstance(cells.value, Array) and cells.value.ndim:
        return Matrix(layouts.unsqueezed(cells.value, shape), kind)
    return cells.b.filled(cells.scalar, shape[0], shape[1], kind)


def value_of(cells: Term, shape: Shape | None, kind: ValueType) -> Scalar | Matrix:
    if shape is None:
        return cells.b.scalar(cells.astype(kind.dtype).scalar, kind)
    return matrix_of(cells, shape, kind)


def positions(b: ScriptBuilder, shape: Shape, number: int) -> Term:
    """Each cell's position along one axis."""
    kept = layouts.long_axes(shape)
    if number not in kept:
        return Term(b, Number(ZERO))
    return Term(b, reductions.positions(b, layouts.long_extents(shape), axis(kept.index(number))))


def same_shape(b: ScriptBuilder, matrix: Matrix, shape: Shape, message: str) -> Matrix:
    """Checks a matrix's shape. The message is formatted with its extents and then the wanted ones."""
    b.check(b.every(*map(b.equal, matrix.shape, shape)), message, *matrix.shape, *shape)
    cells = matrix.array.viewed(matrix.view._replace(shape=shape))
    return Matrix(cells, matrix.type, cell=matrix.cell)


def square(b: ScriptBuilder, matrix: Matrix, builtin: str) -> Matrix:
    return same_shape(
        b, matrix, (matrix.rows,) * 2, f"`{builtin}` needs a square matrix, not a {{}}x{{}} one"
    )


def write(place: Matrix, source: Term) -> None:
    """Writes a term to a part of a matrix. It has the place's long axes, and none of its memory."""
    target, b = layouts.squeezed(place.array).view, source.b
    if target.shape:
        b.add(array.MapOp.of(target, "convert", (source.array.view,)))
    else:
        b.add(array.StoreOp.of(target, source.scalar))


def stretched(b: ScriptBuilder, matrix: Matrix, shape: Shape, operator: str) -> Term:
    """The right operand, which has the left one's shape or is one of its rows or columns."""
    same = [b.equal(extent, wanted) for extent, wanted in zip(matrix.shape, shape)]
    single = [b.equal(extent, 1) for extent in matrix.shape]
    fits = b.either(b.every(same[0], b.either(same[1], single[1])), b.every(same[1], single[0]))
    message = f"the shapes of `{operator}` do not match: {{}}x{{}} and {{}}x{{}}"
    b.check(fits, message, *shape, *matrix.shape)
    if matrix.shape == (ONE, ONE):
        return term(b, matrix)
    places = []
    for number in range(2):
        certain = single[number] == FALSE or same[1 - number] == FALSE
        moves = FALSE if single[number] == TRUE else TRUE if certain else same[number]
        places.append(axis(number) * b.poly(moves))
    return term(b, Matrix(Array(matrix.view.through(shape, places)), matrix.type))


def forbid(wrong: Term, message: str) -> None:
    """A run-time error if any cell of the boolean term is true."""
    b = wrong.b
    if isinstance(wrong.value, Number):
        b.check(b.negation(wrong.scalar), message)
    else:
        found = reductions.reduce(b, "logical_or", wrong.value, range(wrong.value.ndim))
        b.postpone(lambda: b.check(b.negation(views.load(b, found).scalar), message))


def constant(cells: Term) -> float | None:
    known: float | None = constant_of(cells.value.scalar) if isinstance(cells.value, Number) else None
    return known


def scalar_term(b: ScriptBuilder, item: array.Scalar) -> Term:
    return Term(b, Number(item))
