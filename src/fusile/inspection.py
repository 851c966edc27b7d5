"""`f.ir` and `f.explain`. Neither runs any of the user's code."""

import contextlib
import linecache
import os
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from fusile import compiler, device_compiler, pipeline
from fusile.errors import CompileError, DeviceError
from fusile.forecast import Event, InPython, Undecided, Unprofitable, forecast
from fusile.frontends.python import profit
from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.frontends.python.source import NoSource, source_of
from fusile.lowlevel.gpus import CUDA
from fusile.options import Options
from fusile.report import Line, line_notes
from fusile.runtime.devices import foreign
from fusile.runtime.program import Program
from fusile.specialiser import Specialiser

Notes: TypeAlias = dict[Line, list[str]]

_NO_KERNEL = "compiled; it needs no kernel"


def _unbound(function: Any, args: Sequence[Any]) -> tuple[types.FunctionType, Sequence[Any]]:
    if isinstance(function, types.MethodType):
        return _unbound(function.__func__, [function.__self__, *args])
    if not isinstance(function, types.FunctionType):
        raise CompileError(f"{function!r} is not a Python function")
    return function, args


def ir(function: Any, args: Sequence[Any], kwargs: dict[str, Any], options: Options, stage: str) -> str:
    """Of a function that compiles only in part, this shows the first region."""
    pipeline.check_stage(stage)
    function, args = _unbound(function, args)
    with _following_arguments(options, args, kwargs) as options:
        traced = _first_trace(function, args, kwargs, options)
    device_compiler.note_device_arrays(traced)
    return pipeline.text_after(traced.module, compiler.settings_for(options), stage)


@contextlib.contextmanager
def _following_arguments(options: Options, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[Options]:
    if options.target is None and foreign.any_among((*args, *kwargs.values())):
        options = options._replace(target=CUDA)
    with foreign.seen_as_ndarrays((options.target or "").startswith(CUDA)):
        yield options


def _first_trace(
    function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any], options: Options
) -> Trace:
    try:
        return compiler.trace(function, None, args, kwargs, [], options)
    except Refusal as refusal:
        in_regions = not options.strict and not isinstance(refusal, WillRaise) and _has_source(function)
        events = forecast(function, args, kwargs, options) if in_regions else ()
        if (region := next((event for event in events if isinstance(event, Trace)), None)) is None:
            raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
        return region


def explain(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
    specialisers: Sequence[Specialiser],
) -> str:
    try:
        function, args = _unbound(function, args)
    except CompileError as error:
        return f"Python runs all of it: {error}"
    try:
        with _following_arguments(options, args, kwargs) as options:
            return _explanation(function, args, kwargs, options, specialisers)
    except DeviceError:
        raise
    except Exception as error:  # a call would warn, and write a reproducer
        failure = f"{type(error).__name__}: {error}"
        return f"{function.__qualname__}: the compiler fails on it ({failure}), so NumPy runs"


def _explanation(
    function: types.FunctionType,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
    specialisers: Sequence[Specialiser],
) -> str:
    name = function.__code__.co_qualname
    try:
        traced = compiler.trace(function, None, args, kwargs, [], options)
    except Refusal as refusal:
        why = f"{os.path.basename(refusal.place[0])}:{refusal.place[1]}"
        if isinstance(refusal, WillRaise):
            return f"{name}: Python runs this call, to raise its error ({why}: {refusal})"
        if not _has_source(function):
            return f"{name}: Python runs all of it ({why}: {refusal})"
        notes = _partial_notes(forecast(function, args, kwargs, options), options, specialisers)
        summary = (
            "strict=True raises CompileError, because it does not compile whole"
            if options.strict
            else "does not compile whole"
        )
        return _render(f"{name}: {summary} ({why}: {refusal})", function, notes)
    if (
        not (options.strict or options.is_for_device)
        and (reason := profit.loss(traced, whole=True)) is not None
    ):
        return f"{name}: Python runs all of it, because {reason}; strict=True compiles it anyway"
    return _render(f"{name}: compiled whole", function, _described(_compiled_notes(traced, options)))


def _has_source(function: types.FunctionType) -> bool:
    try:
        source_of(function)
    except NoSource:
        return False
    return True


def _compiled_notes(traced: Trace, options: Options) -> Notes:
    if options.is_for_device:
        return device_compiler.line_notes(traced, options)
    settings = compiler.settings_for(options)
    pipeline.run(traced.module, settings, until="place")
    pipeline.STAGES["ukernels"](traced.module, settings)  # the stages between change no note, and take long
    return line_notes(traced.module, traced.lines)


def _described(notes: Notes) -> Notes:
    """Say of each kernel which other lines it computes."""

    def describe(note: str, line: Line) -> str:
        others = [other for other, found in sorted(notes.items()) if note in found and other != line]
        if not note.startswith("kernel") or not others:
            return note
        return f"{note}, shared with {', '.join(_name_of(other, line) for other in others)}"

    return {line: [describe(note, line) for note in found] or [_NO_KERNEL] for line, found in notes.items()}


def _name_of(line: Line, seen_from: Line) -> str:
    return f"line {line[1]}" if line[0] == seen_from[0] else f"{os.path.basename(line[0])}:{line[1]}"


def _merge(notes: Notes, more: Notes) -> None:
    for line, found in more.items():
        notes[line] = list(dict.fromkeys([*notes.get(line, []), *found]))


def _python_notes(event: InPython) -> Notes:
    statement, filename, reason, place = event
    line = filename, statement.lineno
    inside = place[0] == filename and statement.lineno <= place[1] <= (statement.end_lineno or 0)
    if place == line or (inside and not inner_blocks(statement)):
        return {line: [f"Python: {reason}"]}
    if inside:
        return {line: [f"Python: {_name_of(place, line)} inside it does not compile"]}
    return {
        line: [f"Python: it calls code that does not compile, at {_name_of(place, line)}"],
        place: [f"Python: {reason}"],
    }


def _undecided_note(event: Undecided) -> str:
    origins = ", ".join(_name_of(origin, event.line) for origin in sorted(event.origins))
    outlook = f"; for arrays and numbers {event.outlook}" if event.outlook else ""
    return f"undecided until a call shows the types that come from {origins}{outlook}"


def _partial_notes(events: Iterable[Event], options: Options, specialisers: Sequence[Specialiser]) -> Notes:
    notes, slight, undecided = Notes(), Notes(), Notes()
    for event in events:
        match event:
            case Trace():
                _merge(notes, _described(_compiled_notes(event, options)))
            case InPython():
                _merge(notes, _python_notes(event))
            case Unprofitable(lines, reason):
                slight |= {line: [f"Python: {reason}"] for line in lines}
            case Undecided(line):
                undecided.setdefault(line, [_undecided_note(event)])
    seen = [each for each in _recorded(specialisers) if each.keys() & undecided.keys()]
    covered = {line for each in seen for line in each}
    notes = {line: found for line, found in notes.items() if line not in covered}
    for more in (*seen, {line: found for line, found in undecided.items() if line not in covered}):
        _merge(notes, more)
    return slight | {
        line: [note for note in found if note != _NO_KERNEL] or found for line, found in notes.items()
    }


def _recorded(specialisers: Sequence[Specialiser]) -> Iterator[Notes]:
    """What became of each region and helper that real calls have reached."""
    for specialiser in specialisers:
        for record in specialiser.records:
            if isinstance(record, Program):
                yield _described(record.notes)
            elif (site := specialiser.site) is not None:
                yield _python_notes(
                    InPython(site.block[site.position], site.source.filename, record.reason, record.place)
                )


def _render(summary: str, function: types.FunctionType, notes: Notes) -> str:
    """The function's own lines come first, then those of its helpers."""
    code = function.__code__
    span = range(code.co_firstlineno, (source_of(function).node.end_lineno or 0) + 1)

    def heading(line: Line) -> tuple[bool, str]:
        return line[0] != code.co_filename or line[1] not in span, line[0]

    text, last = [summary], None
    for line in sorted(notes, key=lambda line: (heading(line), line)):
        if heading(line) != last:
            is_helper, filename = last = heading(line)
            text.append(f"\n{'Helpers in ' if is_helper else ''}{filename}")
        text.append(f"{line[1]:5} | {linecache.getline(*line).rstrip()}")
        text += [f"{'':5} = {note}" for note in notes[line]]
    return "\n".join(text)
