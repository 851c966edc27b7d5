"""Multiplies narrow operands where they lie, in place of their widened copies.

p = convert(a, int32)  # from int8
q = convert(b, int32)                 ->    c = matmul(a, b)  # int8 to int32
c = matmul(p, q)
"""

from xdsl.dialects import func

from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import producer_of, stay_unchanged
from fusile.codegen import microkernels
from fusile.dialects import array, ukernel
from fusile.dialects.array import View, dtype_of
from fusile.dialects.walking import walk


def use_narrow_operands(function: func.FuncOp, aliases: Aliases) -> None:
    for op in walk(function):
        if isinstance(op, array.MatmulOp):
            target, *operands = op.form
            left, right = (before_conversion(operand, op, aliases) for operand in operands)
            if left is None or right is None or dtype_of(left) != dtype_of(right):
                continue
            narrow = ukernel.operand_type(left, target)
            if dtype_of(left) != dtype_of(target) and microkernels.supports(narrow, dtype_of(target)):
                op.form = array.Matmul(target, left, right)


def before_conversion(operand: View, reader: array.MatmulOp, aliases: Aliases) -> View | None:
    """The same elements before they were widened, if `reader` can still read them there."""
    copy = producer_of(operand.buffer)
    if not isinstance(copy, array.MapOp) or copy.form.target != View.whole(operand.buffer):
        return None
    if copy.form.operation not in ("convert", "from_bfloat16"):
        return None
    (source,) = copy.form.operands
    if not isinstance(source, View) or not stay_unchanged([source], copy, reader, aliases):
        return None
    if copy.form.operation == "convert" and ukernel.operand_type(source, operand) == "bfloat16":
        return None  # real uint16, which the product would misread
    return source.through(operand.shape, operand.indices)
