"""Reads one sparse matrix at the entries of another, in time that grows with the entries of both."""

from collections.abc import Callable, Iterator

from xdsl.dialects.builtin import UnitAttr

from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ZERO, Poly
from fusile.dialects.sparse import Pattern
from fusile.passes.writing import Writer

_MOST_GROUPS = 32
_ENTRIES_PER_COLUMN = 4  # that repay a group's clearing of its scratch


def looked_up(
    w: Writer, labels: Iterator[int], wanted: Pattern, other: Pattern, values: View, width: Poly
) -> View:
    """Each row of `other` is spread out in dense scratch, read there, and cleared again.

    Both patterns are compressed. An absent entry gives -0.0, which changes no sum.
    """
    dtype = dtype_of(values)
    found = w.allocate((wanted.entries,), dtype)
    nothing = Literal(-dtype.type(0) if dtype.kind in "fc" else dtype.type(0))
    repaid = w.integer("floor_divide", wanted.entries + other.entries, width * _ENTRIES_PER_COLUMN + 1)
    groups = w.integer("minimum", repaid + 1, Poly.of(_MOST_GROUPS))

    def walk(w: Writer, pattern: Pattern, row: Poly, visit: Callable[[Writer, Poly, Poly], None]) -> None:
        base, start, stop = (
            w.integer("convert", w.load(pattern.rows, each)) for each in (ZERO, row, row + 1)
        )

        def step(w: Writer, number: Poly) -> None:
            entry = start - base + number
            visit(w, entry, w.integer("convert", w.load(pattern.columns, entry)))

        w.loop(next(labels), stop - start, step)

    def group(w: Writer, number: Poly) -> None:
        line = w.mapped("convert", nothing, shape=(width,), dtype=dtype)
        top, end = (w.integer("floor_divide", wanted.segments * n, groups) for n in (number, number + 1))

        def spread(w: Writer, entry: Poly, column: Poly) -> None:
            terms = w.load(line, column), w.load(values, entry)
            w.store(line, w.add(array.ApplyOp.of("add", terms, results=[terms[0].type])).results[0], column)

        def look_up(w: Writer, row: Poly) -> None:
            walk(w, other, top + row, spread)
            walk(w, wanted, top + row, lambda w, entry, column: w.store(found, w.load(line, column), entry))
            walk(w, other, top + row, lambda w, _, column: w.store(line, nothing, column))

        w.loop(next(labels), end - top, look_up)

    w.loop(next(labels), groups, group).attributes[array.PARALLEL] = UnitAttr()
    return found
