"""Counting, encoding and binning."""

import numpy as np

from fusile.dialects import array
from fusile.dialects.array import Table
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.errors import ScriptError
from fusile.frontends.daphne import casts, registry
from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.formulas import Term
from fusile.frontends.daphne.parameters import Integer, Numbers, as_integer
from fusile.frontends.daphne.registry import builtin
from fusile.frontends.daphne.values import Matrix, Scalar
from fusile.frontends.shared import gathering, integers, reductions, regrouping
from fusile.frontends.shared.builder import literal
from fusile.frontends.shared.facts import LARGEST_EXTENT, Bounds
from fusile.frontends.shared.values import Array, Number
from fusile.library.daphne import sorting
from fusile.library.daphne.value_types import F32, F64, SI64, STR, UI8, UI64
from fusile.operations import FLOAT32, FLOAT64, INT64


def _extent(b: ScriptBuilder, size: Term, what: str) -> Poly:
    """A computed number of rows or columns, which is not negative."""
    b.check((size <= LARGEST_EXTENT).scalar, f"{what} would be too large")
    return integers.bounded(b, size.astype(INT64).scalar, Bounds(0, LARGEST_EXTENT))


@builtin("ctable")
def _ctable(
    b: ScriptBuilder,
    lhs: Numbers,
    rhs: Numbers,
    weight: Scalar | None = None,
    resNumRows: Scalar | None = None,
    resNumCols: Scalar | None = None,
) -> Matrix:
    if resNumRows is not None and resNumCols is None:
        weight, resNumRows, resNumCols = None, weight, resNumRows
    weight = weight or b.constant(1, F64)
    fits = b.every(b.equal(lhs.columns, 1), b.equal(rhs.columns, 1), b.equal(lhs.rows, rhs.rows))
    b.check(fits, "`ctable` needs two columns of one height, not {}x{} and {}x{}", *lhs.shape, *rhs.shape)
    (down, rows), (across, columns) = (
        _coordinates(b, Array(side.view.through([lhs.rows], [axis(0), ZERO])), limit)
        for side, limit in ((lhs, resNumRows), (rhs, resNumCols))
    )
    b.check_size(rows, columns)
    result = b.filled(literal(0, weight.type.dtype), rows, columns, weight.type)
    # A pair that is dropped adds zero to the first cell, so an empty table takes no pairs at all.
    kept = (down < rows) & (across < columns)
    offsets = kept.choose(down.astype(INT64) * columns + across.astype(INT64), 0)
    weights = kept.choose(Term.of(b, weight), Term.of(b, b.constant(0, weight.type)))
    count = lhs.rows * b.poly(b.every(b.at_least(rows, 1), b.at_least(columns, 1)))
    pairs = (each.array.view._replace(shape=(count,)) for each in (offsets, weights))
    b.version += 1
    b.add(array.ScatterOp.of(Table(result.view.buffer), "add", *pairs))
    return Matrix(result.array, weight.type)


def _coordinates(b: ScriptBuilder, column: Array, limit: Scalar | None) -> tuple[Term, Poly]:
    """The positions as floats, which hold any that fit in memory, and the table's extent along them."""
    positions = Term(b, column).astype(FLOAT64)
    b.check((positions.total("reduce_minimum") > -1).scalar, "a position of `ctable` is negative or NaN")
    given = Term(b, Number(Poly.of(-1) if limit is None else as_integer(b, limit, "a size of `ctable`")))
    if limit is not None and b.facts.nonnegative(size := b.poly(given.scalar)):
        b.check(b.at_least(Poly.of(LARGEST_EXTENT), size), "the result of `ctable` would be too large")
        return positions, size
    needed = (positions.total("reduce_maximum").apply("trunc") + 1).apply("maximum", 0)
    return positions, _extent(b, (given < 0).choose(needed, given), "the result of `ctable`")


@builtin("oneHot")
def _one_hot(b: ScriptBuilder, arg: Matrix, info: Numbers) -> Matrix:
    message = "`info` of `oneHot` must be one row with an entry for each column: it is {}x{}, for {}x{}"
    b.check(
        b.every(b.equal(info.rows, 1), b.equal(info.columns, arg.columns)), message, *info.shape, *arg.shape
    )
    if arg.type is STR:
        texts, arg = arg, b.new_matrix(arg.rows, arg.columns, SI64)
        b.call(sorting.codes_by_column, [arg], texts)
    levels = Term(b, Array(casts.to_type(b, info, SI64).view.through([arg.columns], [ZERO, axis(0)])))
    least = b.poly(levels.total("reduce_minimum").scalar)
    b.check(b.at_least(least, -1), "`info` of `oneHot` must hold -1, 0 or a count of codes, not {}", least)
    codes = Term(b, arg.array).astype(FLOAT64)
    valid = (levels <= 0) | ((codes >= 0) & (codes < levels))
    numbers = Term(b, reductions.positions(b, arg.shape, axis(1)))
    faulty = b.poly(valid.choose(arg.columns, numbers).total("reduce_minimum").scalar)
    message = "column {} holds a code that is negative, or not below its count in `info` of `oneHot`"
    b.check(b.at_least(faulty, arg.columns), message, faulty)

    sources, wanted = _expanded_columns(b, levels)
    b.check_size(arg.rows, sources.array.size)
    cells = Term(b, arg.array)
    if arg.columns != 1:
        cells = cells.take(Term(b, reductions.positions(b, (arg.rows, sources.array.size), axis(0))), sources)
    hot = cells.astype(FLOAT64).apply("trunc").apply("equal", wanted).astype(arg.type.dtype)
    return Matrix((wanted < 0).choose(cells, hot).array, arg.type)


def _expanded_columns(b: ScriptBuilder, levels: Term) -> tuple[Term, Term]:
    """For each column of `oneHot`'s result, the column that it comes from and its code, or -1 for a copy."""
    widths = levels.apply("absolute")
    width = _extent(b, widths.astype(FLOAT64).total("add"), "the result of `oneHot`")
    ends = _running_sum(b, widths.array)
    ended = Array(b.filled(ZERO, width + 1, ONE, SI64).view.through([width + 1], [axis(0), ZERO]))
    gathering.scatter(b, ended, ends.array, 1, "add")
    sources = _running_sum(b, Array(ended.view._replace(shape=(width,))))
    codes = Term(b, reductions.positions(b, (width,), axis(0))) - (ends - widths).take(sources)
    return sources, (levels.take(sources) < 0).choose(-1, codes)


def _running_sum(b: ScriptBuilder, vector: Array) -> Term:
    cumulative = registry.lookup("cumSum")
    assert cumulative is not None
    (sums,) = cumulative(b, Matrix(Array(vector.view.through([vector.size, ONE], [axis(0)])), SI64))
    assert isinstance(sums, Matrix)
    return Term(b, regrouping.flattened(b, sums.array))


@builtin("bin")
def _bin(
    b: ScriptBuilder, arg: Numbers, numBins: Integer, min: Scalar | None = None, max: Scalar | None = None
) -> Matrix:
    if (min is None) != (max is None):
        raise b.error("`bin` takes both `min` and `max`, or neither", ScriptError.PARSING)
    b.check(b.at_least(numBins, 1), "`numBins` of `bin` must be at least 1, not {}", numBins)
    if min is None or max is None:
        cells = Term(b, casts.to_type(b, arg, arg.type if arg.type > UI8 else SI64).array)
        low, high = cells.total("fmin"), cells.total("fmax")
    else:
        kind = arg.type if arg.type.is_float else sorted([arg.type, min.type, max.type, SI64])[-1]
        if kind is UI64 and any(each.type.dtype.kind == "i" for each in (arg, min, max)):
            kind = F64  # a negative one would wrap
        cells = Term(b, casts.to_type(b, arg, kind).array)
        low, high = (Term.of(b, casts.to_type(b, bound, kind)) for bound in (min, max))
    finite = low.astype(FLOAT64).apply("isfinite") & high.astype(FLOAT64).apply("isfinite")
    b.check(finite.scalar, "the bounds of `bin` must be finite")
    b.check((low <= high).scalar, "`min` of `bin` must not exceed `max`")
    distinct = b.either((low < high).scalar, b.equal(numBins, 1))
    b.check(distinct, "the bounds of `bin` are equal, so there can be only one bin, not {}", numBins)

    def above_low(term: Term) -> Term:
        if term.value.dtype.kind == "f":
            return (term - low).astype(FLOAT64)
        return (term.astype(UI64.dtype) - low.astype(UI64.dtype)).astype(FLOAT64)  # exact, and cannot wrap

    bins = (above_low(cells) / (above_low(high) / numBins)).apply("ceil") - 1
    clamped = (cells <= low).choose(0, bins.apply("maximum", 0).apply("minimum", numBins - 1))
    return casts.to_type(b, Matrix(clamped.array, F64), arg.type)


@builtin("quantize")
def _quantize(b: ScriptBuilder, arg: Numbers, min: Scalar, max: Scalar) -> Matrix:
    def to_byte(term: Term) -> Term:
        return (term.apply("fmax", 0).apply("fmin", 255).astype(FLOAT64) + 0.5).apply("floor")

    low = Term.of(b, casts.to_type(b, min, F32)).apply("minimum", 0)
    high = Term.of(b, casts.to_type(b, max, F32)).apply("maximum", 0)
    step = (high - low) / 256
    b.check(((step > 0) & (step < np.inf)).scalar, "the range of `quantize` must be finite and not empty")
    zero = to_byte((high / step).apply("negative") + 255).astype(FLOAT32)
    return Matrix(to_byte(zero + Term(b, arg.array).astype(FLOAT32) / step).astype(UI8.dtype).array, UI8)
