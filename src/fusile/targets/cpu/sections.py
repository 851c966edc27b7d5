"""Gives the loops of a long host program functions of their own, its *sections*.

LLVM's time grows with the square of the number of loops in a function. And what is left without the loops
runs once a call, so LLVM need hardly optimise it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Operation

from fusile.analysis.sizes import estimate
from fusile.analysis.structure import jumps_out_of
from fusile.analysis.work import own_work
from fusile.dialects import array, heap
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I64
from fusile.targets.cpu.emitter import values_in, with_values
from fusile.targets.cpu.memory import Buffer

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_MOST_LOOPS = 48  # a program with no more stays in one piece
_MOST_LOOPS_IN_A_SECTION = 8
_LONG_PROGRAM = 1000  # operations and their operands
_COLD_SHARE = 10  # cycles of work for each of those, of which each takes a cycle or two more unoptimised
_MANY_BRIEF_LOOPS = 128  # fewer are optimised, in case later calls are larger
_BRIEF = 2000  # cycles; optimising a loop takes ten million
_SURROUNDINGS = "surroundings"
_WENT_ON = 2**31 - 1  # the status of a section that has not left the program


def hot_loops(function: Operation) -> set[Operation] | None:
    """The loops to take out of a long function so that the rest is cold. None if that cannot be done."""
    ops = list(walk(function))
    size = sum(1 + len(op.operands) for op in ops)
    if size < _LONG_PROGRAM or estimate(own_work(function)) < _COLD_SHARE * size:
        return None
    loops = set(_outermost_loops(function))
    brief = {op for op in loops if _loop_count(op) == 1 and estimate(own_work(op)) < _BRIEF}
    hot = loops - brief if len(brief) >= _MANY_BRIEF_LOOPS else loops
    if hot and any(isinstance(op, (array.CheckpointOp, *heap.OPERATIONS)) for op in ops):
        return None
    return None if any(map(jumps_out_of, hot)) else hot


def _outermost_loops(holder: Operation) -> Iterator[Operation]:
    for op in (op for region in holder.regions for op in region.block.ops):
        yield from [op] if isinstance(op, array.LoopOp) else _outermost_loops(op)


def sections_of(function: Operation) -> set[Operation]:
    return set(_sections_in(function)) if _loop_count(function) > _MOST_LOOPS else set()


def _sections_in(holder: Operation) -> Iterator[Operation]:
    for op in (op for region in holder.regions for op in region.block.ops):
        loops = 0 if array.PARALLEL in op.attributes else _loop_count(op)
        if 0 < loops <= _MOST_LOOPS_IN_A_SECTION and not jumps_out_of(op):
            yield op
        elif loops:
            yield from _sections_in(op)


def _loop_count(op: Operation) -> int:
    return sum(isinstance(each, array.LoopOp) for each in walk(op))


def emit_section(outer: HostEmitter, op: Operation, shared: Sequence[str]) -> None:
    """Emits `op` as a function, and its call. The polling budget and the results pass through memory."""
    code, words = outer.code, outer.code.stack(I64, 1 + len(Buffer._fields) * len(op.results))
    words.store(outer.control.budget.get())
    outer.values[_SURROUNDINGS] = outer.results, outer.tracker, words
    task, inner = outer.task(op, [*shared, _SURROUNDINGS])
    inner.source, inner.aliases, inner.sections = outer.source, outer.aliases, outer.sections - {op}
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
