"""Moves each `unpack` past elementwise statements, until it meets a `pack`. Any that are left become copies.

t = unpack(p)
u = t ^ 128     ->   q = p ^ 128
q = pack(u)
"""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from fusile.analysis.aliasing import memory_of
from fusile.analysis.effects import effects
from fusile.dialects import array, ukernel
from fusile.dialects.array import Operand, View
from fusile.dialects.poly import Poly, at_axes, axis
from fusile.dialects.walking import walk
from fusile.passes.tiles.strips import Strips, accesses_to, flat_address, uses_of
from fusile.passes.writing import Inserter


def cancel_packs(function: func.FuncOp) -> bool:
    """Gives whether the function had any `pack` or `unpack`."""
    if not any(isinstance(op, ukernel.PackOp | ukernel.UnpackOp) for op in walk(function)):
        return False
    pending = [op for op in walk(function) if isinstance(op, ukernel.UnpackOp)]
    while pending:
        pending += _forward(pending.pop(0))
    for op in [op for op in walk(function) if isinstance(op, ukernel.PackOp | ukernel.UnpackOp)]:
        _as_copy(op)
    return True


def _is_whole(matrix: View, packed: View) -> bool:
    """Whether both are all of a temporary."""
    strips, buffer = Strips(*packed.shape), memory_of(matrix.buffer)
    if uses_of(buffer) is None or uses_of(packed.buffer) is None or packed != View.whole(packed.buffer):
        return False
    in_rows = axis(0) * strips.columns * (strips.rows != 1) + axis(1)
    return flat_address(matrix) == in_rows and strips.covers(buffer)


def _forward(unpack: ukernel.UnpackOp) -> list[ukernel.UnpackOp]:
    """Lets the readers of an `unpack` read the packed array. Gives the new `unpack`s that follow them."""
    matrix, packed = unpack.form
    buffer, strips, added = memory_of(matrix.buffer), Strips(*packed.shape), []
    if not _is_whole(matrix, packed) or (uses := uses_of(buffer)) is None:
        return []
    for op in uses[1]:
        if isinstance(op, ukernel.PackOp) and _is_whole(op.form.source, copy := op.form.target):
            if array.layout(copy.buffer) == array.layout(packed.buffer):
                Rewriter.erase_op(op)
                copy.buffer.replace_all_uses_with(packed.buffer)
        elif isinstance(op, array.MapOp) and _read_strips(op, buffer, packed.buffer, strips):
            added.append(_unpack_after(op))
    if uses_of(buffer) == (unpack, []):
        Rewriter.erase_op(unpack)
    return added


def _unpack_after(op: Operation | None) -> ukernel.UnpackOp:
    while not isinstance(op, ukernel.UnpackOp):
        assert op is not None
        op = op.next_op
    return op


def _read_strips(op: array.MapOp, buffer: SSAValue, packed: SSAValue, strips: Strips) -> bool:
    """Makes the statement read `packed` for `buffer`, if it can. Gives whether its result is packed too."""
    read, *others = set(accesses_to(buffer, effects(op).reads))
    if others or not isinstance(read, View):
        return False
    (target, operation, operands), stays_packed = op.form, False
    if (column := strips.column_axis(read)) is not None:
        (shape, positions), stays_packed = strips.cut(read.shape, column, 0), strips.passes_through(op, read)

        def cut(operand: Operand) -> Operand:
            if isinstance(operand, View):
                return operand.through(shape, positions)
            return operand.substitute(at_axes(positions)) if isinstance(operand, Poly) else operand

        target, read = target.through(shape, positions), read.through(shape, positions)
        operands = tuple(map(cut, operands))
    if strips.position(read) is not None:  # also if it was cut earlier, for another operand
        operands = tuple(strips.within(packed, read) if each == read else each for each in operands)
        op.form = array.Map(strips.write_packed(op, target) if stays_packed else target, operation, operands)
    return stays_packed


def _as_copy(op: ukernel.PackOp | ukernel.UnpackOp) -> None:
    packed, matrix = op.form if isinstance(op, ukernel.PackOp) else op.form[::-1]
    matrix = matrix.through(*Strips(*packed.shape).cut(matrix.shape, 1, 0))
    target, source = (packed, matrix) if isinstance(op, ukernel.PackOp) else (matrix, packed)
    Inserter(op).add(array.MapOp.of(target, "convert", (source,)))
    Rewriter.erase_op(op)
