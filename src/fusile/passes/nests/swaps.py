"""Makes a loop that passes arrays from trip to trip work on fixed ones, two trips at a time.

for t in range(n):               for t in range(n // 2):
    new[:] = f(old)        ->        new[:] = f(old)
    old, new = new, old              old[:] = f(new)
                                 the old loop, for an odd last trip

Arrays that change places, as in `old, new = new, old`, are back after two trips. An array that each trip
makes anew, as in `u = f(u)`, takes turns with one spare.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from fusile.analysis.structure import is_invariant
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array
from fusile.dialects.array import BufferType
from fusile.dialects.poly import ZERO
from fusile.passes.nests.rewriting import (
    Nesting,
    Program,
    Renaming,
    erase,
    leave_the_rest,
    trips_of,
)


def _whole(value: object) -> object:
    while (
        isinstance(value, SSAValue) and isinstance(op := value.owner, array.StridedOp) and op.form.same_array
    ):
        value = op.form.memory
    return value


def _is_replacement(new: object, old: SSAValue, loop: array.LoopOp) -> bool:
    """Whether each trip allocates `new`, with the very layout in which it uses `old`."""
    if not (
        isinstance(new, SSAValue) and isinstance(op := new.owner, array.AllocOp) and op.parent is loop.body
    ):
        return False
    shaped = array.Strided(old, ZERO, *array.layout(new), same_array=True)
    return is_invariant(op.form, loop) and all(
        getattr(use.operation, "form", None) == shaped for use in old.uses
    )


def _successors(loop: array.LoopOp) -> list[int | SSAValue]:
    """For each array that the next trip gets: its position among this trip's, or else its new allocation."""
    carried, jump = list(loop.body.args[1:]), loop.body.last_op
    assert isinstance(jump, array.JumpOp)
    passed, found = list(map(_whole, jump.form.values)), list[int | SSAValue]()
    for old, new in zip(carried, passed):
        if not isinstance(old.type, BufferType) or not isinstance(new, SSAValue) or passed.count(new) > 1:
            continue
        place = next((n for n, each in enumerate(carried) if each is new), None)
        if place is not None and passed[place] is old:
            found.append(place)
        elif old not in passed and _is_replacement(new, old, loop):
            found.append(new)
    if len(found) < len(carried) or None in loop.form.initial:
        raise Declined(
            "the loop passes more from trip to trip than arrays that change places or are replaced"
        )
    return found


@contextmanager
def in_pairs(loop: array.LoopOp, program: Program) -> Iterator[array.LoopOp]:
    """A new loop that makes two trips at once and carries nothing. It is dropped again if a step declines."""
    successors, w, previous = _successors(loop), Nesting(loop, program.labels), loop.prev_op
    trips, done, first = (
        w.most(trips_of(loop), 0),
        ZERO,
        [each for each in loop.form.initial if isinstance(each, SSAValue)],
    )
    if not all(isinstance(each, int) for each in successors):
        # Peel one trip, so that the arrays to overwrite are ones that the loop has allocated.
        done, peeled = w.least(trips, 1), w.move(Renaming.of([]).copy(loop, program.labels))
        assert isinstance(peeled, array.LoopOp)
        peeled.form, first = peeled.form._replace(trips=done), list(peeled.results)
    second = [first[each] if isinstance(each, int) else _spare(w, each) for each in successors]
    pairs, shaped = w.quotient(trips - done, 2), dict[array.Strided, SSAValue]()

    def copy(op: Operation, renaming: Renaming, following: list[SSAValue]) -> None:
        if isinstance(op, array.AllocOp) and op.results[0] in successors:
            memory = following[successors.index(op.results[0])]
            form = array.Strided(memory, ZERO, *array.layout(op.results[0]), same_array=True)
        elif isinstance(op, array.StridedOp):
            form = renaming.applied(op.form)
        else:
            w.move(renaming.copy(op, program.labels))
            return
        if form not in shaped:  # one array must be one value
            shaped[form] = w.add(array.StridedOp.of(*form, results=op.result_types)).results[0]
        renaming.values[op.results[0]] = shaped[form]

    with w.loop(pairs) as pair:
        for half, (arrays, following) in enumerate([(first, second), (second, first)]):
            renaming = Renaming.of(zip(loop.body.args, [done + pair * 2 + half, *arrays]))
            for op in list(loop.body.ops)[:-1]:
                copy(op, renaming, following)
    assert isinstance(w.latest, array.LoopOp)
    program.note_change()
    try:
        yield w.latest
    except Declined:
        while loop.prev_op is not previous and loop.prev_op is not None:
            erase(loop.prev_op)
        program.note_change()
        raise
    loop.form = loop.form._replace(initial=tuple(first))
    leave_the_rest(loop, done + pairs * 2)


def _spare(w: Nesting, model: SSAValue) -> SSAValue:
    assert isinstance(model.owner, array.AllocOp)
    return w.add(array.AllocOp.of(*model.owner.form, results=[model.type])).results[0]
