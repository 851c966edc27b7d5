"""Gives each of the user's loops a `transform` script, the user's or our own, and applies it.

for t in range(n):          for first in range(0, n, steps):  # transform.loop.tile_time
    b[1:-1] = f(a)    ->        for each tile of rows:
    a[1:-1] = f(b)                  those steps, on those rows
"""

import contextlib
from collections import Counter
from collections.abc import Callable

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr
from xdsl.dialects.transform import NamedSequenceOp, YieldOp
from xdsl.ir import Operation

from fusile.analysis.structure import host_function, source_line
from fusile.codegen.scripts import Script
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import array, host, transform
from fusile.dialects.walking import walk
from fusile.errors import ScheduleError
from fusile.lowlevel.machines import Machine
from fusile.passes.nests.interchange import interchange
from fusile.passes.nests.rewriting import Numbers, Program
from fusile.passes.nests.time_tiles import tile_time
from fusile.passes.nests.unrolling import unroll, unroll_and_jam
from fusile.passes.nests.wavefronts import wavefront
from fusile.passes.schedule import OF_LOOPS, loop_scripts, read_scripts, scripts_in

_STEPS: dict[type[Operation], Callable[[array.LoopOp, Program, Numbers], Numbers]] = {
    transform.InterchangeOp: interchange,
    transform.WavefrontOp: wavefront,
    transform.TileTimeOp: tile_time,
    transform.UnrollOp: unroll,
    transform.UnrollAndJamOp: unroll_and_jam,
}
_LARGEST_NUMBER = 2**20


def schedule_loops(module: ModuleOp, machine: Machine, text: str | None = None) -> None:
    """With any script from the user, only loops that have one change, so that kernels keep their names."""
    main = host_function(module)
    loops = [op for op in walk(main) if isinstance(op, array.LoopOp)]
    if not loops or loop_scripts(module) or not host.is_native(main):
        return
    given = scripts_in(module) | (read_scripts(text) if text is not None else {})
    program, seen, applied = Program(main, machine), Counter[str](), list[NamedSequenceOp]()
    for loop in loops:
        seen[name := f"loop_{(source_line(loop) or ('', 0))[1]}"] += 1
        name += f"_{seen[name]}" * (seen[name] > 1)
        if name in given:
            _apply(given[name], loop, program)
            applied.append(given[name].clone())
        elif not given and (script := _choose(loop, program)) is not None:
            applied.append(script.named(name))
    if applied:
        module.body.block.add_op(ModuleOp(applied, {OF_LOOPS: UnitAttr()}))


def _choose(loop: array.LoopOp, program: Program) -> Script | None:
    script = Script("loop")
    for kind, step in _STEPS.items():
        if not _is_whole(loop, program):
            break
        with contextlib.suppress(Declined):
            script.step(kind, [script.root], numbers=dict(step(loop, program, None) or {}))
            program.note_change()
    return script if script.block.ops else None


def _is_whole(loop: Operation, program: Program) -> bool:
    """Whether the loop is still in the function, and not in a remainder that makes the last trips."""
    around: Operation | None = loop
    while around is not None and around is not program.function and array.REMAINDER not in around.attributes:
        around = around.parent_op()
    return around is program.function


def _apply(script: NamedSequenceOp, loop: array.LoopOp, program: Program) -> None:
    for op in (op for block in script.body.blocks for op in block.ops if not isinstance(op, YieldOp)):
        numbers = {
            key: each.value.data for key, each in op.attributes.items() if isinstance(each, IntegerAttr)
        }
        try:
            if type(op) not in _STEPS:
                raise Declined("it is a step for kernels, not for loops")
            if not all(0 < each <= _LARGEST_NUMBER for each in numbers.values()):
                raise Declined(f"its numbers must be from 1 to {_LARGEST_NUMBER}")
            if not _is_whole(loop, program):
                raise Declined("an earlier step has replaced the loop")
            _STEPS[type(op)](loop, program, numbers)
        except Declined as reason:
            raise ScheduleError(f"in @{script.sym_name.data}: `{op.name}`: {reason}") from None
        program.note_change()
