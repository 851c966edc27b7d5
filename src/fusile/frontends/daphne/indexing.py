"""`A[rows, columns]` and `A[[bits, bits]]`."""

from collections.abc import Iterable
from typing import TypeAlias

from fusile.dialects import array
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.daphne import cells, layouts, words
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.parameters import as_integer, as_numbers, as_si64
from fusile.frontends.daphne.values import Compound, Matrix, Range, Scalar, Selector, Value
from fusile.frontends.shared import elementwise, integers, reductions, views
from fusile.frontends.shared.builder import FALSE, TRUE
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array
from fusile.library.daphne.value_types import SI64
from fusile.operations import INT64

Span: TypeAlias = tuple[Poly, Poly]  # the first position and the length

NOUNS = ("row", "column")


def index(b: ScriptBuilder, source: Value, rows: Selector, columns: Selector) -> Value:
    if isinstance(source, Compound) and (answer := source.index(b, rows, columns)) is not NotImplemented:
        found: Value = answer
        return found
    if not isinstance(source, Matrix):
        raise b.error(f"{source.describe()} cannot be indexed")
    selectors = rows, columns
    result = part(
        source, *spans(b, source, (None if isinstance(each, Matrix) else each for each in selectors))
    )
    for number, selector in enumerate(selectors):
        if isinstance(selector, Matrix):
            positions = checked_positions(b, selector, source.shape[number], NOUNS[number])
            result = taken(b, result, positions, number)
    return result


def spans(
    b: ScriptBuilder, source: Matrix, selectors: Iterable[Selector], *, assigning: bool = False
) -> list[Span]:
    return [span(b, *each, assigning=assigning) for each in zip(selectors, source.shape, NOUNS)]


def part(source: Matrix, *spans: Span) -> Matrix:
    """A view of some rows and columns."""
    places = (start if length == 1 else start + axis(number) for number, (start, length) in enumerate(spans))
    view = source.view.through((length for _, length in spans), places)
    cell = source.cell if view.shape == source.shape else None
    return Matrix(source.array.viewed(view), source.type, cell=cell, nonnegative=source.nonnegative)


def span(b: ScriptBuilder, selector: Selector, extent: Poly, noun: str, *, assigning: bool = False) -> Span:
    """The first position and the length that a selector picks, checked to be in bounds."""
    if selector is None or selector == Range(None, None):
        return ZERO, extent
    if not isinstance(selector, Range):
        if not isinstance(selector, Scalar):
            wanted = "a number or a range" if assigning else "a number, a range or a matrix of positions"
            raise b.error(f"a matrix's {noun}s are selected by {wanted}, not {selector.describe()}")
        position = as_integer(b, selector, noun)
        start = _from_end(b, position, extent, b.at_least(position, 0))
        inside = b.every(b.at_least(start, 0), b.at_least(extent - 1, start))
        b.check(inside, f"{noun} {{}} is out of bounds for {{}} {noun}s", position, extent)
        return start, ONE
    low, high = (
        default if bound is None else as_integer(b, bound, "the bound of a range")
        for bound, default in zip(selector, (ZERO, extent))
    )
    start, length = _range(b, low, high, extent, assigning)
    inside = b.every(b.at_least(start, 0), b.at_least(length, 0), b.at_least(extent - start, length))
    begun = (
        TRUE
        if b.facts.nonnegative(length - 1)
        else b.either(b.at_least(extent - 1, start), b.equal(start, 0))
    )
    b.check(
        b.every(inside, begun), f"the {noun}s {{}}:{{}} are out of bounds for {{}} {noun}s", low, high, extent
    )
    return start, b.as_extent(length)


def _range(b: ScriptBuilder, low: Poly, high: Poly, extent: Poly, assigning: bool) -> Span:
    from_start = b.at_least(low, 0)
    start, width = _from_end(b, low, extent, from_start), high - low
    short = b.facts.nonnegative(width) and b.facts.nonnegative(extent - 1 - width)
    if short and (from_start == TRUE or width == 1 or not assigning):
        return start, width  # both ends count from the same side, or else it is out of bounds either way
    to_the_end = b.every(b.negation(from_start), b.equal(high, 0))
    stop = _from_end(b, high, extent, b.at_least(high, 0))
    stop = _either(b, to_the_end, start + 1 if assigning else extent, stop)
    return start, words.combined(b, "-", stop, start)


def _from_end(b: ScriptBuilder, position: Poly, extent: Poly, from_start: array.Scalar) -> Poly:
    return _either(b, from_start, position, position + extent)


def _either(b: ScriptBuilder, condition: array.Scalar, if_true: Poly, if_false: Poly) -> Poly:
    if condition in (TRUE, FALSE):
        return if_true if condition == TRUE else if_false
    return b.poly(words.selected(b, condition, Scalar(if_true, SI64), Scalar(if_false, SI64)).value)


def _column(b: ScriptBuilder, value: Value, role: str) -> Matrix:
    matrix = as_numbers(b, value, role)
    return cells.same_shape(b, matrix, (matrix.rows, ONE), f"{role} must be one column, but are {{}}x{{}}")


def checked_positions(b: ScriptBuilder, selector: Matrix, extent: Poly, noun: str) -> Matrix:
    """A selector's positions, checked, as an si64 column counted from the start."""
    column = _column(b, selector, f"{noun} positions")
    signed = column.type.dtype.kind in "if"
    positions = cells.term(b, as_si64(b, column))
    message = f"{noun} {{}} is out of bounds for {{}} {noun}s"
    if column.rows == 1:
        least = greatest = b.poly(positions.scalar)
    else:
        extremes = [
            reductions.reduce(b, name, positions.array, [0]) for name in ("reduce_minimum", "reduce_maximum")
        ]
        least, greatest = (b.poly(views.load(b, each).scalar) for each in extremes)
    b.check(b.at_least(extent - 1, greatest), message, greatest, extent)
    b.check(b.at_least(least, -extent if signed else 0), message, least, extent)
    if signed:
        positions = (positions < 0).choose(positions + extent, positions)
    return cells.matrix_of(positions, column.shape, SI64)


def taken(b: ScriptBuilder, source: Matrix, positions: Matrix, number: int) -> Matrix:
    """The rows or columns at positions that are known to be in range."""
    spans = [(ZERO, extent) for extent in source.shape]
    if positions.rows == 1:
        spans[number] = b.poly(b.only_cell(positions)), ONE
        return part(source, *spans)
    shape = list(source.shape)
    shape[number] = positions.rows
    strides, origin = source.view.strides(), source.view.address().origin()
    offsets = cells.term(b, positions) * strides[number] + origin
    if shape[1 - number] != 1:
        across = Term(b, reductions.positions(b, tuple(shape), axis(1 - number) * strides[1 - number]))
        offsets = across + Array(offsets.array.view.through(shape, [axis(number)]))
    operands = array.Table(source.view.buffer), offsets.array.view
    found = elementwise.statement(b, "gather", operands, offsets.array.shape, source.type.dtype)
    return Matrix(layouts.unsqueezed(found, tuple(shape)), source.type, nonnegative=source.nonnegative)


def filtered(b: ScriptBuilder, source: Value, rows: Value | None, columns: Value | None) -> Value:
    if isinstance(source, Compound) and (answer := source.filter(b, rows, columns)) is not NotImplemented:
        found: Value = answer
        return found
    if not isinstance(source, Matrix):
        raise b.error(f"{source.describe()} cannot be filtered")
    result = source
    for number, bits in enumerate((rows, columns)):
        if bits is None:
            continue
        column = _checked_bits(b, bits, source.shape[number], NOUNS[number])
        if number == 0 and b.request.on_cluster and column.rows != 1:
            result = _rows_by_partition(b, result, column)
        else:
            result = taken(b, result, _set_positions(b, column), number)
    return result


def _checked_bits(b: ScriptBuilder, bits: Value, extent: Poly, noun: str) -> Matrix:
    message = f"the bits that filter {noun}s are {{}}x{{}}, but must be {{}}x{{}}"
    column = cells.same_shape(b, as_numbers(b, bits, "a filter"), (extent, ONE), message)
    flags = cells.term(b, column)
    cells.forbid(flags.apply("not_equal", 0) & flags.apply("not_equal", 1), "a filter may hold only 0 and 1")
    return column


def _rows_by_partition(b: ScriptBuilder, source: Matrix, bits: Matrix) -> Matrix:
    """Filters rows on each worker. Positions could point anywhere, so they would gather the matrix."""
    keeps = cells.term(b, bits).apply("not_equal", 0)
    count = b.poly(views.load(b, reductions.reduce(b, "add", keeps.astype(INT64).array, [0])).scalar)
    length = integers.bounded(b, count, Bounds(0, LARGEST_EXTENT, upper=[source.rows]))
    rows = Array.of(b.allocate((length, source.columns), source.type.dtype))
    b.add(array.CallOp.of((rows.view,), "numpy.compress", (keeps.array.view, source.view), "{'axis': 0}"))
    return Matrix(rows, source.type, nonnegative=source.nonnegative)


def _set_positions(b: ScriptBuilder, column: Matrix) -> Matrix:
    """Where a column of zeros and ones has its ones, as an si64 column."""
    extent = column.rows
    found = Array.of(b.allocate((extent,), INT64))

    def visit(place: Poly, count: array.Scalar) -> array.Scalar:
        # Storing every position, to be overwritten unless its bit is set, needs no branch.
        b.add(array.StoreOp.of(found.view.through((), [b.poly(count)]), place))
        bit = cells.term(b, part(column, (place, ONE), (ZERO, ONE))).apply("not_equal", 0)
        return b.poly(count) + b.poly(bit.scalar)

    count = b.repeat(extent, visit, ZERO)
    b.note_estimate(count, max(2, b.estimate(extent) // 2))
    length = integers.bounded(b, count, Bounds(0, LARGEST_EXTENT, upper=[extent]))
    return Matrix(Array(found.view.through((length, ONE), [axis(0)])), SI64)
