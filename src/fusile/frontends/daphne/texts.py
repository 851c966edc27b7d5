"""Operations on strings, as scalars and as the cells of matrices."""

from collections.abc import Callable
from typing import TypeAlias

from fusile.dialects import array
from fusile.dialects.poly import ONE
from fusile.frontends.daphne import casts, cells, indexing, literals
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.values import Handle, Matrix, Scalar, Text
from fusile.frontends.shared.builder import constant_of
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import SI64, STR

Operand: TypeAlias = Scalar | Text | Matrix

_MOST_PIECES = 64
_LONGEST_CONSTANT = 1 << 16  # doubling a string over and over is a matter for the run time


def joined(b: ScriptBuilder, left: Text, right: Text) -> Text:
    *before, last = left.pieces
    first, *after = right.pieces
    middle = (
        (strings.concatenation(last, first),)
        if isinstance(last, str) and isinstance(first, str)
        else (last, first)
    )
    text = Text((*before, *middle, *after))
    if len(text.pieces) > _MOST_PIECES or (isinstance(middle[0], str) and len(middle[0]) > _LONGEST_CONSTANT):
        return Text.of(b.string_object(text))
    return text


def spliced(before: Text, value: Text) -> Text:
    """A string that is not a literal, as it is about to be joined to another: see `strings.Spliced`."""
    if value.constant is None:
        return value
    written = "".join(filter(None, before.query_template))
    return Text.of(strings.spliced_string(written, value.constant))


def concatenated(b: ScriptBuilder, left: Operand, right: Operand, operator: str) -> Text | Matrix:
    if not isinstance(left, Matrix) and not isinstance(right, Matrix):
        return joined(b, casts.to_text(left), casts.to_text(right))
    first, second = _matrices(b, left, right, operator)
    result = b.new_matrix(first.rows, first.columns, STR)
    b.call(strings.concatenate, [result], first, second)
    return result


def comparable(b: ScriptBuilder, left: Operand, right: Operand, operator: str) -> tuple[Scalar | Matrix, ...]:
    """Two si64 values that compare as the strings do."""
    zero = b.constant(0, SI64)
    if not isinstance(left, Matrix) and not isinstance(right, Matrix):
        texts = casts.to_text(left), casts.to_text(right)
        if texts[0].constant is not None and texts[1].constant is not None:
            return b.constant(strings.order_of(texts[0].constant, texts[1].constant), SI64), zero
        return b.host(strings.order_of, [SI64], *texts, pure=True)[0], zero
    if operator in ("==", "!="):
        return tuple(_codes(b, side) for side in (left, right))
    first, second = _matrices(b, left, right, operator)
    orders = b.new_matrix(first.rows, first.columns, SI64)
    b.call(strings.orders_of, [orders], first, second)
    return orders, zero


def _codes(b: ScriptBuilder, value: Operand) -> Scalar | Matrix:
    if isinstance(value, Matrix):
        return Matrix(casts.to_type(b, value, STR).array, SI64)
    return b.scalar(casts.as_cell(b, value, STR), SI64)


def _matrices(b: ScriptBuilder, left: Operand, right: Operand, operator: str) -> tuple[Matrix, ...]:
    """Both operands as str matrices of the result's shape."""
    shape = next(side.shape for side in (left, right) if isinstance(side, Matrix))
    codes = (_codes(b, side) for side in (left, right))
    terms = (
        cells.stretched(b, x, shape, operator) if isinstance(x, Matrix) else cells.term(b, x) for x in codes
    )
    return tuple(cells.matrix_of(term, shape, STR) for term in terms)


def ranked(b: ScriptBuilder, matrix: Matrix) -> tuple[Matrix, Callable[[Scalar | Matrix], Text | Matrix]]:
    """Numbers that are ordered as the strings are, and what turns some of them back into strings."""
    b.check(b.at_least(matrix.array.size, 1), "a {}x{} matrix has no least or greatest string", *matrix.shape)
    ranks, by_rank = (
        b.new_matrix(matrix.rows, matrix.columns, SI64),
        b.new_matrix(matrix.array.size, ONE, STR),
    )
    b.call(strings.rank, [ranks, by_rank], matrix)

    def restored(chosen: Scalar | Matrix) -> Text | Matrix:
        places = chosen if isinstance(chosen, Matrix) else casts.as_matrix(b, chosen)
        found = indexing.taken(b, by_rank, literals.reshaped(b, places, (places.array.size, ONE)), 0)
        if isinstance(chosen, Matrix):
            return literals.reshaped(b, found, chosen.shape)
        return casts.to_text(casts.as_scalar(b, found))

    return ranks, restored


def chosen(b: ScriptBuilder, condition: array.Scalar, if_true: Text, if_false: Text) -> Text:
    if (known := constant_of(condition)) is not None:
        return if_true if known else if_false
    return Text.of(b.host(strings.chosen, [Handle], condition, if_true, if_false, pure=True)[0])


def with_case(b: ScriptBuilder, value: Text | Matrix, *, upper: bool) -> Text | Matrix:
    if isinstance(value, Matrix):
        result = b.new_matrix(value.rows, value.columns, STR)
        b.call(strings.with_cases, [result], value, upper=upper)
        return result
    if value.constant is not None:
        return Text.of(strings.with_case(value.constant, upper=upper))
    return Text.of(b.host(strings.with_case, [Handle], value, pure=True, upper=upper)[0])
