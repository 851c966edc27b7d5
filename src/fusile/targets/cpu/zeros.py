"""Finds the arrays of zeros that should come from the system, whose fresh pages cost nothing until used."""

import numpy as np
from xdsl.dialects import func, memref, vector
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from fusile.analysis.aliasing import users_of
from fusile.dialects import array, routine, scalar
from fusile.dialects.walking import walk

# For an array that is used, filling a block from the pool is several times quicker than faulting pages in.
_LEAST_UNUSED_BYTES, _LEAST_USED_BYTES = 4 << 20, 1 << 30
_NO_USE = array.LeaveOp, array.StridedOp, array.ReleaseOp


def _is_zero(value: SSAValue) -> bool:
    number = scalar.constant_value(
        value.owner.operands[0] if isinstance(value.owner, vector.BroadcastOp) else value
    )
    return number is not None and not any(np.asarray(number).tobytes())


def _only_writes_zeros(launch: array.LaunchOp) -> bool:
    kernel = SymbolTable.lookup_symbol(launch, launch.form.kernel)
    if not isinstance(kernel, func.FuncOp):
        return False
    writers = (
        op for op in walk(kernel) if isinstance(op, vector.TransferWriteOp | memref.StoreOp | routine.CallOp)
    )
    return all(_is_zero(op.operands[0]) for op in writers)


def cleared_by(op: Operation | None) -> array.AllocOp | None:
    """The allocation just before the operation, if that is a launch that only fills it with zeros."""
    if not isinstance(op, array.LaunchOp) or op.form.reads or len(op.form.writes) != 1:
        return None
    made = op.prev_op
    if not isinstance(made, array.AllocOp) or array.STACK in made.attributes:
        return None
    return made if op.form.writes[0].buffer is made.results[0] and _only_writes_zeros(op) else None


def least_fresh_bytes(op: array.AllocOp) -> int | None:
    """The size from which the allocation should take fresh pages, or None if it is not filled with zeros."""
    if cleared_by(op.next_op) is None:
        return None
    is_unused = all(each is op.next_op or isinstance(each, _NO_USE) for each in users_of(op.results[0]))
    return _LEAST_UNUSED_BYTES if is_unused else _LEAST_USED_BYTES
