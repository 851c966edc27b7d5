"""Built-ins that make a matrix or a number from little or nothing."""

from dataclasses import replace

from xdsl.dialects.builtin import UnitAttr

from fusile.dialects import array, host
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.daphne import casts, cells
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.parameters import Count, as_count
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import WORDS, Matrix, Scalar, Text
from fusile.frontends.shared import integers
from fusile.frontends.shared.builder import constant_of
from fusile.frontends.shared.facts import CHECKED, LARGEST_EXTENT
from fusile.frontends.shared.values import Array
from fusile.library.daphne import effects
from fusile.library.daphne.value_types import SI64, UI64, ValueType
from fusile.operations import FLOAT64, INT64

_SLACK = 1e-13  # by which a sequence of floats may pass its end


@builtin("fill")
def _fill(b: ScriptBuilder, value: Scalar | Text, numRows: Count, numCols: Count) -> Matrix:
    b.check_size(numRows, numCols)
    return b.filled(casts.as_cell(b, value, value.type), numRows, numCols, value.type)


@builtin("seq")
def _seq(b: ScriptBuilder, from_: Scalar, to: Scalar, inc: Scalar | None = None) -> Matrix:
    kind = max(each.type for each in (from_, to, inc) if each is not None)
    first, last, step = (casts.to_type(b, each, kind) for each in (from_, to, inc or b.constant(1, kind)))
    start, end, stride = (Term.of(b, each) for each in (first, last, step))
    cells.forbid(stride.apply("equal", 0), "`inc` of `seq` must not be 0")
    wholes = _as_integers(b, first, last, step)
    length = _float_length(start, end, stride) if wholes is None else _integer_length(b, *wholes)
    shape = as_count(b, Scalar(length, SI64), "the length of `seq`"), ONE
    if wholes is None and not _adds_exactly(b, first, step, length):
        return replace(_by_addition(start, stride, shape[0], kind), sparsity=1.0)
    ramp = cells.positions(b, shape, 0).astype(kind.dtype)
    ramp = ramp if step.constant == 1 else ramp * stride
    return replace(cells.matrix_of(start + ramp, shape, kind), sparsity=1.0)


def _as_integers(b: ScriptBuilder, *numbers: Scalar) -> list[Scalar] | None:
    """The arguments of `seq` as integers; None if they are floats whose sequence may differ from theirs."""
    kind = numbers[0].type
    if not kind.is_float:
        return list(numbers)
    wholes = (casts.integer_of(b, number) for number in numbers)
    small = [
        each for each in wholes if each is not None and b.is_within(each, casts.largest_exact(kind) // 2)
    ]
    return [Scalar(each, SI64) for each in small] if len(small) == len(numbers) else None


def _float_length(start: Term, end: Term, stride: Term) -> Poly:
    b = start.b
    cells.forbid(
        start.apply("isnan") | end.apply("isnan") | stride.apply("isnan"), "an argument of `seq` is NaN"
    )
    ratio = (end - start) / stride
    steps = ratio.apply("ceil")
    beyond = (start + steps * stride - end) * stride.apply("sign") > _SLACK
    length = (ratio < 0).choose(0, steps.astype(FLOAT64) + beyond.choose(0, 1))
    b.check((length <= LARGEST_EXTENT).scalar, "`seq` would be too long")
    return b.poly(length.scalar)


def _integer_length(b: ScriptBuilder, first: Scalar, last: Scalar, step: Scalar) -> Poly:
    start, end, stride = (b.poly(each.value) for each in (first, last, step))
    unsigned = first.type in WORDS and first.type is not SI64
    modest = all(b.is_within(each, CHECKED) for each in (start, end, stride))
    natural = not unsigned or all(map(b.facts.nonnegative, (start, end, stride)))
    if modest and natural and stride.constant is not None:
        return integers.range_length(b, start, end + (1 if stride.constant > 0 else -1), stride)
    low, high, size = (
        Term.of(b, casts.to_type(b, x, UI64 if unsigned else SI64)) for x in (first, last, step)
    )
    rising = size > 0
    low, high = rising.choose(low, high), rising.choose(high, low)
    steps = (high - low).astype(UI64.dtype).apply("floor_divide", size.apply("absolute").astype(UI64.dtype))
    return b.poly((high >= low).choose(steps.apply("minimum", LARGEST_EXTENT).astype(INT64) + 1, 0).scalar)


def _adds_exactly(b: ScriptBuilder, first: Scalar, step: Scalar, length: Poly) -> bool:
    """Whether no partial sum is rounded, so that each cell can be computed from its position."""
    if (
        first.constant is None
        or step.constant is None
        or not all(abs(x.constant) < CHECKED for x in (first, step))
    ):
        return False
    start, stride = float(first.constant), float(step.constant)
    scale = max(start.as_integer_ratio()[1], stride.as_integer_ratio()[1])
    reach = abs(start) + abs(stride) * min(b.facts.magnitude(length), LARGEST_EXTENT)
    return scale < CHECKED and reach * scale <= casts.largest_exact(first.type)


def _by_addition(start: Term, stride: Term, length: Poly, kind: ValueType) -> Matrix:
    b = start.b
    result = b.new_matrix(length, ONE, kind)

    def visit(place: Poly, value: array.Scalar) -> array.Scalar:
        b.add(array.StoreOp.of(result.view.through((), (place, ZERO)), value))
        return b.apply("add", [value, stride.scalar], kind.dtype)

    b.repeat(length, visit, start.scalar)
    return result


@builtin("diagMatrix")
def _diagonal_matrix(b: ScriptBuilder, arg: Matrix) -> Matrix:
    column = cells.same_shape(b, arg, (arg.rows, ONE), "`diagMatrix` needs one column, not a {}x{} matrix")
    shape = arg.rows, arg.rows
    b.check_size(*shape)
    spread = cells.term(b, Matrix(Array(column.view.through(shape, (axis(0), ZERO))), arg.type))
    on_diagonal = cells.positions(b, shape, 0).apply("equal", cells.positions(b, shape, 1))
    rows = constant_of(arg.rows)
    sparsity = (1.0 if arg.sparsity is None else arg.sparsity) / int(rows) if rows else None
    return replace(
        cells.matrix_of(on_diagonal.choose(spread, 0), shape, arg.type), sparsity=sparsity, symmetric=True
    )


@builtin("now")
def _now(b: ScriptBuilder) -> Scalar:
    time: Scalar = b.host(effects.now, [SI64])[0]
    assert b.block.last_op is not None
    b.block.last_op.attributes[host.BARRIER] = UnitAttr()  # no work moves into or out of what is timed
    return time
