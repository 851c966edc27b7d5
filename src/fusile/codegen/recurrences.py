"""What each trip of a user's innermost loop takes from the trips before it."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import is_inside
from fusile.analysis.work import own_work
from fusile.dialects import array
from fusile.dialects.array import BufferType, View
from fusile.dialects.forms import values_in
from fusile.dialects.walking import walk

_LONGEST_LAG = 4
_MOST_WORK = 48  # in a longer body, the processor has enough to do while it waits
_SCALAR = (array.ApplyOp, array.LoadOp, array.StoreOp, array.ScopeOp, array.IfOp, array.JumpOp)


class Lag(NamedTuple):
    """A load reads what this store wrote so many trips ago."""

    store: array.StoreOp
    trips: int


def lags_in(loop: array.LoopOp) -> dict[Operation, Lag]:
    counter, lags = loop.body.args[0], dict[Operation, Lag]()
    stores = [op for op in loop.body.ops if isinstance(op, array.StoreOp) and _walks(op.form.target, loop)]
    for load in (op for op in walk(loop) if isinstance(op, array.LoadOp)):
        for store in (op for op in stores if op.form.target.buffer is load.form.source.buffer):
            written = store.form.target.address()
            gap = (written - load.form.source.address()).divided(written.split(counter)[0])
            if gap is not None and 1 <= (gap.constant or 0) <= _LONGEST_LAG:
                lags[load] = Lag(store, gap.constant or 0)
    return lags


def _is_steered_by_counter(view: View, loop: array.LoopOp) -> bool:
    return all(value is loop.body.args[0] or not is_inside(value, loop) for value in values_in(view, {}))


def _walks(view: View, loop: array.LoopOp) -> bool:
    """Whether the view is a different element on every trip, chosen by the counter alone."""
    steps = [index.split(loop.body.args[0])[0].constant for index in view.indices]
    moves = loop.body.args[0] in view.address().atoms()
    return moves and _is_steered_by_counter(view, loop) and None not in steps


def _sources(value: SSAValue, loop: array.LoopOp, lags: dict[Operation, Lag]) -> Iterator[SSAValue]:
    """What the value is made of, in this trip or an earlier one."""
    owner = value.owner
    if isinstance(owner, array.ApplyOp):
        yield from owner.operands
    elif isinstance(owner, array.LoadOp) and owner in lags:
        yield from values_in(lags[owner].store.form.value, {})
    elif isinstance(owner, array.ScopeOp) or (owner is loop.body and value is not loop.body.args[0]):
        merge, members = (
            (owner, owner.results) if isinstance(owner, array.ScopeOp) else (loop, loop.body.args[1:])
        )
        for jump in walk(merge):
            if isinstance(jump, array.JumpOp) and jump.form.label == merge.form.label:
                yield from values_in(jump.form.values[list(members).index(value)], {})


def ancestors(value: SSAValue, loop: array.LoopOp, lags: dict[Operation, Lag]) -> set[SSAValue]:
    """All that the loop computes the value from. That includes the value itself if it is on a cycle."""
    found, pending = set[SSAValue](), [value]
    while pending:
        fresh = {each for each in _sources(pending.pop(), loop, lags) if is_inside(each, loop)} - found
        found |= fresh
        pending += fresh
    return found


def may_forget(loop: array.LoopOp, aliases: Aliases) -> bool:
    """Whether the loop is a filter: it scales its state down or up on every trip, and can be run again."""
    ops = [op for op in walk(loop) if op is not loop]
    if not all(isinstance(op, _SCALAR) for op in ops) or not _can_run_again(loop, ops, aliases):
        return False
    lags = lags_in(loop)
    values = [*loop.body.args[1:], *(result for op in ops for result in op.results)]
    past = {value: ancestors(value, loop, lags) for value in values if array.dtype_of(value).kind in "fc"}
    cycles = [{other for other in past[value] if value in past.get(other, ())} for value in past]
    scaled = [any(map(_scales, cycle)) for cycle in cycles if cycle]
    return bool(scaled) and all(scaled) and sum(estimate(own_work(op)) for op in loop.body.ops) <= _MOST_WORK


def _scales(value: SSAValue) -> bool:
    return isinstance(op := value.owner, array.ApplyOp) and op.form.operation in ("multiply", "divide")


def _can_run_again(loop: array.LoopOp, ops: list[Operation], aliases: Aliases) -> bool:
    """Whether a trip from a wrong state is harmless, and one from the right state overwrites all it did."""
    labels, lags = {op.form.label for op in ops if isinstance(op, array.ScopeOp)}, lags_in(loop)
    exits = [op for op in ops if isinstance(op, array.JumpOp) and op.form.label not in labels]
    stores = [op for op in ops if isinstance(op, array.StoreOp)]
    loads = [op for op in ops if isinstance(op, array.LoadOp)]
    accesses = [op for op in ops if isinstance(op, array.LoadOp | array.StoreOp)]
    merged = [*loop.results, *(result for op in ops for result in op.results)]
    return (
        exits == [loop.body.last_op]
        and exits[0].form.label == loop.form.label
        and not any(isinstance(value.type, BufferType) for value in merged)
        and all(op.parent is loop.body and _walks(op.form.target, loop) for op in stores)
        and all(_is_steered_by_counter(op.form.source, loop) for op in loads)
        and all(op.parent is loop.body for op in lags)
        and not any(
            aliases.may_alias(store.form.target.buffer, other.form[0].buffer)
            for store in stores
            for other in accesses
            if other is not store and (other not in lags or lags[other].store is not store)
        )
    )
