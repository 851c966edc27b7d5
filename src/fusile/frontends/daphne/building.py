"""The builder for scripts: source positions, errors, typed scalars, and calls of the run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.ir import SSAValue

from fusile.dialects import array, host
from fusile.dialects.array import View
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, Poly
from fusile.errors import Position, ScriptError
from fusile.frontends import elementwise, hosting, views
from fusile.frontends.builder import FALSE, TRUE, Builder, Op
from fusile.frontends.daphne.ownership import Ownership
from fusile.frontends.daphne.values import WORDS, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.values import Array
from fusile.runtime.daphne import strings
from fusile.runtime.daphne.value_types import STR, ValueType
from fusile.runtime.scripts.request import Request

Operand: TypeAlias = Value | Array | array.Scalar
Routine: TypeAlias = Callable[..., Any] | str  # a function of `fusile.runtime`, or its dotted name below that


@dataclass(frozen=True)
class MatrixResult:
    """Asks `ScriptBuilder.host` for a matrix. An extent that is given is trusted."""

    type: ValueType
    rows: Poly | None = None
    columns: Poly | None = None


Result: TypeAlias = ValueType | MatrixResult | type[Handle]


class ScriptBuilder(Builder):
    position = Position("", 0)

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self.ownership = Ownership(self.facts)
        self.notes: dict[Hashable, Any] = {}  # what built-ins remember from one call to the next
        self.complaints: list[ScriptError] = []  # static errors that count only if their code is kept

    def add(self, op: Op, *, on_entry: bool = False) -> Op:
        super().add(op, on_entry=on_entry)
        filename, line, column = self.position
        op.location = FileLineColLoc(StringAttr(filename), IntAttr(line), IntAttr(column))
        return op

    # Errors

    def error(self, message: str, status: int = ScriptError.COMPILATION) -> ScriptError:
        """A static error at the current position, for the caller to raise."""
        return ScriptError(message, status, self.position)

    def restart_unless(self, condition: array.Scalar) -> None:
        raise AssertionError("a script cannot restart")

    def check(self, condition: array.Scalar, message: str, *words: Poly) -> None:
        """A run-time error unless the condition holds. `message` is formatted with `words`."""
        self.require(condition, ValueError, message, *words)

    def fail(self, message: str, *words: Poly) -> NoReturn:
        """A run-time error whenever control gets here."""
        self.check(FALSE, message, *words)
        raise AssertionError

    def equal(self, left: Poly, right: Poly | int) -> array.Scalar:
        if self.facts.equal(left, right):
            return TRUE
        differs = self.facts.simplify(left - right).constant is not None
        return FALSE if differs else self.test("equal", left, Poly.of(right))

    def every(self, *conditions: array.Scalar) -> array.Scalar:
        """Their conjunction, which implies all that they do."""
        if FALSE in conditions:
            return FALSE
        result: array.Scalar = TRUE
        for condition in conditions:
            implied = self.implied.get((result, True), []) + self.implied.get((condition, True), [])
            result = self.both(result, condition)
            if implied:
                self.implied[result, True] = implied
        return result

    def either(self, first: array.Scalar, second: array.Scalar) -> array.Scalar:
        if TRUE in (first, second):
            return TRUE
        return (
            second if first == FALSE else first if second == FALSE else self.test("logical_or", first, second)
        )

    # Values

    def scalar(self, item: array.Scalar, kind: ValueType) -> Scalar:
        """`item` has the type's dtype or, for a 64-bit integer, is an int64."""
        return Scalar(self.poly(item) if kind in WORDS else item, kind)

    def constant(self, number: Any, kind: ValueType) -> Scalar:
        return self.scalar(Literal(np.asarray(number).astype(kind.dtype)[()]), kind)

    def item(self, scalar: Scalar) -> array.Scalar:
        """The number in its type's own dtype."""
        return self.convert(scalar.value, scalar.type.dtype)

    def new_matrix(self, rows: Poly, columns: Poly, kind: ValueType) -> Matrix:
        """Its cells are yet to be written."""
        return Matrix(Array.of(self.allocate((rows, columns), kind.dtype)), kind)

    def filled(self, item: array.Scalar, rows: Poly, columns: Poly, kind: ValueType) -> Matrix:
        cells = elementwise.statement(self, "convert", [item], (rows, columns), kind.dtype)
        return Matrix(cells, kind, cell=item if rows == ONE == columns else None)

    def only_cell(self, matrix: Matrix) -> array.Scalar:
        return views.load(self, matrix.array).scalar if matrix.cell is None else matrix.cell

    def is_sparse(self, matrix: Matrix) -> bool:
        """Whether DAPHNE would store it as CSR."""
        estimate, request = matrix.sparsity, self.request
        return request.select_matrix_repr and estimate is not None and estimate < request.sparsity_threshold

    # Calls of the run time

    def call(
        self, routine: Routine, targets: Iterable[Matrix | Array], *operands: Operand, **options: Any
    ) -> None:
        """`routine(*targets, *operands, **options)`, which fills the targets. Native code can do this too."""
        places = tuple(target.view for target in targets)
        self.add(
            array.CallOp.of(places, _name_of(routine), tuple(map(self._operand, operands)), repr(options))
        )

    def host(
        self,
        routine: Routine,
        results: Sequence[Result],
        *operands: Operand,
        keeps: bool = True,
        pure: bool = False,
        **options: Any,
    ) -> list[Any]:
        """`routine(*operands, **options)`, from Python. If it `keeps` a matrix, that is never updated in place."""
        passed = [self._operand(self._kept(each) if keeps else each) for each in operands]
        found = hosting.call(self, _name_of(routine), passed, list(map(_hosted, results)), options, pure=pure)
        return list(map(self._received, results, found))

    def _kept(self, operand: Operand) -> Operand:
        if not isinstance(operand, Matrix | Array):
            return operand
        cells = operand.array if isinstance(operand, Matrix) else operand
        if self.ownership.is_being_updated(cells):  # a copy here is rarer than one on every trip
            cells = elementwise.copy(self, cells)
        self.ownership.freeze(cells)
        return cells

    def _operand(self, operand: Operand) -> View | array.Scalar:
        match operand:
            case Matrix() | Array():
                return operand.view
            case Scalar():
                return self.item(operand)
            case Text():
                return self.string_object(operand).value
            case Handle():
                return operand.value
        assert isinstance(operand, SSAValue | Literal | Poly)
        return operand

    def _received(self, result: Result, value: Any) -> Value:
        if isinstance(result, MatrixResult):
            return Matrix(value, result.type)
        if isinstance(result, ValueType):
            return Text.of(Handle(value)) if result is STR else self.scalar(value, result)
        return Handle(value)

    def string_object(self, text: Text) -> Handle:
        """The text as a Python str."""
        first, *others = text.pieces
        if isinstance(first, Handle) and not others:
            return first
        joined: Handle = self.host(strings.joined, [Handle], *text.fields, pure=True, template=text.template)[
            0
        ]
        return joined


def _name_of(routine: Routine) -> str:
    name = routine if isinstance(routine, str) else f"{routine.__module__}.{routine.__name__}"
    return name.removeprefix("fusile.runtime.")


def _hosted(result: Result) -> hosting.Result:
    if isinstance(result, MatrixResult):
        return hosting.ArrayOf(result.type.dtype, (result.rows, result.columns))
    return result.dtype if isinstance(result, ValueType) and result is not STR else host.OBJECT
