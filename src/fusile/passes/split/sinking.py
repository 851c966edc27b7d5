"""Moves an elementwise temporary down to its readers, where what only Python can do lies between them.

t = x * 2                 print("summing")
print("summing")    ->    t = x * 2
s = sum(t)                s = sum(t)

They are then in one part and fuse, so the temporary is never stored.
"""

from xdsl.dialects import func
from xdsl.ir import Block, Operation

from fusile.analysis.aliasing import Aliases
from fusile.analysis.effects import effects, is_only_writer
from fusile.analysis.structure import blocks_in
from fusile.dialects import array, host
from fusile.passes.fusion.inlining import STATEMENTS
from fusile.passes.split.runs import can_join_run

_FARTHEST = 256  # operations; keeps compile time linear


def sink_temporaries(function: func.FuncOp) -> None:
    aliases = Aliases(function)
    for block in blocks_in(function):
        _sink(block, aliases)


def _sink(block: Block, aliases: Aliases) -> None:
    stretches, number = dict[Operation, int](), 0  # between operations that end a run
    for op in block.ops:
        number += not can_join_run(op)
        stretches[op] = number
    for op in reversed(stretches):
        allocation = op.prev_op
        if not (isinstance(op, array.MapOp) and isinstance(allocation, array.AllocOp)):
            continue
        buffer = allocation.results[0]
        readers = {use.operation for use in buffer.uses} - {op}
        places = {stretches.get(reader) if isinstance(reader, STATEMENTS) else None for reader in readers}
        if len(places) != 1 or (place := places.pop()) in (None, stretches[op]):
            continue
        if op.form.target.buffer is not buffer or not is_only_writer(op, buffer):
            continue
        if (first := _first_reader(op, readers, aliases)) is not None:
            anchor = first.prev_op if isinstance(first.prev_op, array.AllocOp) else first
            block.insert_ops_before([block.detach_op(allocation), block.detach_op(op)], anchor)
            stretches[op] = place


def _first_reader(op: array.MapOp, readers: set[Operation], aliases: Aliases) -> Operation | None:
    """The next of the readers, or None if the statement would not give the same values just before it."""
    reads, later = effects(op).reads, op.next_op
    for _ in range(_FARTHEST):
        if later is None or later in readers:
            return later
        writes = effects(later).writes
        if host.holds_barrier(later) or any(aliases.may_overlap(w, read) for w in writes for read in reads):
            return None
        later = later.next_op
    return None
