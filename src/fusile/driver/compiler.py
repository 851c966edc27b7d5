"""From Python code and a call's values to a program. The run time imports this only on a cache miss."""

import enum
import functools
from collections.abc import Sequence
from typing import Any

from fusile.analysis import saving
from fusile.analysis.line_notes import line_notes
from fusile.analysis.structure import host_function, source_line
from fusile.dialects import array, snapshot
from fusile.dialects.walking import walk
from fusile.driver import failures
from fusile.driver.backends.interface import Backend, Code
from fusile.frontends.python import profit, regions
from fusile.frontends.python.regions import Refusal, Trace, Unwatched, WillRaise
from fusile.frontends.python.sites import Site
from fusile.frontends.python.source import MISSING_SOURCE, MODEL
from fusile.runtime import matching, stopwatch
from fusile.runtime import signature as sig
from fusile.runtime.compiling import spare_from_collection
from fusile.runtime.program import Declined, Earlier, Program


class Scope(enum.Enum):
    """How long a refusal holds."""

    ALWAYS = enum.auto()
    THIS_PROCESS = enum.auto()  # the compiler failed, and a later version may not
    THIS_HOST = enum.auto()  # some source is missing, which another process may have
    THIS_ERROR = enum.auto()  # the call ends in an exception, and others like it may compile
    FOR_NOW = enum.auto()  # Python must run some trips of the loop first


class NoProgram(Exception):
    def __init__(self, declined: Declined, objects: list[Any], scope: Scope) -> None:
        super().__init__(declined.reason)
        self.declined, self.objects, self.scope = declined, objects, scope


class Unprofitable(Refusal):
    """It would compile, but Python is faster."""

    def __init__(self, reason: str, place: tuple[str, int], trace: Trace) -> None:
        super().__init__(reason, place, trace.signature, trace.objects)
        self.lines = trace.lines


@functools.cache
def finish_importing() -> None:
    spare_from_collection()


def trace(
    code: Code,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    earlier: Earlier,
    *,
    native: bool,
    for_python: bool = True,
) -> Trace:
    request = regions.Request(
        code.function, code.site, args, kwargs, earlier, code.options, native, code.takes_callee
    )
    return regions.trace(request._replace(for_python=for_python))


def judged(code: Code, traced: Trace, *, native: bool) -> Trace:
    """Gives the trace back, or raises `Unprofitable` if Python would be faster."""
    is_numbas = MODEL in code.function.__globals__ and code.site is None  # Python is slow at its arithmetic
    is_weighed = native and not (code.options.strict or is_numbas)
    whole = code.site is None and not code.is_helper
    if is_weighed and (reason := profit.loss(traced, whole=whole, is_callback=code.is_callback)):
        raise Unprofitable(reason, code.place, traced)
    return traced


def _prices(site: Site | None, traced: Trace) -> tuple[int, int]:
    """For code in a loop: the time to compile it, and the time that it saves in each trip.

    The loops inside it count for one trip, since they can still be compiled by themselves.
    """
    if site is None or not (site.watched or site.repeated):
        return 0, 0
    saved = saving.saving(host_function(traced.module).body.block.ops, one_trip=True)
    return saving.compile_time(traced.module.ops), saved


def compile_call(
    backend: Backend, args: Sequence[Any], kwargs: dict[str, Any], earlier: Earlier
) -> tuple[Program, list[Any]]:
    """The program for this call, with its slots' objects."""
    code = backend.code

    def traced() -> Trace:
        with stopwatch.step("parse"), backend.seeing():
            misses = [*earlier, *[{}] * backend.misses]
            return trace(
                code, args, kwargs, misses, native=backend.is_native, for_python=backend.is_for_python
            )

    try:
        result = judged(code, traced(), native=backend.is_native)
        is_foreseeable = code.site is None and not code.is_helper
        kept = b"" if is_foreseeable or not backend.is_native else snapshot.dumps_with_names(result.module)
        calls = (
            (op for op in walk(result.module) if isinstance(op, array.CalloutOp))
            if result.signature.calls_out
            else ()
        )
        callouts = {op.form.exit: line for op in calls if (line := source_line(op))}
        prices = _prices(code.site, result)
        lowered = backend.lower(result)
        notes = line_notes(result.module, result.lines, result.remarks) if backend.is_native else {}
        threads = result.options.threads if result.options.threads != code.options.threads else None
        return Program(
            result.signature,
            result.exits,
            lowered,
            result.shapes,
            notes,
            kept,
            threads,
            result.has_traps,
            callouts,
            *prices,
        ), result.objects
    except Refusal as refusal:
        elements = matching.element_count(refusal.objects) if isinstance(refusal, Unprofitable) else None
        scope = {WillRaise: Scope.THIS_ERROR, Unwatched: Scope.FOR_NOW}.get(type(refusal), Scope.ALWAYS)
        if MISSING_SOURCE in str(refusal):
            scope = Scope.THIS_HOST
        if str(refusal) == MISSING_SOURCE and not (code.is_helper or code.options.strict):
            failures.report_missing_source(code.function)
        declined = Declined(refusal.signature, str(refusal), refusal.place, elements)
        raise NoProgram(declined, refusal.objects, scope) from None
    except Exception as error:
        if not failures.is_ours(error, code.options):
            raise
        reason = failures.report(error, code.function, traced, code.options)
        every_call = sig.Signature(len(args), tuple(kwargs), ())
        raise NoProgram(Declined(every_call, reason, code.place), [], Scope.THIS_PROCESS) from error
