"""What can only be settled once the whole of a program has been traced."""

from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects import func
from xdsl.ir import Block

from fusile.analysis.aliasing import Aliases, buffers_among
from fusile.analysis.effects import effects
from fusile.analysis.structure import argument_note
from fusile.dialects import array
from fusile.dialects.walking import walk
from fusile.frontends.python.inputs import Inputs
from fusile.frontends.shared.values import Unsupported
from fusile.operations import BOOL
from fusile.runtime import matching
from fusile.runtime import signature as sig


def _array_guard(inputs: Inputs, slot: int) -> sig.Array:
    guard = inputs.slots[slot].guard
    assert isinstance(guard, sig.Array)
    return guard


def note_groups(inputs: Inputs) -> None:
    for buffer, slot in inputs.buffers.items():
        inputs.b.note(buffer, group=_array_guard(inputs, slot).group)
    for buffer in inputs.b.constants:
        inputs.b.note(buffer, **{array.CONSTANT: sum(sig.word_count(each.guard) for each in inputs.slots)})


def guard_writes(main: func.FuncOp, inputs: Inputs) -> Iterator[tuple[str, bool]]:
    """Mark the inputs that are written. Gives what is wrong with any, and whether NumPy would raise."""
    aliases, written = Aliases(main), set[int]()
    for op in (op for op in walk(main) if not op.regions):
        for write in effects(op).writes:
            for memory, builders in inputs.frozen.items():
                if op not in builders and aliases.may_alias(write.buffer, memory):
                    raise Unsupported(
                        "it may write to the index arrays of a sparse matrix, or under an overlapping view"
                    )
            is_for_c = isinstance(op, array.CallOp) and isinstance(write, array.Table)
            if not (is_for_c or isinstance(op, array.CalloutOp)):  # they look after their own writes
                buffers = aliases.kept if argument_note(write.buffer, array.WORLD) else [write.buffer]
                origins = (origin for each in buffers for origin in aliases.origins(each))
                written |= {inputs.buffers[each] for each in origins if each in inputs.buffers}
    for slot in written:
        guard, thing = replace(_array_guard(inputs, slot), written=True), inputs.objects[slot]
        if not thing.flags.writeable:
            yield "it writes to a read-only array", True
        elif not matching.passes(guard, thing):
            yield "it writes to an array whose elements overlap", False
        inputs.slots[slot] = replace(inputs.slots[slot], guard=guard)


def branch_to_exits(main: func.FuncOp) -> None:
    """Turn each check that hands arrays to Python into a branch, where transfers can precede the exit."""
    for op in [op for op in walk(main) if isinstance(op, array.CheckOp) and buffers_among(op.form.words)]:
        fails = array.ApplyOp.of("logical_not", (op.form.condition,), results=[array.ScalarType.of(BOOL)])
        leave = array.LeaveOp.of(*op.form[1:])
        branch = array.IfOp.of(fails.results[0], body=Block([leave]))
        leave.attributes, fails.location, leave.location, branch.location = op.attributes, *[op.location] * 3
        assert op.parent is not None
        op.parent.insert_ops_before([fails, branch], op)
        op.parent.erase_op(op)
