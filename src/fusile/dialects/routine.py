"""The `routine` dialect: a kernel's calls of microkernels."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, var_operand_def

PACK, PANEL, TRANSPOSE = "pack_rhs", "panel", "transpose"


@irdl_op_definition
class CallOp(IRDLOperation):
    """Runs once for each position of its operands' leading dimensions. The last operand is overwritten.

    "pack_rhs" takes `right[..., k, n]` and `packed[...]`, which points at each matrix's packed form.
    "panel" takes `left[..., m, k]`, `packed[...]` and `result[..., m, n]`.
    "transpose" copies `source` to `target`. They have one shape, and are contiguous along different
    dimensions; all the others count as leading.
    """

    name = "routine.call"
    kind = prop_def(StringAttr)
    buffers = var_operand_def(MemRefType)

    @classmethod
    def of(cls, kind: str, buffers: Sequence[SSAValue]) -> Self:
        return cls.create(operands=buffers, properties={"kind": StringAttr(kind)})


@irdl_op_definition
class ThreadsOp(IRDLOperation):
    """How many threads the kernel may use. No bit of a result may depend on it."""

    name = "routine.threads"
    count = result_def(IndexType)


Routine = Dialect("routine", [CallOp, ThreadsOp], [])
