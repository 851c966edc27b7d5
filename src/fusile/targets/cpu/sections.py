"""Gives the loops of a long host program functions of their own.

LLVM's time grows with the square of the number of loops in a function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from fusile.dialects import array
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I64
from fusile.targets.cpu.emitter import values_in, with_values
from fusile.targets.cpu.memory import Buffer

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_MOST_LOOPS = 48  # a program with no more stays in one piece
_MOST_LOOPS_IN_A_SECTION = 8
_SURROUNDINGS = "surroundings"
_WENT_ON = 2**31 - 1  # the status of a section that has not left the program


def sections_of(function: Operation) -> set[Operation]:
    return set(_sections_in(function)) if _loop_count(function) > _MOST_LOOPS else set()


def _sections_in(holder: Operation) -> Iterator[Operation]:
    for op in (op for region in holder.regions for op in region.block.ops):
        loops = 0 if array.PARALLEL in op.attributes else _loop_count(op)
        if 0 < loops <= _MOST_LOOPS_IN_A_SECTION and _keeps_its_jumps(op):
            yield op
        elif loops:
            yield from _sections_in(op)


def _loop_count(op: Operation) -> int:
    return sum(isinstance(each, array.LoopOp) for each in walk(op))


def _keeps_its_jumps(op: Operation) -> bool:
    labels = {each.form.label for each in walk(op) if isinstance(each, array.ScopeOp | array.LoopOp)}
    return all(each.form.label in labels for each in walk(op) if isinstance(each, array.JumpOp))


def emit_section(outer: HostEmitter, op: Operation, shared: Sequence[str]) -> None:
    """The budget for polling goes there and back through memory, and the results follow it."""
    code, words = outer.code, outer.code.stack(I64, 1 + len(Buffer._fields) * len(op.results))
    words.store(outer.control.budget.get())
    outer.values[_SURROUNDINGS] = outer.results, outer.tracker, words
    task, inner = outer.task(op, [*shared, _SURROUNDINGS])
    inner.source, inner.aliases = outer.source, outer.aliases
    inner.results, inner.tracker, inner_words = inner.values[_SURROUNDINGS]
    inner.control.loop_depth = outer.control.loop_depth
    inner.control.budget.set(inner_words.load(I64))
    inner.control.emit(op)
    results = tuple(inner.values[result] for result in op.results)
    parts = [inner.control.budget.get(), *values_in(results)]
    for place, part in enumerate(parts):
        inner_words.at(place, I64).store(part)
    task.code.ret(_WENT_ON)

    status = task.run_here(code.word(0))
    with code.when(status.ne(_WENT_ON), likely=False):
        code.ret(status)
    loaded = (words.at(place, I64).load(part.type) for place, part in enumerate(parts))
    outer.control.budget.set(next(loaded))
    outer.values.update(zip(op.results, with_values(results, loaded)))
