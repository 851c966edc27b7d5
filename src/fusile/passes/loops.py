"""Rewrites the user's loops: joins neighbours, hoists invariant work, and carries tiny arrays by value.

for i in range(n):                   e = exp(w)
    a[i] = exp(w) * x[i]             for i in range(n):
for i in range(n):             ->        a[i] = e * x[i]
    b[i] = a[i] + 1                      b[i] = a[i] + 1
"""

import itertools
from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues

from fusile.analysis.aliasing import Aliases, carriers
from fusile.analysis.dependence import runs_to_its_end, trips_never_meet
from fusile.analysis.effects import effects, is_only_writer
from fusile.analysis.structure import blocks_in, host_function, is_inside, jumps_to, new_labels
from fusile.codegen import math
from fusile.dialects import array, host, sparse
from fusile.dialects.array import INDEPENDENT, PARALLEL, BufferType, ScalarType, View
from fusile.dialects.forms import renamed
from fusile.dialects.poly import ZERO, Poly, product
from fusile.dialects.walking import walk
from fusile.operations import BOOL
from fusile.passes.fusion.scalarising import MOST_POINTS
from fusile.passes.selects import select_instead_of_branching

T = TypeVar("T")

_WORTH_STORING = 8  # instructions per element; a cheaper invariant is better recomputed inside its reader
_HOISTED = (array.MapOp, array.ReduceOp, array.MatmulOp, array.MatmulReduceOp, array.PackOp, sparse.ComputeOp)


def optimise_loops(module: ModuleOp) -> None:
    main = host_function(module)
    hoist_invariants(main)
    aliases, labels = Aliases(main), new_labels(main)
    for block in blocks_in(main):
        _join_neighbours(block, aliases)
    if not host.is_native(main):  # the rest pays only in machine code; a script's parts get it later
        return
    select_instead_of_branching(main)
    for loop in [op for op in walk(main) if isinstance(op, array.LoopOp)]:
        for place in reversed(range(len(loop.results))):
            if _carry_by_value(loop, place, aliases, next(labels)):
                aliases = Aliases(main)


def hoist_invariants(function: func.FuncOp) -> None:
    aliases, labels = Aliases(function), new_labels(function)
    for block in blocks_in(function):
        for loop in [op for op in block.ops if isinstance(op, array.LoopOp)]:
            hoisted, trips = _detach_invariants(loop, aliases), loop.form.trips
            if trips is not None and (trips.constant or 0) < 1 and any(map(_outgrows_operands, hoisted)):
                _skip_unless_it_runs(loop, trips, hoisted, next(labels))
                aliases = Aliases(function)
            else:
                block.insert_ops_before(hoisted, loop)


def _join_neighbours(block: Block, aliases: Aliases) -> None:
    """Two loops become one if trip i of the second needs only trip i of the first."""
    first: array.LoopOp | None = None
    for op in list(block.ops):
        if isinstance(op, array.LoopOp) and first is not None and _can_join(first, op, aliases):
            op.body.args[0].replace_all_uses_with(first.body.args[0])
            assert first.body.last_op is not None
            first.body.insert_ops_before(
                [op.body.detach_op(each) for each in list(op.body.ops)[:-1]], first.body.last_op
            )
            block.erase_op(op)
            _join_neighbours(first.body, aliases)
        else:
            first = op if isinstance(op, array.LoopOp) else None


def _can_join(first: array.LoopOp, second: array.LoopOp, aliases: Aliases) -> bool:
    for loop in (first, second):
        if (
            loop.form.trips is None
            or loop.results
            or jumps_to(loop) != [loop.body.last_op]
            or not runs_to_its_end(loop)
        ):
            return False
    if first.form.trips != second.form.trips or any(
        (promise in first.attributes) != (promise in second.attributes) for promise in (PARALLEL, INDEPENDENT)
    ):
        return False
    writes, reads = effects(first)
    later_writes, later_reads = (
        renamed(tuple(each), {second.body.args[0]: first.body.args[0]}) for each in effects(second)
    )
    pairs = [*itertools.product(writes, later_writes + later_reads), *itertools.product(later_writes, reads)]
    shares = any(a.buffer is b.buffer for a in writes + reads for b in later_writes + later_reads)
    return shares and all(trips_never_meet([first, second], *pair, aliases) for pair in pairs)


def _detach_invariants(loop: array.LoopOp, aliases: Aliases) -> list[Operation]:
    """Take out the costly temporaries that every trip would compute alike, with what they need."""
    writes, invariant = effects(loop).writes, dict[Operation, None]()
    written_by, after_call = dict[SSAValue, Operation](), False
    for op in () if host.holds_barrier(loop) else loop.body.ops:
        if isinstance(op, array.CheckOp | array.IfOp | array.ScopeOp | array.CalloutOp):
            break  # what follows may rely on the test
        after_call |= isinstance(op, array.CallOp | host.CallOp | host.InvokeOp)
        if after_call and _is_indexed_by_data(op):  # the routine may have checked the positions
            continue
        if any(is_inside(value, loop) and value.owner not in invariant for value in op.operands):
            continue
        own_writes, reads = effects(op)
        steady = all(
            read.buffer in written_by or not any(aliases.may_overlap(write, read) for write in writes)
            for read in reads
        )
        if isinstance(op, array.ApplyOp | array.AllocOp) or (isinstance(op, array.LoadOp) and steady):
            invariant[op] = None
        elif isinstance(op, _HOISTED) and steady:
            buffer = own_writes[0].buffer
            if buffer.owner in invariant and is_only_writer(op, buffer) and not carriers(buffer):
                invariant[op], written_by[buffer] = None, op
    needed = {
        op for op in written_by.values() if not isinstance(op, array.MapOp) or _cost(op) >= _WORTH_STORING
    }
    for op in reversed(invariant):
        if op in needed:
            sources = (each for value in op.operands for each in (value.owner, written_by.get(value)))
            needed |= {each for each in sources if isinstance(each, Operation) and each in invariant}
    return [loop.body.detach_op(op) for op in invariant if op in needed]


def _is_indexed_by_data(op: Operation) -> bool:
    return isinstance(op, array.MapOp) and op.form.operation == "gather"


def _outgrows_operands(op: Operation) -> bool:
    """Whether the result has more long axes than any operand, as an outer product has.

    Its time and memory are then not bounded by arrays that already exist.
    """

    def long_axes(view: View) -> int:
        return sum(view.shape[number].constant is None for number in view.address().axes())

    if not isinstance(op, array.MapOp):
        return False
    views = (each for each in op.form.operands if isinstance(each, View))
    return long_axes(op.form.target) > max(map(long_axes, views), default=0)


def _skip_unless_it_runs(loop: array.LoopOp, trips: Poly, hoisted: list[Operation], label: int) -> None:
    outer, body = loop.parent, Block()
    assert outer is not None
    none = array.ApplyOp.of("less_equal", (trips, ZERO), results=[ScalarType.of(BOOL)])
    skip = array.IfOp.of(none.results[0], body=Block([array.JumpOp.of(label, loop.form.initial)]))
    scope = array.ScopeOp.of(label, results=list(loop.result_types), body=body)
    scope.attributes |= {name: hint for name, hint in loop.attributes.items() if name.startswith("hint")}
    outer.insert_ops_before([none, scope], loop)
    for before, after in zip(loop.results, scope.results):
        before.replace_all_uses_with(after)
    body.add_ops([skip, *hoisted, outer.detach_op(loop), array.JumpOp.of(label, tuple(loop.results))])


def _cost(op: array.MapOp) -> int:
    return (
        0
        if op.form.operation == "gather"
        else math.cost(op.form.operation, array.dtype_of(op.form.operands[-1]))
    )


def _carry_by_value(loop: array.LoopOp, place: int, aliases: Aliases, label: int) -> bool:
    """A tiny array that each trip replaces lives in one stack buffer, which LLVM then keeps in registers."""
    carried, jump, trips = loop.body.args[place + 1], loop.body.last_op, loop.form.trips
    jumps = jumps_to(loop)
    if (
        not isinstance(carried.type, BufferType)
        or trips is None
        or jumps != [jump]
        or carried.uses.get_length() != 1
    ):
        return False
    shaped, new, initial = (
        next(iter(carried.uses)).operation,
        jumps[0].form.values[place],
        loop.form.initial[place],
    )
    if not (
        isinstance(shaped, array.StridedOp) and isinstance(new, SSAValue) and isinstance(initial, SSAValue)
    ):
        return False
    allocation, points = new.owner, product(shaped.form.shape).constant
    if (
        not isinstance(allocation, array.AllocOp)
        or not is_inside(new, loop)
        or points is None
        or points > MOST_POINTS
    ):
        return False
    if jumps[0].form.values.count(new) != 1 or carriers(new) != [jump] or carriers(carried):
        return False
    if array.layout(new) != array.layout(shaped.results[0]) or any(
        aliases.may_alias(write.buffer, carried) for write in effects(loop).writes
    ):
        return False

    def copy(source: SSAValue, target: SSAValue) -> Operation:
        return array.MapOp.of(View.whole(target), "convert", (View.whole(source),))

    kind, outer = carried.type, loop.parent
    assert outer is not None
    home, result = (array.AllocOp.of(*allocation.form, results=[kind]) for _ in range(2))
    first = array.StridedOp.of(initial, ZERO, *array.layout(new), True, results=[kind])
    outer.insert_ops_before([home, first, copy(first.results[0], home.results[0])], loop)
    shaped.results[0].replace_all_uses_with(home.results[0])
    loop.body.insert_op_before(copy(new, home.results[0]), jumps[0])
    # After no trips at all, the variable still holds the very array that it started with.
    none = array.ApplyOp.of("less_equal", (trips, Poly.of(0)), results=[ScalarType.of(BOOL)])
    skip = array.IfOp.of(none.results[0], body=Block([array.JumpOp.of(label, (initial,))]))
    body = Block(
        [skip, result, copy(home.results[0], result.results[0]), array.JumpOp.of(label, (result.results[0],))]
    )
    scope = array.ScopeOp.of(label, results=[kind], body=body)
    loop.results[place].replace_all_uses_with(scope.results[0])
    outer.insert_ops_after([none, scope], loop)
    loop.body.erase_op(shaped)
    _stop_carrying(loop, jumps[0], place)
    return True


def _stop_carrying(loop: array.LoopOp, jump: array.JumpOp, place: int) -> None:
    def others(values: Sequence[T]) -> tuple[T, ...]:
        return (*values[:place], *values[place + 1 :])

    loop.body.erase_arg(loop.body.args[place + 1])
    loop.form = loop.form._replace(initial=others(loop.form.initial))
    jump.form = jump.form._replace(values=others(jump.form.values))
    hints = others([loop.attributes.pop(f"hint{number}", None) for number in range(len(loop.results))])
    loop.attributes |= {f"hint{number}": hint for number, hint in enumerate(hints) if hint is not None}
    old, loop.results = (
        others(loop.results),
        SSAValues(OpResult(each.type, loop, n) for n, each in enumerate(others(loop.results))),
    )
    for before, after in zip(old, loop.results):
        before.replace_all_uses_with(after)
