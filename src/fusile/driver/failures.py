"""When the compiler itself fails, on any back end: one warning, a reproducer, and Python runs."""

import os
import tempfile
import traceback
import types
import warnings
from collections.abc import Callable

from fusile import pipeline
from fusile.errors import (
    ClusterError,
    CompileError,
    CompilerBugWarning,
    DeviceError,
    NoSourceWarning,
    ScheduleError,
)
from fusile.frontends.python import limits
from fusile.frontends.python.regions import Trace
from fusile.options import Options
from fusile.runtime import matching
from fusile.version import __version__

_reported: set[tuple[str, int, str]] = set()


def is_ours(error: Exception, options: Options) -> bool:
    """Whether an error is a fault of the compiler's.

    Any other is for the user to see: a bad schedule, a missing device, faulty input, or no memory.
    """
    if any(frame.f_code is matching.read.__code__ for frame, _ in traceback.walk_tb(error.__traceback__)):
        return False
    if isinstance(error, ScheduleError):
        return options.schedule is None
    return not isinstance(error, CompileError | ClusterError | DeviceError | MemoryError | Warning)


def report_missing_source(function: types.FunctionType) -> None:
    code = function.__code__
    if (key := (code.co_filename, code.co_firstlineno, code.co_qualname)) not in _reported:
        _reported.add(key)
        message = (
            f"Python runs {code.co_qualname} as it is, because Fusile cannot find its source. "
            "Define it in a file or in a notebook cell, not in text that is piped in or given to `exec`."
        )
        warnings.warn_explicit(message, NoSourceWarning, code.co_filename, code.co_firstlineno)


def report(
    error: Exception, function: types.FunctionType, traced: Callable[[], Trace], options: Options
) -> str:
    """Write a file that `fusile opt` fails on in the same way, and warn once. Gives the reason."""
    if isinstance(error, RecursionError):
        return limits.TOO_DEEP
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
