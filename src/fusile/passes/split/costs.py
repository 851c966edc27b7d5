"""Roughly what code costs to run in Python, and to compile. Both are in picoseconds."""

from collections.abc import Iterable

from xdsl.ir import Operation

from fusile.analysis import work
from fusile.analysis.costs import cost
from fusile.dialects import array, sparse
from fusile.dialects.poly import ZERO, Poly, product

NANOSECOND, MICROSECOND, MILLISECOND = 10**3, 10**6, 10**9
STATEMENTS = (
    *(array.MapOp, array.ReduceOp, array.ScatterOp, array.MatmulOp, array.MatmulReduceOp),
    sparse.ComputeOp,
)
PART_CALL, PYTHON_CALL = 4 * MICROSECOND, MICROSECOND
UNKNOWN_TRIPS = 4

_SCALAR, _ELEMENT_ACCESS, _STATEMENT = 100 * NANOSECOND, 250 * NANOSECOND, 3 * MICROSECOND
_FRESH, _STREAMED, _INSTRUCTION, _INDEXED = 1800, 1200, 250, 10 * NANOSECOND  # for each element
_FLOAT_TERM, _INTEGER_TERM = 40, 1500  # of a product; NumPy has no BLAS for integers
_TO_COMPILE_PART, _TO_COMPILE_STATEMENT, _TO_COMPILE_OTHER = 80 * MILLISECOND, 25 * MILLISECOND, MILLISECOND


def python_time(ops: Iterable[Operation]) -> Poly:
    """What machine code could save. Every branch counts, and a routine does not: it is the same in both."""
    terms: dict[object, int] = {}
    for op in ops:
        for monomial, factor in _time(op).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
    return Poly({monomial: factor for monomial, factor in terms.items() if factor})  # type: ignore[misc]


def _time(op: Operation) -> Poly:
    match op:
        case array.AllocOp():  # NumPy faults new pages in, where machine code reuses its pool
            return product(op.form.shape) * _FRESH + _SCALAR
        case array.MapOp():
            target, name, operands = op.form
            each = _INDEXED if name == "gather" else _INSTRUCTION * cost(name, array.dtype_of(operands[-1]))
            return product(target.shape) * (_STREAMED + each) + _STATEMENT
        case array.ReduceOp():
            return product(op.form.source.shape) * _STREAMED + 2 * _STATEMENT
        case array.ScatterOp():
            return product(op.form.offsets.shape) * _INDEXED + 4 * _STATEMENT
        case array.MatmulOp() | array.MatmulReduceOp():
            each = _FLOAT_TERM if array.dtype_of(op.form.target).kind == "f" else _INTEGER_TERM
            return work.own_work(op) * each + product(op.form.left.shape) * _STREAMED + 2 * _STATEMENT
        case sparse.ComputeOp():
            return work.own_work(op) * _INDEXED + 4 * _STATEMENT
        case array.LoadOp() | array.StoreOp():
            return Poly.of(_ELEMENT_ACCESS)
        case array.LoopOp():
            return python_time(op.body.ops) * (UNKNOWN_TRIPS if op.form.trips is None else op.form.trips)
        case array.IfOp() | array.ScopeOp():
            return python_time(op.body.ops)
        case array.StridedOp() | array.CallOp():
            return ZERO
    return Poly.of(_SCALAR)


def compile_time(ops: Iterable[Operation]) -> int:
    nested = (each for op in ops for each in op.walk())
    return _TO_COMPILE_PART + sum(
        _TO_COMPILE_STATEMENT if isinstance(op, STATEMENTS) else _TO_COMPILE_OTHER for op in nested
    )
