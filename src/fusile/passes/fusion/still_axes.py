"""Takes out of each `map` the axes along which its target has no stride. A kernel would sum along those.

column[i, :k] = v    ->    for j in range(k):
                               column[i, j] = v[j]

Such an axis has at most one element, though its extent is no constant.
"""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import Block

from fusile.dialects import array
from fusile.dialects.array import ScalarType, View
from fusile.dialects.poly import ONE, Poly, axis, axis_atom
from fusile.dialects.walking import walk
from fusile.operations import INT64


def loop_over_still_axes(function: func.FuncOp, labels: Iterator[int]) -> None:
    for op in [op for op in walk(function) if isinstance(op, array.MapOp)]:
        target = op.form.target
        if 0 not in target.shape:
            for number, (extent, stride) in enumerate(zip(target.shape, target.strides())):
                if extent != 1 and not stride.terms:
                    _loop_over(op, number, next(labels))


def _loop_over(op: array.MapOp, number: int, label: int) -> None:
    (target, operation, operands), outer = op.form, op.parent
    assert outer is not None
    body = Block(arg_types=[ScalarType.of(INT64)])
    loop = array.LoopOp.of(label, target.shape[number], (), body=body)
    loop.location = op.location
    outer.insert_op_before(loop, op)
    body.add_ops([outer.detach_op(op), array.JumpOp.of(label, ())])

    trip = Poly.of(body.args[0])
    shape = [ONE if each == number else extent for each, extent in enumerate(target.shape)]
    positions = [trip if each == number else axis(each) for each in range(len(shape))]

    def in_trip(operand: array.Operand) -> array.Operand:
        if isinstance(operand, View):
            return operand.through(shape, positions)
        return operand.substitute({axis_atom(number): trip}) if isinstance(operand, Poly) else operand

    op.form = array.Map(target.through(shape, positions), operation, tuple(map(in_trip, operands)))
