"""Builds microkernel calls and the loops around them, and collects their handles."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from fusile.analysis.structure import new_labels
from fusile.dialects import array, ukernel
from fusile.dialects.array import PARALLEL, ScalarType, View, dtype_of
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64


class Calls:
    def __init__(self, function: func.FuncOp) -> None:
        self.dispatched: dict[ukernel.Dispatch, None] = {}
        self._labels = new_labels(function)

    def execute(self, kind: str, target: View, *operands: View, accumulate: bool = False) -> Operation:
        parameters = kind, ukernel.operand_type(operands[0], target), dtype_of(target).name
        handle = "_".join(parameters) + ("_accumulate" if accumulate else "")
        self.dispatched[ukernel.Dispatch(handle, *parameters, accumulate)] = None
        return ukernel.ExecuteOp.of(target, operands, handle)

    def loop(self, body: Block, trips: Poly) -> Operation:
        label = next(self._labels)
        body.add_op(array.JumpOp.of(label, ()))
        return array.LoopOp.of(label, trips, (), body=body)


def loop_body() -> Block:
    return Block(arg_types=[ScalarType.of(INT64)])


def share_among_threads(loop: Operation, place: Operation) -> None:
    """Marks the loop as parallel, unless the threads are busy with a parallel loop around `place`."""
    outer: Operation | None = place
    while outer is not None and PARALLEL not in outer.attributes:
        outer = outer.parent_op()
    if outer is None:
        loop.attributes[PARALLEL] = UnitAttr()


def insert_before(following: Operation, ops: Sequence[Operation], origin: Operation) -> None:
    for op in (nested for outer in ops for nested in walk(outer)):
        op.location = origin.location
    assert following.parent is not None
    following.parent.insert_ops_before(ops, following)
