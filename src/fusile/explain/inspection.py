"""`f.ir` and `f.explain`. Neither runs any of the user's code."""

from __future__ import annotations

import contextlib
import os
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fusile import pipeline
from fusile.analysis.line_notes import NO_KERNEL, Line, line_notes
from fusile.dialects import snapshot
from fusile.driver import compiler
from fusile.driver.backends.device_arguments import note_device_arrays
from fusile.driver.backends.interface import Code
from fusile.driver.variants import Variants
from fusile.errors import CompileError, DeviceError
from fusile.explain.devices import device_notes
from fusile.explain.forecast import Event, InPython, Undecided, Unprofitable, forecast, is_native
from fusile.explain.pages.explanation import Explanation
from fusile.explain.pages.findings import Findings, Measured
from fusile.explain.pages.listings import listings_of
from fusile.frontends.python import limits
from fusile.frontends.python.liveness import inner_blocks
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.frontends.python.source import NoSource, source_of
from fusile.lowlevel.gpus import CUDA
from fusile.options import Options
from fusile.runtime.devices import foreign
from fusile.runtime.profile import Profile
from fusile.runtime.program import Program

if TYPE_CHECKING:
    from fusile.explain.pages.study import Study

Notes: TypeAlias = dict[Line, list[str]]


class _Compiled(NamedTuple):
    notes: Notes
    traced: bytes  # a snapshot of the IR; empty where Python runs the code
    is_loop: bool = False  # with callouts, which no forecast shows


def unbound(function: Any, args: Sequence[Any]) -> tuple[types.FunctionType, Sequence[Any]]:
    if isinstance(function, types.MethodType):
        return unbound(function.__func__, [function.__self__, *args])
    if not isinstance(function, types.FunctionType):
        raise CompileError(f"{function!r} is not a Python function")
    return function, args


def ir(function: Any, args: Sequence[Any], kwargs: dict[str, Any], options: Options, stage: str) -> str:
    """Of a function that compiles only in part, this shows the first region."""
    pipeline.check_stage(stage)
    function, args = unbound(function, args)
    with _following_arguments(options, args, kwargs) as options:
        traced = _first_trace(function, args, kwargs, options)
    note_device_arrays(traced)
    return pipeline.text_after(traced.module, pipeline.settings_for(traced.options), stage)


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
        return compiler.trace(Code(function, None, options), args, kwargs, [], native=is_native(options))
    except Refusal as refusal:
        in_regions = (
            not options.strict and not isinstance(refusal, WillRaise) and _has_regions(function, refusal)
        )
        events = forecast(function, args, kwargs, options) if in_regions else ()
        if (region := next((event for event in events if isinstance(event, Trace)), None)) is None:
            raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
        return region


def explain(
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
    variants: Sequence[Variants],
    profile: Profile | None,
) -> Explanation:
    try:
        function, args = unbound(function, args)
    except CompileError as error:
        return Explanation(Findings("", f"Python runs all of it: {error}"))
    try:
        with _following_arguments(options, args, kwargs) as options:
            findings = _findings(function, args, kwargs, options, variants)
    except DeviceError:
        raise
    except Exception as error:  # a call would warn, and write a reproducer
        failure = f"{type(error).__name__}: {error}"
        findings = Findings(function.__qualname__, f"the compiler fails on it ({failure}), so NumPy runs")
    listings = listings_of(function, findings.notes)
    return Explanation(findings._replace(listings=listings, measured=_measured(profile, options)))


def _measured(profile: Profile | None, options: Options) -> Measured | str:
    if profile is None:
        return "For each kernel's time on a roofline plot, use jit(profile=True) and call the function."
    if options.target == "reference":
        return "The reference interpreter is not timed."
    return (
        Measured.of(profile, options.threads) if profile.calls else "Call the function, and explain it again."
    )


def _findings(
    function: types.FunctionType,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: Options,
    variants: Sequence[Variants],
) -> Findings:
    name = function.__code__.co_qualname
    try:
        traced = compiler.trace(Code(function, None, options), args, kwargs, [], native=is_native(options))
    except Refusal as refusal:
        why = f"{os.path.basename(refusal.place[0])}:{refusal.place[1]}: {refusal}"
        if isinstance(refusal, WillRaise):
            return Findings(name, f"Python runs this call, to raise its error ({why})")
        if not _has_regions(function, refusal):
            return Findings(name, f"Python runs all of it ({why})")
        notes, regions = _partial_notes(forecast(function, args, kwargs, options), options, variants)
        verdict = "strict=True raises CompileError, because it " * options.strict + "does not compile whole"
        return Findings(name, f"{verdict} ({why})", notes, studies=lambda: _studies(regions, options))
    try:
        compiler.judged(Code(function, None, options), traced, native=is_native(options))
    except compiler.Unprofitable as reason:
        return Findings(name, f"Python runs all of it, because {reason}; strict=True compiles it anyway")
    whole = _compiled(traced, options)
    return Findings(name, "compiled whole", whole.notes, studies=lambda: _studies([whole], options))


def _studies(programs: Sequence[_Compiled], options: Options) -> list[Study]:
    from fusile.explain.pages.study import studied

    return [studied(each.notes, each.traced, options) for each in programs]


def _has_regions(function: types.FunctionType, refusal: Refusal) -> bool:
    try:
        source_of(function)
    except NoSource:
        return False
    return str(refusal) not in limits.EXCEEDED


def _compiled(traced: Trace, options: Options) -> _Compiled:
    note_device_arrays(traced)
    kept = snapshot.dumps_with_names(traced.module)
    return _Compiled(_described(_compiled_notes(traced, options)), kept)


def _compiled_notes(traced: Trace, options: Options) -> Notes:
    if options.is_for_device:
        return device_notes(traced, options)
    pipeline.run(traced.module, pipeline.settings_for(traced.options._replace(profile=False)), pipeline.NOTES)
    return line_notes(traced.module, traced.lines, traced.remarks)


def _described(notes: Notes) -> Notes:
    """Say of each kernel which other lines it computes."""

    def describe(note: str, line: Line) -> str:
        others = [other for other, found in sorted(notes.items()) if note in found and other != line]
        if not note.startswith("kernel") or not others:
            return note
        return f"{note}, shared with {', '.join(_name_of(other, line) for other in others)}"

    return {line: [describe(note, line) for note in found] or [NO_KERNEL] for line, found in notes.items()}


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


def _partial_notes(
    events: Iterable[Event], options: Options, variants: Sequence[Variants]
) -> tuple[Notes, list[_Compiled]]:
    notes, slight, undecided, regions = Notes(), Notes(), Notes(), list[_Compiled]()
    for event in events:
        match event:
            case Trace():
                regions.append(_compiled(event, options))
                _merge(notes, regions[-1].notes)
            case InPython():
                _merge(notes, _python_notes(event))
            case Unprofitable(lines, reason):
                slight |= {line: [f"Python: {reason}"] for line in lines}
            case Undecided(line):
                undecided.setdefault(line, [_undecided_note(event)])
    seen = [each for each in _recorded(variants) if each.is_loop or each.notes.keys() & undecided.keys()]
    covered = {line for each in seen for line in each.notes}
    notes = {line: found for line, found in notes.items() if line not in covered}
    regions = [each for each in regions if not each.notes.keys() <= covered]
    regions += {frozenset(each.notes): each for each in seen if each.traced}.values()  # the latest variants
    still_undecided = {line: found for line, found in undecided.items() if line not in covered}
    for more in (*(each.notes for each in seen), still_undecided):
        _merge(notes, more)
    notes = {line: [note for note in found if note != NO_KERNEL] or found for line, found in notes.items()}
    return slight | notes, regions


def _recorded(variants: Sequence[Variants]) -> Iterator[_Compiled]:
    """What became of each region and helper that real calls have reached."""
    for each in variants:
        for record in each.records:
            if isinstance(record, Program):
                yield _Compiled(_described(record.notes), record.traced, record.signature.calls_out)
            elif (site := each.code.site) is not None and site.watched is None:
                refused = InPython(site.statement, site.source.filename, record.reason, record.place)
                yield _Compiled(_python_notes(refused), b"")
