"""Chooses the products that run inside pipelines, a few rows at a time, and packs their right operands.

h = matmul(x, w)    ->    p = pack(w)
y = maximum(h, 0)         h = panels(x, w, p)
                          y = maximum(h, 0)
"""

from xdsl.dialects import func
from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases, escapes
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, note_operators
from fusile.codegen import microkernels
from fusile.dialects import array
from fusile.dialects.array import View
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.dialects.routine import PACK, PANEL
from fusile.dialects.walking import walk
from fusile.lowlevel.machines import Machine
from fusile.operations import FLOAT32, FLOAT64
from fusile.passes.writing import integer_op

_ROWS_TO_REPAY_PACKING = 96
_LEAST_ROWS = 12
_DEEP = 48  # from here on, computing one triangle saves more than fusing does
_LOPSIDED = 4  # the intermediate is then large for the arithmetic that makes or uses it


def choose_panels(function: func.FuncOp, machine: Machine) -> bool:
    """Gives whether it chose any."""
    aliases = Aliases(function)
    chosen = [
        op for op in walk(function) if isinstance(op, array.MatmulOp) and _is_worth_it(op, machine, aliases)
    ]
    note_operators(
        function, ((op, f"microkernel {PANEL} ({array.dtype_of(op.form.target)})") for op in chosen)
    )
    for op in chosen:
        _pack(op, machine)
    return bool(chosen)


def _is_worth_it(op: array.MatmulOp, machine: Machine, aliases: Aliases) -> bool:
    target, left, right = op.form[:3]
    dtype = array.dtype_of(target)
    if (
        dtype not in (FLOAT32, FLOAT64)
        or array.dtype_of(left) != dtype
        or ONE in (*left.shape[-2:], target.shape[-1])
    ):
        return False
    rows, (depth, columns) = estimate(left.shape[-2]), map(estimate, right.shape[-2:])
    aspect = max(depth, columns) // max(1, min(depth, columns))
    room = machine.l2_bytes * (2 if aspect < _LOPSIDED else 4 * aspect)
    if depth * columns * dtype.itemsize > room or rows < _LEAST_ROWS:
        return False
    if _is_same_on_every_trip(right, op, aliases):
        return True
    if rows * estimate(product(_packed_batch(right, broadcast=True))) < _ROWS_TO_REPAY_PACKING:
        return False
    if depth >= _DEEP and _is_symmetric(left, right):
        return False
    is_result_large = depth <= _LOPSIDED * rows  # or packing would move more than fusing saves
    return (
        (is_result_large and _is_read_by_rows(op)) or _is_computed_here(left, op) or _is_made_for(right, op)
    )


def _is_symmetric(left: View, right: View) -> bool:
    *batch, m, k = map(axis, range(len(left.shape)))
    return right == left.through(right.shape, [*batch, k, m]) and left.shape[-2] == right.shape[-1]


def _is_same_on_every_trip(right: View, op: Operation, aliases: Aliases) -> bool:
    loop = op.parent_op()
    if not isinstance(loop, array.LoopOp) or not is_invariant(right, loop):
        return False
    return not any(aliases.may_overlap(write, right) for write in effects(loop).writes)


def _is_read_by_rows(op: array.MatmulOp) -> bool:
    buffer = op.form.target.buffer
    readers = [use.operation for use in buffer.uses if use.operation is not op]
    return (
        bool(readers)
        and not escapes(buffer)
        and all(
            each.parent is op.parent
            and (
                isinstance(each, array.MapOp | array.ReduceOp)
                or (isinstance(each, array.MatmulOp) and each.form.right.buffer is not buffer)
            )
            for each in readers
        )
    )


def _is_computed_here(left: View, op: array.MatmulOp) -> bool:
    """Whether the left operand comes from an elementwise statement, and so need not exist whole."""
    allocation = left.buffer.owner
    if (
        not isinstance(allocation, array.AllocOp)
        or allocation.parent is not op.parent
        or left.shape != allocation.form.shape
        or left.indices[-2:] != View.whole(left.buffer).indices[-2:]
    ):
        return False
    others = {use.operation for use in left.buffer.uses} - {op}
    fusable = all(isinstance(each, array.MapOp | array.ReduceOp) for each in others)
    return isinstance(allocation.next_op, array.MapOp) and fusable and op.form.right.buffer is not left.buffer


def _packed_batch(right: View, *, broadcast: bool = False) -> array.Shape:
    """The batch extents along which the operand moves or, with `broadcast`, stays; 1 elsewhere."""
    moving = right.address().axes()
    return tuple(
        extent if (number in moving) != broadcast else ONE for number, extent in enumerate(right.shape[:-2])
    )


def _is_made_for(right: View, op: array.MatmulOp) -> bool:
    """Whether an elementwise statement computes the right operand for this product alone."""
    allocation = right.buffer.owner
    if not isinstance(allocation, array.AllocOp) or allocation.parent is not op.parent:
        return False
    users = {use.operation for use in right.buffer.uses}
    only_here = users == {allocation.next_op, op} and op.form.left.buffer is not right.buffer
    return only_here and isinstance(allocation.next_op, array.MapOp)


def _quotient(value: Poly, divisor: int) -> array.ApplyOp:
    return integer_op("floor_divide", value, Poly.of(divisor), likely=estimate(value) // divisor)


def _pack(op: array.MatmulOp, machine: Machine) -> None:
    target, left, right = op.form[:3]
    dtype, (depth, columns), batch = array.dtype_of(right), right.shape[-2:], _packed_batch(right)
    width = microkernels.tile(microkernels.Routine(PACK, dtype.name, dtype.name), machine)[1]
    strips = _quotient(columns + width - 1, width)
    padded = Poly.of(strips.results[0]) * width
    shape = (*batch, padded * depth + width)  # never empty, so that its pointer points at something
    buffer = array.AllocOp.of(shape, tuple(range(len(shape))), results=[right.buffer.type])
    positions = [ZERO if extent == 1 else axis(number) for number, extent in enumerate(batch)]
    packed = View(buffer.results[0], shape, (*positions, axis(len(batch))))
    source = right.through((*batch, depth, columns), [*positions, axis(len(batch)), axis(len(batch) + 1)])
    packing = (
        _packing_statements(packed, source, width, padded)
        if _is_made_for(right, op)
        else [array.PackOp.of(packed, source)]
    )
    new: list[Operation] = [strips, buffer, *packing, array.PanelsOp.of(target, left, right, packed)]
    for each in new:
        each.location = op.location
    assert op.parent is not None
    op.parent.insert_ops_before(new, op)
    op.parent.erase_op(op)


def _packing_statements(packed: View, source: View, width: int, padded: Poly) -> list[Operation]:
    """`array.pack` as statements that a producer fuses into: whole strips, the last, its padding."""
    *batch, depth, columns = source.shape
    *outer, strip, row, lane = map(axis, range(len(batch) + 3))
    quotient = _quotient(columns, width)
    whole = Poly.of(quotient.results[0])

    def copy(first: Poly, strips: Poly, start: Poly, lanes: Poly, *, pads: bool = False) -> Operation:
        shape, column = (*batch, strips, depth, lanes), (first + strip) * width + start + lane
        target = packed.through(shape, [*outer, ((first + strip) * depth + row) * width + start + lane])
        value = (
            Literal(array.dtype_of(source).type(0)) if pads else source.through(shape, [*outer, row, column])
        )
        return array.MapOp.of(target, "convert", (value,))

    rest = columns - whole * width
    return [
        quotient,
        copy(ZERO, whole, ZERO, Poly.of(width)),
        copy(whole, ONE, ZERO, rest),
        copy(whole, ONE, rest, padded - columns, pads=True),
    ]
