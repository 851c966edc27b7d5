"""Aggregations of all cells, of each row (axis 0) or of each column (axis 1), and running values."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fusile.dialects import array
from fusile.dialects.array import Shape
from fusile.dialects.poly import ONE, ZERO, Poly, product
from fusile.frontends.daphne import arithmetic, casts, cells, indexing, layouts, operators, texts
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.builtins import grouping
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.parameters import Count, Flag, as_numbers, constant_flag, constant_integer
from fusile.frontends.daphne.recomputing import recomputed
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar, Value
from fusile.frontends.shared import reductions
from fusile.library.daphne import statistics
from fusile.library.daphne.value_types import F64, SIZE, STR
from fusile.operations import INT64


class Lines(NamedTuple):
    """A matrix, and the axes along which its cells are combined."""

    b: ScriptBuilder
    matrix: Matrix
    along: tuple[int, ...]
    skips_nan: bool = False

    @property
    def cells(self) -> Term:
        return cells.term(self.b, self.matrix)

    @property
    def axes(self) -> list[int]:
        """The axes that are combined, as numbered in `cells`, which has none of extent 1."""
        return [
            place for place, number in enumerate(layouts.long_axes(self.matrix.shape)) if number in self.along
        ]

    @property
    def length(self) -> Poly:
        return product(self.matrix.shape[number] for number in self.along)

    @property
    def shape(self) -> Shape | None:
        """The shape of the result, or None if that is a scalar."""
        kept = tuple(
            ONE if number in self.along else extent for number, extent in enumerate(self.matrix.shape)
        )
        return None if len(self.along) == 2 else kept

    def folded(self, operation: str, term: Term, *, keepdims: bool = False) -> Term:
        if not self.axes:
            return term
        result = reductions.reduce(
            self.b, operation, term.array, self.axes, keepdims and len(self.axes) < term.array.ndim
        )
        return Term(self.b, reductions.as_result(self.b, result))

    def total(self, term: Term, *, keepdims: bool = False) -> Term:
        """Each line's sum of a term that has a value for each cell."""
        addends = self.cells.apply("isnan").choose(0, term) if self.skips_nan else term
        return self.folded("add", addends, keepdims=keepdims)

    def counted(self, *, keepdims: bool = False) -> Term:
        """How many cells of each line take part."""
        if not self.skips_nan:
            return cells.scalar_term(self.b, self.length)
        return self.folded("add", self.cells.apply("equal", self.cells).astype(INT64), keepdims=keepdims)

    def average(self, term: Term, *, keepdims: bool = False) -> Term:
        total = self.total(term, keepdims=keepdims)
        return total / self.counted(keepdims=keepdims).astype(total.value.dtype)

    def require_cells(self) -> None:
        message = "a {}x{} matrix has no cells along this axis"
        self.b.check(self.b.at_least(self.length, 1), message, *self.matrix.shape)

    def first(self) -> Term | None:
        """Each line's first cell, unless that is costly to come by."""
        spans = [(ZERO, ONE if n in self.along else extent) for n, extent in enumerate(self.matrix.shape)]
        found = recomputed(self.b, layouts.squeezed(indexing.part(self.matrix, *spans).array).view)
        return None if found is None else Term(self.b, reductions.as_result(self.b, found))

    def comparable(self, lowest: bool) -> Term:
        """The cells, in which a NaN can only win if it is the first of its line."""
        x = self.cells
        if not self.matrix.type.is_float or not self.axes:
            return x
        loses = x.apply("isnan")
        if not self.skips_nan:
            loses &= cells.positions(self.b, self.matrix.shape, self.along[0]) > 0
        return loses.choose(math.inf if lowest else -math.inf, x)


def _along(b: ScriptBuilder, axis: int | None) -> tuple[int, ...]:
    if axis not in (None, 0, 1):
        raise b.error(f"the axis must be 0, for a value per row, or 1, for a value per column, not {axis}")
    return (0, 1) if axis is None else (1 - axis,)


def _skips_nan(b: ScriptBuilder, arg: Matrix, flag: Flag | None) -> bool:
    return bool(constant_flag(b, flag, "skipNan")) and arg.type.is_float


def _median(lines: Lines) -> Term:
    b, (rows, columns) = lines.b, lines.shape or (ONE, ONE)
    result = b.new_matrix(rows, columns, lines.matrix.type, checked=True)
    b.call(statistics.median, [result], lines.matrix, along=lines.along, skips_nan=lines.skips_nan)
    return cells.term(b, result)


def _sum(lines: Lines) -> Term:
    return lines.total(lines.cells)


def _mean(lines: Lines) -> Term:
    return lines.average(lines.cells)


def _variance(lines: Lines) -> Term:
    deviation = lines.cells - lines.average(lines.cells, keepdims=True)
    return lines.average(deviation * deviation)


def _extreme(lines: Lines, *, lowest: bool) -> Term:
    """Each line's least or greatest cell. NaN is skipped, unless it starts a row or column."""
    operation, x = "reduce_minimum" if lowest else "reduce_maximum", lines.cells
    if lines.shape is not None:
        lines.require_cells()
    if not lines.matrix.type.is_float:
        return lines.folded(operation, x)
    minds_first = lines.shape is not None and not lines.skips_nan
    first = lines.first() if minds_first else None
    if minds_first and first is None:
        return lines.folded(operation, lines.comparable(lowest))
    found = lines.folded(operation, x.apply("fmin", math.inf) if lowest else x.apply("fmax", -math.inf))
    if lines.skips_nan:
        return (lines.counted() > 0).choose(found, math.nan)
    return found if first is None else first.apply("isnan").choose(first, found)


def _as_ordered(
    b: ScriptBuilder, name: str, arg: Matrix
) -> tuple[Matrix, Callable[[Scalar | Matrix], Value]]:
    """Numbers for the built-in to work on, such as strings' ranks, and a function that turns them back."""
    if arg.type is STR and name.endswith(("Min", "Max")):
        return texts.ranked(b, arg)
    return as_numbers(b, arg, f"`arg` of `{name}`"), lambda result: result


def _aggregate(name: str, mnemonic: str, formula: Callable[[Lines], Term], *, floats: bool = False) -> None:
    @builtin(name, mnemonic=mnemonic + "{}")
    def build(
        b: ScriptBuilder,
        arg: Matrix,
        axisOrGroups: Value | None = None,
        numGroups: Count | None = None,
        *,
        skipNan: Flag | None = None,
    ) -> Value:
        (numbers, restored), role = _as_ordered(b, name, arg), f"`axisOrGroups` of `{name}`"
        skips_nan = _skips_nan(b, arg, skipNan)
        if axisOrGroups is not None and numGroups is not None:
            groups, rows = as_numbers(b, axisOrGroups, role), as_numbers(b, arg, f"`arg` of `{name}`")
            return grouping.aggregate(b, name, rows, groups, numGroups, skips_nan=skips_nan)
        axis = None if axisOrGroups is None else constant_integer(b, axisOrGroups, role)
        kind = F64 if floats and not numbers.type.is_float else numbers.type
        lines = Lines(b, casts.to_type(b, numbers, kind), _along(b, axis), skips_nan)
        result = cells.value_of(formula(lines), lines.shape, kind)
        if isinstance(result, Matrix):
            result = replace(result, nonnegative=arg.nonnegative or name in ("var", "stddev"))
        return restored(result)


_aggregate("sum", "sum", _sum)
_aggregate("aggMin", "min", lambda lines: _extreme(lines, lowest=True))
_aggregate("aggMax", "max", lambda lines: _extreme(lines, lowest=False))
_aggregate("mean", "mean", _mean, floats=True)
_aggregate("var", "var", _variance, floats=True)
_aggregate("stddev", "stddev", lambda lines: _variance(lines).apply("sqrt"), floats=True)
_aggregate("median", "median", _median, floats=True)


def _position(name: str, *, lowest: bool) -> None:
    @builtin(name, mnemonic=name + "{}")
    def build(b: ScriptBuilder, arg: Matrix, axis: int, *, skipNan: Flag | None = None) -> Matrix:
        lines = Lines(b, _as_ordered(b, name, arg)[0], _along(b, axis), _skips_nan(b, arg, skipNan))
        lines.require_cells()
        x, found = lines.comparable(lowest), cells.scalar_term(b, ZERO)
        if lines.axes:
            operation = "reduce_minimum" if lowest else "reduce_maximum"
            found = Term(b, reductions.arg_extreme(b, operation, x.array, lines.axes, keepdims=False))
        assert lines.shape is not None
        return cells.matrix_of(found, lines.shape, SIZE)


_position("idxMin", lowest=True)
_position("idxMax", lowest=False)


def _running(b: ScriptBuilder, source: Matrix, formula: arithmetic.Formula) -> Matrix:
    result = b.new_matrix(source.rows, source.columns, source.type, checked=True)

    def row(matrix: Matrix, place: Poly) -> Matrix:
        return indexing.part(matrix, (place, ONE), (ZERO, source.columns))

    def visit(trip: Poly, *total: array.Scalar) -> array.Scalar | None:
        """Computes one row. With a single column, the running `total` stays in a register."""
        before = cells.scalar_term(b, total[0]) if total else cells.term(b, row(result, trip))
        cells.write(row(result, trip + 1), after := formula(before, cells.term(b, row(source, trip + 1))))
        return after.scalar if total else None

    def start() -> None:
        cells.write(row(result, ZERO), first := cells.term(b, row(source, ZERO)))
        b.repeat(source.rows - 1, visit, *([first.scalar] if source.columns == 1 else []))

    b.when(b.at_least(source.rows, 1), start)
    return result


def _cumulative(name: str, operator: str) -> None:
    @builtin(name)
    def build(b: ScriptBuilder, arg: Matrix) -> Value:
        numbers, restored = _as_ordered(b, name, arg)
        return restored(_running(b, numbers, operators.OPERATORS[operator].formula))


for _name, _operator in {"cumSum": "+", "cumProd": "*", "cumMin": "min", "cumMax": "max"}.items():
    _cumulative(_name, _operator)
