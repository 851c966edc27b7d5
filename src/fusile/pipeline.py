"""The stages of compilation, in order. A front end has built the module, which is the stage `parse`.

What only a device or a profile needs is imported where it is used, to keep the first call on a CPU short.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from fusile.analysis.structure import CALLED, called_functions, host_function
from fusile.dialects.array import LoopOp
from fusile.dialects.verifying import verify_if_asked
from fusile.dialects.walking import walk
from fusile.lowlevel.gpus import Gpu
from fusile.lowlevel.machines import Machine, current_machine
from fusile.options import Options
from fusile.passes.algebra import remove_dead_code, simplify
from fusile.passes.buffers import place_buffers
from fusile.passes.frames.stages import expand_sql, form_queries
from fusile.passes.fusion.fuse import fuse
from fusile.passes.parallel import parallelise
from fusile.passes.represent import represent
from fusile.passes.schedule import schedule, scripts_in
from fusile.passes.sharing import share_kernels
from fusile.passes.tiles.stage import tile_data
from fusile.passes.ukernels.stage import call_microkernels
from fusile.runtime import stopwatch
from fusile.targets.cpu import linking

if TYPE_CHECKING:
    from fusile.runtime.devices.kernels import DeviceCode


class Settings(NamedTuple):
    machine: Machine
    options: Options = Options()

    @property
    def gpu(self) -> Gpu | None:
        if not self.options.is_for_device:
            return None
        from fusile.runtime.devices import discovery

        return discovery.gpu_for(self.options.target or "")


def _tile(module: ModuleOp, settings: Settings) -> None:
    if settings.options.is_for_device:
        return
    if _has_loops(module):
        from fusile.passes.nests.batching import batch_products
        from fusile.passes.nests.lifting import lift_loops

        lift_loops(host_function(module))
        batch_products(host_function(module))
    tile_data(module, settings.machine)


def _has_loops(module: ModuleOp) -> bool:
    return any(isinstance(op, LoopOp) for op in walk(module))


def _nests(module: ModuleOp, settings: Settings) -> None:
    if not settings.options.is_for_device and _has_loops(module):
        from fusile.passes.nests.stage import schedule_loops

        schedule_loops(module, settings.machine, settings.options.schedule)


def _fuse(module: ModuleOp, settings: Settings) -> None:
    if settings.options.is_for_device:
        from fusile.passes.devices.preparing import prepare_fusion

        prepare_fusion(module)
    fuse(module, settings.machine, device=settings.options.is_for_device)


def _place(module: ModuleOp, settings: Settings) -> None:
    if settings.gpu is None:
        parallelise(module)
    else:
        from fusile.passes.devices.placement import place

        place(module, settings.gpu, by_cost=settings.options.schedule is None)


def _schedule(module: ModuleOp, settings: Settings) -> None:
    if settings.options.profile and CALLED not in module.attributes:
        from fusile.passes.timers import count_launches

        count_launches(module)
    elif settings.gpu is None and settings.options.schedule is None and not scripts_in(module):
        share_kernels(module)
    schedule(module, settings.machine, settings.options.schedule, settings.gpu)


def _ukernels(module: ModuleOp, settings: Settings) -> None:
    call_microkernels(module, settings.machine)
    if settings.options.profile and CALLED not in module.attributes:
        from fusile.passes.timers import time_steps

        time_steps(module, for_device=settings.options.is_for_device)


Observer = Callable[[str, ModuleOp], None]

STAGES: dict[str, Callable[[ModuleOp, Settings], None]] = {
    "parse": lambda module, _: None,
    "sql": lambda module, _: expand_sql(module),
    "queries": lambda module, _: form_queries(module),
    "infer": lambda module, _: remove_dead_code(module),  # tracing has inferred every type already
    "algebra": lambda module, _: simplify(module),
    "represent": lambda module, settings: represent(module, reassociate=settings.options.reassociate),
    "tile": _tile,
    "nests": _nests,
    "fuse": _fuse,
    "place": _place,
    "schedule": _schedule,
    "buffers": lambda module, settings: place_buffers(module, device=settings.options.is_for_device),
    "ukernels": _ukernels,
}


def through(last: str) -> tuple[str, ...]:
    """The stages up to and including this one. Before an emitter come all."""
    names = tuple(STAGES)
    return names[: names.index(last) + 1] if last in STAGES else names


# The stages that each target runs.
CPU = tuple(STAGES)
REFERENCE = through("fuse")
CLUSTER = SCRIPT = through("represent")  # on the whole program, of which parts are compiled later
PART_AGAIN = SCRIPT[SCRIPT.index("infer") :]  # a script's part, now that its sizes are known
PART = CPU[len(SCRIPT) :]
WORKER = ("infer", "algebra", *PART)  # not `represent`, which would assume the size of one partition
NOTES = (*through("place"), "ukernels")  # for `explain`: the stages between change no note, and take long

EMITTERS: dict[str, Callable[[ModuleOp, Machine], str]] = {
    "llvm": linking.llvm_text,
    "asm": linking.assembly_text,
}


def emit(module: ModuleOp, settings: Settings, stage: str) -> str:
    """The text of an emitter. For a device it has the kernels alone, since the host program is Python."""
    if settings.gpu is None:
        return EMITTERS[stage](module, settings.machine)
    from fusile.targets.gpu.linking import assembly_text, llvm_text

    return (llvm_text if stage == "llvm" else assembly_text)(module, settings.gpu)


def check_stage(name: str) -> None:
    if name not in STAGES and name not in EMITTERS:
        raise ValueError(f"there is no stage {name!r}; choose from {', '.join([*STAGES, *EMITTERS])}")


def run(
    module: ModuleOp, settings: Settings, stages: Sequence[str], after: Observer = lambda *_: None
) -> None:
    """`after` is given each stage's name and its result, which it may change."""
    for name in stages:
        with stopwatch.step(name), _apart(module) as functions:
            for function in functions:
                STAGES[name](function, settings)
        after(name, module)
        verify_if_asked(module)


@contextlib.contextmanager
def _apart(module: ModuleOp) -> Iterator[list[ModuleOp]]:
    """A pass sees one function at a time: the program's own, or one that is called, with its kernels."""
    called = called_functions(module)
    for each in called:
        each.detach()
    try:
        yield [module, *called]
    finally:
        module.body.block.add_ops(called)


def text_after(module: ModuleOp, settings: Settings, stage: str) -> str:
    check_stage(stage)
    run(module, settings, through(stage))
    return emit(module, settings, stage) if stage in EMITTERS else str(module)


def settings_for(options: Options) -> Settings:
    machine = current_machine()
    assert machine is not None
    return Settings(machine, options)


def device_code(
    module: ModuleOp, settings: Settings, stages: Sequence[str] = CPU, after: Observer = lambda *_: None
) -> "DeviceCode | None":
    """None if nothing is for the device. The program is then better compiled for the CPU alone."""
    placed = stages.index("place") + 1
    run(module, settings, stages[:placed], after)
    from fusile.analysis.placement import uses_device

    if not uses_device(module):
        return None
    run(module, settings, stages[placed:], after)
    assert settings.gpu is not None
    from fusile.targets.gpu import linking

    return linking.device_code(module, settings.machine, settings.gpu)
