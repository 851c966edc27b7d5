"""Binds the `ukernel` dialect to the routines of `codegen.microkernels`."""

import itertools

from fusile.codegen import microkernels
from fusile.dialects import ukernel
from fusile.dialects.array import View
from fusile.dialects.poly import Poly, product
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value


def routine_for(dispatch: ukernel.Dispatch) -> microkernels.Routine:
    return microkernels.Routine(dispatch.kind, dispatch.operand_dtype, dispatch.result_dtype)


def integers_for(op: ukernel.ExecuteOp) -> list[Poly]:
    """The routine's sizes, strides and flags. They follow its pointers."""
    (target, operands, _), dispatch = op.form, op.dispatch
    first, a, b, c = operands[0], operands[0].strides(), operands[-1].strides(), target.strides()
    match dispatch.kind:
        case ukernel.GEMM:
            return [*target.shape, first.shape[-1], *a, *b, *c[:2]]
        case ukernel.BRGEMM:
            flags = 0 if dispatch.accumulate else microkernels.BrgemmFlag.BETA_0
            flags |= microkernels.BrgemmFlag.ADDRESS_LIST if op.lists_addresses else 0
            sizes = product(target.shape[:-2]), *target.shape[-2:], first.shape[-1]
            return [*sizes, a[-2], b[-2], c[-2], a[0], b[0], Poly.of(int(flags))]
        case ukernel.MMT4D:
            return [*target.shape[:2], first.shape[1], Poly.of(dispatch.accumulate)]
        case ukernel.UNPACK:
            return [*target.shape, c[0]]
    return [*first.shape, *a]


def in_order(op: ukernel.ExecuteOp, operands: list[Value], target: Value) -> list[Value]:
    """The routine's pointers."""
    if op.dispatch.kind not in ukernel.PACKS:
        return [*operands, target]
    source, *padding = operands
    return [source, target, *(padding or [target.code.const(PTR, 0)])]


def block_offsets(blocks: View) -> list[Poly]:
    """Where each matrix of an address list starts in its buffer."""
    origin, strides = blocks.address().origin(), blocks.strides()
    places = itertools.product(*(range(extent.constant or 0) for extent in blocks.shape[:-2]))
    return [sum((stride * index for stride, index in zip(strides, place)), origin) for place in places]


def call(
    code: Code, dispatch: ukernel.Dispatch, arguments: list[Value], threads: Value, polled: Value
) -> Value | None:
    """Gives the status, if the routine can fail."""
    symbol = routine_for(dispatch).symbol
    if dispatch.kind == ukernel.GEMM:
        return code.call(symbol, I32, *arguments, threads, polled.cast("ptrtoint", I64))
    if dispatch.kind == ukernel.BRGEMM:
        return code.call(symbol, I32, *arguments)
    code.call(symbol, VOID, *arguments)
    return None
