"""A dense matrix's equal in CSR, and the statements that compute with it in the dense one's place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from fusile.analysis.products import transposed
from fusile.analysis.sizes import estimate
from fusile.dialects import array, host, sparse
from fusile.dialects.array import PARALLEL, BufferType, ScalarType, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.operations import BOOL, INT64, DType
from fusile.passes.writing import Writer


class Stored(NamedTuple):
    """A matrix in CSR, with no repeated entry."""

    pattern: sparse.Pattern
    values: View
    shape: tuple[Poly, Poly]  # of the pattern
    flipped: bool  # the matrix is the pattern's transpose
    skips_zeros: bool = False

    @property
    def transposed(self) -> Stored:
        return self._replace(flipped=not self.flipped)

    @property
    def operands(self) -> tuple[View | Poly, ...]:
        """The matrix as `runtime.patterns` takes it."""
        return self.pattern.rows, self.pattern.columns, self.values, self.shape[1]

    def rows(self, w: Writer, top: Poly, count: Poly) -> Stored:
        """Some of the pattern's rows."""
        offsets, columns, _ = self.pattern
        base, first, end = (w.integer("convert", w.load(offsets, row)) for row in (ZERO, top, top + count))
        likely = estimate(self.pattern.entries * count) // max(1, estimate(self.shape[0]))
        entries = w.integer("subtract", end, first, likely=likely)
        columns, values = (
            each.through([entries], [axis(0) + first - base]) for each in (columns, self.values)
        )
        pattern = sparse.Pattern(offsets.through([count + 1], [axis(0) + top]), columns, True)
        return self._replace(pattern=pattern, values=values, shape=(count, self.shape[1]))

    def as_stored(self, view: View) -> View:
        """A view that has the matrix's shape, transposed if need be to have the pattern's."""
        return transposed(view) if self.flipped else view


def filled(w: Writer, number: object, shape: array.Shape, dtype: DType) -> View:
    return w.mapped("convert", Literal(dtype.type(number)), shape=(), dtype=dtype).through(shape, ())


def _along_rows(
    w: Writer, matrix: Stored, kinds: tuple[str, str], *operands: View, combine: str = "add"
) -> View:
    target = w.allocate((matrix.shape[matrix.flipped], *operands[-1].shape[1:]), dtype_of(operands[0]))
    w.add(sparse.compute(kinds[matrix.flipped], target, matrix.pattern, *operands, combine=combine))
    return target


def row_totals(w: Writer, matrix: Stored, values: View, combine: str = "add") -> View:
    return _along_rows(w, matrix, (sparse.REDUCE, sparse.REDUCE_TRANSPOSED), values, combine=combine)


def multiplied(w: Writer, labels: Iterator[int], matrix: Stored, dense: View) -> View:
    """`matrix @ dense`, with a NaN wherever an absent zero meets an infinity or a NaN."""
    kinds, dtype = (sparse.MULTIPLY, sparse.MULTIPLY_TRANSPOSED), dtype_of(dense)
    result = _along_rows(w, matrix, kinds, matrix.values, dense)
    if matrix.skips_zeros or dtype.kind != "f":
        return result

    def non_finite(w: Writer) -> View:
        finite = w.mapped("isfinite", dense, shape=dense.shape, dtype=BOOL)
        return w.mapped("where", finite, ZERO, ONE, shape=dense.shape, dtype=INT64)

    rare, every = w.branch(), range(len(dense.shape))
    count = w.allocate((), INT64)
    w.sum_into(count.through(dense.shape, ()), non_finite(w), every)
    flags, shape = non_finite(rare), result.shape
    met = _along_rows(rare, matrix, kinds, filled(rare, 1, matrix.values.shape, INT64), flags)
    totals = rare.allocate(shape[1:], INT64)
    rare.sum_into(totals.through(dense.shape, map(axis, every[1:])), flags, [0])
    missed = rare.mapped("less", met, totals.through(shape, map(axis, every[1:])), shape=shape, dtype=BOOL)
    rare.add(array.MapOp.of(result, "where", (missed, Literal(dtype.type(np.nan)), result)))
    w.choose(next(labels), w.test("greater", w.load(count), ZERO), rare, w.branch())
    return result


def compressed(w: Writer, labels: Iterator[int], dense: View, sparsity: float) -> Stored:
    """Finds the non-zeros of a dense matrix."""
    (height, width), dtype = dense.shape, dtype_of(dense)
    zero = Literal(dtype.type(0))
    nonzero = w.mapped("not_equal", dense, zero, shape=dense.shape, dtype=BOOL)
    ones = w.mapped("convert", nonzero, shape=dense.shape, dtype=INT64)
    free, offsets = w.allocate((height,), INT64), w.allocate((height + 1,), INT64)
    w.sum_into(free.through(dense.shape, [axis(0)]), ones, [1])
    w.store(offsets, ZERO, ZERO)

    def add_up(w: Writer, row: Poly) -> None:
        start = Poly.of(w.load(offsets, row))
        w.store(offsets, start + Poly.of(w.load(free, row)), row + 1)
        w.store(free, start, row)

    w.loop(next(labels), height, add_up)
    entries = w.integer(
        "positive", w.load(offsets, height), likely=int(sparsity * estimate(product(dense.shape)))
    )
    columns, values = w.allocate((entries,), INT64), w.allocate((entries,), dtype)

    def visit(w: Writer, row: Poly, column: Poly) -> None:
        value, found = w.load(dense, row, column), w.branch()
        slot = Poly.of(found.load(free, row))
        for target, item, place in ((columns, column, slot), (values, value, slot), (free, slot + 1, row)):
            found.store(target, item, place)
        w.choose(next(labels), w.test("not_equal", value, zero), found, w.branch())

    def fill(w: Writer, row: Poly) -> None:
        w.loop(next(labels), width, lambda w, column: visit(w, row, column))

    w.loop(next(labels), height, fill).attributes[PARALLEL] = UnitAttr()
    return Stored(sparse.Pattern(offsets, columns, True), values, (height, width), False)


def from_scipy(
    w: Writer, routine: str, left: Stored, right: Stored, shape: tuple[Poly, Poly], *dtypes: DType
) -> list[Stored]:
    """A routine of `runtime.patterns` gives a new pattern, with a vector of values for each dtype."""
    operands = left.operands + right.operands
    kinds = [
        kind for dtype in (INT64, INT64, *dtypes) for kind in (BufferType.of(dtype), ScalarType.of(INT64))
    ]
    options = repr({"flipped": (left.flipped, right.flipped)})
    results = w.add(host.CallOp.of(f"patterns.{routine}", operands, options, results=kinds)).results
    offsets, columns, *vectors = (
        View.whole(
            w.add(array.StridedOp.of(buffer, ZERO, (length,), (ONE,), True, results=[buffer.type])).results[0]
        )
        for buffer, length in zip(results[::2], [shape[0] + 1, *[Poly.of(results[3])] * (1 + len(dtypes))])
    )
    skips_zeros = left.skips_zeros and right.skips_zeros
    return [
        Stored(sparse.Pattern(offsets, columns, True), values, shape, False, skips_zeros)
        for values in vectors
    ]
