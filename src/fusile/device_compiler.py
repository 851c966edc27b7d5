"""From a module to code for a device. The run time imports this only when the cache misses."""

import types
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, UnitAttr

from fusile import compiler, pipeline, report
from fusile.dialects import gpu, snapshot
from fusile.dialects.analysis import Aliases, argument_note, effects, host_function, memory_of, source_line
from fusile.dialects.kernel import kernels_of
from fusile.errors import CompileError
from fusile.frontends.python.regions import Trace
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.pipeline import Observer, run_stages
from fusile.report import Line
from fusile.runtime import signature as sig
from fusile.runtime.devices import foreign
from fusile.runtime.devices.kernels import DeviceCode
from fusile.targets.gpu import linking

_IN_PYTHON = {"native loop": "loop on the host", "native code": "scalar code on the host"}


def note_device_arrays(trace: Trace) -> frozenset[int]:
    """Mark the arguments that are on the device already, and give their slots."""
    main, slots = (
        host_function(trace.module),
        frozenset(n for n, each in enumerate(trace.objects) if foreign.is_stand_in(each)),
    )
    if slots and isinstance(notes := main.properties.get("arg_attrs"), ArrayAttr):
        main.properties["arg_attrs"] = ArrayAttr(
            DictionaryAttr({**note.data, gpu.ON_DEVICE: IntegerAttr(1, 64)})
            if argument_note(argument, "slot") in slots
            else note
            for argument, note in zip(main.args, notes)
        )
    return frozenset(slot for slot in slots if isinstance(trace.signature.slots[slot].guard, sig.Array))


def uses_device(module: ModuleOp) -> bool:
    """Once the module has been through `place`."""
    holds_arrays = any(argument_note(each, gpu.ON_DEVICE) for each in host_function(module).args)
    return holds_arrays or any(map(gpu.is_for_device, kernels_of(module)))


def compile_module(
    module: ModuleOp, settings: pipeline.Settings, first: str = "parse", after: Observer = lambda *_: None
) -> DeviceCode | None:
    """None if nothing is for the device. The program is then better compiled for the CPU alone."""
    run_stages(module, settings, first, "place", after)
    if not uses_device(module):
        return None
    run_stages(module, settings, "schedule", "ukernels", after)
    assert settings.gpu is not None
    return linking.device_code(module, settings.machine, settings.gpu)


def compile_part(
    module: ModuleOp, settings: pipeline.Settings, after: Observer
) -> tuple[ModuleOp, DeviceCode | None]:
    """For a part of a script that has been through `represent`. It works on a copy, and gives that too."""
    module, _ = snapshot.loads(snapshot.dumps(module))
    host_function(module).attributes[gpu.IS_PART] = UnitAttr()
    return module, compile_module(module, settings, "fuse", after)


def written_slots(module: ModuleOp) -> frozenset[int]:
    main = host_function(module)
    aliases = Aliases(main)
    origins = {origin for write in effects(main).writes for origin in aliases.origins(write.buffer)}
    return frozenset(slot for each in origins if (slot := argument_note(each, "slot")) is not None)


def line_notes(trace: Trace, options: Options) -> dict[Line, list[str]]:
    """For `explain`: where each kernel runs, and which transfers each line needs."""
    module, settings = trace.module, compiler.settings_for(options)
    note_device_arrays(trace)
    pipeline.run(module, settings, until="schedule")
    return placed_notes(module, trace.lines, options)


def placed_notes(module: ModuleOp, lines: Iterable[Line], options: Options) -> dict[Line, list[str]]:
    """Once the module has been through `schedule`."""
    kernels = {each.sym_name.data: each for each in kernels_of(module)}
    notes = {
        line: [_placed(kernels[note], options) if note in kernels else note for note in found]
        for line, found in report.line_notes(module, lines).items()
    }
    if uses_device(module):
        notes = {line: [_IN_PYTHON.get(note, note) for note in found] for line, found in notes.items()}
    for op in host_function(module).walk():
        if isinstance(op, gpu.UploadOp | gpu.DownloadOp) and (line := source_line(op)):
            name = memory_of(op.form.buffer).name_hint
            note = f"{op.name.partition('.')[2]} of {f'`{name}`' if name else 'a result'}"
            notes[line] = list(dict.fromkeys([*notes.get(line, []), note]))
    return notes


def _placed(kernel: func.FuncOp, options: Options) -> str:
    if isinstance(why := kernel.attributes.get(gpu.WHY_HOST), StringAttr):
        return f"{kernel.sym_name.data} on the host, because {why.data}"
    launches = sum(isinstance(op, gpu.LaunchOp) for op in kernel.walk())
    routines = dict.fromkeys(op.routine.data for op in kernel.walk() if isinstance(op, gpu.LibraryOp))
    details = [f"{launches} launch{'es' * (launches != 1)}", *(f"library call {each}" for each in routines)]
    return f"{kernel.sym_name.data} on the device ({options.target}: {', '.join(details)})"


def report_failure(
    error: Exception,
    function: types.FunctionType,
    site: Site | None,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
) -> None:
    """The compiler has failed."""
    reason = compiler.report_failure(
        error, function, lambda: compiler.trace(function, site, args, kwargs, [], options), options
    )
    if options.strict:
        raise CompileError(
            f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}: {reason}"
        ) from error
