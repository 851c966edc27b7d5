"""Conversions between value types and between data types."""

from typing import Any, TypeVar

import numpy as np

from fusile.dialects import array
from fusile.dialects.poly import ONE, Poly
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.values import WORDS, Compound, Matrix, Scalar, Text, Value
from fusile.frontends.shared import elementwise
from fusile.frontends.shared.facts import SAFE
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import BOOL, SI64, STR, ValueType
from fusile.operations import INT64

Numeric = TypeVar("Numeric", bound=Scalar | Matrix)


def to_type(b: ScriptBuilder, value: Numeric, kind: ValueType) -> Numeric:
    """A scalar or matrix in another value type. For a scalar, `kind` is not str: see `to_text`."""
    if value.type is kind:
        return value
    convert: Any = _converted if isinstance(value, Scalar) else _converted_cells
    result: Numeric = convert(b, value, kind)
    return result


def refuse_trailing_text(b: ScriptBuilder) -> None:
    """Notes that the script has data that DAPHNE could not read.

    From here on, converting "1,200 kg" to a number is an error. DAPHNE would give 1.
    """
    b.notes[refuse_trailing_text] = {"whole": True}


def _converted_cells(b: ScriptBuilder, value: Matrix, kind: ValueType) -> Matrix:
    if STR in (kind, value.type):
        result = b.new_matrix(value.rows, value.columns, kind)
        if kind is STR:
            b.call(strings.from_numbers, [result], value)
        else:
            b.call(strings.to_numbers, [result], value, **b.notes.get(refuse_trailing_text, {}))
        return result
    if value.type.dtype == kind.dtype:
        return Matrix(value.array, kind, cell=value.cell)
    if value.shape == (ONE, ONE):
        return as_matrix(b, _converted(b, b.scalar(b.only_cell(value), value.type), kind))
    cells = layouts.squeezed(value.array)
    if value.type.is_float and kind.is_integer and kind.dtype.itemsize < 8:
        cells = elementwise.copy(b, cells, INT64)
    return Matrix(layouts.unsqueezed(elementwise.copy(b, cells, kind.dtype), value.shape), kind)


def _converted(b: ScriptBuilder, number: Scalar, kind: ValueType) -> Scalar:
    if number.type in WORDS and kind in WORDS:
        return Scalar(number.value, kind)
    item = number.value
    if item in b.truths:
        return from_truth(b, b.truths[item], kind)
    whole = integer_of(b, number)
    if number.type.is_float and kind.is_integer:
        if whole is not None:
            item = whole
        elif kind.dtype.itemsize < 8:
            item = b.convert(item, INT64)  # so that narrowing wraps on every machine
    elif whole is None or not kind.is_float:
        item = item if kind in WORDS else b.item(number)
    dtype = INT64 if kind in WORDS and array.dtype_of(item).kind != "f" else kind.dtype
    return with_integer(b, b.scalar(b.convert(item, dtype), kind), whole)


def integer_of(b: ScriptBuilder, number: Scalar) -> Poly | None:
    """The value, if it is known to be an int64. So `seq(0.0, nrow(X) - 1)` has the rows of `X`."""
    if isinstance(value := number.value, Poly):
        return value if b.is_exact(value) and (number.type is SI64 or b.facts.nonnegative(value)) else None
    if (known := number.constant) is not None:
        return Poly.of(int(known)) if abs(float(known)) < SAFE and known == int(known) else None
    return b.integers.get(value)


def with_integer(b: ScriptBuilder, number: Scalar, whole: Poly | None) -> Scalar:
    """Note that a float is this integer, unless it may have been rounded."""
    if whole is not None and number.type.is_float and b.is_within(whole, largest_exact(number.type)):
        b.integers[number.value] = whole
    return number


def largest_exact(kind: ValueType) -> int:
    """The integer up to which a float type holds them all."""
    return 2 << int(np.finfo(kind.dtype).nmant)


def from_truth(b: ScriptBuilder, condition: array.Scalar, kind: ValueType) -> Scalar:
    """A condition as 1 or 0. A branch on that gets the condition back, with all that it implies."""
    number = b.scalar(b.convert(condition, INT64 if kind in WORDS else kind.dtype), kind)
    if kind is not BOOL and number.constant is None:
        b.truths[number.value] = condition
    return number


def as_strings(b: ScriptBuilder, value: Scalar | Text | Matrix) -> Text | Matrix:
    return to_type(b, value, STR) if isinstance(value, Matrix) else to_text(value)


def to_text(value: Scalar | Text) -> Text:
    if isinstance(value, Text):
        return value
    return Text((value if value.constant is None else strings.spliced_number(value.constant),))


def as_cell(b: ScriptBuilder, value: Scalar | Text, kind: ValueType) -> array.Scalar:
    """The scalar as a cell of a matrix of this type."""
    if kind is STR:
        return b.only_cell(as_matrix(b, to_text(value)))
    assert isinstance(value, Scalar)
    return b.item(to_type(b, value, kind))


def as_matrix(b: ScriptBuilder, value: Scalar | Text) -> Matrix:
    if isinstance(value, Scalar):
        return b.filled(b.item(value), ONE, ONE, value.type)
    if value.constant is None:
        found: Matrix = b.host(strings.as_column, [MatrixResult(STR, ONE, ONE)], value)[0]
        return found
    result = b.new_matrix(ONE, ONE, STR)
    b.call(strings.constants, [result], texts=(value.constant,))
    return result


def as_scalar(b: ScriptBuilder, matrix: Matrix) -> Scalar | Text:
    single = b.every(b.equal(matrix.rows, 1), b.equal(matrix.columns, 1))
    b.check(single, "only a 1x1 matrix can be cast to a scalar, but this one is {}x{}", *matrix.shape)
    if matrix.type is STR:
        text: Text = b.host(strings.of_code, [STR], b.only_cell(matrix), pure=True)[0]
        return text
    return b.scalar(b.only_cell(matrix), matrix.type)


def cast(b: ScriptBuilder, value: Value, data_type: str | None, kind: ValueType | None) -> Value:
    """`as.data_type<kind>(value)`"""
    if isinstance(value, Compound) and (result := value.cast(b, data_type, kind)) is not NotImplemented:
        converted: Value = result
        return converted
    if not isinstance(value, Scalar | Text | Matrix) or (data_type == "frame" and kind is not None):
        wanted = f"{data_type}<{kind}>" if data_type and kind else data_type or kind
        raise b.error(f"{value.describe()} cannot be cast to {wanted}")
    if data_type == "frame":
        from fusile.frontends.daphne import frames

        frame: Value = frames.from_matrix(b, value if isinstance(value, Matrix) else as_matrix(b, value))
        return frame
    if isinstance(value, Matrix):
        matrix = to_type(b, value, kind or value.type)
        return as_scalar(b, matrix) if data_type == "scalar" else matrix
    if data_type == "matrix":
        return to_type(b, as_matrix(b, value), kind or value.type)
    if kind in (None, STR):
        return value if kind is None else to_text(value)
    assert kind is not None
    if isinstance(value, Text):
        return as_scalar(b, to_type(b, as_matrix(b, value), kind))
    return to_type(b, value, kind)


def truth(b: ScriptBuilder, value: Value, role: str) -> array.Scalar:
    """A value as a condition. A 1x1 matrix will do."""
    if isinstance(value, Matrix) and value.type is not STR:
        value = as_scalar(b, value)
    if not isinstance(value, Scalar):
        raise b.error(f"{role} must be a number, not {value.describe()}")
    return to_type(b, value, BOOL).value
