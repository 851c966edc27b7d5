"""Roughly how long a piece of a script takes to run in Python, and to compile."""

from collections.abc import Iterable

from xdsl.ir import Operation

from fusile.analysis import costs, work
from fusile.dialects import array, sparse
from fusile.dialects.poly import ZERO, Poly, product

UNKNOWN_TRIPS = 4


def python_time(ops: Iterable[Operation]) -> Poly:
    """What machine code could save. Every branch counts, and a routine does not: it is the same in both."""
    terms: dict[object, int] = {}
    for op in ops:
        for monomial, factor in _time(op).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
    return Poly({monomial: factor for monomial, factor in terms.items() if factor})  # type: ignore[misc]


def _time(op: Operation) -> Poly:
    match op:
        case array.AllocOp():
            return product(op.form.shape) * costs.FRESH_ELEMENT + costs.HOSTED_SCALAR
        case array.MapOp():
            target, name, operands = op.form
            computed = costs.UFUNC_INSTRUCTION * costs.cost(name, array.dtype_of(operands[-1]))
            each = costs.INDEXED_ELEMENT if name == "gather" else computed
            return product(target.shape) * (costs.STREAMED_ELEMENT + each) + costs.HOSTED_STATEMENT
        case array.ReduceOp():
            return product(op.form.source.shape) * costs.STREAMED_ELEMENT + 2 * costs.HOSTED_STATEMENT
        case array.ScatterOp():
            return product(op.form.offsets.shape) * costs.INDEXED_ELEMENT + 4 * costs.HOSTED_STATEMENT
        case array.MatmulOp() | array.MatmulReduceOp():
            each = costs.BLAS_TERM if array.dtype_of(op.form.target).kind == "f" else costs.INTEGER_TERM
            reading = product(op.form.left.shape) * costs.STREAMED_ELEMENT
            return work.own_work(op) * each + reading + 2 * costs.HOSTED_STATEMENT
        case sparse.ComputeOp():
            return work.own_work(op) * costs.INDEXED_ELEMENT + 4 * costs.HOSTED_STATEMENT
        case array.LoadOp() | array.StoreOp():
            return Poly.of(costs.HOSTED_ACCESS)
        case array.LoopOp():
            return python_time(op.body.ops) * (UNKNOWN_TRIPS if op.form.trips is None else op.form.trips)
        case array.IfOp() | array.ScopeOp():
            return python_time(op.body.ops)
        case array.StridedOp() | array.CallOp():
            return ZERO
    return Poly.of(costs.HOSTED_SCALAR)
