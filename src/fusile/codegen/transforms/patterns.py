"""The rewrites that `transform.apply_patterns` offers."""

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.common_subexpression_elimination import cse

from fusile.dialects import kernel
from fusile.dialects.kernel import Structured, Writer


def canonicalize(root: Operation) -> None:
    """Share equal values and drop unused ones. Not xDSL's `arith` folds: some flush or reassociate."""
    cse(root)
    for op in reversed(list(root.walk())):
        # A tile's size stays, because later steps recognise its loop by it.
        kept = op.regions or isinstance(op, arith.MinSIOp)
        if op.results and not kept and not any(result.uses for result in op.results) and op.parent:
            op.parent.erase_op(op)


def fold_unit_extent_dims(root: Operation) -> dict[Operation, Operation]:
    """Rank reduction: drop each parallel loop of one trip, and its dimension of each operand."""
    replaced: dict[Operation, Operation] = {}
    for original in [op for op in root.walk() if isinstance(op, linalg.GenericOp)]:
        nest = Structured.of(original)
        assert nest is not None
        while nest.rank > 1 and (
            units := [a for a in range(nest.rank) if nest.extent(a) == 1 and not nest.reduced[a]]
        ):
            nest = _without_axis(nest, units[0])
            replaced[original] = nest.op
    return replaced


def _without_axis(nest: Structured, axis: int) -> Structured:
    op = nest.op
    fills = {place: nest.initialiser(place) for place in nest.accumulators}
    operands = []
    for place, (buffer, axes) in enumerate(zip(op.operands, nest.maps)):
        fill = fills.get(place)
        if axis in axes:
            buffer = Writer.at(fill or op).slice(buffer, axes.index(axis), 0, 1, drop=True)
            if fill is not None:
                fill.operands[1] = buffer
        operands.append((buffer, tuple(each - (each > axis) for each in axes if each != axis)))
    for index in [each for each in nest.body.ops if isinstance(each, linalg.IndexOp)]:
        if (number := index.dim.value.data) == axis:
            index.result.replace_all_uses_with(Writer.at(index).index(0))
            nest.body.erase_op(index)
        elif number > axis:
            index.properties["dim"] = IntegerAttr(number - 1, 64)
    reduced = [each for number, each in enumerate(nest.reduced) if number != axis]
    return _rebuilt(nest, operands, reduced)


def _rebuilt(
    nest: Structured, operands: list[tuple[SSAValue, kernel.Axes]], reduced: list[bool]
) -> Structured:
    op, split = nest.op, nest.first_output
    new = Writer.at(op).generic(operands[:split], operands[split:], reduced, op.regions[0].detach_block(0))
    assert op.parent is not None
    op.parent.erase_op(op)
    result = Structured.of(new)
    assert result is not None
    return result


def bubble_up_reshapes(root: Operation) -> dict[Operation, Operation]:
    """expand(f(a, b)) -> f(expand(a), expand(b)), so that `f` can share a loop with what reads the result."""
    replaced: dict[Operation, Operation] = {}
    pending = [op for op in root.walk() if isinstance(op, memref.ExpandShapeOp)]
    while pending:
        reshape = pending.pop()
        source = reshape.operands[0]
        users = [use.operation for use in source.uses if use.operation is not reshape]
        nest = Structured.of(users[0]) if len(users) == 1 and isinstance(users[0], linalg.GenericOp) else None
        if nest is None or nest.op.parent is not reshape.parent or not nest.op.is_before_in_block(reshape):
            continue
        if (
            any(nest.reduced)
            or source not in nest.op.outputs
            or any(isinstance(op, linalg.IndexOp) for op in nest.body.ops)
        ):
            continue
        sizes, groups = kernel.sizes_of(reshape.results[0]), kernel.groups_of(reshape)
        if not all(isinstance(size, int) or _is_available(size, nest.op) for size in sizes):
            continue
        new_axes = dict(zip(nest.maps[list(nest.op.operands).index(source)], groups))
        operands = []
        for buffer, axes in zip(nest.op.operands, nest.maps):
            if axes:
                buffer = Writer.at(nest.op).expanded(
                    buffer, [[sizes[each] for each in new_axes[axis]] for axis in axes]
                )
                if buffer.owner.operands[0] is source:  # type: ignore[union-attr]
                    reshape.results[0].replace_all_uses_with(buffer)
                elif isinstance(buffer.owner, memref.ExpandShapeOp):
                    pending.append(buffer.owner)
            operands.append((buffer, tuple(each for axis in axes for each in new_axes[axis])))
        assert reshape.parent is not None
        reshape.parent.erase_op(reshape)
        old = nest.op
        replaced[old] = _rebuilt(nest, operands, [False] * len(sizes)).op
    return replaced


def _is_available(value: SSAValue, user: Operation) -> bool:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and op.parent is user.parent and user.is_before_in_block(op):
        op.detach()
        Writer.at(user).add(op)
    return not isinstance(op, Operation) or op.parent is not user.parent or op.is_before_in_block(user)
