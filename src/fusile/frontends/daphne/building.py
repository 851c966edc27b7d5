"""The builder for scripts: source positions, errors, typed scalars, and calls of the run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Block, SSAValue

from fusile.dialects import array, host
from fusile.dialects.array import ScalarType, View
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly
from fusile.errors import Position, ScriptError
from fusile.frontends.daphne import layouts
from fusile.frontends.daphne.open_arguments import OpenArguments
from fusile.frontends.daphne.ownership import Ownership
from fusile.frontends.daphne.values import WORDS, Handle, Matrix, Scalar, Text, Value
from fusile.frontends.shared import elementwise, hosting, integers, views
from fusile.frontends.shared.builder import FALSE, TRUE, Builder, Op, Place, constant_of, literal
from fusile.frontends.shared.facts import LARGEST_EXTENT, WORD, Bounds
from fusile.frontends.shared.flow import begin_trip
from fusile.frontends.shared.values import Array
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import STR, ValueType
from fusile.library.scripts.request import Request
from fusile.operations import FLOAT64, INT64

Operand: TypeAlias = Value | Array | array.Scalar
Routine: TypeAlias = Callable[..., Any] | str  # a function of `fusile.library`, or its dotted name below that

# What cannot fail or be seen, and does not end a pipeline.
_SILENT = (array.AllocOp, array.StridedOp, array.ApplyOp, array.MapOp, array.ReduceOp, array.MatmulOp)


@dataclass(frozen=True)
class MatrixResult:
    """Asks `ScriptBuilder.host` for a matrix. An extent that is given is trusted."""

    type: ValueType
    rows: Poly | None = None
    columns: Poly | None = None


Result: TypeAlias = ValueType | MatrixResult | type[Handle]


class ScriptBuilder(Builder):
    position = Position("", 0)
    is_function = False  # it builds a function of its own, which may run at any time
    _postponed: tuple[tuple[Callable[[], None], Position], ...] = ()

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self.ownership = Ownership(self.facts)
        self.open_arguments = OpenArguments()
        self.notes: dict[Hashable, Any] = {}  # what built-ins remember from one call to the next
        self.complaints: list[ScriptError] = []  # static errors that count only if their code is kept
        self.factors: dict[View, tuple[int, Matrix, Matrix]] = {}  # of products, with the `version` then
        self.integers: dict[array.Scalar, Poly] = {}  # the value of a float that is known to be whole
        self.truths: dict[array.Scalar, array.Scalar] = {}  # the condition behind a number that is 1 or 0

    def add(self, op: Op, *, on_entry: bool = False) -> Op:
        if self._postponed and not isinstance(op, _SILENT):
            self.settle()
        self.place = Place(self.position.filename, "", *self.position[1:])
        return super().add(op, on_entry=on_entry)

    @contextmanager
    def inside(self, block: Block, *, isolated: bool = False) -> Iterator[None]:
        self.settle()
        with super().inside(block, isolated=isolated):
            try:
                yield
                self.settle()
            finally:
                self._postponed = ()

    def repeat(self, trips: Poly, body: Callable[..., array.Scalar | None], *initial: array.Scalar) -> Any:
        """A built-in's own loop. `body` takes the counter and any carried value, and gives the next."""
        label, kinds = next(self.labels), [ScalarType.of(array.dtype_of(each)) for each in initial]
        block = Block(arg_types=[ScalarType.of(INT64), *kinds])
        op = self.add(array.LoopOp.of(label, trips, initial, results=kinds, body=block))
        with self.inside(block):
            carried = body(begin_trip(self, block, trips), *block.args[1:])
            self.add(array.JumpOp.of(label, (carried,) * len(initial)))
        return op.results[0] if initial else None

    def when(self, condition: array.Scalar, body: Callable[[], object]) -> None:
        """A built-in's own branch, which gives no value."""
        if condition == TRUE:
            body()
        elif condition != FALSE:
            label, block = next(self.labels), Block()
            self.add(array.ScopeOp.of(label, body=block))
            with self.inside(block):
                self.add(array.IfOp.of(self.negation(condition), body=Block([array.JumpOp.of(label, ())])))
                body()
                self.add(array.JumpOp.of(label, ()))

    # Errors

    def error(self, message: str, status: int = ScriptError.COMPILATION) -> ScriptError:
        """A static error at the current position, for the caller to raise."""
        return ScriptError(message, status, self.position)

    def check(self, condition: array.Scalar, message: str, *words: Poly) -> None:
        """A run-time error unless the condition holds. `message` is formatted with `words`."""
        self.require(condition, ValueError, message, *words)

    def postpone(self, check: Callable[[], None]) -> None:
        """Build a check only before the next effect, so that the statements until then can fuse."""
        self._postponed += ((check, self.position),)

    def settle(self) -> None:
        postponed, self._postponed, position = self._postponed, (), self.position
        for check, self.position in postponed:
            check()
        self.position = position

    def check_size(self, rows: Poly, columns: Poly) -> None:
        """Checks that a matrix of this shape has a number of bytes that cannot wrap."""
        if self.facts.magnitude(rows * columns) > LARGEST_EXTENT and ONE not in (rows, columns):
            cells = self.apply("multiply", [self.convert(each, FLOAT64) for each in (rows, columns)], FLOAT64)
            fits = self.test("less_equal", cells, literal(LARGEST_EXTENT, FLOAT64))
            self.check(fits, "a {}x{} matrix is too large", rows, columns)

    # Conditions

    def negation(self, condition: array.Scalar) -> array.Scalar:
        op = condition.owner if isinstance(condition, SSAValue) else None
        if isinstance(op, array.ApplyOp) and op.form.operation == "logical_not":
            return op.form.operands[0]
        return super().negation(condition)

    def is_exact(self, value: Poly) -> bool:
        """Whether a value cannot wrap, so that what is proved of the polynomial holds for the word."""
        return self.is_within(value, WORD)

    def is_within(self, value: Poly, limit: int) -> bool:
        """Whether `-limit <= value < limit` follows from its bounds, or from the tests that lead here."""
        low, high = self.facts.interval(value)
        return (low >= -limit and high < limit) or self.facts.within(value, -limit, limit - 1)

    def at_least(self, left: Poly, right: Poly | int) -> array.Scalar:
        if self.is_exact(left) and self.is_exact(Poly.of(right)):
            return super().at_least(left, right)
        return self.test("greater_equal", left, Poly.of(right))

    def as_extent(self, count: Poly) -> Poly:
        """A number that has been checked to be a possible extent, in a form that cannot wrap."""
        if self.is_exact(count):
            return count
        clipped = self.apply("clip", [count, ZERO, Poly.of(LARGEST_EXTENT)], INT64)
        return integers.bounded(self, clipped, Bounds(0, LARGEST_EXTENT))

    def equal(self, left: Poly, right: Poly | int) -> array.Scalar:
        if self.facts.equal(left, right):
            return TRUE
        difference = left - right
        differs = self.facts.nonnegative(difference - 1) or self.facts.nonnegative(-difference - 1)
        if differs and self.facts.magnitude(difference) < 2 * WORD:
            return FALSE
        return self.test("equal", left, Poly.of(right))

    def every(self, *conditions: array.Scalar) -> array.Scalar:
        """The conjunction of conditions, which implies all the facts that they do."""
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
        """A script's scalar. `item` has the type's dtype or, for a 64-bit integer, is an int64."""
        return Scalar(self.poly(item) if kind in WORDS else item, kind)

    def constant(self, number: Any, kind: ValueType) -> Scalar:
        return self.scalar(Literal(np.asarray(number).astype(kind.dtype).flat[0]), kind)

    def opaque(self, item: array.Scalar) -> array.Scalar:
        """The same number, but no constant. Some errors, and the sign of a NaN, depend on that."""
        if constant_of(item) is None:
            return item
        kind = ScalarType.of(array.dtype_of(item))
        return self.add(array.ApplyOp.of("convert", (item,), results=[kind])).results[0]

    def item(self, scalar: Scalar) -> array.Scalar:
        """The number in its type's own dtype."""
        return self.convert(scalar.value, scalar.type.dtype)

    def new_matrix(self, rows: Poly, columns: Poly, kind: ValueType, *, checked: bool = False) -> Matrix:
        """A matrix whose cells are yet to be written. If `checked`, it is known to be of a possible size."""
        if not checked:
            self.check_size(rows, columns)
        cells = Array.of(self.allocate(layouts.long_extents((rows, columns)), kind.dtype))
        return Matrix(layouts.unsqueezed(cells, (rows, columns)), kind)

    def filled(self, item: array.Scalar, rows: Poly, columns: Poly, kind: ValueType) -> Matrix:
        cells = elementwise.statement(
            self, "convert", [item], layouts.long_extents((rows, columns)), kind.dtype
        )
        return Matrix(layouts.unsqueezed(cells, (rows, columns)), kind, cell=None if cells.ndim else item)

    def only_cell(self, matrix: Matrix) -> array.Scalar:
        return views.load(self, matrix.array).scalar if matrix.cell is None else self.opaque(matrix.cell)

    def is_sparse(self, matrix: Matrix) -> bool:
        """Whether DAPHNE would store it as CSR."""
        estimate, request = matrix.sparsity, self.request
        return request.select_matrix_repr and estimate is not None and estimate < request.sparsity_threshold

    def storage(self, matrix: Matrix) -> str:
        return "CSRMatrix" if self.is_sparse(matrix) else "DenseMatrix"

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
        """`routine(*operands, **options)`, from Python. Unless it `keeps` them, matrices may change later."""
        passed = [self._operand(each, kept=keeps) for each in operands]
        found = hosting.call(self, _name_of(routine), passed, list(map(_hosted, results)), options, pure=pure)
        return list(map(self._received, results, found))

    def kept(self, cells: Array) -> Array:
        """The cells, in memory that is never written again."""
        if self.ownership.is_being_updated(cells):  # a copy here is rarer than one on every trip
            cells = elementwise.copy(self, cells)
        self.ownership.freeze(cells)
        return cells

    def _operand(self, operand: Operand, *, kept: bool = False) -> View | array.Scalar:
        match operand:
            case Matrix():
                return self._operand(operand.array, kept=kept)
            case Array():
                return (self.kept(operand) if kept else operand).view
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
        query = text.query_template
        options: dict[str, Any] = {"template": text.template} | (
            {} if query == text.template else {"query": query}
        )
        found: list[Handle] = self.host(strings.joined, [Handle], *text.fields, pure=True, **options)
        return found[0]


def _name_of(routine: Routine) -> str:
    name = routine if isinstance(routine, str) else f"{routine.__module__}.{routine.__name__}"
    return name.removeprefix("fusile.library.")


def _hosted(result: Result) -> hosting.Result:
    if isinstance(result, MatrixResult):
        return hosting.ArrayOf(result.type.dtype, (result.rows, result.columns))
    return result.dtype if isinstance(result, ValueType) and result is not STR else host.OBJECT
