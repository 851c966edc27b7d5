"""Makes several trips of a loop at once.

`unroll` puts them one after another. Fusion then joins their statements, which read a large array once for
all of them. `unroll_and_jam` lets them share their inner loop, so that the CPU overlaps their recurrences:

    for i in range(n):                 for i in range(0, n - 1, 2):
        for j in range(m):       ->        for j in range(m):
            s[i] += a[i, j]                    s[i] += a[i, j]
                                               s[i + 1] += a[i + 1, j]

The loop itself stays behind the new one, for the trips that are left over.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from fusile.analysis.distances import distances, is_carried
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_invariant, jumps_to
from fusile.analysis.work import own_work
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, View, dtype_of
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64
from fusile.passes.nests.pairs import Pair, insist_on_counted, is_scalar_code, pair_at
from fusile.passes.nests.rewriting import (
    Nesting,
    Numbers,
    Program,
    Renaming,
    leave_the_rest,
    trips_of,
)

_FACTOR, _LARGEST_FACTOR = 4, 16
_LEAST_TRIPS, _LEAST_WORK = 16, 20_000  # of an inner loop; and in cycles, of the two together
_MOST_JAMMED, _MOST_UNROLLED = 40, 24  # operations in a trip, and statements


def _factor(numbers: Numbers) -> int:
    if not 2 <= (factor := (numbers or {}).get("factor", _FACTOR)) <= _LARGEST_FACTOR:
        raise Declined(f"the factor must be from 2 to {_LARGEST_FACTOR}")
    return factor


def copy_trip(
    loop: array.LoopOp, renaming: Renaming, program: Program
) -> tuple[list[Operation], Sequence[Scalar | None]]:
    """The operations of one trip, and what it passes to the next."""
    *ops, last = loop.body.ops
    if isinstance(last, array.JumpOp) and jumps_to(loop) == [last]:
        return [renaming.copy(op, program.labels) for op in ops], renaming.applied(last.form.values)
    label = renaming.labels[loop.form.label] = next(program.labels)
    body = Block([renaming.copy(op, program.labels) for op in loop.body.ops])
    scope = array.ScopeOp.of(label, results=loop.result_types, body=body)
    return [scope], scope.results


def unroll(loop: array.LoopOp, program: Program, numbers: Numbers) -> Numbers:
    if numbers is None and not _rereads_a_large_array(loop, program):
        raise Declined("it would not be faster")
    insist_on_counted(loop)
    if None in loop.form.initial or any(isinstance(each.type, BufferType) for each in loop.results):
        raise Declined("the loop passes an array, or a value of several types, from trip to trip")
    factor, w = _factor(numbers), Nesting(loop, program.labels)
    groups, body = w.quotient(w.most(trips_of(loop), 0), factor), Block(arg_types=loop.body.arg_types)
    carried: Sequence[Scalar | None] = body.args[1:]
    for place in range(factor):
        given = [Poly.of(body.args[0]) * factor + place, *(each for each in carried if each is not None)]
        ops, carried = copy_trip(loop, Renaming.of(zip(loop.body.args, given, strict=True)), program)
        body.add_ops(ops)
    body.add_op(array.JumpOp.of(label := next(program.labels), tuple(carried)))
    made = w.add(array.LoopOp.of(label, groups, loop.form.initial, results=loop.result_types, body=body))
    loop.form = loop.form._replace(initial=tuple(made.results))
    leave_the_rest(loop, groups * factor)
    return {"factor": factor}


def _rereads_a_large_array(loop: array.LoopOp, program: Program) -> bool:
    """Whether each trip reduces something that it computes from the same array, too large for the cache."""
    statements = [op for op in loop.body.ops if isinstance(op, array.MapOp | array.ReduceOp)]
    if any(op.regions for op in loop.body.ops) or not 0 < len(statements) <= _MOST_UNROLLED:
        return False
    if loop.form.trips is None or estimate(loop.form.trips) < 2 * _FACTOR:
        return False
    writes = effects(loop).writes
    streamed = {
        each.buffer: _bytes(each)
        for op in statements
        for each in effects(op).reads
        if isinstance(each, View) and is_invariant(each, loop)
        if not any(program.aliases.may_alias(each.buffer, write.buffer) for write in writes)
    }
    stored = sum(
        _bytes(each) for each in writes if isinstance(each, View) and is_invariant(each.buffer, loop)
    )
    reduces = any(isinstance(op, array.ReduceOp) for op in statements)
    return reduces and sum(streamed.values()) > max(program.machine.l2_bytes, 4 * stored)


def _bytes(view: View) -> int:
    return estimate(view.footprint()) * dtype_of(view).itemsize


def unroll_and_jam(loop: array.LoopOp, program: Program, numbers: Numbers) -> Numbers:
    outer, inner, before, after = pair = pair_at(loop)
    if numbers is None and not _is_latency_bound(pair, program):
        raise Declined("it would not be faster")
    if is_carried(distances([outer], program.aliases)):
        pair.insist_on_any_order(program.aliases)
    factor, w = _factor(numbers), Nesting(loop, program.labels)
    groups = w.quotient(w.most(trips_of(outer), 0), factor)
    with w.loop(groups) as group:
        rows = [Renaming.of([(outer.body.args[0], group * factor + place)]) for place in range(factor)]
        for row in rows:
            for op in before:
                w.move(row.copy(op, program.labels))
        initial = tuple(each for row in rows for each in row.applied(inner.form.initial))
        types, width = [*inner.result_types] * factor, len(inner.results)
        body, passed = Block(arg_types=[ScalarType.of(INT64), *types]), list[Scalar | None]()
        for place, row in enumerate(rows):
            row.values.update(zip(inner.body.args, [body.args[0], *body.args[1 + place * width :]]))
            ops, values = copy_trip(inner, row, program)
            body.add_ops(ops)
            passed += values
        body.add_op(array.JumpOp.of(label := next(program.labels), tuple(passed)))
        jammed = w.move(array.LoopOp.of(label, inner.form.trips, initial, results=types, body=body))
        jammed.location, jammed.attributes[array.JAMMED] = inner.location, UnitAttr()
        for place, row in enumerate(rows):
            row.values.update(zip(inner.results, jammed.results[place * width :]))
            for op in after:
                w.move(row.copy(op, program.labels))
    leave_the_rest(outer, groups * factor)
    return {"factor": factor}


def _is_latency_bound(pair: Pair, program: Program) -> bool:
    """Whether the inner loop is a short recurrence, which LLVM may not vectorise."""
    outer, inner, before, after = pair
    ops = list(walk(inner.body))
    if not is_scalar_code(inner) or len(ops) + len(before) + len(after) > _MOST_JAMMED:
        return False
    if any(op.regions and not isinstance(op, array.ScopeOp | array.IfOp) for op in (*before, *after)):
        return False
    is_long = estimate(trips_of(inner)) >= _LEAST_TRIPS and estimate(trips_of(outer)) >= _FACTOR
    if (
        not is_long
        or estimate(own_work(outer)) < _LEAST_WORK
        or any(array.LOOSE in op.attributes for op in ops)
    ):
        return False
    carries_floats = any(dtype_of(each).kind in "fc" for each in inner.results)
    return carries_floats or is_carried(distances([inner], program.aliases))
