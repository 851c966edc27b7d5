"""The `schedule` stage: gives each kernel a `transform` script, the user's or our own, and applies it.

linalg.generic y = x * 2    ->    scf.forall tile:
                                      scf.for i in tile, by vectors:
                                          y[i : i + 8] = x[i : i + 8] * 2
"""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.transform import NamedSequenceOp

from fusile.codegen.strategy import write_script
from fusile.codegen.transforms.interpreter import Interpreter
from fusile.dialects.identity import base_name
from fusile.dialects.kernel import kernels_of
from fusile.dialects.scalar import declare_callees
from fusile.dialects.walking import walk
from fusile.errors import CompileError, ScheduleError
from fusile.lowlevel.gpus import Gpu
from fusile.lowlevel.machines import Machine
from fusile.runtime import script_use

ANY_KERNEL = "__transform_main"
OF_LOOPS = "fusile.of_loops"  # on the nested module of the scripts that the stage `nests` has applied


def scripts_in(module: ModuleOp) -> dict[str, NamedSequenceOp]:
    return {op.sym_name.data: op for op in walk(module) if type(op) is NamedSequenceOp}


def loop_scripts(module: ModuleOp) -> dict[str, NamedSequenceOp]:
    holders = (op for op in module.ops if isinstance(op, ModuleOp) and OF_LOOPS in op.attributes)
    return {name: script for holder in holders for name, script in scripts_in(holder).items()}


def read_scripts(text: str) -> dict[str, NamedSequenceOp]:
    from fusile.dialects.text import parse_module

    try:
        scripts = scripts_in(parse_module(text, "schedule"))
    except CompileError as error:
        raise ScheduleError(f"the schedule cannot be read: {error}") from None
    if not scripts:
        raise ScheduleError("the schedule has no `transform.named_sequence`")
    return scripts


def _own_script(kernel: FuncOp, given: dict[str, NamedSequenceOp]) -> NamedSequenceOp | None:
    return given.get(kernel.sym_name.data) or given.get(base_name(kernel.sym_name.data))


def _schedule_for_device(
    kernel: FuncOp, device: Gpu, given: dict[str, NamedSequenceOp]
) -> NamedSequenceOp | None:
    """None if the kernel has been placed on the host."""
    from fusile.codegen.gpu import steps, strategy  # slow to import, and of no use to a CPU
    from fusile.dialects import gpu

    if gpu.WHY_HOST in kernel.attributes:
        return None
    script = _own_script(kernel, given) or given.get(ANY_KERNEL) or strategy.write_script(kernel, device)
    steps.DeviceInterpreter(kernel, device).apply(script)
    return script


def schedule(module: ModuleOp, machine: Machine, text: str | None = None, device: Gpu | None = None) -> None:
    """Scripts that are in the module already count as the user's. Those applied go in a nested module."""
    if not any(isinstance(op, linalg.GenericOp | linalg.FillOp) for op in walk(module)) and text is None:
        return  # there are no kernels, or they have been scheduled already
    of_loops = loop_scripts(module)
    given = scripts_in(module) | (read_scripts(text) if text is not None else {})
    given = {name: script for name, script in given.items() if name not in of_loops}
    for op in list(module.ops):
        if isinstance(op, ModuleOp | NamedSequenceOp):
            module.body.block.detach_op(op)
    if text is not None:
        names = {base_name(each.sym_name.data) for each in kernels_of(module)}
        script_use.note(text, map(base_name, given.keys() - {ANY_KERNEL}), names)
    applied = list(of_loops.values())
    for kernel in kernels_of(module):
        if device is None or (script := _schedule_for_device(kernel, device, given)) is None:
            script = (
                _own_script(kernel, given)
                or (None if device else given.get(ANY_KERNEL))
                or write_script(kernel, machine)
            )
            Interpreter(kernel, machine).apply(script)
        applied.append(script)
    scripts = [script if script.parent is None else script.clone() for script in dict.fromkeys(applied)]
    if scripts and module.ops.first is not None:
        module.body.block.insert_op_before(
            ModuleOp(scripts, {"transform.with_named_sequence": UnitAttr()}), module.ops.first
        )
    declare_callees(module)
