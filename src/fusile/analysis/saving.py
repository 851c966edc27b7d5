"""Roughly how long Python and NumPy would take to do what a trace does, and how long compiling it takes."""

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation

from fusile.analysis import costs
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import number_in
from fusile.dialects import array, heap, sparse
from fusile.dialects.poly import product
from fusile.dialects.walking import walk

STATEMENTS = (*array.STATEMENTS, sparse.ComputeOp)
ORDINARY_TRIPS = 64  # this call's loops may be shorter than later ones


def trip_saving(loop: array.LoopOp) -> int:
    return costs.PYTHON_TRIP + saving(loop.body.ops)


def sure_operations(first: Operation | None) -> Iterator[Operation]:
    """The operations from `first` on that run however branches go. It ignores a trip's rare early end."""
    while first is not None:
        if isinstance(first, array.ScopeOp):
            yield from sure_operations(first.body.first_op)
        elif not isinstance(first, array.IfOp):
            yield first
        elif not isinstance(first.parent_op(), array.LoopOp):
            return
        first = first.next_op


def saving(ops: Iterable[Operation], *, one_trip: bool = False) -> int:
    """The time that Python would take for them. With `one_trip`, as if each loop made one trip."""
    total = 0
    for op in ops:
        match op:
            case array.MapOp() | array.MatmulOp() | array.MatmulReduceOp() | array.ContractOp():
                total += costs.UFUNC_CALL + costs.NUMPY_ELEMENT * _size(op.form.target)
            case array.ScatterOp():
                total += costs.UFUNC_CALL + costs.NUMPY_ELEMENT * _size(op.form.offsets)
            case array.ReduceOp():
                total += costs.REDUCTION_CALL + costs.NUMPY_ELEMENT * _size(op.form.source)
            case sparse.ComputeOp():
                total += costs.SPARSE_CALL + costs.SPARSE_ENTRY * max(0, estimate(op.form.pattern.entries))
            case array.CallOp(form=(_, _, (array.View() as mask, *_), _)) if array.is_masking(op):
                total += costs.UFUNC_CALL + costs.NUMPY_ELEMENT * _size(mask)
            case array.CallOp():
                total += costs.UFUNC_CALL
            case heap.CallOp():
                total += (
                    costs.DRAW
                    if op.form.routine in heap.DRAWS
                    else costs.HEAP_SAVINGS.get(op.form.routine, 0)
                ) - (number_in(op.attributes.get(heap.ADOPTS)) or 0)
            case array.AllocOp() if isinstance(op.next_op, array.StoreOp):  # an array of a list
                total += costs.UFUNC_CALL
            case array.InvokeOp():
                total += ORDINARY_TRIPS * costs.UFUNC_CALL
            case array.LoadOp() | array.StoreOp() if array.BOOKKEEPING not in op.attributes:
                total += costs.SUBSCRIPT
            case array.ApplyOp() if array.UFUNC in op.attributes:
                total += costs.SCALAR_UFUNC_CALL
            case array.ApplyOp() if array.dtype_of(op.results[0]).kind in "fc":
                total += costs.PYTHON_ARITHMETIC
            case array.LoopOp() if one_trip:
                total += costs.PYTHON_TRIP + saving(op.body.ops, one_trip=True)
            case array.LoopOp():
                trips = op.form.trips
                count = (
                    ORDINARY_TRIPS
                    if trips is None
                    else trips.constant or max(ORDINARY_TRIPS, estimate(trips))
                )
                total += max(0, count) * trip_saving(op)
            case array.IfOp() | array.ScopeOp():
                total += saving(op.body.ops, one_trip=one_trip)
    return total


def compile_time(ops: Iterable[Operation]) -> int:
    nested = (each for op in ops for each in walk(op))
    return costs.COMPILING_PART + sum(
        costs.COMPILING_STATEMENT if isinstance(op, STATEMENTS) else costs.COMPILING_OPERATION
        for op in nested
    )


def _size(view: array.View) -> int:
    return max(0, estimate(product(view.shape)))
