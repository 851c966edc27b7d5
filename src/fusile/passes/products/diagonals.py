"""Computes only a diagonal, a row or a column of a product, where nothing reads the rest.

t = a @ b       ->    d[i] = sum(a[i, k] * b[k, i] over k)
d = diag(t)

Each element is still the same sum of the same terms, so this is not a regrouping.
"""

from xdsl.ir import Block, Operation

from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import factors_of, moving_axes, only_reader, restricted, stay_unchanged
from fusile.dialects import array
from fusile.dialects.array import View, accesses_in, dtype_of
from fusile.dialects.poly import ONE, ZERO, axis
from fusile.passes.writing import Writer


def compute_only_lines(block: Block, aliases: Aliases) -> None:
    for op in reversed(list(block.ops)):
        if not isinstance(op, array.MatmulOp):
            continue
        target, left, right = op.form
        reader = only_reader(op, target.buffer)
        if reader is None or target != View.whole(target.buffer) or dtype_of(left) != dtype_of(target):
            continue
        if not stay_unchanged([left, right], op, reader, aliases):
            continue
        if isinstance(reader, array.MapOp | array.ReduceOp):
            _feed_statement(op, reader)
        elif isinstance(reader, array.StridedOp):
            _return_diagonal(op, reader)


def _computed(product: array.MatmulOp, elements: View, before: Operation) -> View:
    writer = Writer(product, dtype_of(elements))
    moving = sorted(moving_axes(elements))
    terms = writer.multiplied(*factors_of(product, restricted(elements, moving)))
    line = View.whole(writer.summed(terms, [len(moving)]).buffer)
    writer.insert_before(before)
    return line.through(elements.shape, map(axis, moving))


def _feed_statement(product: array.MatmulOp, reader: array.MapOp | array.ReduceOp) -> None:
    buffer = product.form.target.buffer
    elements, *others = {access for access in accesses_in(reader.form[1:]) if access.buffer is buffer}
    if others or not isinstance(elements, View):
        return
    within_matrix = elements.indices[-2].axes() | elements.indices[-1].axes()
    if len(within_matrix & moving_axes(elements)) > 1:
        return
    allocation = reader.prev_op  # a temporary must stay right before its writer
    line = _computed(product, elements, allocation if isinstance(allocation, array.AllocOp) else reader)
    if isinstance(reader, array.ReduceOp):
        reader.form = reader.form._replace(source=line)
    else:
        operands = tuple(line if operand == elements else operand for operand in reader.form.operands)
        reader.form = reader.form._replace(operands=operands)


def _return_diagonal(product: array.MatmulOp, shaped: array.StridedOp) -> None:
    """`np.diag` gives a view, so the whole product would otherwise leave the program as its memory."""
    target, (_, offset, shape, strides, *_) = product.form.target, shaped.form
    pointer = shaped.results[0]
    if (
        len(target.shape) != 2
        or len(shape) != 1
        or shape[0] not in target.shape
        or pointer.type != target.buffer.type
    ):
        return
    leave = pointer.get_user_of_unique_use()
    if offset != 0 or strides[0] != sum(target.strides(), ZERO) or not isinstance(leave, array.LeaveOp):
        return
    words = leave.form.words
    place = words.index(pointer)
    if words.count(pointer) == 1 and words[place + 1 : place + 3] == (*shape, *strides):
        line = _computed(product, target.through(shape, [axis(0), axis(0)]), shaped)
        shaped.form = shaped.form._replace(memory=line.buffer, strides=(ONE,))
        leave.form = leave.form._replace(words=(*words[: place + 2], ONE, *words[place + 3 :]))
