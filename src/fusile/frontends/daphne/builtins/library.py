"""The built-ins that call a library: random numbers, sorting and LAPACK."""

from collections.abc import Sequence

from fusile.dialects import array
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.errors import ScriptError
from fusile.frontends.daphne import casts, storage
from fusile.frontends.daphne.building import Operand, ScriptBuilder
from fusile.frontends.daphne.parameters import (
    Count,
    Flag,
    Floats,
    Integer,
    Numbers,
    as_flag,
    as_integer,
    constant_flag,
)
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import gathering, integers, views
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne import linear_algebra, sorting
from fusile.library.daphne.value_types import F64, SI64, SIZE, STR
from fusile.operations import INT64


@builtin("rand", mnemonic="randMatrix")
def _rand(
    b: ScriptBuilder,
    numRows: Count,
    numCols: Count,
    min: Scalar,
    max: Scalar,
    sparsity: Scalar,
    seed: Integer,
) -> Matrix:
    kind = min.type if min.type > max.type else max.type
    fraction, bounds = (
        casts.to_type(b, sparsity, F64),
        [casts.to_type(b, bound, kind) for bound in (min, max)],
    )
    b.open_arguments.decide(fraction)
    known = None if fraction.constant is None else float(fraction.constant)
    if known is not None and storage.wants_csr(b, known, numRows, numCols):
        b.check_size(numRows, numCols)
        operands: list[Operand] = [numRows, numCols, *bounds, fraction, seed]
        return storage.from_routine(
            b,
            "daphne.random.sparse_uniform",
            operands,
            kind,
            (numRows, numCols),
            known,
            dtype=kind.dtype.name,
        )
    result = b.new_matrix(numRows, numCols, kind)
    b.call("daphne.random.uniform", [result], *bounds, fraction, seed)
    return Matrix(result.array, kind, sparsity=known)


@builtin("sample")
def _sample(b: ScriptBuilder, range: Scalar, size: Count, withReplacement: Flag, seed: Integer) -> Matrix:
    result = b.new_matrix(size, ONE, range.type)
    b.call("daphne.random.sample", [result], range, withReplacement, seed)
    return result


@builtin("order")
def _order(b: ScriptBuilder, arg: Matrix, /, *keys: Scalar) -> Matrix:
    count = len(keys) // 2
    if not count or len(keys) % 2 == 0:
        message = "`order` takes a matrix, columns, one `ascending` for each column, and `returnIndexes`"
        raise b.error(message, ScriptError.PARSING)
    gives_positions = constant_flag(b, as_flag(b, keys[-1], "`returnIndexes` of `order`"), "returnIndexes")
    places = [as_integer(b, key, "a column of `order`") for key in keys[:count]]
    for place in places:
        exists = b.every(b.at_least(place, 0), b.at_least(arg.columns - 1, place))
        b.check(exists, "`order` cannot sort a {}x{} matrix by column {}", *arg.shape, place)
    directions = [as_flag(b, key, "`ascending` of `order`") for key in keys[count:-1]]
    positions = b.new_matrix(arg.rows, ONE, SI64)
    b.call(sorting.row_order, [positions], arg, *places, *directions, is_text=arg.type is STR)
    if gives_positions:
        return casts.to_type(b, positions, SIZE)
    rows = Array(positions.view.through([arg.rows], [axis(0), ZERO]))
    offsets = gathering.offsets_of(b, arg.array, [rows], trusted=True)
    return Matrix(gathering.gather(b, arg.array, offsets), arg.type)


@builtin("recode", results=2)
def _recode(b: ScriptBuilder, arg: Matrix, orderPreserving: Flag) -> tuple[Matrix, Matrix]:
    b.check(b.equal(arg.columns, 1), "`recode` needs one column, not a {}x{} matrix", *arg.shape)
    codes, room = b.new_matrix(arg.rows, ONE, SI64), b.new_matrix(arg.rows, ONE, arg.type)
    count = Array.of(b.allocate((ONE,), INT64))
    b.call(sorting.recode, [codes, room, count], arg, orderPreserving, is_text=arg.type is STR)
    distinct = _extent_within(b, views.load(b, count).scalar, [arg.rows])
    return codes, Matrix(Array(room.view._replace(shape=(distinct, ONE))), arg.type)


@builtin("solve")
def _solve(b: ScriptBuilder, lhs: Numbers, rhs: Numbers) -> Matrix:
    kind = max(lhs.type, rhs.type) if lhs.type.is_float or rhs.type.is_float else F64
    message = "`solve` needs a square matrix and a right side with as many rows, not {}x{} and {}x{}"
    b.check(b.every(_is_square(b, lhs), b.equal(lhs.rows, rhs.rows)), message, *lhs.shape, *rhs.shape)
    result = b.new_matrix(lhs.columns, rhs.columns, kind)
    b.call(linear_algebra.solve, [result], casts.to_type(b, lhs, kind), casts.to_type(b, rhs, kind))
    return result


@builtin("eigen", results=2, mnemonic="eigenCal")
def _eigen(b: ScriptBuilder, arg: Floats) -> tuple[Matrix, Matrix]:
    b.check(_is_square(b, arg), "`eigen` needs a square matrix, not {}x{}", *arg.shape)
    side = arg.rows
    results = b.new_matrix(side, ONE, arg.type), b.new_matrix(side, side, arg.type)
    b.call(linear_algebra.eigen, results, arg)
    return results


@builtin("svd", results=3)
def _svd(b: ScriptBuilder, arg: Floats) -> tuple[Matrix, ...]:
    least = b.apply("minimum", arg.shape, INT64)
    count = b.poly(least) if constant_of(least) is not None else _extent_within(b, least, arg.shape)
    shapes = (arg.rows, count), (count, ONE), (arg.columns, count)
    results = tuple(b.new_matrix(*shape, arg.type, checked=True) for shape in shapes)
    b.call(linear_algebra.svd, results, arg)
    return results


def _extent_within(b: ScriptBuilder, count: array.Scalar, limits: Sequence[Poly]) -> Poly:
    return integers.bounded(b, count, Bounds(0, LARGEST_EXTENT, upper=list(limits)))


def _is_square(b: ScriptBuilder, matrix: Matrix) -> array.Scalar:
    return b.equal(matrix.rows, matrix.columns)
