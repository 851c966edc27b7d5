"""Rows, columns and elements of a CSR or CSC matrix."""

from collections.abc import Callable

import numpy as np

from fusile.dialects import sparse
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.frontends.python import attributes, operators, subscripts
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules.primitives import as_extent, picked
from fusile.frontends.python.sparse import checking, conversions, structures
from fusile.frontends.python.sparse.values import Line, Sparse, Structure
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, gathering, reductions, views
from fusile.frontends.shared.values import Array, Unsupported, Value, is_number, narrowed, python_int
from fusile.operations import BOOL, INT64

_ALWAYS_CHECKED = 1 << 16  # entries; of a larger matrix only the chosen rows are checked, as they are used


def _is_everything(key: Value) -> bool:
    return isinstance(key, slice) and key.start is None and key.stop is None and key.step is None


def _before_choosing_rows(t: Tracer, matrix: Sparse) -> None:
    """Validate the whole matrix, unless it is large: that would cost more than taking a few rows does."""
    b, structure = t.b, matrix.structure
    entries, offsets = structure.columns.shape[0], structure.rows.shape[0]
    has_right_lengths = b.facts.equal(matrix.data.shape[0], entries) and b.facts.equal(
        offsets, structure.shape[0] + 1
    )
    if matrix.pending_sort or not has_right_lengths or b.facts.nonnegative(_ALWAYS_CHECKED - entries):
        checking.observed(b, matrix)


def _part_of(t: Tracer, matrix: Sparse, arrays: tuple[Array, Array, Array], height: Poly) -> Sparse:
    old = matrix.structure
    result = structures.built(
        t, matrix.is_matrix, arrays, (height, old.shape[1]), matrix.transposed, canonical=False
    )
    result.structure.inherit_order(old)
    result.structure.unchecked_data = None if old.unchecked_data is None else arrays[2]
    return result


def _extent(t: Tracer, count: Value, likely: int) -> Poly:
    extent = views.as_index(t.b, t.call(as_extent, count))
    t.b.note_estimate(extent.atom, likely)  # type: ignore[arg-type]
    return extent


def _likely_entries(t: Tracer, structure: Structure, rows: Poly) -> int:
    return t.b.estimate(structure.columns.shape[0] * rows) // max(1, t.b.estimate(structure.shape[0]))


def _row_range(t: Tracer, matrix: Sparse, top: Poly, height: Poly) -> Sparse:
    b, (offsets, columns, values) = t.b, structures.arrays_of(matrix)
    own = Array(offsets.view.through([height + 1], [axis(0) + top]))
    first, end = (
        elementwise.number(b, Array(own.view.through((), [each])), INT64) for each in (ZERO, height)
    )
    start, stop = b.poly(first.scalar), b.poly(end.scalar)
    if matrix.structure.unchecked_data is not None:
        rising = b.both(b.test("less_equal", ZERO, start), b.test("less_equal", start, stop))
        b.raise_unless(
            b.both(rising, b.test("less_equal", stop, columns.shape[0])), ValueError, checking.BAD_OFFSETS
        )
    count = _extent(t, t.binary("subtract", end, first), _likely_entries(t, matrix.structure, height))
    chosen = [
        elementwise.copy(b, Array(each.view.through([count], [axis(0) + start])))
        for each in (columns, values)
    ]
    return _part_of(
        t, matrix, (narrowed(t.binary("subtract", own, first), Array), chosen[0], chosen[1]), height
    )


def _listed_rows(t: Tracer, matrix: Sparse, rows: Array) -> Sparse:
    b, (offsets, columns, values) = t.b, structures.arrays_of(matrix)
    height = matrix.structure.shape[0]
    starts, stops = (
        structures.cast(
            t, subscripts.get_item(t, Array(offsets.view.through([height], [axis(0) + shift])), rows), INT64
        )
        for shift in (0, 1)
    )
    counts = t.binary("subtract", stops, starts)
    if matrix.structure.unchecked_data is not None:
        margins = t.call(
            np.minimum,
            t.call(np.minimum, starts, counts),
            t.binary("subtract", python_int(columns.shape[0]), stops),
        )
        least = b.poly(
            views.load(b, reductions.reduce(b, "reduce_minimum", narrowed(margins, Array), [0])).scalar
        )
        b.raise_unless(b.test("greater_equal", least, ZERO), ValueError, checking.BAD_OFFSETS)
    new = structures.run(t, "offsets", counts, INT64)
    count = _extent(t, subscripts.get_item(t, new, -1), _likely_entries(t, matrix.structure, rows.shape[0]))
    shifts = narrowed(t.binary("subtract", starts, Array(new.view._replace(shape=rows.shape))), Array)
    spread = Array.of(b.allocate((count,), INT64))
    no_columns = new.view.through([count], [ZERO])
    b.add(sparse.compute(sparse.REPEAT, spread.view, sparse.Pattern(new.view, no_columns, True), shifts.view))
    places = t.binary("add", spread, reductions.positions(b, (count,), axis(0)))
    chosen = [
        gathering.gather(b, each, gathering.offsets_of(b, each, [places], trusted=True))
        for each in (columns, values)
    ]
    return _part_of(t, matrix, (new, chosen[0], chosen[1]), rows.shape[0])


def _span(t: Tracer, key: Value, extent: Poly) -> tuple[Poly, Poly, Poly]:
    """The first position, the step and the length of a slice or an integer."""
    if isinstance(key, slice):
        first, step, length = views.slice_of(t.b, key, extent)
        return first, step, length
    return views.checked_index(t.b, views.as_index(t.b, key), extent, 0), ONE, ONE


def _rows(t: Tracer, matrix: Sparse, key: Value) -> Sparse:
    """Some rows of the structure. For a CSC matrix, these are its columns."""
    b, height = t.b, matrix.structure.shape[0]
    _before_choosing_rows(t, matrix)
    if not isinstance(key, Array):
        first, step, length = _span(t, key, height)
        if step == 1:
            return _row_range(t, matrix, first, length)
        key = reductions.positions(b, (length,), first + step * axis(0))
    return _listed_rows(t, matrix, _positions(t, key, height))


def _positions(t: Tracer, key: Array, extent: Poly) -> Array:
    if key.dtype != BOOL:
        return key
    views.same_extent(
        t.b, key.shape[0], extent, IndexError, "a boolean index has {} elements for an axis of {}"
    )
    return operators.as_array(t, t.call(np.flatnonzero, key))


def _listed_columns(t: Tracer, matrix: Sparse, key: Array) -> Sparse:
    b, structure = t.b, matrix.structure
    height, width = structure.shape
    numbers, index_dtype = reductions.positions(b, (width,), axis(0)), structure.columns.dtype
    chosen = narrowed(subscripts.get_item(t, numbers, _positions(t, key, width)), Array)
    if key.dtype == BOOL:  # none is repeated, and their order stays
        renumbered = t.binary("subtract", t.call(np.cumsum, key, dtype=index_dtype), 1)
        inside, columns = (t.call(picked, each, (structure.columns,)) for each in (key, renumbered))
        return structures.kept(t, matrix, inside, narrowed(columns, Array), chosen.shape[0])
    # SciPy stores the copies of a column in the order that this unstable sort gives them.
    places = structures.cast(t, t.call(np.argsort, structures.cast(t, chosen, index_dtype)), index_dtype)
    starts = structures.run(t, "key_offsets", chosen, python_int(width))
    copies = structures.run(t, "lengths", starts, structure.columns)
    lengths = structure.compute(b, sparse.REDUCE, (height,), copies.view)
    arrays = structures.run(t, "spread", *structures.arrays_of(matrix), lengths, starts, places)
    result = structures.built(
        t, matrix.is_matrix, arrays, (height, chosen.shape[0]), matrix.transposed, canonical=False
    )
    result.structure.distinct = structure.is_distinct
    return result


def _columns(t: Tracer, matrix: Sparse, key: Value) -> Sparse:
    structure = checking.observed(t.b, matrix).structure
    if isinstance(key, Array):
        return _listed_columns(t, matrix, key)
    first, step, length = _span(t, key, structure.shape[1])
    if step != 1:
        raise Unsupported("across its format, a sparse matrix is not sliced with a step; use an array")
    shifted = narrowed(t.binary("subtract", structure.columns, python_int(first)), Array)
    inside = t.binary(
        "bitwise_and", t.binary("greater_equal", shifted, 0), t.binary("less", shifted, python_int(length))
    )
    return structures.kept(t, matrix, inside, shifted, length)


def _element(t: Tracer, matrix: Sparse, row: Value, column: Value) -> Value:
    line = _rows(t, matrix, row)
    position = python_int(_span(t, column, matrix.structure.shape[1])[0])
    found = t.call(
        np.where,
        t.binary("equal", line.structure.columns, position),
        line.values,
        elementwise.number(t.b, 0, matrix.dtype),
    )
    return t.call(np.sum, found, dtype=matrix.dtype)


@rule("sparse[]")
def _get_item(t: Tracer, matrix: Sparse, key: Value) -> Value:
    parts = subscripts.index_key(t, key)
    parts += [slice(None)] * (2 - len(parts))
    single = [is_number(each) for each in parts]
    if (
        matrix.format == "coo"
        or len(parts) > 2
        or not all(
            isinstance(each, slice) or is_number(each) or (isinstance(each, Array) and each.ndim == 1)
            for each in parts
        )
        or all(isinstance(each, Array) for each in parts)
        or (any(single) and any(isinstance(each, Array) for each in parts))
    ):
        raise Unsupported(
            "this index of a sparse matrix is not compiled; take ranges of rows of a CSR matrix"
        )
    rows, columns = parts[:: -1 if matrix.transposed else 1]
    if all(single):
        return _element(t, matrix, rows, columns)
    if _is_everything(columns):
        result = conversions.copy(t, matrix) if _is_everything(rows) else _rows(t, matrix, rows)
    else:
        result = _columns(t, matrix if _is_everything(rows) else _rows(t, matrix, rows), columns)
    if matrix.is_matrix or not any(single):
        return result
    row = result if single[0] else narrowed(attributes.read(t, result, "T"), Sparse)
    return Line(structures.compressed(t, row, False))


def _getter(name: str, key: Callable[[Value], Value]) -> None:
    @rule(f"sparse.{name}()")
    def build(t: Tracer, matrix: Sparse, index: Value) -> Value:
        if matrix.class_name != "csr_matrix" and (matrix.class_name, name) != ("csc_matrix", "getcol"):
            raise Unsupported(f"`{name}` of a {matrix.class_name} is not compiled; use a subscript")
        return _get_item(t, matrix, key(t.call(int, index)))


_getter("getrow", lambda row: row)
_getter("getcol", lambda column: (slice(None), column))
