"""Finds the functions that can be a part as a whole, with their calls."""

from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.ir import Operation

from fusile.dialects import array, host
from fusile.dialects.walking import walk

_ON_SCALARS = (
    *(func.FuncOp, host.InvokeOp, host.ReturnOp, array.ApplyOp, array.CheckOp, array.LeaveOp),
    *(array.IfOp, array.ScopeOp, array.LoopOp, array.JumpOp),
)


def scalar_call_graph(
    function: func.FuncOp, functions: Mapping[str, func.FuncOp]
) -> list[func.FuncOp] | None:
    """The function and all that it may call, unless one has an effect or a value that is no number."""
    reached = [function]
    for member in reached:
        ops = list(walk(member))
        if not all(map(_is_on_scalars, ops)) or not all(
            isinstance(each.type, array.ScalarType) for each in member.args
        ):
            return None
        callees = dict.fromkeys(functions[op.form.function] for op in ops if isinstance(op, host.InvokeOp))
        reached += [callee for callee in callees if callee not in reached]
    return reached


def _is_on_scalars(op: Operation) -> bool:
    return isinstance(op, _ON_SCALARS) and all(isinstance(each.type, array.ScalarType) for each in op.results)
