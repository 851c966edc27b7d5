"""Lays a temporary out like its operand, where NumPy's order would make its innermost axis a short one.

t = alloc([n, 3], order=[0, 1])          t = alloc([n, 3], order=[1, 0])
t[i, j] = f(x[j, i])               ->    t[i, j] = f(x[j, i])

`einsum` gives such orders. Only the memory order of what the caller receives is part of the contract.
"""

from xdsl.dialects import func
from xdsl.ir import SSAValue

from fusile.analysis.effects import effects
from fusile.analysis.products import producer_of
from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import View
from fusile.dialects.poly import axis
from fusile.dialects.walking import walk

_SHORT_EXTENT = 16


def choose_layouts(function: func.FuncOp) -> None:
    for op in walk(function):
        if isinstance(op, array.MapOp | array.ReduceOp) and len(op.form.target.indices) > 1:
            allocation = op.prev_op
            if (
                isinstance(allocation, array.AllocOp)
                and _innermost_extent(allocation.form) < _SHORT_EXTENT
                and producer_of(allocation.results[0]) is op
                and _is_only_read_whole(allocation.results[0], op)
            ):
                _follow_an_operand(allocation, op)


def _innermost_extent(form: array.Alloc) -> int:
    return next((estimate(form.shape[n]) for n in reversed(form.order) if form.shape[n] != 1), _SHORT_EXTENT)


def _is_only_read_whole(buffer: SSAValue, producer: array.MapOp | array.ReduceOp) -> bool:
    """Whether it is used only by statements in the producer's block that do not depend on its strides."""
    return all(
        isinstance(user, array.MapOp | array.ReduceOp | array.MatmulOp)
        and user.parent is producer.parent
        and array.Table(buffer) not in effects(user).reads
        for user in (use.operation for use in buffer.uses)
    )


def _follow_an_operand(allocation: array.AllocOp, op: array.MapOp | array.ReduceOp) -> None:
    shape, target = allocation.form.shape, op.form.target
    axes = {axis(number): number for number in range(len(target.shape))}
    long = [dimension for dimension, extent in enumerate(shape) if extent != 1]
    if not all(target.indices[dimension] in axes for dimension in long):
        return
    for operand in (each for each in effects(op).reads if isinstance(each, View)):
        strides = {n: abs(estimate(operand.strides()[axes[target.indices[n]]])) for n in long}
        order = sorted(range(len(shape)), key=lambda n: -strides.get(n, 0))
        form = array.Alloc(shape, tuple(order))
        if all(strides.values()) and _innermost_extent(form) >= 2 * _innermost_extent(allocation.form):
            allocation.form = form
            return
