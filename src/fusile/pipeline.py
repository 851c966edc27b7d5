"""The stages of compilation, in order. A front end has built the module, which is the stage `parse`.

What only a device needs is imported where it is used, to keep the first call on a CPU short.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from fusile.lowlevel.gpus import Gpu
from fusile.lowlevel.machines import Machine
from fusile.options import Options
from fusile.passes.algebra import remove_dead_code, simplify
from fusile.passes.buffers import place_buffers
from fusile.passes.frames.stages import expand_sql, form_queries
from fusile.passes.fusion.fuse import fuse
from fusile.passes.parallel import parallelise
from fusile.passes.represent import represent
from fusile.passes.schedule import schedule
from fusile.passes.ukernels.stage import call_microkernels
from fusile.targets.cpu import linking


class Settings(NamedTuple):
    machine: Machine
    options: Options = Options()

    @property
    def gpu(self) -> Gpu | None:
        if not self.options.is_for_device:
            return None
        from fusile.runtime.devices import discovery

        return discovery.gpu_for(self.options.target or "")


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


STAGES: dict[str, Callable[[ModuleOp, Settings], None]] = {
    "parse": lambda module, _: None,
    "sql": lambda module, _: expand_sql(module),
    "queries": lambda module, _: form_queries(module),
    "infer": lambda module, _: remove_dead_code(module),  # tracing has inferred every type already
    "algebra": lambda module, _: simplify(module),
    "represent": lambda module, settings: represent(module, reassociate=settings.options.reassociate),
    "fuse": _fuse,
    "place": _place,
    "schedule": lambda module, settings: schedule(
        module, settings.machine, settings.options.schedule, settings.gpu
    ),
    "buffers": lambda module, _: place_buffers(module),
    "ukernels": lambda module, settings: call_microkernels(module, settings.machine),
}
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


def run(module: ModuleOp, settings: Settings, until: str | None = None) -> None:
    """Run the stages up to and including `until`. With `FUSILE_VERIFY` set, check the IR after each."""
    for name, stage in STAGES.items():
        stage(module, settings)
        if os.environ.get("FUSILE_VERIFY"):
            module.verify()
        if name == until:
            break


def text_after(module: ModuleOp, settings: Settings, stage: str) -> str:
    check_stage(stage)
    run(module, settings, stage)
    return emit(module, settings, stage) if stage in EMITTERS else str(module)
