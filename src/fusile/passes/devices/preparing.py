"""Prepares statements for fusion on a device, where products and short reductions are plain loops.

c = matmul(a, b)    ->    t[i, j, k] = a[i, k] * b[k, j]
                          c[i, j] = sum(t[i, j, k] over k)
"""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation

from fusile.analysis.structure import host_function
from fusile.dialects import array
from fusile.dialects.array import BufferType, View, dtype_of
from fusile.dialects.poly import axis
from fusile.dialects.walking import walk
from fusile.operations import FLOAT32, UINT16


def prepare_fusion(module: ModuleOp) -> None:
    for op in list(walk(host_function(module))):
        if isinstance(op, array.MatmulOp | array.MatmulReduceOp):
            _expand(op)
        elif isinstance(op, array.ReduceOp) and _is_in_a_row_pipeline(op):
            op.attributes[array.ROLLED] = UnitAttr()


def _is_in_a_row_pipeline(op: array.ReduceOp) -> bool:
    """Whether it reduces a temporary that has other readers. Unrolled, it could fuse with none of them."""
    source = op.form.source.buffer
    return isinstance(source.owner, array.AllocOp) and len({use.operation for use in source.uses}) > 2


def _expand(op: array.MatmulOp | array.MatmulReduceOp) -> None:
    """Writes it as a multiplication and a sum, over the batch, the rows, the columns and the summed axes."""
    target, left, right = op.form[:3]
    summed = op.form.axes if isinstance(op, array.MatmulReduceOp) else ()
    rank, dtype, new = len(target.shape), dtype_of(target), list[Operation]()
    order = [*(number for number in range(rank) if number not in summed), *summed]
    shape = (*(target.shape[number] for number in order), left.shape[-1])
    *batch, m, n = (axis(order.index(number)) for number in range(rank))

    def mapped(operation: str, *operands: View) -> View:
        buffer = array.AllocOp.of(shape, tuple(range(rank + 1)), results=[BufferType.of(dtype)])
        new.extend([buffer, array.MapOp.of(View.whole(buffer.results[0]), operation, operands)])
        return View.whole(buffer.results[0])

    def widened(view: View) -> View:
        if (dtype_of(view), dtype) == (UINT16, FLOAT32):
            return mapped("from_bfloat16", view)
        return view if dtype_of(view) == dtype else mapped("convert", view)

    factors = left.through(shape, [*batch, m, axis(rank)]), right.through(shape, [*batch, axis(rank), n])
    terms, axes = mapped("multiply", *map(widened, factors)), tuple(range(rank - len(summed), rank + 1))
    new.append(array.ReduceOp.of(target.through(shape, [*batch, m, n]), "add", terms, axes))
    new[-1].attributes[array.IN_ORDER] = UnitAttr()
    for each in new:
        each.location = op.location
    assert op.parent is not None
    op.parent.insert_ops_before(new, op)
    op.parent.erase_op(op)
