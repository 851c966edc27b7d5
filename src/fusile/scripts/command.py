"""`fusile run`."""

import argparse
import contextlib
import io
import os
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

from fusile.errors import ScriptError
from fusile.library.scripts import timing
from fusile.library.scripts.extensions import Catalog, read_catalog
from fusile.library.scripts.request import Request
from fusile.runtime.profile import Profile
from fusile.scripts import command_line, config, reports
from fusile.scripts.progress import showing_progress
from fusile.scripts.running import run_script

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main(arguments: Sequence[str]) -> int:
    startup = time.thread_time()  # the system does not say when the process began, but it has been busy since
    timing.PHASES.reset()
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()  # None if closed
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # scripts are UTF-8, whatever the locale is
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = _status(arguments, startup)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("fusile: interrupted")
        return _INTERRUPTED
    except OSError as error:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        _say(f"[error]: cannot write the output: {error.strerror}")
        return ScriptError.EXECUTION
    return status


def _status(arguments: Sequence[str], startup: float) -> int:
    options = None
    try:
        options = command_line.parse(arguments)
        _run(options, startup)
    except ScriptError as error:
        if options is not None and options.traceback:
            raise
        _say(f"[error]: {error}")
        return error.status
    return 0


def _run(options: argparse.Namespace, startup: float) -> None:
    chosen = config.read_config(options.config)
    chosen |= {key: value for key, value in vars(options).items() if value is not None}
    _set_environment(chosen)
    request = Request(
        options.script,
        command_line.script_arguments(options),
        select_matrix_repr=options.select_matrix_repr,
        catalog=Catalog(tuple(kernel for path in options.kernel_ext for kernel in read_catalog(path))),
        **config.request_fields(chosen),
    )
    settings = config.settings_of(chosen, options.target, options.explain)
    settings = settings._replace(
        options=settings.options._replace(profile=options.statistics),
        products_by_blas=options.mlir_hybrid_codegen,
    )
    profile = Profile() if options.statistics else None
    with contextlib.ExitStack() as stack:
        if options.report is not None:
            from fusile.explain.recording import reporting

            recorder = stack.enter_context(reporting(options.report, request, profile, settings.options))
            settings = settings._replace(recorder=recorder)
        for context in (config.applied(chosen), showing_progress(options.script), warnings.catch_warnings()):
            stack.enter_context(context)
        if profile is not None:
            stack.enter_context(profile.recording())
        warnings.showwarning = lambda message, *_: _warn(message)
        if options.distributed or options.scheduler is not None:
            from fusile.cluster.scripts import run_on_cluster

            run_on_cluster(
                request, settings, _warn, options.scheduler, options.workers, options.worker_memory
            )
        else:
            run_script(request, settings, {}, _warn)
    if profile is not None:
        _say(reports.kernel_times(profile, request.sources))
    if options.timing:
        _say(reports.phase_times(startup))


def _set_environment(chosen: dict[str, Any]) -> None:
    """Sets variables for the thread pool, DuckDB, SciPy's BLAS and CUDA, none of which has started yet."""
    if (threads := chosen.get("numberOfThreads", 0)) > 0:
        os.environ["FUSILE_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    if (grain := chosen.get("minimumTaskSize", 0)) > 0:
        os.environ["FUSILE_GRAIN_SIZE"] = str(grain)
    if devices := chosen.get("cuda_devices"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, devices))


def _warn(warning: object) -> None:
    _say(f"[warning]: {warning}")


def _say(text: str) -> None:
    """Writes to standard error, after what the script has printed even if both go to one file."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)
