"""`f.ir` and `f.explain`. Neither runs any of the user's code."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fusile import pipeline
from fusile.analysis.line_notes import line_notes
from fusile.dialects import snapshot
from fusile.driver import compiler
from fusile.driver.backends.device_arguments import note_device_arrays
from fusile.driver.backends.interface import Code
from fusile.driver.family import Family
from fusile.errors import CompileError, DeviceError
from fusile.explain.devices import device_notes
from fusile.explain.forecast import forecast, is_native
from fusile.explain.history import History
from fusile.explain.notes import Compiled, Notes, described, merge, place_name
from fusile.explain.pages.explanation import Explanation
from fusile.explain.pages.findings import Findings, Measured
from fusile.explain.pages.listings import listings_of
from fusile.explain.regional import Regional
from fusile.explain.remedies import remedy
from fusile.frontends.python import limits
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.frontends.python.source import NoSource, source_of
from fusile.lowlevel.gpus import CUDA
from fusile.options import Options
from fusile.runtime.devices import foreign
from fusile.runtime.profile import Profile

if TYPE_CHECKING:
    from fusile.explain.pages.study import Study


def unbound(function: Any, args: Sequence[Any]) -> tuple[types.FunctionType, Sequence[Any]]:
    if isinstance(function, types.MethodType):
        return unbound(function.__func__, [function.__self__, *args])
    if not isinstance(function, types.FunctionType):
        raise CompileError(f"{function!r} is not a Python function")
    return function, args


def ir(function: Any, args: Sequence[Any], kwargs: dict[str, Any], options: Options, stage: str) -> str:
    """The program's text after a stage. For a function that compiles only in part, the first region's."""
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
    families: Sequence[Family],
    profile: Profile | None,
) -> Explanation:
    try:
        function, args = unbound(function, args)
    except CompileError as error:
        return Explanation(Findings("", f"Python runs all of it: {error}"))
    history = History(families)
    try:
        with _following_arguments(options, args, kwargs) as options:
            findings = _findings(function, args, kwargs, options, history)
    except DeviceError:
        raise
    except Exception as error:  # a call would warn, and write a reproducer
        failure = f"{type(error).__name__}: {error}"
        findings = Findings(function.__qualname__, f"the compiler fails on it ({failure}), so NumPy runs")
    notes = {line: list(found) for line, found in findings.notes.items()}
    merge(notes, history.notes())
    findings = findings._replace(notes=notes, remarks=[*findings.remarks, *history.remarks()])
    return Explanation(
        findings._replace(listings=listings_of(function, notes), measured=_measured(profile, options))
    )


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
    history: History,
) -> Findings:
    name = function.__code__.co_qualname
    try:
        traced = compiler.trace(Code(function, None, options), args, kwargs, [], native=is_native(options))
    except Refusal as refusal:
        why = f"{place_name(refusal.place)}: {refusal}"
        if isinstance(refusal, WillRaise):
            return Findings(name, f"Python runs it for these arguments ({why})")
        if not _has_regions(function, refusal):
            return Findings(name, f"Python runs all of it ({why})")
        events = forecast(function, args, kwargs, options)
        return _in_regions(
            function, refusal, Regional(events, history, lambda each: _compiled(each, options)), options
        )
    try:
        compiler.judged(Code(function, None, options), traced, native=is_native(options))
    except compiler.Unprofitable as reason:
        return Findings(name, f"Python runs all of it, because {reason}; strict=True compiles it anyway")
    whole = _compiled(traced, options)
    return Findings(name, "compiled whole", whole.notes, studies=lambda: _studies([whole], options))


def _in_regions(
    function: types.FunctionType, first: Refusal, regional: Regional, options: Options
) -> Findings:
    hottest, code = regional.hottest(), function.__code__
    place, reason, heat = hottest if hottest and hottest.heat > 1 else (first.place, str(first), 1)
    where = place_name(place) + ", in its hottest loop" * (heat > 1)
    verdict = "strict=True raises CompileError, because it " * options.strict + "does not compile whole"
    advice = regional.doubt(heat) or remedy(reason, in_loop=heat > 1, strict=options.strict)
    return Findings(
        code.co_qualname,
        f"{verdict} ({where}: {reason})",
        regional.notes,
        studies=lambda: _studies(regional.regions, options),
        remarks=[*filter(None, [advice]), *regional.remarks(code.co_filename)],
    )


def _studies(programs: Sequence[Compiled], options: Options) -> list[Study]:
    from fusile.explain.pages.study import studied

    return [studied(each.notes, each.traced, options) for each in programs]


def _has_regions(function: types.FunctionType, refusal: Refusal) -> bool:
    try:
        source_of(function)
    except NoSource:
        return False
    return str(refusal) not in limits.WITHOUT_REGIONS


def _compiled(traced: Trace, options: Options) -> Compiled:
    note_device_arrays(traced)
    kept = snapshot.dumps_with_names(traced.module)
    return Compiled(described(_compiled_notes(traced, options)), kept)


def _compiled_notes(traced: Trace, options: Options) -> Notes:
    if options.is_for_device:
        return device_notes(traced, options)
    pipeline.run(traced.module, pipeline.settings_for(traced.options._replace(profile=False)), pipeline.NOTES)
    return line_notes(traced.module, traced.lines, traced.remarks)
