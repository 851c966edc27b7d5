"""Data tiling: pack, mmt4d and unpack, so that the packing of a large right operand leaves a loop.

for _ in range(n):           q = pack_rhs(w)
    y = x @ w          ->    for _ in range(n):
                                 y = unpack(mmt4d(pack_lhs(x), q))

"gemm" packs on every call. That is a large part of its time only where the left operand has few rows.
"""

from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, jumps_out_of
from fusile.codegen import microkernels
from fusile.dialects import array, ukernel
from fusile.dialects.array import Shape, View, dtype_of
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.lowlevel.machines import Machine
from fusile.operations import FLOAT32, FLOAT64
from fusile.passes.ukernels.calls import Calls, insert_before, loop_body, share_among_threads
from fusile.passes.writing import integer_op

_ROWS = range(12, 25)  # with fewer, "gemm" does not pack at all
_LEAST_TRIPS = 16
_LEAST_SIZE = 4  # in L2 caches; a smaller operand is quick to pack again


def is_worth_packing(op: array.MatmulOp, machine: Machine, aliases: Aliases) -> bool:
    (target, left, right), loop = op.form, op.parent_op()
    dtype = dtype_of(target)
    if not isinstance(loop, array.LoopOp) or len(target.shape) != 2:
        return False
    return (
        dtype in (FLOAT32, FLOAT64)
        and dtype_of(left) == dtype
        and estimate(left.shape[0]) in _ROWS
        and estimate(right.shape[0] * right.shape[1]) * dtype.itemsize >= _LEAST_SIZE * machine.l2_bytes
        and (loop.form.trips is None or estimate(loop.form.trips) >= _LEAST_TRIPS)
        and _may_pack_before(loop, op, aliases)
    )


def _may_pack_before(loop: array.LoopOp, op: array.MatmulOp, aliases: Aliases) -> bool:
    right = op.form.right
    tests = (array.CheckOp, array.IfOp, array.ScopeOp)
    return not (
        not is_invariant(right, loop)
        or any(aliases.may_overlap(write, right) for write in effects(loop).writes)
        # The operand may rely on a test for its bounds, and a jump may pass the release.
        or any(isinstance(each, tests) and each.is_before_in_block(op) for each in loop.body.ops)
        or jumps_out_of(loop)
    )


def pack_before_loop(op: array.MatmulOp, machine: Machine, calls: Calls) -> None:
    """Each trip of a new loop computes a strip of columns. `buffers` has run, so it adds its own releases."""
    (target, left, right), outer = op.form, op.parent_op()
    assert outer is not None and outer.next_op is not None
    (m, k), n, dtype = left.shape, right.shape[1], dtype_of(target).name
    m0, n0, _ = map(Poly.of, microkernels.tile(microkernels.Routine(ukernel.MMT4D, dtype, dtype), machine))
    once, each_trip = list[Operation](), list[Operation]()

    def tiles(ops: list[Operation], extent: Poly, size: Poly) -> Poly:
        ops.append(integer_op("floor_divide", extent + size - 1, size))
        return Poly.of(ops[-1].results[0])

    def allocate(ops: list[Operation], shape: Shape) -> View:
        ops.append(array.AllocOp.of(shape, tuple(range(len(shape))), results=[target.buffer.type]))
        return View.whole(ops[-1].results[0])

    n1, m1 = tiles(once, n, n0), tiles(each_trip, m, m0)
    rhs = allocate(once, (n1, k, n0, ONE))
    lhs, out = allocate(each_trip, (m1, k, m0, ONE)), allocate(each_trip, (n1, m1, m0, n0))

    body = loop_body()
    strip = Poly.of(body.args[0])
    body.add_op(width := integer_op("minimum", n0, n - strip * n0))
    out_strip = out.through((m1, ONE, m0, n0), (strip, axis(0), axis(2), axis(3)))
    rhs_strip = rhs.through((ONE, k, n0, ONE), (strip, axis(1), axis(2), ZERO))
    columns = target.through((m, Poly.of(width.results[0])), (axis(0), strip * n0 + axis(1)))
    body.add_op(calls.execute(ukernel.MMT4D, out_strip, lhs, rhs_strip))
    body.add_op(calls.execute(ukernel.UNPACK, columns, out_strip))
    share_among_threads(strips := calls.loop(body, n1), op)

    each_trip += [calls.execute(ukernel.PACK_LHS, lhs, left), strips]
    insert_before(outer, [*once, calls.execute(ukernel.PACK_RHS, rhs, right)], op)
    insert_before(op, [*each_trip, *(array.ReleaseOp.of(view.buffer) for view in (lhs, out))], op)
    insert_before(outer.next_op, [array.ReleaseOp.of(rhs.buffer)], op)
