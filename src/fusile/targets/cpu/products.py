"""Binds the `ukernel` dialect to the routines of `codegen.microkernels`."""

from fusile.codegen import microkernels
from fusile.dialects import ukernel
from fusile.dialects.poly import Poly
from fusile.lowlevel.code import I32, Code, Value


def routine_for(dispatch: ukernel.Dispatch) -> microkernels.Routine:
    return microkernels.Routine(dispatch.kind, dispatch.operand_dtype, dispatch.result_dtype)


def sizes_for(op: ukernel.ExecuteOp) -> list[Poly]:
    """The routine's arguments between its three pointers and its last one."""
    target, left, right, _ = op.form
    a, b, c = (view.strides() for view in (left, right, target))
    strides = (*a, *b, *c[:2]) if op.dispatch.kind == ukernel.GEMM else (a[1], b[1], c[1], a[0], b[0])
    return [*target.shape, left.shape[-1], *strides]


def call(code: Code, dispatch: ukernel.Dispatch, arguments: list[Value], threads: Value) -> Value:
    """Gives the status, which is not zero if memory ran out."""
    flags = code.word(microkernels.BrgemmFlag.BETA_0 if dispatch.beta_0 else 0)
    return code.call(
        routine_for(dispatch).symbol, I32, *arguments, threads if dispatch.kind == ukernel.GEMM else flags
    )
