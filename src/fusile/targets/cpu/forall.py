"""Emits a kernel's `scf.forall` as a task for the thread pool."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from xdsl.dialects import arith, memref, scf

from fusile.dialects import kernel, routine, upstream
from fusile.lowlevel.code import Value
from fusile.targets.cpu.indices import ON_INDICES, ceiling

if TYPE_CHECKING:
    from fusile.targets.cpu.kernels import KernelEmitter

THREADS, CALL = "threads", "call"  # among an emitter's values: the kernel's last two arguments
_WIDTHS = "widths"  # likewise: the trips of each of the nested loops
_LEAST_SHARED_TILES = 3  # waking a thread costs about as much as a tile


def emit(emitter: KernelEmitter, op: upstream.ForallOp) -> None:
    """Loops that nest directly make one launch, whose tiles are those of the innermost."""
    loops = [op]
    while (nested := _only_loop(loops[-1])) is not None:
        loops.append(nested)
    emitter.values[_WIDTHS] = widths = _first_counts(emitter, loops)
    count = functools.reduce(operator.mul, widths)
    task, inner = emitter.task(op, [THREADS, CALL, *[_WIDTHS] * (len(loops) > 1)])
    with (
        inner.scratch.kept_across_tiles(loops[-1].body.block),
        task.code.range(*task.code.arguments[1:]) as number,
    ):
        inner.poll()
        _tile(inner, loops, number)
    task.code.ret(0)
    is_large = functools.reduce(operator.mul, widths[1:], _usual_count(emitter, op)) >= _LEAST_SHARED_TILES
    status = task.run(count, emitter.values[THREADS], is_large)
    emitter.scratch.fail_if(status.ne(0), status)
    emitter.budget.exhaust()


def _usual_count(emitter: KernelEmitter, op: upstream.ForallOp) -> Value:
    """How many tiles there would be, had they not been made smaller to give every thread some."""
    if isinstance(count := op.count.owner, arith.CeilDivUIOp):
        size = count.rhs.owner
        if isinstance(size, arith.MinSIOp) and kernel.FINER in size.attributes:
            return emitter.code.word(
                ceiling(emitter.code.word(emitter.index(count.lhs)), emitter.index(size.lhs))
            )
    return emitter.code.word(emitter.index(op.count))


def _first_counts(emitter: KernelEmitter, loops: Sequence[upstream.ForallOp]) -> tuple[Value, ...]:
    """The trips of each loop, within the first trip of those around it."""
    counts, outer = [emitter.code.word(emitter.index(loops[0].count))], emitter.values
    emitter.values = dict(outer)
    for loop, nested in itertools.pairwise(loops):
        emitter.values[loop.body.block.args[0]] = emitter.code.word(0)
        emitter.block(loop.body.block, [nested])
        counts.append(emitter.code.word(emitter.index(nested.count)).max(1))
    emitter.values = outer
    return tuple(counts)


def _tile(emitter: KernelEmitter, loops: Sequence[upstream.ForallOp], number: Value) -> None:
    """Runs one tile. If a nested loop's count differs from its first, a tile may get no trip or several."""
    places, widths = [number], emitter.values[_WIDTHS][1:] if len(loops) > 1 else ()
    for width in reversed(widths):
        places[:1] = places[0].op("udiv", width), places[0].op("urem", width)
    emitter.values[loops[0].body.block.args[0]] = places[0]
    with ExitStack() as trips:
        for (loop, nested), place, width in zip(itertools.pairwise(loops), places[1:], widths):
            emitter.block(loop.body.block, [nested])
            each = emitter.code.range(place, emitter.index(nested.count), width)
            emitter.values[nested.body.block.args[0]] = trips.enter_context(each)
        emitter.block(loops[-1].body.block)


def _only_loop(op: upstream.ForallOp) -> upstream.ForallOp | None:
    """The parallel loop inside, if all else only works out its tile."""
    computing = [
        each
        for each in op.body.block.ops
        if not isinstance(
            each, (*ON_INDICES, arith.ConstantOp, memref.SubviewOp, routine.ThreadsOp, scf.YieldOp)
        )
    ]
    return computing[0] if len(computing) == 1 and isinstance(computing[0], upstream.ForallOp) else None
