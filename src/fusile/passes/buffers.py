"""The `buffers` stage: where each buffer is allocated, and where it is released.

for i in range(n):            t = alloc(m)  # small, and the same size on every trip
    t = alloc(m)              for i in range(n):
    t = f(x[i])         ->        t = f(x[i])
    y[i] = g(t)                   y[i] = g(t)
                              release t

An allocation, a loop's carried buffer and a merged buffer each own one reference. A jump passes a new
reference for each buffer that it carries, and so does a return. A called function borrows its arguments.
Leaving the program frees whatever is still held.
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases, buffers_among, carriers
from fusile.analysis.liveness import Liveness
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import argument_note, blocks_in, host_function, is_inside
from fusile.dialects import array, heap
from fusile.dialects.array import PARALLEL, STACK
from fusile.dialects.poly import product
from fusile.dialects.walking import walk
from fusile.passes.arenas import plan_arenas

_LARGEST_ON_STACK = 512  # bytes
_LARGEST_HOISTED = 1 << 16  # larger buffers gain more from reusing each other's memory
_FREE_NOTHING = (  # they neither poll nor run Python, except to leave
    *(array.ApplyOp, array.LoadOp, array.StoreOp, array.StridedOp, array.AllocOp, array.CheckOp),
    *(array.IfOp, array.ScopeOp, array.JumpOp, array.LeaveOp, *heap.OPERATIONS),
)


def place_buffers(module: ModuleOp, *, device: bool = False) -> None:
    """A `device` mirrors whole allocations, so it gets no arenas."""
    main = host_function(module)
    for block in blocks_in(main):
        _choose_storage(block)
    if not device:
        aliases = Aliases(main)
        for block in blocks_in(main):
            plan_arenas(block, aliases)
    _release(main.body.block, [], Liveness())
    _drop_counting_of_inputs(main)


def _drop_counting_of_inputs(main: func.FuncOp) -> None:
    """The caller's arrays are not reference counted, so neither is a buffer that is always one of them."""
    aliases = Aliases(main)
    inputs = {each for each in buffers_among(main.body.block.args) if argument_note(each, "slot") is not None}
    for op in [each for each in walk(main) if isinstance(each, array.RetainOp | array.ReleaseOp)]:
        if not heap.is_object(op.form.buffer) and frozenset() < aliases.origins(op.form.buffer) <= inputs:
            assert op.parent is not None
            op.parent.erase_op(op)


def _choose_storage(block: Block) -> None:
    """Puts tiny buffers on the stack, and hoists small allocations out of the loop whose body this is."""
    loop = block.parent_op()
    hoisting = isinstance(loop, array.LoopOp) and PARALLEL not in loop.attributes
    for op in list(block.ops):
        # What follows a test may rely on it for its size.
        hoisting = hoisting and not isinstance(
            op, array.CheckOp | array.IfOp | array.ScopeOp | array.CheckpointOp
        )
        if not isinstance(op, array.AllocOp) or carriers(op.results[0]):
            continue
        size = product(op.form.shape) * array.dtype_of(op.results[0]).itemsize
        if size.constant is not None and 0 <= size.constant <= _LARGEST_ON_STACK:
            op.attributes[STACK] = UnitAttr()
        elif hoisting and loop and loop.parent and estimate(size) <= _LARGEST_HOISTED:
            invariant = not any(is_inside(operand, loop) for operand in op.operands)
            if invariant:
                loop.parent.insert_op_before(block.detach_op(op), loop)


def _last_uses(block: Block, liveness: Liveness) -> dict[SSAValue, int]:
    """The position in the block up to which each value must be held. Also marks the `take`s that can borrow.

    A checkpoint needs its buffers up to the next one, and a borrowed value needs its holder.
    """
    position = {op: number for number, op in enumerate(block.ops)}
    last = {value: position[op] for value, op in liveness.last_users(block).items()}
    checkpoints = [op for op in block.ops if isinstance(op, array.CheckpointOp)]
    for op, end in zip(checkpoints, [*map(position.__getitem__, checkpoints[1:]), len(position) - 1]):
        last |= {value: max(last[value], end) for value in liveness.needs(op)}
    for op in reversed(block.ops):
        if isinstance(op, heap.TakeOp) and buffers_among(op.results):
            end = last.get(op.results[0], position[op])
            if _can_borrow(op, end - position[op]):
                op.attributes[heap.BORROWED] = UnitAttr()
                last[op.form.holder] = max(last[op.form.holder], end)
    return last


def _can_borrow(take: Operation, distance: int) -> bool:
    """Whether none of the next `distance` operations can free the value. The last may change the value."""
    op = take
    for left in reversed(range(distance)):
        assert op.next_op is not None
        op = op.next_op
        for each in walk(op):
            if isinstance(each, heap.CallOp) and each.form.routine in heap.DROPPING:
                if left or each is not op or each.form.operands[0] is not take.results[0]:
                    return False
            elif not isinstance(each, _FREE_NOTHING):
                return False
    return True


def _release(block: Block, held_outside: list[tuple[Operation, list[SSAValue]]], liveness: Liveness) -> None:
    """`held_outside` pairs each enclosing operation with what the block around it holds."""
    ops = list(block.ops)
    last_uses = _last_uses(block, liveness)
    held: dict[SSAValue, int] = {}  # the position of the last use

    def hold(buffers: list[SSAValue], since: int) -> None:
        held.update({buffer: last_uses.get(buffer, since) for buffer in buffers})

    if isinstance(block.parent_op(), array.LoopOp):
        hold(buffers_among(block.args), -1)
    for number, op in enumerate(ops):
        for buffer in [buffer for buffer, last in held.items() if last < number]:
            block.insert_op_before(array.ReleaseOp.of(buffer), op)
            del held[buffer]
        if isinstance(op, array.JumpOp | array.ReturnOp | array.LoopOp):
            passed = buffers_among(op.form.initial if isinstance(op, array.LoopOp) else op.form.values)
            block.insert_ops_before([array.RetainOp.of(buffer) for buffer in passed], op)
        if isinstance(op, array.JumpOp | array.ReturnOp):
            left, label = list(held), op.form.label if isinstance(op, array.JumpOp) else None
            for enclosing, outer in reversed(held_outside):
                if isinstance(enclosing, array.ScopeOp | array.LoopOp) and enclosing.form.label == label:
                    break
                left += outer
            block.insert_ops_before([array.ReleaseOp.of(buffer) for buffer in left], op)
        if isinstance(op, array.LoopOp):  # a buffer that only enters the loop is now the loop's alone
            for buffer in [each for each, last in held.items() if last == number]:
                if buffer not in liveness.last_users(op.body):
                    block.insert_op_before(array.ReleaseOp.of(buffer), op)
                    del held[buffer]
        for region in op.regions:
            _release(region.block, [*held_outside, (op, list(held))], liveness)
        if not (isinstance(op, array.StridedOp) or {STACK, heap.BORROWED} & op.attributes.keys()):
            hold(buffers_among(op.results), number)
