"""Computes a loop's products of one matrix with many vectors ahead, as products of matrices.

    for t in range(n):                 for first in range(0, n, 256):
        h = f(w @ x[t], h)        ->       ahead = x[first : first + 256] @ w.T
                                           for t in range(len(ahead)):
                                               h = f(ahead[t], h)

The matrix is then read once for each batch. The part of it that a trip uses may grow, shrink or slide.
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.dependence import runs_to_its_end
from fusile.analysis.effects import effects
from fusile.analysis.products import moving_axes, only_reader, terms_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, new_labels
from fusile.dialects import array, host
from fusile.dialects.array import BufferType, View, dtype_of
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ZERO, Atom, Poly, axis, axis_atom
from fusile.dialects.walking import walk
from fusile.passes.nests.rewriting import LEFT_ALONE, Nesting, Renaming, erase, shift, trips_of

_LEAST_SIDE, _LEAST_MATRIX = 16, 4096  # with less, a trip's own product is as quick
_LEAST_BATCH, _MOST_BATCH = 8, 256
_BATCH_ELEMENTS = 1 << 19


class _Product(NamedTuple):
    """A product of a matrix and a vector. Both views have the axes (result, depth)."""

    op: array.ReduceOp
    multiply: array.MapOp
    vector: View
    matrix: View
    slide: int  # rows by which the part of the matrix moves on each trip
    growth: int  # elements that the result gains on each trip


def batch_products(function: func.FuncOp) -> None:
    aliases, labels = Aliases(function), new_labels(function)
    for loop in [op for op in walk(function) if isinstance(op, array.LoopOp)]:
        sums = [
            op for op in loop.body.ops if isinstance(op, array.ReduceOp) and array.PRODUCT in op.attributes
        ]
        if sums and _can_look_ahead(loop) and host.is_native(function):
            products = [each for op in sums if (each := _product_at(op, loop, aliases))]
            if products:
                _batch(loop, products, labels)
                aliases = Aliases(function)


def _can_look_ahead(loop: array.LoopOp) -> bool:
    """Whether the loop is long and sure to make every trip. Otherwise the later vectors may not exist."""
    is_long = loop.form.trips is not None and estimate(loop.form.trips) >= _LEAST_SIDE
    return is_long and LEFT_ALONE.isdisjoint(loop.attributes) and runs_to_its_end(loop)


def _product_at(op: array.ReduceOp, loop: array.LoopOp, aliases: Aliases) -> _Product | None:
    terms, counter = terms_of(op), loop.body.args[0]
    if terms is None or len(op.form.source.shape) != 2 or op.form.axes != (1,):
        return None
    multiply, *views = terms
    vector, matrix = sorted(views, key=lambda view: len(moving_axes(view)))
    (size, depth), dtype = matrix.shape, dtype_of(op.form.target)
    if (moving_axes(vector), moving_axes(matrix)) != ({1}, {0, 1}) or dtype.char not in "fdFD":
        return None
    if only_reader(multiply, op.form.source.buffer) is not op or {*map(dtype_of, views)} != {dtype}:
        return None
    others = tuple(each for each in values_in((vector, matrix), {}) if each is not counter)
    if not is_invariant((others, depth), loop) or counter not in values_in(vector.indices, {}):
        return None
    if any(aliases.may_alias(write.buffer, view.buffer) for write in effects(loop).writes for view in views):
        return None
    sides = estimate(size), estimate(depth)
    if min(sides) < _LEAST_SIDE or sides[0] * sides[1] < _LEAST_MATRIX:
        return None
    slide, growth = _slide(matrix, counter), size.split(counter)[0].constant
    is_linear = all(index.split(counter)[0].constant is not None for index in vector.indices)
    if slide is None or growth is None or abs(growth) > 1 or not is_linear:
        return None
    return _Product(op, multiply, vector, matrix, slide, growth)


def _slide(matrix: View, counter: SSAValue) -> int | None:
    """The rows by which the matrix moves on each trip, 0 or 1. None if it moves in any other way."""
    slopes = [(index.split(counter)[0], index.slope(0)) for index in matrix.indices]
    return next((step for step in (0, 1) if all(own == along * step for own, along in slopes)), None)


def _batch(loop: array.LoopOp, products: list[_Product], labels: Iterator[int]) -> None:
    w, trips = Nesting(loop, labels), trips_of(loop)
    sizes = (_on_trip(each.matrix.shape[0], loop, end) for each in products for end in (ZERO, trips - 1))
    batch = w.clamp(w.quotient(_BATCH_ELEMENTS, w.most(*sizes, 1)), _LEAST_BATCH, _MOST_BATCH)
    for each in products:
        if each.slide and each.growth >= 0:  # all the batch's windows are computed for each of its vectors
            batch = w.least(batch, w.most(_on_trip(each.matrix.shape[0], loop, trips - 1), _LEAST_BATCH))
    body, label = Block(arg_types=loop.body.arg_types), next(labels)
    count = w.quotient(w.most(trips, 0), batch, up=True)
    outer = w.add(array.LoopOp.of(label, count, loop.form.initial, results=loop.result_types, body=body))
    outer.attributes = dict(loop.attributes)
    for old, new in zip(loop.results, outer.results):
        old.replace_all_uses_with(new)
    assert loop.parent is not None
    loop.parent.detach_op(loop)
    body.add_ops([loop, array.JumpOp.of(label, tuple(loop.results))])
    loop.form = loop.form._replace(initial=tuple(body.args[1:]))

    w, first = Nesting(loop, labels), Poly.of(body.args[0]) * batch
    rows = w.fold("minimum", batch, trips - first, likely=min(estimate(batch), estimate(trips)))
    for each in products:
        _compute_ahead(each, loop, first, rows, labels)
    shift(loop, first, rows)


def _on_trip(value: Poly, loop: array.LoopOp, trip: Poly) -> Poly:
    return value.substitute({loop.body.args[0]: trip})


def _compute_ahead(
    each: _Product, loop: array.LoopOp, first: Poly, rows: Poly, labels: Iterator[int]
) -> None:
    (op, multiply, vector, matrix, slide, growth), counter = each, loop.body.args[0]
    size, depth = matrix.shape
    farthest = rows - 1 if slide + growth > 0 else ZERO  # the trip that reaches farthest along the matrix
    width = _on_trip(size, loop, first + farthest) + farthest * slide
    on_each: dict[Atom, Poly] = {counter: first + axis(0), axis_atom(0): ZERO}
    left = View(vector.buffer, (rows, depth), tuple(index.substitute(on_each) for index in vector.indices))
    right = Renaming.of([(counter, first)]).applied(matrix).through((depth, width), (axis(1), axis(0)))
    w, kind = Nesting(loop, labels), BufferType.of(dtype_of(vector))
    ahead = w.add(array.AllocOp.of((rows, width), (0, 1), results=[kind])).results[0]
    w.add(array.MatmulOp.of(View.whole(ahead), left, right)).location = op.location

    row = Poly.of(counter) - first
    target, line = op.form.target.through((size,), (axis(0), ZERO)), (row, row * slide + axis(0))
    Nesting(op, labels).add(array.MapOp.of(target, "convert", (View(ahead, (size,), line),)))
    terms = op.form.source.buffer.owner
    assert isinstance(terms, array.AllocOp)
    for gone in (op, multiply, terms):
        erase(gone)
