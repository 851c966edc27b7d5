"""A loop that swaps arrays on each trip, as in `old, new = new, old`, has them back in place after two."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.array import BufferType
from fusile.passes.nests.rewriting import Nesting, Program, Renaming, erase, leave_the_rest, trips_of


def _order(loop: array.LoopOp) -> list[int]:
    """For each array of the next trip, which of this one's it is."""
    carried, jump = list(loop.body.args[1:]), loop.body.last_op
    if not isinstance(jump, array.JumpOp) or any(op.regions for op in loop.body.ops):
        raise Declined("the loop has branches")
    found = []
    for value in jump.form.values:
        while (
            isinstance(value, SSAValue)
            and isinstance(op := value.owner, array.StridedOp)
            and op.form.same_array
        ):
            value = op.form.memory
        found += [n for n, each in enumerate(carried) if each is value and isinstance(each.type, BufferType)]
    if len(found) < len(carried) or any(found[found[n]] != n for n in range(len(found))):
        raise Declined("the loop passes more from trip to trip than arrays that change places")
    return found


@contextmanager
def in_pairs(loop: array.LoopOp, program: Program) -> Iterator[array.LoopOp]:
    """A new loop that makes two trips at once and carries nothing. It is dropped again if a step declines."""
    order, w, previous = _order(loop), Nesting(loop, program.labels), loop.prev_op
    initial = [each for each in loop.form.initial if isinstance(each, SSAValue)]
    pairs, shaped = w.quotient(w.most(trips_of(loop), 0), 2), dict[object, SSAValue]()
    with w.loop(pairs) as pair:
        for half, arrays in enumerate([initial, [initial[n] for n in order]]):
            renaming = Renaming.of(zip(loop.body.args, [pair * 2 + half, *arrays]))
            for op in list(loop.body.ops)[:-1]:
                if isinstance(op, array.StridedOp) and (form := renaming.applied(op.form)) in shaped:
                    renaming.values[op.results[0]] = shaped[form]  # one array must be one value
                    continue
                made = w.move(renaming.copy(op, program.labels))
                if isinstance(made, array.StridedOp):
                    shaped[made.form] = made.results[0]
    paired = w.latest
    assert isinstance(paired, array.LoopOp)
    program.note_change()
    try:
        yield paired
    except Declined:
        while loop.prev_op is not previous and loop.prev_op is not None:
            erase(loop.prev_op)
        program.note_change()
        raise
    leave_the_rest(loop, pairs * 2)
