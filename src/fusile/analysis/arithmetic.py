"""How many arithmetic operations some code does, on numbers of any type."""

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import BlockArgument, Operation

from fusile.analysis.costs import cost
from fusile.analysis.line_notes import is_symmetric
from fusile.dialects import array, scalar, sparse, ukernel
from fusile.dialects.array import dtype_of
from fusile.dialects.kernel import Size, Structured
from fusile.dialects.poly import ZERO, Poly, product
from fusile.dialects.walking import walk
from fusile.operations import DType

_MOVES = ("convert", "gather", "where", "make_complex")
_COSTLIEST_INSTRUCTION = 10  # a division; what costs more is a routine
_PER_ENTRY = {
    **dict.fromkeys([sparse.MULTIPLY, sparse.MULTIPLY_TRANSPOSED, sparse.SAMPLED_PRODUCT], 2),
    **dict.fromkeys([sparse.REDUCE, sparse.REDUCE_TRANSPOSED, sparse.DENSIFY], 1),
}


def _weight(name: str, dtype: DType) -> int:
    """A function such as `exp` counts as the instructions that compute it."""
    if name in _MOVES:
        return 0
    instructions = cost(name, dtype)
    return instructions if instructions > _COSTLIEST_INSTRUCTION or dtype.kind == "c" else 1


def _per_term(target: array.View) -> int:
    return 8 if dtype_of(target).kind == "c" else 2


def operations_of(op: Operation) -> Poly:
    """The count for the operation itself. It is zero for a launch and for a library call."""
    match op:
        case array.ApplyOp():
            return Poly.of(_weight(op.form.operation, dtype_of(op.form.operands[-1])))
        case array.MapOp():
            target, name, operands = op.form
            return product(target.shape) * _weight(name, dtype_of(operands[-1]))
        case array.ReduceOp():
            return product(op.form.source.shape)
        case array.MatmulOp() | array.MatmulReduceOp():
            return product(op.form.target.shape) * op.form.left.shape[-1] * _per_term(op.form.target)
        case ukernel.ExecuteOp() if op.dispatch.kind not in (*ukernel.PACKS, ukernel.UNPACK):
            return op.points * (_per_term(op.form.target) // (2 if is_symmetric(op) else 1))
        case ukernel.TilesOp():
            steps = sum(_weight(step.operation, np.dtype(step.dtype)) for step in op.form.epilogue)
            return (
                op.points * (1 if op.form.packed is None else 2) + product(op.form.targets[0].shape) * steps
            )
        case sparse.ComputeOp():
            return op.form.pattern.entries * op.entry_width * _PER_ENTRY.get(op.form.kind, 0)
    return ZERO


def operations_launched(launch: array.LaunchOp, kernel: func.FuncOp) -> Poly:
    """The count for a launch, from its kernel before that is scheduled."""

    def extent(size: Size) -> Poly:
        if isinstance(size, BlockArgument):
            return Poly.of(launch.form.arguments[size.index])  # type: ignore[arg-type]
        return Poly.of(size if isinstance(size, int) else int(scalar.constant_value(size)))

    total = ZERO
    for op in kernel.body.ops:
        if isinstance(op, linalg.GenericOp) and (nest := Structured.of(op)):
            meanings = filter(None, map(scalar.meaning_of, walk(nest.body)))
            each = sum(_weight(meaning.name, meaning.operands[-1]) for meaning in meanings)
            total += product(extent(nest.extent(axis)) for axis in range(nest.rank)) * each
    return total
