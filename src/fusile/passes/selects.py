"""Computes both sides of a tiny branch on integers, and selects. LLVM cannot where a side has a check.

    if k % 2: k = 3 * k + 1            odd = k % 2
    else:     k = k // 2        ->     check(not odd or 3 * k + 1 fits)
                                       k = 3 * k + 1 if odd else k // 2

Such branches mostly go by the data, so that the CPU mispredicts them.
"""

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.structure import blocks_in
from fusile.dialects import array
from fusile.dialects.array import Scalar, ScalarType, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import BOOL, INT64, DType

_MOST_CYCLES = 14  # of both sides, with their checks


def select_instead_of_branching(function: func.FuncOp) -> None:
    for block in blocks_in(function):
        if isinstance(block.parent_op(), array.LoopOp):
            for op in list(block.ops):
                if isinstance(op, array.ScopeOp) and (branch := _tiny_branch(op)) is not None:
                    _flatten(op, branch)


def _cycles(op: Operation) -> int:
    if isinstance(op, array.CheckOp | array.IfOp | array.JumpOp):
        return int(isinstance(op, array.CheckOp))
    if not isinstance(op, array.ApplyOp) or array.LIKELY in op.attributes:
        return _MOST_CYCLES + 1
    name, (*_, last) = op.form
    divisor = last.constant if isinstance(last, Poly) else last.value if isinstance(last, Literal) else None
    is_shift = name in ("floor_divide", "remainder") and divisor in (2, 4, 8, 16)
    return 1 if is_shift else costs.cost(name, dtype_of(last))


def _tiny_branch(scope: array.ScopeOp) -> array.IfOp | None:
    if not scope.results or any(each != ScalarType.of(INT64) for each in scope.result_types):
        return None
    ops = list(walk(scope.body))
    branches = [op for op in ops if isinstance(op, array.IfOp)]
    jumps = [op for op in ops if isinstance(op, array.JumpOp)]
    if len(branches) != 1 or len(jumps) != 2 or sum(map(_cycles, ops)) > _MOST_CYCLES:
        return None
    is_diamond = all(op.form.label == scope.form.label and None not in op.form.values for op in jumps)
    return branches[0] if is_diamond else None


def _flatten(scope: array.ScopeOp, branch: array.IfOp) -> None:
    block, condition = scope.parent, branch.form.condition
    assert block is not None

    def apply(name: str, dtype: DType, *operands: Scalar) -> SSAValue:
        op = array.ApplyOp.of(name, operands, results=[ScalarType.of(dtype)])
        op.location = scope.location
        block.insert_op_before(op, scope)
        return op.results[0]

    def hoist(ops: list[Operation], unless: Scalar | None) -> None:
        for op in ops:
            if isinstance(op, array.CheckOp) and unless is not None:
                op.form = op.form._replace(condition=apply("logical_or", BOOL, op.form.condition, unless))
            op.detach()
            block.insert_op_before(op, scope)

    (*ops, otherwise), (*taken, then) = scope.body.ops, branch.body.ops
    assert isinstance(then, array.JumpOp) and isinstance(otherwise, array.JumpOp)
    place = ops.index(branch)
    hoist(ops[:place], None)
    hoist(taken, apply("logical_not", BOOL, condition))
    hoist(ops[place + 1 :], condition)
    for result, first, second in zip(scope.results, then.form.values, otherwise.form.values):
        assert first is not None and second is not None
        result.replace_all_uses_with(chosen := apply("where", INT64, condition, first, second))
        if (hint := scope.attributes.get(f"hint{result.index}")) is not None:
            chosen.owner.attributes["hint0"] = hint  # type: ignore[union-attr]
    block.erase_op(scope)
