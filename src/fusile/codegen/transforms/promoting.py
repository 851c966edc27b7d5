"""Gives a transposed operand a copy that is contiguous along the innermost loop.

for i, j:                            copy[i, j] = b[j, i]  # by squares, in registers
    c[i, j] = a[i, j] + b[j, i]  ->  for i, j:
                                         c[i, j] = a[i, j] + copy[i, j]
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import kernel, routine, scalar
from fusile.dialects.kernel import Structured, Writer
from fusile.lowlevel.machines import CACHE_LINE


def contiguous_axis(nest: Structured, place: int) -> int | None:
    """The innermost axis along which the operand has no gaps."""
    if not isinstance((buffer := nest.op.operands[place]).type, MemRefType):
        return None
    steps = zip(nest.maps[place], kernel.known_strides(buffer))
    return max((axis for axis, step in steps if step == 1), default=None)


def check(nest: Structured, place: int) -> None:
    if not 0 <= place < len(nest.maps) or not nest.maps[place] or place in nest.accumulators:
        raise Declined("only an operand that has axes, and is not an accumulator, can be promoted")
    if nest.routine or not isinstance(nest.op, linalg.GenericOp):
        raise Declined("neither a fill nor a microkernel takes promoted operands")


def promote(nest: Structured, place: int) -> list[Operation]:
    """Promotes an operand, and gives the copies in and out. A plain transposition is its own copy."""
    if _offer_to_microkernel(nest):
        return [nest.op]
    buffer, writer = nest.op.operands[place], Writer.at(nest.op)
    dtype, (*outer, columns) = scalar.dtype_of(buffer.type), kernel.sizes_of(buffer)
    # Rows of an odd number of lines use all of a cache's sets.
    line = CACHE_LINE // dtype.itemsize
    pairs = writer.arithmetic(arith.CeilDivUIOp, columns, 2 * line)
    padded = writer.arithmetic(arith.AddiOp, writer.arithmetic(arith.MuliOp, pairs, 2 * line), line)
    nest.op.operands[place] = tile = writer.slice(
        writer.scratch(dtype, [*outer, padded]), len(outer), 0, columns
    )
    copies = [_copy(writer, buffer, tile)] if nest.body.args[place].uses else []
    return [*copies, _copy(Writer.after(nest.op), tile, buffer)] if place in nest.outputs else copies


def _copy(writer: Writer, source: SSAValue, target: SSAValue) -> Operation:
    every = tuple(range(len(kernel.sizes_of(source))))
    op = writer.copy((source, every), (target, every))
    _offer_to_microkernel(Structured(op, [every, every], [False] * len(every), 1))
    return op


def _offer_to_microkernel(nest: Structured) -> bool:
    """Marks a copy that transposes for the microkernel. Gives whether it is one."""
    if nest.maps != [tuple(range(nest.rank))] * 2 or nest.first_output != 1:
        return False
    only, axes = nest.body.first_op, {contiguous_axis(nest, place) for place in (0, 1)} - {None}
    if not isinstance(only, linalg.YieldOp) or only.operands[0] is not nest.body.args[0] or len(axes) != 2:
        return False
    nest.op.properties["library_call"] = StringAttr(routine.TRANSPOSE)
    return True
