"""The rewrites that `transform.apply_patterns` offers.

canonicalize             a = x + 1; b = x + 1; y = a * b    ->    a = x + 1; y = a * a
fold_unit_extent_dims    for i < 1, j < n: y[i, j] = ...    ->    for j < n: y[0, j] = ...
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation

from fusile.dialects.kernel import Structured, Writer
from fusile.dialects.walking import walk


def canonicalize(root: Operation) -> None:
    """Share equal values and drop unused ones. Not xDSL's `arith` folds: some flush or reassociate."""
    from xdsl.transforms.common_subexpression_elimination import cse

    cse(root)
    for op in reversed(list(walk(root))):
        # A tile's size stays, because later steps recognise its loop by it.
        kept = op.regions or isinstance(op, arith.MinSIOp)
        if op.results and not kept and not any(result.uses for result in op.results) and op.parent:
            op.parent.erase_op(op)


def fold_unit_extent_dims(root: Operation) -> dict[Operation, Operation]:
    """Rank reduction: drop each parallel loop of one trip, and its dimension of each operand."""
    replaced: dict[Operation, Operation] = {}
    for original in [op for op in walk(root) if isinstance(op, linalg.GenericOp)]:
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
    split = nest.first_output
    new = Writer.at(op).generic(operands[:split], operands[split:], reduced, op.regions[0].detach_block(0))
    assert op.parent is not None
    op.parent.erase_op(op)
    result = Structured.of(new)
    assert result is not None
    return result
