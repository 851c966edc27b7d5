"""A frame in the front end: its making, indexing, casts and operators."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from xdsl.ir import SSAValue

from fusile.dialects import frame as dialect
from fusile.dialects.array import ScalarType
from fusile.dialects.host import OBJECT
from fusile.dialects.poly import ONE, Poly
from fusile.errors import ScriptError
from fusile.frontends.daphne import casts, indexing, operators
from fusile.frontends.daphne.building import MatrixResult, ScriptBuilder
from fusile.frontends.daphne.frame_facts import UNKNOWN, Argument, Known, constants_of, literal_cells
from fusile.frontends.daphne.parameters import as_flag, as_numbers, constant_flag, expect, noted_strings
from fusile.frontends.daphne.values import Compound, Handle, Matrix, Range, Scalar, Selector, Text, Value
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.library.daphne.value_types import BOOL, F64, SI64, SIZE, STR, UI64, ValueType
from fusile.library.frames import extra, plan
from fusile.library.frames import operators as relational
from fusile.library.frames.schema import (
    FrameError,
    LateFrameError,
    Schema,
    cell_type,
    default_label,
    is_temporal,
)
from fusile.operations import INT64

_WIDEST_TYPED = 4096  # columns; of a wider matrix, a frame's type says only what they have in common


@dataclass(frozen=True, eq=False)
class Frame(Compound):
    value: SSAValue
    known: Known
    declared: bool = True  # the script or a `.meta` has chosen its types, so DAPHNE's quirks apply to it

    @property
    def schema(self) -> Schema | None:
        return self.known.schema

    @property
    def handle(self) -> Handle:
        return Handle(self.value)

    def typed(self, b: ScriptBuilder) -> SSAValue:
        """The value, with a frame type if the schema is known."""
        if self.schema is None or dialect.schema_of(self.value) == self.schema:
            return self.value
        return b.add(dialect.OpenOp.of(self.value, results=[dialect.FrameType(self.schema)])).results[0]

    def height(self, b: ScriptBuilder) -> Poly:
        rows = b.add(dialect.HeightOp.of(self.value, results=[ScalarType.of(INT64)])).results[0]
        b.facts.bounds[rows] = Bounds(0, LARGEST_EXTENT)
        return Poly.of(rows)

    def width(self, b: ScriptBuilder) -> Poly:
        if self.known.types is not None:
            return Poly.of(len(self.known.types))
        return b.poly(b.host("frames.tables.width", [SI64], self.handle, pure=True)[0].value)

    # As a compound value

    def describe(self) -> str:
        return "frame"

    def kind(self) -> Hashable:
        return self.known, self.declared

    def parts(self) -> Sequence[Value]:
        return [self.handle]

    def with_parts(self, parts: Sequence[Value]) -> Self:
        (handle,) = parts
        assert isinstance(handle, Handle)
        return replace(self, value=handle.value)

    def widened(self, b: ScriptBuilder, other: Compound) -> Compound | None:
        if not isinstance(other, Frame):
            return None
        b.open_arguments.decide_branches()
        return Frame(self.value, self.known.shared_with(other.known), self.declared and other.declared)

    def exported(self, b: ScriptBuilder) -> SSAValue:
        return self.value

    def call(self, b: ScriptBuilder, name: str, arguments: Sequence[Value]) -> Any:
        match name, arguments[1:]:
            case "nrow", []:
                return Scalar(self.height(b), SIZE)
            case "ncol", []:
                return Scalar(self.width(b), SIZE)
            case "ncell", []:
                return Scalar(self.height(b) * self.width(b), SIZE)
            case "typeOf", []:
                return b.host("frames.printing.header", [STR], self.handle, pure=True)[0]
            case "print", flags:
                err = as_flag(b, flags[1], "`err` of `print`") if flags[1:] else b.constant(False, BOOL)
                b.host("frames.printing.show", [], self.handle, err)
                return None
            case "cbind" | "rbind", others:
                frames = [expect(b, each, f"`rhs` of `{name}`, like `lhs`,", Frame) for each in others]
                bind = _beside if name == "cbind" else _below
                return functools.reduce(functools.partial(bind, b), frames, self)
            case "order", [*keys, indexes]:
                return self._sorted(b, keys, indexes)
        return NotImplemented

    def _sorted(self, b: ScriptBuilder, keys: Sequence[Value], indexes: Value) -> Value:
        if not keys or len(keys) % 2:
            message = "`order` takes its columns, then whether each ascends, and then `returnIndexes`"
            raise b.error(message, ScriptError.PARSING)
        half = len(keys) // 2
        arguments = [column_key(b, key, "a column of `order`") for key in keys[:half]]
        arguments += [Scalar(as_flag(b, key, "a direction of `order`"), BOOL) for key in keys[half:]]
        if not constant_flag(b, as_flag(b, indexes, "`returnIndexes` of `order`"), "returnIndexes"):
            return operate(b, relational.sort, [self], *arguments, otherwise=self.known)
        return positions_in(b, operate(b, relational.sorted_positions, [self], *arguments))

    # Indexing

    def index(self, b: ScriptBuilder, rows: Selector, columns: Selector) -> Frame:
        frame = self._columns(b, columns)
        if rows is None or rows == Range(None, None):
            return frame
        if isinstance(rows, Matrix):
            positions = indexing.checked_positions(b, rows, frame.height(b), "row")
            return frame._rows(b, "rows_at", positions.view)
        return frame._rows(b, "row_range", *indexing.span(b, rows, frame.height(b), "row"))

    def filter(self, b: ScriptBuilder, rows: Value | None, columns: Value | None) -> Frame:
        if columns is not None:
            raise b.error("only the rows of a frame can be filtered")
        return self if rows is None else self._rows(b, "rows_where", as_numbers(b, rows, "a filter").view)

    def _rows(self, b: ScriptBuilder, routine: str, *operands: Any) -> Frame:
        op = dialect.RowsOp.of(
            self.typed(b), f"frames.tables.{routine}", operands, results=[_type_for(self.schema)]
        )
        return replace(self, value=b.add(op).results[0])

    def _columns(self, b: ScriptBuilder, selector: Selector) -> Frame:
        some = Known(common=self.known.common)
        if selector is None or selector == Range(None, None):
            return self
        if isinstance(selector, Text):
            return operate(b, relational.labelled, [self], selector, otherwise=some)
        if isinstance(selector, Matrix) and selector.type is STR:
            return operate(b, relational.columns_labelled, [self], *_labels_in(b, selector), otherwise=some)
        if isinstance(selector, Matrix):
            b.open_arguments.decide(selector)
            width = self.width(b).constant
            if width and (cells := literal_cells(b, selector)):
                places = [b.constant(cell + width if -width <= cell < 0 else cell, SI64) for cell in cells]
                return operate(b, relational.columns_at, [self], *places, otherwise=some)
            positions = indexing.checked_positions(b, selector, self.width(b), "column")
            return operate(b, relational.columns_at, [self], positions, otherwise=some)
        return self.column_range(b, *indexing.span(b, selector, self.width(b), "column"))

    def column_range(self, b: ScriptBuilder, start: Poly, count: Poly) -> Frame:
        known = Known(common=self.known.common)
        if self.known.types is not None and start.constant is not None and count.constant is not None:
            known = Known.of(None, self.known.types[start.constant :][: count.constant])
        return operate(
            b, relational.column_range, [self], Scalar(start, SI64), Scalar(count, SI64), otherwise=known
        )

    # Casts and operators

    def cast(self, b: ScriptBuilder, data_type: str | None, value_type: ValueType | None) -> Any:
        if data_type in ("matrix", "scalar"):
            matrix = self.as_matrix(b, value_type)
            return matrix if data_type == "matrix" else casts.as_scalar(b, matrix)
        return self if data_type == "frame" and value_type is None else NotImplemented

    def as_matrix(self, b: ScriptBuilder, kind: ValueType | None) -> Matrix:
        """The frame as a matrix. If the type of its cells is unknown, it is taken for f64, and checked."""
        types, options = self.known.types, dict[str, Any]({} if self.declared else {"declared": False})
        if kind is None and (known := types or (self.known.common and (self.known.common,))):
            kind = cell_type(known, self.declared)
        elif kind is None:
            kind, options["assumed"] = F64, True
        result = MatrixResult(kind, None, None if types is None else Poly.of(len(types)))
        matrix: Matrix = b.host(
            "frames.tables.to_matrix", [result], self.handle, type=_stored(kind), **options
        )[0]
        return matrix

    def binary(self, b: ScriptBuilder, operator: str, other: Value, reflected: bool = False) -> Any:
        """An operator on a frame and a scalar. Each run of columns of one type is treated as a matrix."""
        if not isinstance(other, Scalar | Text) or operator == "@":
            return NotImplemented
        types = self.known.types
        if types == ():
            return self
        if self.known.common is not None:
            if is_temporal(self.known.common) and isinstance(other, Scalar):  # it would work on their text
                raise b.error(f"`{operator}` cannot combine a {self.known.common} and a number; use `sql`")
            operands = self.as_matrix(b, None), other
            result = operators.binary(b, operator, *(operands[::-1] if reflected else operands))
            assert isinstance(result, Matrix)
            kind = _stored(result.type)
            (handle,) = b.host(
                "frames.tables.from_matrix", [Handle], result, self.handle, keeps=False, type=kind
            )
            return Frame(
                handle.value, Known(self.known.labels, types and (kind,) * len(types), kind), self.declared
            )
        if types is None:
            raise b.error(
                f"`{operator}` needs to know the frame's column types at compile time; cast it to a matrix"
            )
        changes = [place for place in range(1, len(types)) if types[place] != types[place - 1]]
        cut = changes[len(changes) // 2]
        halves = (
            self.column_range(b, Poly.of(start), Poly.of(count))
            for start, count in ((0, cut), (cut, len(types) - cut))
        )
        return _beside(b, *(half.binary(b, operator, other, reflected) for half in halves))


def _labels_in(b: ScriptBuilder, strings: Matrix) -> list[Argument]:
    if (texts := noted_strings(b, strings)) is not None:
        return list(map(Text.of, texts))
    return b.host("daphne.strings.decode", [Handle], strings, keeps=False)


def _stored(kind: ValueType) -> str:
    return str(UI64 if kind is SIZE else kind)


def _type_for(schema: Schema | None) -> Any:
    return OBJECT if schema is None else dialect.FrameType(schema)


def _beside(b: ScriptBuilder, left: Frame, right: Frame) -> Frame:
    known, declared = left.known.beside(right.known), left.declared and right.declared
    if known.schema is None:
        return Frame(
            b.host("frames.tables.beside", [Handle], left.handle, right.handle)[0].value, known, declared
        )
    op = dialect.BesideOp.of(left.typed(b), right.typed(b), results=[dialect.FrameType(known.schema)])
    return Frame(b.add(op).results[0], known, declared)


def _below(b: ScriptBuilder, top: Frame, bottom: Frame) -> Frame:
    return operate(
        b, relational.append, [top, bottom], otherwise=max(top.known, bottom.known, key=Known.detail)
    )


def column_key(b: ScriptBuilder, key: Value, role: str) -> Argument:
    """A label or a position."""
    found: Scalar | Text = expect(b, key, role, Scalar, Text)
    return found if isinstance(found, Text) else casts.to_type(b, found, SI64)


def operate(
    b: ScriptBuilder,
    operator: relational.Operator,
    frames: Sequence[Frame],
    *arguments: Argument,
    otherwise: Known = UNKNOWN,
    **options: Any,
) -> Frame:
    """Plans the operator now if all about it is known. If not, the result is as known as `otherwise`."""
    schemas, constants = [frame.schema for frame in frames], constants_of(arguments)
    declared = all(frame.declared for frame in frames)
    if constants is not None and None not in schemas:
        try:
            inputs = [plan.Input(number, schema or ()) for number, schema in enumerate(schemas)]
            relation = operator(*inputs, *constants, **options)
        except LateFrameError:
            pass
        except FrameError as error:
            raise b.error(error.message) from None
        else:
            result = dialect.build(relation, [frame.typed(b) for frame in frames], b.add)
            return Frame(result, Known.exactly(plan.schema(relation)), declared)
    b.open_arguments.decide(*arguments)
    operands = (*(frame.handle for frame in frames), *arguments)
    late: dict[str, Any] = {"operator": operator.__name__, "frames": len(frames), "options": options}
    return Frame(
        b.host("frames.late.operate", [Handle], *operands, keeps=False, **late)[0].value, otherwise, declared
    )


def positions_in(b: ScriptBuilder, frame: Frame) -> Matrix:
    """A frame's only column, as a matrix of positions."""
    result: Matrix = b.host(
        "frames.tables.to_matrix", [MatrixResult(SIZE, None, ONE)], frame.handle, type="ui64"
    )[0]
    return result


# Making frames


def require_packages() -> None:
    try:
        extra.require()
    except ScriptError as error:
        raise ScriptError(error.message, ScriptError.COMPILATION) from None


def adopt(b: ScriptBuilder, value: SSAValue, schema: Schema | None) -> Frame:
    casts.refuse_trailing_text(b)
    return Frame(value, Known.exactly(schema), declared=False)


def from_file(b: ScriptBuilder, opened: SSAValue, schema: Schema | None, *, declared: bool) -> Frame:
    require_packages()
    declared = declared and not any(is_temporal(kind) for _, kind in schema or ())
    scan = b.add(dialect.ScanOp.of(opened, results=[_type_for(schema)])).results[0]
    return Frame(scan, Known.exactly(schema)) if declared else adopt(b, scan, schema)


def from_columns(b: ScriptBuilder, labels: Sequence[Value], columns: Sequence[Value]) -> Frame:
    require_packages()
    texts: list[Text] = [expect(b, label, "a frame's label", Text) for label in labels]
    matrices: list[Matrix] = [expect(b, column, "a frame's column", Matrix) for column in columns]
    types, constants = tuple(_stored(matrix.type) for matrix in matrices), constants_of(texts)
    b.open_arguments.decide(*texts)
    operands, given = (texts, None) if constants is None else ([], tuple(constants))
    (handle,) = b.host(
        "frames.tables.from_columns", [Handle], *matrices, *operands, keeps=False, types=types, labels=given
    )
    return Frame(handle.value, Known.of(constants, types))


def from_matrix(b: ScriptBuilder, matrix: Matrix) -> Frame:
    require_packages()
    kind, count = _stored(matrix.type), b.facts.simplify(matrix.columns).constant
    known = Known(common=kind)
    b.open_arguments.decide(matrix.columns)
    if count is not None and count <= _WIDEST_TYPED:
        known = Known.of(list(map(default_label, range(count))), [kind] * count)
    return Frame(
        b.host("frames.tables.from_matrix", [Handle], matrix, keeps=False, type=kind)[0].value, known
    )
