"""Built-ins that describe a value."""

import functools

from fusile.frontends.daphne import casts, cells, products, texts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar, Text
from fusile.library.daphne.value_types import BOOL, F64, SIZE


@builtin("nrow", mnemonic="numRows")
def _rows(b: ScriptBuilder, arg: Matrix) -> Scalar:
    return Scalar(arg.rows, SIZE)


@builtin("ncol", mnemonic="numCols")
def _columns(b: ScriptBuilder, arg: Matrix) -> Scalar:
    return Scalar(arg.columns, SIZE)


@builtin("ncell", mnemonic="numCells")
def _cells(b: ScriptBuilder, arg: Matrix) -> Scalar:
    return Scalar(b.as_extent(arg.array.size), SIZE)


@builtin("typeOf")
def _type_of(b: ScriptBuilder, arg: Scalar | Text | Matrix) -> Text:
    if not isinstance(arg, Matrix):
        return Text.of("const char*" if isinstance(arg, Text) else arg.type.printed)
    rows, columns = (casts.to_text(Scalar(extent, SIZE)) for extent in arg.shape)
    parts = Text.of(f"{b.storage(arg)}("), rows, Text.of("x"), columns, Text.of(f", {arg.type.printed})")
    return functools.reduce(lambda left, right: texts.joined(b, left, right), parts)


@builtin("sparsity")
def _sparsity(b: ScriptBuilder, arg: Matrix) -> Scalar:
    return b.constant(-1 if arg.sparsity is None else arg.sparsity, F64)


@builtin("isSymmetric")
def _is_symmetric(b: ScriptBuilder, arg: Matrix) -> Scalar:
    square = cells.square(b, arg, "isSymmetric")
    if arg.symmetric or square.rows == 1:
        return b.constant(True, BOOL)
    off_diagonal = cells.positions(b, square.shape, 0) < cells.positions(b, square.shape, 1)
    differs = cells.term(b, square).apply("not_equal", cells.term(b, products.transposed(square)))
    return Scalar(b.negation((differs & off_diagonal).total("logical_or").scalar), BOOL)
