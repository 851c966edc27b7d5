"""Finds products in `array` programs, and tells whether their operands may be read at a later point."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects, is_only_writer
from fusile.dialects import array, sparse
from fusile.dialects.array import View
from fusile.dialects.poly import ZERO, axis


def producer_of(buffer: SSAValue) -> Operation | None:
    """The operation that gives a temporary its only value."""
    op = buffer.owner.next_op if isinstance(buffer.owner, array.AllocOp) else None
    kinds = array.MapOp, array.ReduceOp, array.MatmulOp, sparse.ComputeOp
    writes = isinstance(op, kinds) and op.form.target.buffer is buffer
    return op if op is not None and writes and is_only_writer(op, buffer) else None


def only_reader(producer: Operation, buffer: SSAValue) -> Operation | None:
    """The one operation that uses what `producer` computes, if it is in the same block."""
    others = {use.operation for use in buffer.uses} - {producer}
    reader = others.pop() if len(others) == 1 and producer_of(buffer) is producer else None
    return reader if reader is not None and reader.parent is producer.parent else None


def stay_unchanged(
    views: Iterable[array.Access], since: Operation, until: Operation, aliases: Aliases
) -> bool:
    """Whether nothing after `since` writes to the views, up to and including whatever holds `until`."""
    writes, op = list[array.Access](), since
    while not op.is_ancestor(until):
        if op.next_op is None:
            return False
        op = op.next_op
        writes += effects(op).writes
    return not any(aliases.may_overlap(write, view) for view in views for write in writes)


def moving_axes(view: View) -> set[int]:
    return {number for index in view.indices for number in index.axes() if view.shape[number] != 1}


def transposed(matrices: View) -> View:
    *batch, rows, columns = matrices.shape
    swapped = [*map(axis, range(len(batch))), axis(len(batch) + 1), axis(len(batch))]
    return matrices.through((*batch, columns, rows), swapped)


def are_same(first: View, second: View) -> bool:
    if first.buffer is not second.buffer or first.shape != second.shape:
        return False
    difference = first.address() - second.address()
    return difference.origin() == 0 and all(first.shape[number] == 1 for number in difference.axes())


class Terms(NamedTuple):
    """The `multiply` whose result a `reduce` sums: how vector, tiny and bool products are written."""

    multiply: array.MapOp
    left: View
    right: View


def terms_of(op: Operation) -> Terms | None:
    if not isinstance(op, array.ReduceOp) or op.form.operation not in ("add", "logical_or"):
        return None
    source = op.form.source
    multiply = producer_of(source.buffer)
    if not isinstance(multiply, array.MapOp) or multiply.form[:2] != (source, "multiply"):
        return None
    left, right = multiply.form.operands
    return Terms(multiply, left, right) if isinstance(left, View) and isinstance(right, View) else None


def factors_of(product: array.MatmulOp, elements: View) -> tuple[View, View]:
    """Two views whose product, summed over an added last axis, gives these elements of the result."""
    _, left, right = product.form
    *batch, row, column = elements.indices
    shape, depth = (*elements.shape, left.shape[-1]), axis(len(elements.shape))
    return left.through(shape, (*batch, row, depth)), right.through(shape, (*batch, depth, column))


def restricted(view: View, axes: Sequence[int]) -> View:
    """The view along these axes alone, with the others at zero."""
    positions = (axis(axes.index(n)) if n in axes else ZERO for n in range(len(view.shape)))
    return view.through((view.shape[number] for number in axes), positions)
