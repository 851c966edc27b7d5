"""Says where each kernel of a program for a device runs, and which transfers each line needs."""

from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from fusile import pipeline
from fusile.analysis.aliasing import memory_of
from fusile.analysis.line_notes import Line, line_notes
from fusile.analysis.placement import uses_device
from fusile.analysis.structure import host_function, source_line
from fusile.dialects import gpu
from fusile.dialects.kernel import kernels_of
from fusile.dialects.walking import walk
from fusile.explain.notes import Notes, merge
from fusile.frontends.python.regions import Trace
from fusile.options import Options

_IN_PYTHON = {"native loop": "loop on the host", "native code": "scalar code on the host"}


def device_notes(trace: Trace, options: Options) -> Notes:
    """Where each kernel runs, and each line's transfers. The trace has been through `note_device_arrays`."""
    module, settings = trace.module, pipeline.settings_for(trace.options)
    pipeline.run(module, settings, pipeline.through("schedule"))
    return placed_notes(module, trace.lines, options)


def placed_notes(module: ModuleOp, lines: Iterable[Line], options: Options) -> Notes:
    """The notes of `device_notes`, for a module that has been through `schedule`."""
    kernels = {each.sym_name.data: each for each in kernels_of(module)}
    notes = {
        line: [_placed(kernels[note], options) if note in kernels else note for note in found]
        for line, found in line_notes(module, lines).items()
    }
    if uses_device(module):
        notes = {line: [_IN_PYTHON.get(note, note) for note in found] for line, found in notes.items()}
    for op in walk(host_function(module)):
        if isinstance(op, gpu.UploadOp | gpu.DownloadOp) and (line := source_line(op)):
            name = memory_of(op.form.buffer).name_hint
            note = f"{op.name.partition('.')[2]} of {f'`{name}`' if name else 'a result'}"
            merge(notes, {line: [note]})
    return notes


def _placed(kernel: func.FuncOp, options: Options) -> str:
    if isinstance(why := kernel.attributes.get(gpu.WHY_HOST), StringAttr):
        return f"{kernel.sym_name.data} on the host, because {why.data}"
    launches = sum(isinstance(op, gpu.LaunchOp) for op in walk(kernel))
    routines = dict.fromkeys(op.routine.data for op in walk(kernel) if isinstance(op, gpu.LibraryOp))
    details = [f"{launches} launch{'es' * (launches != 1)}", *(f"library call {each}" for each in routines)]
    return f"{kernel.sym_name.data} on the device ({options.target}: {', '.join(details)})"
