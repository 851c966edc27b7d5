"""Conversions between value types and between data types."""

from typing import TypeVar

from fusile.dialects import array
from fusile.dialects.poly import ONE, Poly
from fusile.frontends import elementwise
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.values import WORDS, Compound, Matrix, Scalar, Text, Value
from fusile.operations import INT64
from fusile.runtime.daphne import strings
from fusile.runtime.daphne.value_types import BOOL, STR, ValueType

Numeric = TypeVar("Numeric", Scalar, Matrix)


def to_type(b: ScriptBuilder, value: Numeric, kind: ValueType) -> Numeric:
    """For a scalar, `kind` is not str: see `to_text`."""
    if value.type is kind:
        return value
    if isinstance(value, Scalar):
        return _converted(b, value, kind)
    if STR in (kind, value.type):
        result = b.new_matrix(value.rows, value.columns, kind)
        if kind is STR:
            b.call(strings.from_numbers, [result], value)
        else:
            b.call(strings.to_numbers, [result], value)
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
    if number.type.is_float and kind.is_integer and kind.dtype.itemsize < 8:
        item = b.convert(item, INT64)  # so that narrowing wraps on every machine
    elif isinstance(item, Poly) and kind.is_float and not (b.is_exact(item) and b.facts.nonnegative(item)):
        item = b.item(number)
    return b.scalar(
        b.convert(item, INT64 if kind in WORDS and not number.type.is_float else kind.dtype), kind
    )


def from_truth(b: ScriptBuilder, condition: array.Scalar, kind: ValueType) -> Scalar:
    """1 or 0. A branch on it gets the condition back, with all that it implies."""
    number = b.scalar(b.convert(condition, INT64 if kind in WORDS else kind.dtype), kind)
    if kind is not BOOL and number.constant is None:
        b.truths[number.value] = condition
    return number


def as_strings(b: ScriptBuilder, value: Scalar | Text | Matrix) -> Text | Matrix:
    return to_type(b, value, STR) if isinstance(value, Matrix) else to_text(value)


def to_text(value: Scalar | Text) -> Text:
    if isinstance(value, Text):
        return value
    return Text((value if value.constant is None else strings.of_number(value.constant),))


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
    """A condition. A 1x1 matrix will do."""
    if isinstance(value, Matrix) and value.type is not STR:
        value = as_scalar(b, value)
    if not isinstance(value, Scalar):
        raise b.error(f"{role} must be a number, not {value.describe()}")
    return to_type(b, value, BOOL).value
