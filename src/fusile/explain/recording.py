"""`--report`: keeps what the compiler makes of a script while it runs, and writes the page."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from fusile.analysis.line_notes import NO_KERNEL, line_notes
from fusile.analysis.placement import uses_device
from fusile.analysis.steps import step_in_python
from fusile.analysis.structure import host_function, lines_of
from fusile.dialects import array, host
from fusile.dialects.walking import walk
from fusile.errors import ScriptError
from fusile.explain.devices import placed_notes
from fusile.explain.pages.explanation import Explanation
from fusile.explain.pages.findings import Findings, Measured
from fusile.explain.pages.flow import flow_of
from fusile.explain.pages.listings import script_listings
from fusile.explain.pages.markup import counted
from fusile.explain.pages.study import Study, title_of
from fusile.library.scripts import timing
from fusile.library.scripts.request import Request
from fusile.options import Options
from fusile.runtime.compiling import compiling
from fusile.runtime.profile import Line, Profile
from fusile.scripts.config import bad_option

_SILENT = array.JumpOp, array.StridedOp, array.AllocOp  # their lines are often those of other statements
_NOT_COMPILED = "NumPy: too little work ran here to repay compiling"
_NOT_TIMED = "For each kernel's time on a roofline plot, add --profile."


class Recorder:
    def __init__(self, options: Options) -> None:
        self.on_cluster: Findings | None = None
        self._options = options
        self._script = Study("the whole script")
        self._module: ModuleOp | None = None
        self._studies: dict[str, Study] = {}  # of each part's latest variant
        self._notes: dict[str, dict[Line, list[str]]] = {}
        self._compiled: dict[str, list[Operation]] = {}

    def after(self, stage: str, result: object, part: str) -> None:
        if not part:
            self._script.stages[stage] = str(result)
            self._module = result if isinstance(result, ModuleOp) else self._module
            return
        self._studies.setdefault(part, Study(part)).after(stage, result)
        if stage == "ukernels" and isinstance(result, ModuleOp):
            is_placed = self._options.is_for_device and uses_device(result)
            self._notes[part] = (
                placed_notes(result, (), self._options) if is_placed else line_notes(result, ())
            )

    def taken_over(self, ops: Sequence[Operation], part: str) -> None:
        self._compiled[part] = [each for op in ops for each in walk(op)]

    def findings(self, name: str, profile: Profile | None) -> Findings:
        if self.on_cluster is not None:
            return self.on_cluster._replace(studies=lambda: [self._script])
        if not self._compiled and self._module is not None:
            self._script.flow = flow_of(host_function(self._module), in_python=True)
        parts = [self._studies[part] for part in self._compiled]
        for study, ops in zip(parts, self._compiled.values()):
            study.title = title_of(line for op in ops for line in lines_of(op) if not isinstance(op, _SILENT))
        return Findings(
            name,
            f"{counted(len(parts), 'part')} ran as machine code"
            if parts
            else "Python and NumPy ran all of it",
            self._line_notes(),
            studies=lambda: [*parts, self._script],
            measured=_NOT_TIMED
            if profile is None
            else Measured(profile.tallies(), None, self._options.threads),
        )

    def _line_notes(self) -> dict[Line, list[str]]:
        notes: dict[Line, dict[str, None]] = {}
        for part, ops in self._compiled.items():
            for line, found in self._notes.get(part, {}).items():
                notes.setdefault(line, {}).update(dict.fromkeys(found))
            for line in (line for op in ops if not isinstance(op, _SILENT) for line in lines_of(op)):
                notes.setdefault(line, {}).update({} if part in self._notes else {"native function": None})
        compiled = {op for ops in self._compiled.values() for op in ops}
        for op in walk(self._module) if self._module is not None else ():
            if op not in compiled and (note := _note_in_python(op)):
                for line in lines_of(op):
                    notes.setdefault(line, {})[note] = None
        return {line: list(found) or [NO_KERNEL] for line, found in notes.items()}


def _note_in_python(op: Operation) -> str | None:
    if isinstance(op, array.CallOp | host.CallOp):
        return f"library call {op.form.routine}"
    if isinstance(op, array.LoopOp):
        return "Python: runs this loop" + ("" if host.is_native(op) else ", which holds calls or objects")
    return _NOT_COMPILED if not isinstance(op, func.FuncOp) and step_in_python(op) else None


@contextlib.contextmanager
def reporting(path: str, request: Request, profile: Profile | None, options: Options) -> Iterator[Recorder]:
    """Records a script's run and then writes its page, also if the script fails while it runs."""
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path) or not (path and os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise bad_option(f"cannot write the report {path!r}")
    if os.path.realpath(path) == os.path.realpath(request.path):
        raise bad_option("the report would overwrite the script")

    def save(ending: str) -> None:
        with compiling(), timing.spending("report"):
            findings = recorder.findings(request.path, profile)
            listings = script_listings(request.sources, request.path, findings.notes)
            try:
                Explanation(findings._replace(verdict=findings.verdict + ending, listings=listings)).save(
                    path
                )
            except OSError as error:
                raise ScriptError(f"cannot write the report {path!r}: {error.strerror}") from None

    recorder = Recorder(options)
    try:
        yield recorder
    except ScriptError as error:
        if error.status == ScriptError.EXECUTION:
            with contextlib.suppress(ScriptError):
                save(f", until it failed: {error.message}")
        raise
    save("")
