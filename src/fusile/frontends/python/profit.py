"""Judges whether calling a traced program would beat letting Python run its statements.

Costs are rough nanoseconds, at the sizes of the call that was traced.
"""

from xdsl.ir import Block

from fusile.analysis.sizes import estimate
from fusile.analysis.structure import host_function
from fusile.dialects import array, sparse
from fusile.dialects.poly import product
from fusile.frontends.python.regions import Trace
from fusile.runtime import signature as sig

_UFUNC_CALL, _REDUCTION_CALL, _SUBSCRIPT, _ARITHMETIC, _TRIP = 450, 2000, 60, 30, 30
_SPARSE_CALL, _PER_ELEMENT = 4000, 0.25
_REGION_CALL, _GUARD, _RESULT, _SNAPSHOT = 400, 25, 100, 500
_TOLERATED_LOSS = 1000  # for a whole function, which is what the user asked to have compiled
_ORDINARY_TRIPS = 64  # this call's loops may be shorter than later ones


def loss(trace: Trace, *, whole: bool) -> str | None:
    """Why Python would be faster, or None."""
    saved = _saving(host_function(trace.module).body.block)
    restored = [
        thing
        for slot, thing in zip(trace.signature.slots, trace.objects)
        if isinstance(slot.guard, sig.Array) and slot.guard.undo
    ]
    snapshots = sum(_SNAPSHOT + thing.size * _PER_ELEMENT for thing in restored)
    if snapshots > saved + (_TOLERATED_LOSS if whole else 0):
        return "an array would be copied on every call, in case Python must take over after it is written"
    results = max(len(way_out.leaves) for way_out in trace.exits)
    overhead = _REGION_CALL + _GUARD * len(trace.signature.slots) + _RESULT * results
    if saved < snapshots + overhead and not (whole and (saved >= _UFUNC_CALL or overhead <= _TOLERATED_LOSS)):
        return "it does too little array work to gain from compiling"
    return None


def _saving(block: Block) -> float:
    total = 0.0
    for op in block.ops:
        match op:
            case array.MapOp() | array.MatmulOp() | array.MatmulReduceOp():
                total += _UFUNC_CALL + _PER_ELEMENT * _size(op.form.target)
            case array.ScatterOp():
                total += _UFUNC_CALL + _PER_ELEMENT * _size(op.form.offsets)
            case array.ReduceOp():
                total += _REDUCTION_CALL + _PER_ELEMENT * _size(op.form.source)
            case sparse.ComputeOp():
                total += _SPARSE_CALL + max(0, estimate(op.form.pattern.entries))
            case array.CallOp():
                total += _UFUNC_CALL
            case array.LoadOp() | array.StoreOp():
                total += _SUBSCRIPT
            case array.ApplyOp() if array.dtype_of(op.results[0]).kind in "fc":
                total += _ARITHMETIC
            case array.LoopOp():
                trips = op.form.trips
                count = (
                    _ORDINARY_TRIPS
                    if trips is None
                    else trips.constant or max(_ORDINARY_TRIPS, estimate(trips))
                )
                total += count * (_TRIP + _saving(op.body))
            case array.IfOp() | array.ScopeOp():
                total += _saving(op.body)
    return total


def _size(view: array.View) -> int:
    return max(0, estimate(product(view.shape)))
