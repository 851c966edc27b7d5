"""LLVM IR to PTX."""

import functools
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from fusile.lowlevel.assemble import Effort, run_passes

_TRIPLE = "nvptx64-nvidia-cuda"


@functools.cache
def _target_machine(architecture: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=architecture, opt=2)


def llvm_text(module: Any, name: str, threads: int) -> str:
    """So bounded, `ptxas` takes only registers that a block can have, and never spills by choice."""
    lines = str(module).splitlines()
    header = next(number for number, line in enumerate(lines) if line.startswith("define") and name in line)
    lines[header] += f' convergent "nvvm.reqntid"="{threads}" "nvvm.minctasm"="1"'
    return "\n".join(lines) + "\n"


def optimised(sources: Sequence[str], architecture: str) -> Any:
    context, target = llvm.create_context(), _target_machine(architecture)
    module, *others = (llvm.parse_assembly(source, context) for source in sources or [""])
    for other in others:
        module.link_in(other)
    run_passes(module, target, Effort.FULL, vectorises=False)
    return module


def ptx(sources: Sequence[str], architecture: str) -> str:
    """LLVM gives every float operation a rounding mode, which forbids `ptxas` to contract it."""
    return str(_target_machine(architecture).emit_assembly(optimised(sources, architecture)))
