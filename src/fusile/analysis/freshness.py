"""Which operations may be abandoned half done, as when Ctrl-C interrupts them."""

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import allocation_of, users_of
from fusile.analysis.effects import effects
from fusile.dialects import array


def writes_only_fresh_memory(op: Operation) -> bool:
    """Whether it writes only to new arrays. If it is interrupted, nobody can then see how far it got."""
    return all(_is_fresh(allocation_of(write.buffer), op) for write in effects(op).writes)


def is_atomic(op: Operation | None) -> bool:
    """Whether it is in a loop that no signal may end midway."""
    return op is not None and (array.ATOMIC in op.attributes or is_atomic(op.parent_op()))


def _is_fresh(memory: SSAValue, op: Operation) -> bool:
    """Whether it is allocated in the same block, and nothing in between has used it."""
    block, allocation = op.parent, memory.owner
    if (
        block is None
        or not isinstance(allocation, array.AllocOp | array.StridedOp)
        or allocation.parent is not block
    ):
        return False
    users = (user for user in users_of(memory) if not isinstance(user, array.StridedOp))
    holders, earlier = set(map(block.find_ancestor_op_in_block, users)), op.prev_op
    while earlier is not None and earlier is not allocation and earlier not in holders:
        earlier = earlier.prev_op
    return earlier is allocation
