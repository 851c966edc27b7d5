"""The `buffers` stage: where each buffer is allocated, and where it is released.

An allocation, a loop's carried buffer and a merged buffer each own one reference. A jump passes a new
reference for each buffer that it carries. Leaving the program frees whatever is still held.
"""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import escapes, users_of
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import blocks_in, host_function, is_inside
from fusile.dialects import array
from fusile.dialects.array import PARALLEL, STACK, BufferType
from fusile.dialects.poly import product

_LARGEST_ON_STACK = 512  # bytes
_LARGEST_HOISTED = 1 << 16  # larger buffers gain more from reusing each other's memory


def place_buffers(module: ModuleOp) -> None:
    main = host_function(module)
    for block in blocks_in(main):
        _choose_storage(block)
    _release(main.body.block, [])


def _choose_storage(block: Block) -> None:
    loop = block.parent_op()
    hoisting = isinstance(loop, array.LoopOp) and PARALLEL not in loop.attributes
    for op in list(block.ops):
        # What follows a test may rely on it for its size.
        hoisting = hoisting and not isinstance(op, array.CheckOp | array.IfOp | array.ScopeOp)
        if not isinstance(op, array.AllocOp) or escapes(op.results[0]):
            continue
        size = product(op.form.shape) * array.dtype_of(op.results[0]).itemsize
        if size.constant is not None and 0 <= size.constant <= _LARGEST_ON_STACK:
            op.attributes[STACK] = UnitAttr()
        elif hoisting and loop and loop.parent and estimate(size) <= _LARGEST_HOISTED:
            invariant = not any(is_inside(operand, loop) for operand in op.operands)
            if invariant:
                loop.parent.insert_op_before(block.detach_op(op), loop)


def _owned(values: tuple[SSAValue, ...]) -> list[SSAValue]:
    return [value for value in values if isinstance(value.type, BufferType)]


def _release(block: Block, held_outside: list[tuple[Operation, list[SSAValue]]]) -> None:
    """`held_outside` pairs each enclosing operation with what the block around it holds."""
    ops = list(block.ops)
    position = {op: number for number, op in enumerate(ops)}
    held: dict[SSAValue, int] = {}  # the position of the last use

    def hold(buffers: list[SSAValue], since: int) -> None:
        for buffer in buffers:
            holders = (block.find_ancestor_op_in_block(user) for user in users_of(buffer))
            held[buffer] = max([since, *(position[op] for op in holders if op in position)])

    if isinstance(block.parent_op(), array.LoopOp):
        hold(_owned(block.args), -1)
    for number, op in enumerate(ops):
        finished = [buffer for buffer, last in held.items() if last < number]
        block.insert_ops_before([array.ReleaseOp.of(buffer) for buffer in finished], op)
        held = {buffer: last for buffer, last in held.items() if last >= number}
        if isinstance(op, array.JumpOp | array.LoopOp):
            passed = op.form.values if isinstance(op, array.JumpOp) else op.form.initial
            buffers = _owned(tuple(value for value in passed if isinstance(value, SSAValue)))
            block.insert_ops_before([array.RetainOp.of(buffer) for buffer in buffers], op)
        if isinstance(op, array.JumpOp):
            left = list(held)
            for enclosing, outer in reversed(held_outside):
                if (
                    isinstance(enclosing, array.ScopeOp | array.LoopOp)
                    and enclosing.form.label == op.form.label
                ):
                    break
                left += outer
            block.insert_ops_before([array.ReleaseOp.of(buffer) for buffer in left], op)
        if isinstance(op, array.LoopOp):  # a buffer that only enters the loop is now the loop's alone
            for buffer in [each for each, last in held.items() if last == number]:
                if not any(user is not op and op.is_ancestor(user) for user in users_of(buffer)):
                    block.insert_op_before(array.ReleaseOp.of(buffer), op)
                    del held[buffer]
        for region in op.regions:
            _release(region.block, [*held_outside, (op, list(held))])
        if not isinstance(op, array.StridedOp) and STACK not in op.attributes:
            hold(_owned(op.results), number)
