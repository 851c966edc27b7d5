"""Matrix literals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Shape
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import casts, layouts
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.parameters import as_count, note_strings
from fusile.frontends.daphne.values import Matrix, Scalar, Text, Value
from fusile.frontends.shared import integers
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.values import Array
from fusile.library.daphne import constants, strings
from fusile.library.daphne.value_types import STR

_MOST_STORED = 16  # constant cells; beyond this, one call copies them all


def column(b: ScriptBuilder, values: Sequence[Value]) -> Matrix:
    numbers = [value for value in values if isinstance(value, Scalar)]
    texts = [value for value in values if isinstance(value, Text)]
    if len(values) not in (len(numbers), len(texts)):
        kinds = " and ".join(dict.fromkeys(value.describe() for value in values))
        raise b.error(f"a matrix literal holds either numbers or strings, not {kinds}", ScriptError.PARSING)
    return _of_numbers(b, numbers) if numbers else _of_texts(b, texts)


def _of_numbers(b: ScriptBuilder, numbers: Sequence[Scalar]) -> Matrix:
    kind = max(number.type for number in numbers)
    items = [casts.as_cell(b, number, kind) for number in numbers]
    known = list(map(constant_of, items))
    if len(items) == 1:
        result = b.filled(items[0], ONE, ONE, kind)
    else:
        result = b.new_matrix(Poly.of(len(items)), ONE, kind)
        copied = sum(each is not None for each in known) > _MOST_STORED
        if copied:
            data = np.array([0 if each is None else each for each in known], kind.dtype)
            b.call(constants.copy_to, [result], data=data.tobytes().hex())
        for place, item in enumerate(items):
            if not copied or known[place] is None:
                b.add(array.StoreOp.of(result.view.through((), (Poly.of(place), ZERO)), item))
    if any(each is None for each in known):
        return result
    return replace(result, sparsity=sum(bool(each) for each in known) / len(known))


def _of_texts(b: ScriptBuilder, texts: Sequence[Text]) -> Matrix:
    rows = Poly.of(len(texts))
    if any(text.constant is None for text in texts):
        found: Matrix = b.host(strings.as_column, [MatrixResult(STR, rows, ONE)], *texts)[0]
        return found
    result = b.new_matrix(rows, ONE, STR)
    known = tuple(text.constant or "" for text in texts)
    b.call(strings.constants, [result], texts=known)
    note_strings(b, result, known)
    return result


def shaped(b: ScriptBuilder, cells: Matrix, rows: Value | None, columns: Value | None) -> Matrix:
    """`[...](rows, columns)`"""
    given = [None if each is None else as_count(b, each, "a literal's dimension") for each in (rows, columns)]
    known = next(extent for extent in given if extent is not None)
    if None in given:
        b.check(b.at_least(known, 1), "{} cells do not fit a dimension of 0", cells.rows)
    shape = tuple(integers.floor_divide(b, cells.rows, known) if each is None else each for each in given)
    return reshaped(b, cells, shape)


def reshaped(b: ScriptBuilder, matrix: Matrix, shape: Shape) -> Matrix:
    """The matrix in another shape, with its cells in row-major order."""
    if shape == matrix.shape:
        return matrix
    b.check_size(*shape)
    message = "the cells of a {}x{} matrix do not fit the shape {}x{}"
    b.check(b.equal(matrix.array.size, shape[0] * shape[1]), message, *matrix.shape, *shape)
    extents, source = layouts.long_extents(shape), layouts.squeezed(matrix.array)
    if source.shape != extents:
        view = layouts.contiguous(b, matrix.array).view
        strides = array.dense_strides(extents, range(len(extents)))
        source = Array.of(b.strided(view.buffer, view.address().origin(), extents, strides))
    return Matrix(
        layouts.unsqueezed(source, shape), matrix.type, matrix.sparsity, nonnegative=matrix.nonnegative
    )
