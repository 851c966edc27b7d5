"""Judges whether calling a traced program would beat letting Python run its statements.

Times are taken at the sizes of the call that was traced.
"""

from xdsl.ir import Block

from fusile.analysis import costs
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import host_function
from fusile.dialects import array, sparse
from fusile.dialects.poly import product
from fusile.frontends.python.regions import Trace
from fusile.runtime import signature as sig

_TOLERATED_LOSS = costs.MICROSECOND  # for a whole function, which is what the user asked to have compiled
_ORDINARY_TRIPS = 64  # this call's loops may be shorter than later ones


def loss(trace: Trace, *, whole: bool) -> str | None:
    """Why Python would be faster, or None."""
    saved = _saving(host_function(trace.module).body.block)
    restored = [
        thing
        for slot, thing in zip(trace.signature.slots, trace.objects)
        if isinstance(slot.guard, sig.Array) and slot.guard.undo
    ]
    snapshots = sum(costs.SNAPSHOT + thing.size * costs.NUMPY_ELEMENT for thing in restored)
    if snapshots > saved + (_TOLERATED_LOSS if whole else 0):
        return "an array would be copied on every call, in case Python must take over after it is written"
    results = max(len(way_out.leaves) for way_out in trace.exits)
    overhead = costs.REGION_CALL + costs.GUARD * len(trace.signature.slots) + costs.BOXED_RESULT * results
    is_tolerable = whole and (saved >= costs.UFUNC_CALL or overhead <= _TOLERATED_LOSS)
    if saved < snapshots + overhead and not is_tolerable:
        return "it does too little array work to gain from compiling"
    return None


def _saving(block: Block) -> int:
    total = 0
    for op in block.ops:
        match op:
            case array.MapOp() | array.MatmulOp() | array.MatmulReduceOp():
                total += costs.UFUNC_CALL + costs.NUMPY_ELEMENT * _size(op.form.target)
            case array.ScatterOp():
                total += costs.UFUNC_CALL + costs.NUMPY_ELEMENT * _size(op.form.offsets)
            case array.ReduceOp():
                total += costs.REDUCTION_CALL + costs.NUMPY_ELEMENT * _size(op.form.source)
            case sparse.ComputeOp():
                total += costs.SPARSE_CALL + costs.SPARSE_ENTRY * max(0, estimate(op.form.pattern.entries))
            case array.CallOp():
                total += costs.UFUNC_CALL
            case array.LoadOp() | array.StoreOp():
                total += costs.SUBSCRIPT
            case array.ApplyOp() if array.dtype_of(op.results[0]).kind in "fc":
                total += costs.PYTHON_ARITHMETIC
            case array.LoopOp():
                trips = op.form.trips
                count = (
                    _ORDINARY_TRIPS
                    if trips is None
                    else trips.constant or max(_ORDINARY_TRIPS, estimate(trips))
                )
                total += count * (costs.PYTHON_TRIP + _saving(op.body))
            case array.IfOp() | array.ScopeOp():
                total += _saving(op.body)
    return total


def _size(view: array.View) -> int:
    return max(0, estimate(product(view.shape)))
