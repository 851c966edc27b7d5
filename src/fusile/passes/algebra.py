"""The `algebra` stage: shares equal temporaries, moves reshapes out of fusion's way, removes dead code.

s = sum(x)                 s = sum(x)
t = sum(x)           ->    u = reshape(a) + s
u = reshape(a + t)
unused = a * 2

It also runs the rewrites of `loops.py`.
"""

from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases, escapes, memory_of
from fusile.analysis.effects import effects, is_only_writer
from fusile.analysis.structure import blocks_in, host_function, is_inside
from fusile.dialects import array, host, sparse
from fusile.dialects.array import Access, BufferType, Operand, View
from fusile.dialects.poly import Poly, product
from fusile.dialects.walking import walk
from fusile.passes.loops import optimise_loops

_COMPUTES = (
    array.MapOp,
    array.ReduceOp,
    array.MatmulOp,
    array.MatmulReduceOp,
    array.ContractOp,
    sparse.ComputeOp,
)
_MOST_REMEMBERED = 64  # temporaries; keeps compile time linear, and live ranges short


def simplify(module: ModuleOp) -> None:
    main = host_function(module)
    remove_dead_code(module)
    aliases = Aliases(main)
    for block in blocks_in(main):
        _share_temporaries(block, aliases)
        _move_reshapes_up(block)
    remove_dead_code(module)
    optimise_loops(module)
    remove_dead_code(module)


def _temporary_of(op: Operation) -> array.AllocOp | None:
    """The allocation of the operation's target, if nothing else writes to that buffer."""
    if isinstance(op, _COMPUTES) and isinstance(allocation := op.form.target.buffer.owner, array.AllocOp):
        return allocation if is_only_writer(op, allocation.results[0]) else None
    return None


def _share_temporaries(block: Block, aliases: Aliases) -> None:
    """Common subexpression elimination for statements: `x.mean()` and `x.var()` sum `x` once."""
    known: dict[Any, tuple[SSAValue, list[Access]]] = {}
    for op in list(block.ops):
        writes, reads = effects(op)
        if host.holds_barrier(op):
            known = {}
        elif (allocation := _temporary_of(op)) is not None:
            assert isinstance(op, _COMPUTES)
            buffer = allocation.results[0]
            key = (type(op), op.form.target[1:], op.form[1:], allocation.form, buffer.type)
            if key in known and not escapes(buffer):
                block.erase_op(op)
                buffer.replace_all_uses_with(known[key][0])
            else:
                known[key] = buffer, reads
                if len(known) > _MOST_REMEMBERED:
                    del known[next(iter(known))]
        elif written := {write.buffer for write in writes if not _is_local(write.buffer, op)}:
            read = {read.buffer for _, reads in known.values() for read in reads}
            stale = {each for each in read if any(aliases.may_alias(each, write) for write in written)}
            known = {
                key: entry
                for key, entry in known.items()
                if stale.isdisjoint(each.buffer for each in entry[1])
            }


def _is_local(buffer: SSAValue, op: Operation) -> bool:
    memory = memory_of(buffer)
    return isinstance(memory.owner, array.AllocOp) and is_inside(memory, op)


def _move_reshapes_up(block: Block) -> None:
    """reshape(f(a, b)) -> f(reshape(a), reshape(b)), where the operands are laid out like the result."""
    pending = [op for op in block.ops if isinstance(op, array.StridedOp)]
    while pending:
        reshape = pending.pop()
        memory, offset, shape, strides, *_ = reshape.form
        allocation = memory.owner
        producer = (
            allocation.next_op
            if isinstance(allocation, array.AllocOp) and allocation.parent is block
            else None
        )
        if (
            not isinstance(producer, array.MapOp)
            or _temporary_of(producer) is not allocation
            or escapes(memory)
        ):
            continue
        target, name, operands = producer.form
        only_reshaped = {use.operation for use in memory.uses} == {producer, reshape}
        whole = offset == 0 and product(shape) == product(target.shape) and target == View.whole(memory)
        dense = _is_c_contiguous(shape, strides)
        defined = all(
            not isinstance(value.owner, Operation)
            or value.owner.parent is not block
            or value.owner.is_before_in_block(producer)
            for value in reshape.operands
        )
        if not (only_reshaped and whole and dense and defined and reshape.results[0].type == memory.type):
            continue
        if not all(_is_flat(operand, target) for operand in operands):
            continue
        new = array.AllocOp.of(shape, tuple(range(len(shape))), results=[memory.type])
        moved: list[Operand] = []
        for operand in operands:
            if isinstance(operand, View):
                kind = BufferType.of(array.dtype_of(operand))
                source = array.StridedOp.of(
                    operand.buffer, operand.address().origin(), shape, strides, False, results=[kind]
                )
                block.insert_op_before(source, producer)
                pending.append(source)
                operand = View.whole(source.results[0])
            moved.append(operand)
        block.insert_op_before(new, producer)
        producer.form = array.Map(View.whole(new.results[0]), name, tuple(moved))
        reshape.results[0].replace_all_uses_with(new.results[0])
        block.erase_op(reshape)


def _is_c_contiguous(shape: array.Shape, strides: array.Shape) -> bool:
    dense = array.dense_strides(shape, range(len(shape)))
    return all(extent == 1 or stride == wanted for extent, stride, wanted in zip(shape, strides, dense))


def _is_flat(operand: Operand, target: View) -> bool:
    if isinstance(operand, View):
        return operand.strides() == target.strides()
    return not isinstance(operand, array.Table) and not (isinstance(operand, Poly) and operand.axes())


def _is_unread(buffer: SSAValue) -> bool:
    def only_writes(op: Operation) -> bool:
        if isinstance(op, array.StridedOp):
            return _is_unread(op.results[0])
        return isinstance(op, (*_COMPUTES, array.StoreOp)) and all(
            read.buffer is not buffer for read in effects(op).reads
        )

    return all(only_writes(use.operation) for use in buffer.uses)


def _is_dead(op: Operation) -> bool:
    if isinstance(op, array.AllocOp | array.StridedOp | array.ApplyOp | array.LoadOp):
        return not op.results[0].uses
    if isinstance(op, host.CallOp):
        return host.PURE in op.attributes and not any(result.uses for result in op.results)
    if isinstance(op, (*_COMPUTES, array.StoreOp)):
        buffer = op.form.target.buffer
        return isinstance(buffer.owner, array.AllocOp) and _is_unread(buffer)
    return False


def remove_dead_code(module: ModuleOp) -> None:
    """Checks always stay: an unused result may still raise."""
    for op in reversed(list(walk(host_function(module)))):
        if _is_dead(op):
            assert op.parent is not None
            op.parent.erase_op(op)
