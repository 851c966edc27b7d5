"""Reads a loop's trip as a list of *sweeps*: statements that go along one axis of the arrays that it writes.

The rows of all those arrays are lined up along one scale of *positions*. A sweep touches only rows near its
position, which bounds how far apart two that depend on each other can be.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.distances import slope
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, source_line
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.array import Scalar, View, dtype_of
from fusile.dialects.forms import values_in
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.lowlevel.machines import CACHE_LINE
from fusile.passes.fusion.expressions import Element, Graph, Node, Statement, nodes_of, reads_of
from fusile.passes.fusion.inlining import Inliner

_FARTHEST = 16  # rows
_MOST_STATEMENTS = 48


class Trip(NamedTuple):
    graph: Graph
    buffers: list[Operation]  # allocations and shapes, which are the same on every trip
    scalars: list[Operation]  # which read nothing that the loop writes
    statements: list[Statement]


@dataclass
class Sweep:
    statement: Statement
    lead: int | None = None  # its axis along the rows; None if it has only one
    start: Poly = ZERO  # the position of its first row
    lag: int = 0  # how far it must stay behind the trip's first sweep

    @property
    def rows(self) -> Poly:
        return ONE if self.lead is None else self.statement.shape[self.lead]


def views_of(statement: Statement) -> list[array.Access]:
    """The statement's accesses, with its write first."""
    return [statement.write, *reads_of(nodes_of([statement.value]), statement.shape)]


def insist_on_elementwise(loop: array.LoopOp) -> None:
    kinds = (
        array.MapOp,
        array.AllocOp,
        array.StridedOp,
        array.ApplyOp,
        array.LoadOp,
        array.StoreOp,
        array.JumpOp,
    )
    if not all(isinstance(op, kinds) for op in loop.body.ops):
        raise Declined("the loop holds more than elementwise statements")


def trip_of(loop: array.LoopOp, aliases: Aliases) -> Trip:
    """The loop's body as fused statements. A store of one element becomes a statement with no axes."""
    ops = list(loop.body.ops)
    written = [op.form.target.buffer for op in ops if isinstance(op, array.MapOp | array.StoreOp)]
    trip = Trip(graph := Graph(), [], [], [])
    # The numbers that come from arrays that the loop writes, each with the count of statements before it.
    loaded: dict[Scalar, tuple[Node, int]] = {}

    def node_of(value: Scalar) -> Node:
        node, age = loaded.get(value) or (graph.value(value), len(trip.statements))
        if age != len(trip.statements):
            raise Declined("a number is read from an array, and used after a write")
        return node

    for item in Inliner(graph, aliases).run(loop.body)[:-1]:
        op = item.origin if isinstance(item, Statement) else item
        match item:
            case array.StoreOp(form=(target, value)) if loaded.keys().isdisjoint(values_in(target, {})):
                lines = set(filter(None, [source_line(op)]))
                place = Element(target.buffer, target.indices)
                trip.statements.append(Statement(op, (), place, node_of(value), lines=lines))
            case array.ApplyOp(form=(name, operands)) if not loaded.keys().isdisjoint(op.operands):
                if not loaded.keys().isdisjoint(
                    values_in(tuple(each for each in operands if isinstance(each, Poly)), {})
                ):
                    raise Declined("an index is read from an array that the loop writes")
                node = graph.node(name, array.dtype_of(op.results[0]), tuple(map(node_of, operands)))
                loaded[op.results[0]] = node, len(trip.statements)
            case Statement():
                trip.statements.append(item)
            case array.LoadOp(form=(source,)) if any(
                aliases.may_alias(source.buffer, each) for each in written
            ):
                loaded[op.results[0]] = (
                    graph.read(Element(source.buffer, source.indices)),
                    len(trip.statements),
                )
            case array.AllocOp() | array.StridedOp():
                trip.buffers.append(op)
            case _:
                trip.scalars.append(op)
    users = (use.operation for value in loaded if isinstance(value, SSAValue) for use in value.uses)
    if any(not isinstance(op, array.ApplyOp | array.StoreOp) or op in trip.scalars for op in users):
        raise Declined("a statement uses a number from an array that the loop writes")
    if not all(is_invariant(op.form, loop) for op in trip.buffers if isinstance(op, array.StridedOp)):
        raise Declined("an array is reshaped anew on each trip")
    used = {view.buffer for statement in trip.statements for view in views_of(statement)}
    trip.buffers[:] = [op for op in trip.buffers if op.results[0] in used or isinstance(op, array.StridedOp)]
    shapes = [each.shape for each in trip.statements] + [array.layout(op.results[0]) for op in trip.buffers]
    if not is_invariant(tuple(shapes), loop) or not 0 < len(trip.statements) <= _MOST_STATEMENTS:
        raise Declined("the statements' shapes change from trip to trip, or there are very many")
    return trip


def sweeps_of(loop: array.LoopOp, statements: list[Statement], aliases: Aliases) -> tuple[list[Sweep], int]:
    """The sweeps along the outermost axis that will do, and the rows by which each trip lags the last."""
    written = dict.fromkeys(each.write.buffer for each in statements)
    touched: list[list[View]] = []
    for statement in statements:
        views = views_of(statement)
        for view, buffer in itertools.product(views, written):
            if (view.buffer is not buffer or not isinstance(view, View)) and aliases.may_alias(
                view.buffer, buffer
            ):
                raise Declined("an array that the loop writes may be reached in two ways")
        touched.append([each for each in views if isinstance(each, View) and each.buffer in written])
    largest = max(written, key=lambda buffer: len(array.layout(buffer).shape))
    for dimension in (n for n in by_stride(largest) if array.layout(largest).shape[n] != 1):
        if (found := _along(loop, statements, touched, {largest: dimension})) is not None:
            return found
    raise Declined("along no axis do the statements stay within a few rows of each other")


def by_stride(buffer: SSAValue) -> tuple[int, ...]:
    """The buffer's dimensions, from the outermost in memory to the innermost."""
    strides = array.layout(buffer).strides
    return tuple(sorted(range(len(strides)), key=lambda n: -abs(estimate(strides[n]))))


def _along(
    loop: array.LoopOp,
    statements: list[Statement],
    touched: list[list[View]],
    dimensions: dict[SSAValue, int],
) -> tuple[list[Sweep], int] | None:
    """As `sweeps_of`, or None if a sweep reaches too far. `dimensions` starts with one array's row axis."""
    sweeps = list(map(Sweep, statements))
    # The choice of dimension spreads from array to array. One round for each statement is enough.
    for _, (sweep, views) in itertools.product(statements, zip(sweeps, touched)):
        for view in views:
            if view.buffer in dimensions:
                sweep.lead = min(view.indices[dimensions[view.buffer]].axes(), default=sweep.lead)
            elif own := [n for n, index in enumerate(view.indices) if sweep.lead in index.axes()]:
                dimensions[view.buffer] = own[0]
    offsets: dict[SSAValue, Poly] = {}  # the position of each array's first row
    reaches: list[list[tuple[SSAValue, int]]] = []  # from each sweep's position to the rows that it touches
    for sweep, views in zip(sweeps, touched):
        if not all(view.buffer in dimensions for view in views):
            return None
        along = ZERO if sweep.lead is None else axis(sweep.lead)
        firsts = [(view.buffer, view.indices[dimensions[view.buffer]] - along) for view in views]
        if any(first.axes() or not is_invariant(first, loop) for _, first in firsts):
            return None
        placed = [first + offsets[buffer] for buffer, first in firsts if buffer in offsets]
        sweep.start = _middle(placed[:1] if firsts[0][0] in offsets else placed or [firsts[0][1]])
        for buffer, _ in firsts:
            offsets.setdefault(
                buffer, sweep.start - _middle([each for other, each in firsts if other is buffer])
            )
        gaps = [(buffer, (first + offsets[buffer] - sweep.start).constant) for buffer, first in firsts]
        reaches.append([(buffer, gap) for buffer, gap in gaps if gap is not None and abs(gap) <= _FARTHEST])
        if len(reaches[-1]) < len(gaps):
            return None
    apart = {
        (first, second): gap
        for (first, mine), (second, theirs) in itertools.product(enumerate(reaches), repeat=2)
        if (gap := _farthest_apart(mine, theirs)) is not None
    }
    for later, sweep in enumerate(sweeps):
        sweep.lag = max((sweeps[n].lag + apart.get((n, later), 0) for n in range(later)), default=0)
    return sweeps, max(
        sweeps[-1].lag, *(sweeps[a].lag + gap - sweeps[b].lag for (a, b), gap in apart.items())
    )


def _middle(positions: list[Poly]) -> Poly:
    """Halfway between the least and the greatest of those that differ from the first by a constant."""
    gaps = [(each - positions[0]).constant or 0 for each in positions]
    return positions[0] + (min(gaps) + max(gaps)) // 2


def _farthest_apart(mine: list[tuple[SSAValue, int]], theirs: list[tuple[SSAValue, int]]) -> int | None:
    """The greatest distance at which two sweeps touch the same row, with one of them writing it.

    Each list has a sweep's buffers and their offsets in rows, with the write first.
    """
    pairs = [*((mine[0], each) for each in theirs), *((each, theirs[0]) for each in mine)]
    return max((abs(a[1] - b[1]) for a, b in pairs if a[0] is b[0]), default=None)


def shares_lines(loop: array.LoopOp, sweeps: list[Sweep]) -> bool:
    """Whether a trip takes one element from each of many cache lines, and the next trip their neighbours."""
    strided = (
        view for each in sweeps for view in views_of(each.statement) if element_bytes(view) == CACHE_LINE
    )
    return any(slope(view, loop.body.args[0]) in (1, -1) for view in strided)


def element_bytes(view: array.Access) -> int:
    """The cache that one element takes: a whole line, if the view is strided."""
    is_dense = isinstance(view, View) and any(stride in (1, -1) for stride in view.strides())
    return dtype_of(view).itemsize if is_dense else CACHE_LINE
