"""Whether the trips of a user's loop can be reordered."""

from collections.abc import Sequence

from xdsl.ir import Operation

from fusile.analysis.aliasing import Aliases, index_span
from fusile.analysis.structure import is_invariant, jumps_out_of
from fusile.dialects import array, heap, host
from fusile.dialects.array import Access, View
from fusile.dialects.walking import walk
from fusile.runtime.signature import Status

_MAY_END = array.CallOp, array.CheckpointOp, array.CalloutOp, array.InvokeOp, array.ReturnOp


def runs_to_its_end(loop: array.LoopOp, *, unless_it_raises: bool = False) -> bool:
    """Whether the loop cannot fail, return or break out. `unless_it_raises` allows raising an error."""

    def leaves(op: Operation) -> bool:
        if not isinstance(op, array.CheckOp | array.LeaveOp) or op.form.exit == array.UNREACHABLE:
            return False
        goes_on = array.SUSPENDS in op.attributes  # in Python, which would miss the other trips
        raises = isinstance(op, array.CheckOp) or array.RAISES in op.attributes
        return not unless_it_raises or goes_on or not (raises or op.form.exit == Status.RESTART)

    return not jumps_out_of(loop) and not any(
        (isinstance(op, (*_MAY_END, *heap.OPERATIONS)) and not array.is_native_call(op))
        or host.needs_python(op)
        or leaves(op)
        for op in walk(loop)
    )


def trips_never_meet(loops: Sequence[array.LoopOp], write: Access, other: Access, aliases: Aliases) -> bool:
    """Whether no trip touches, through `other`, what another writes. Both use the first loop's counter."""

    def is_fixed(form: object) -> bool:
        return all(is_invariant(form, loop) for loop in loops)

    if not aliases.may_alias(write.buffer, other.buffer):
        return True
    if (
        not (isinstance(write, View) and isinstance(other, View))
        or write.buffer is not other.buffer
        or not is_fixed(write.buffer)
    ):
        return False
    counter = loops[0].body.args[0]
    for mine, theirs in zip(write.indices, other.indices):
        (step, rest), (other_step, other_rest) = mine.split(counter), theirs.split(counter)
        spans = [
            span
            for span in (index_span(rest, write), index_span(other_rest, other))
            if span and is_fixed(span)
        ]
        if step.constant and step == other_step and len(spans) == 2:
            # Both stay within one window that is no wider than the step.
            widths = [(a[1] - b[0]).constant for a in spans for b in spans]
            if all(width is not None and width < abs(step.constant) for width in widths):
                return True
    return is_fixed(other) and not aliases.may_overlap(write, other)
