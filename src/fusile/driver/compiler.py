"""From a Python function and a call's values to a program. The run time imports this only on a cache miss."""

import os
import tempfile
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from fusile import pipeline
from fusile.analysis.line_notes import line_notes
from fusile.dialects import snapshot
from fusile.errors import CompilerBugWarning, ScheduleError
from fusile.frontends.python import limits, profit, regions
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.program import Declined, Earlier, Program
from fusile.targets.cpu import linking
from fusile.version import __version__

_reported: set[tuple[str, int, str]] = set()


class Outcome(Exception):
    """Why there is no program. If `raises`, this call ends in an exception, and others may compile."""

    def __init__(self, declined: Declined, objects: list[Any], *, raises: bool = False) -> None:
        super().__init__(declined.reason)
        self.declined, self.objects, self.raises = declined, objects, raises


def trace(
    function: types.FunctionType,
    site: Site | None,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    earlier: Earlier,
    options: Options,
) -> Trace:
    if site is None:
        return regions.trace_function(function, args, kwargs, earlier, reassociate=options.reassociate)
    return regions.trace_region(function, site, args[0], earlier, reassociate=options.reassociate)


def compile_call(
    function: types.FunctionType,
    site: Site | None,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    earlier: Earlier,
    options: Options,
    *,
    helper: bool = False,
) -> tuple[Program, list[Any]]:
    """The program for the function, or for the region that starts at `site`, with its slots' objects."""

    def traced() -> Trace:
        return trace(function, site, args, kwargs, earlier, options)

    place = function.__code__.co_filename, function.__code__.co_firstlineno
    try:
        result = traced()
        if not options.strict and (reason := profit.loss(result, whole=site is None and not helper)):
            line = place[1] if site is None else site.block[site.position].lineno
            declined = Declined(
                result.signature, reason, (place[0], line), matching.element_count(result.objects)
            )
            raise Outcome(declined, result.objects)
        settings = pipeline.settings_for(options)
        kept = b"" if site is None and not helper else snapshot.dumps_with_names(result.module)
        pipeline.run(result.module, settings)
        code = linking.machine_code(result.module, settings.machine, _title(function, site))
        notes = line_notes(result.module, result.lines)
        return Program(result.signature, result.exits, *code, result.shapes, notes, kept), result.objects
    except Refusal as refusal:
        declined = Declined(refusal.signature, str(refusal), refusal.place)
        raise Outcome(declined, refusal.objects, raises=isinstance(refusal, WillRaise)) from None
    except (Outcome, ScheduleError, MemoryError):
        raise
    except Exception as error:
        is_limit = isinstance(error, RecursionError)
        reason = limits.TOO_DEEP if is_limit else report_failure(error, function, traced, options)
        raise Outcome(
            Declined(sig.Signature(len(args), tuple(kwargs), ()), reason, place), [], raises=False
        ) from error


def _title(function: types.FunctionType, site: Site | None) -> str:
    return function.__code__.co_name + ("" if site is None else f" {site.block[site.position].lineno}")


def report_failure(
    error: Exception, function: types.FunctionType, traced: Callable[[], Trace], options: Options
) -> str:
    """Write a file that `fusile opt` fails on in the same way, and warn once."""
    reason = f"the compiler failed ({type(error).__name__}: {str(error).partition(chr(10))[0][:200]})"
    code = function.__code__
    if (key := (code.co_filename, code.co_firstlineno, reason)) in _reported:
        return reason
    _reported.add(key)
    try:
        program = str(traced().module)
    except Exception:
        program = "// The failure is in the front end, so there is no IR."
    passes = ",".join([*pipeline.STAGES, "llvm"])
    header = [
        f"Fusile {__version__}, compiling {code.co_qualname} with {options}",
        f"RUN: fusile opt %s -p {passes}" + f" --target {options.target}" * options.is_for_device,
    ]
    header += "".join(traceback.format_exception(error)).splitlines()
    try:
        handle, path = tempfile.mkstemp(prefix="fusile-reproducer-", suffix=".mlir")
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write("".join(f"// {line}\n" for line in header) + program + "\n")
        reason += f"; a reproducer is in {path}"
    except OSError:
        pass
    warnings.warn(f"NumPy runs {code.co_qualname}, because {reason}", CompilerBugWarning, stacklevel=2)
    return reason
