"""What memory each operation reads and writes."""

from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from fusile.dialects import array, heap, host, sparse, timer, ukernel
from fusile.dialects.array import Access, Table, accesses_in

_TOUCH_NO_ELEMENTS: tuple[Any, ...] = (
    *(func.FuncOp, array.ScopeOp, array.IfOp, array.LoopOp),  # but for what is nested in them
    *(array.AllocOp, array.StridedOp, array.RetainOp, array.ReleaseOp, array.ApplyOp),
    *(array.JumpOp, array.ReturnOp, array.ProbeOp, array.QueryOp, host.ReturnOp),
    *(timer.StartOp, timer.CountOp, timer.StopOp),
    *(heap.CallOp, heap.TakeOp, heap.WordOp),  # they keep their order, since no pass moves them
)
# More that touch no elements. They go by name, as their modules are slow to import.
_OTHERS_THAT_DO_NOT = ("frame.", "device.upload", "device.download", "device.discard")


class Effects(NamedTuple):
    writes: list[Access]
    reads: list[Access]


def effects(op: Operation) -> Effects:
    """The memory that the operation, and everything nested in it, touches."""
    match op:
        case array.CallOp() if op.form.routine == array.C_FUNCTION:
            return Effects(accesses_in(op.form.targets), _whole_buffers(op))
        case array.StoreOp() | array.MapOp() | array.ReduceOp() | array.MatmulOp() | array.CallOp():
            return Effects(accesses_in(op.form[0]), accesses_in(op.form[1:]))
        case array.PackOp() | array.PanelsOp() | array.MatmulReduceOp() | ukernel.ExecuteOp():
            return Effects([op.form.target], accesses_in(op.form[1:]))
        case array.ContractOp() | ukernel.TilesOp() | ukernel.PackOp() | ukernel.UnpackOp():
            return Effects(accesses_in(op.form[0]), accesses_in(op.form[1:]))
        case array.ScatterOp():
            return Effects([op.form.target], accesses_in(tuple(op.form)))
        case array.LoadOp():
            return Effects([], [op.form.source])
        case sparse.ComputeOp() | sparse.SplitOp():
            adds = isinstance(op, sparse.ComputeOp) and op.form.accumulate
            return Effects([op.form.target], accesses_in(op.form[0 if adds else 1 :]))
        case host.InvokeOp() | array.CheckOp() | array.CheckpointOp() | heap.KeepOp():
            return Effects([], _whole_buffers(op))
        case array.LeaveOp():  # nothing follows it, so its reads matter only if Python goes on from it
            return Effects([], _whole_buffers(op) if array.SUSPENDS in op.attributes else [])
        case array.InvokeOp():
            return Effects(list(op.form.writes), _whole_buffers(op))
        case array.CalloutOp():
            return Effects(_whole_buffers(op), _whole_buffers(op))
        case host.CallOp():
            return Effects([], accesses_in(op.form.operands))
        case array.LaunchOp():
            return Effects(list(op.form.writes), list(op.form.reads))
    if not isinstance(op, _TOUCH_NO_ELEMENTS) and not op.name.startswith(_OTHERS_THAT_DO_NOT):
        raise NotImplementedError(f"`{op.name}` does not declare its effects")
    nested = [effects(child) for region in op.regions for child in region.block.ops]
    return Effects([a for each in nested for a in each.writes], [a for each in nested for a in each.reads])


def _whole_buffers(op: Operation) -> list[Access]:
    buffers = (each for each in op.operands if isinstance(each.type, array.BufferType))
    return [Table(each) for each in buffers if not heap.is_object(each)]


def is_only_writer(op: Operation, buffer: SSAValue) -> bool:
    """Whether nothing else can write to the buffer, and nothing reads it before `op` has."""
    for user in (use.operation for use in buffer.uses):
        if isinstance(user, array.StridedOp):
            if not is_only_writer(op, user.results[0]):
                return False
        elif isinstance(user, array.JumpOp | array.LoopOp | array.InvokeOp | heap.KeepOp) or (
            user is not op and any(write.buffer is buffer for write in effects(user).writes)
        ):
            return False
    return _is_first_user(op, buffer)


def _is_first_user(op: Operation, buffer: SSAValue) -> bool:
    """A temporary is written right after it is allocated; `np.empty` and a later assignment is not that."""
    return not isinstance(buffer.owner, array.AllocOp) or (
        buffer.owner.next_op is op and not any(read.buffer is buffer for read in effects(op).reads)
    )
