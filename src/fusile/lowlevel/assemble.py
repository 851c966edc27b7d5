"""LLVM IR to object code or assembly."""

import enum
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm

from fusile.lowlevel.machines import Machine, host_architecture, host_machine


class Effort(enum.Enum):
    """How hard LLVM works. Compile time is the price, so ask for what the code needs."""

    LEAST = enum.auto()  # compiles five times as fast as GLUE, but keeps few values in registers
    GLUE = enum.auto()  # calls and branches
    TUNED = enum.auto()  # loops that we have already vectorised and unrolled
    FULL = enum.auto()  # users' scalar loops


@functools.cache
def _target_machine(machine: Machine, level: int) -> Any:
    if machine.architecture == host_architecture():  # the others would take 9 MB
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    features = [f"+{name}" for name in sorted(machine.features)]
    if machine == host_machine() and machine.architecture == "x86_64":
        # A virtual machine may hide features that the CPU's name implies.
        features = llvm.get_host_cpu_features().flatten().split(",")
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.cpu, features=",".join(features), opt=level, reloc="pic", codemodel="small"
    )


def _optimised(source: str, machine: Machine, effort: Effort) -> tuple[Any, Any]:
    target = _target_machine(machine, {Effort.LEAST: 0, Effort.GLUE: 1}.get(effort, 2))
    module = llvm.parse_assembly(source, llvm.create_context())
    run_passes(module, target, effort)
    return module, target


def run_passes(module: Any, target: Any, effort: Effort, *, vectorises: bool = True) -> None:
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    if not vectorises:
        tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(target, tuning)
    if effort is Effort.FULL:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        if effort is Effort.TUNED:
            passes.add_instruction_combine_pass()
            passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    # llvmlite's own clean-up never reaches this method, and so leaks 60 KB per full pipeline.
    llvm.newpassmanagers.NewPassManager._dispose(passes)
    passes.detach()


# Each with our value and LLVM's own.
_X86_OPTIONS = {
    "x86-cmov-converter": ("false", "true"),  # data often makes the branches that it would make unpredictable
    "x86-experimental-pref-innermost-loop-alignment": (
        "6",
        "4",
    ),  # a loop across two lines may run at half speed
}


@contextmanager
def _our_options() -> Iterator[None]:
    """They are the whole process's, which others may share. So they are set only while we hold the lock."""

    def choose(side: int) -> None:
        for name, values in _X86_OPTIONS.items():
            llvm.set_option("fusile", f"-{name}={values[side]}")

    with llvm.ffi.lib._lock:
        choose(0)
        try:
            yield
        finally:
            choose(1)


def object_code(source: str, machine: Machine, effort: Effort) -> bytes:
    module, target = _optimised(source, machine, effort)
    with _our_options():
        return bytes(target.emit_object(module))


def assembly(source: str, machine: Machine, effort: Effort) -> str:
    module, target = _optimised(source, machine, effort)
    with _our_options():
        return str(target.emit_assembly(module))
