"""`fusile run --distributed` and `--scheduler`."""

import contextlib
import dataclasses
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from fusile.cluster import connection
from fusile.errors import ClusterError, ScriptError
from fusile.library.daphne import strings
from fusile.library.scripts import timing
from fusile.library.scripts.request import Request
from fusile.runtime import failures
from fusile.runtime.compiling import compiling
from fusile.scripts.explaining import explain, explains
from fusile.scripts.running import DEEPEST_RECURSION, as_script_error, with_source
from fusile.scripts.settings import Settings
from fusile.scripts.stored import key_of

if TYPE_CHECKING:
    from fusile.cluster.interpreting import HostProgram


def run_on_cluster(
    request: Request,
    settings: Settings,
    warn: Callable[[ScriptError], None],
    address: str | None,
    workers: int | None = None,
    memory: str | None = None,
) -> None:
    """Without an `address`, a local cluster runs for as long as the script does."""
    if address is not None and (workers or memory):
        raise ScriptError("--workers and --worker-memory describe a local cluster; leave out --scheduler", 1)
    try:
        connection.require_dask()
        program = _compiled(dataclasses.replace(request, on_cluster=True), settings, warn)
        threads = settings.options.threads
        client = (
            connection.local_cluster(workers, memory, threads)
            if address is None
            else connection.joined(address)
        )
        with _ending_on_sigterm(), client, _quiet_if_interrupted():
            _run(program, request, settings, warn)
    except ClusterError as error:
        raise ScriptError(str(error)) from None


def _compiled(request: Request, settings: Settings, warn: Callable[[ScriptError], None]) -> "HostProgram":
    from fusile.cluster.interpreting import HostProgram
    from fusile.frontends.daphne import script
    from fusile.scripts.building import run_whole_stages

    with as_script_error(request, ScriptError.COMPILATION), compiling(), timing.spending("compilation"):
        key_of(request, settings)  # for its error, if there is no script
        module, exits = script.build(request)
        explain(settings, "parse", module)
        run_whole_stages(module, settings)
    for warning in request.warnings:
        warn(with_source(warning, request))
    return HostProgram(module, exits)


def _run(
    program: "HostProgram", request: Request, settings: Settings, warn: Callable[[ScriptError], None]
) -> None:
    from distributed import KilledWorker

    from fusile.cluster.files import Files
    from fusile.cluster.interpreting import Interpreter
    from fusile.cluster.session import Session
    from fusile.cluster.trips import Left
    from fusile.explain import rehearsal
    from fusile.explain.pages.explanation import Explanation
    from fusile.explain.pages.listings import script_listings

    (cluster := connection.Cluster()).check()
    session = Session(cluster, settings.options.threads, logs=explains(settings, "cluster"))
    session.warn = lambda warning: warn(with_source(warning, request))
    kind = Interpreter if session.log is None else rehearsal.Recording
    interpreter = kind(program, session, Files(session, cluster))
    inputs: list[Any] = [{}] * len(program.functions["main"].args)
    with (
        as_script_error(request, ScriptError.EXECUTION),
        strings.session(),
        request.catalog.in_use(),
        timing.spending("execution"),
        _recursing_deeply(),
    ):
        try:
            interpreter.call("main", inputs)
        except Left as left:
            words = [*map(interpreter.frame.resolved, left.words)]
            failures.fail(program.exits[left.way_out].finish, words, failures.noted_position(left))
        except KilledWorker as error:
            cause = f"{error.allowed_failures + 1} workers died in one task, most likely for lack of memory"
            raise ScriptError(cause, position=failures.noted_position(error)) from error
        except ClusterError as error:
            raise ScriptError(str(error)) from None
    if isinstance(interpreter, rehearsal.Recording):
        findings = rehearsal.findings(request.path, interpreter, cluster.workers)
        if settings.recorder is not None:
            settings.recorder.on_cluster = findings
        if "cluster" in settings.explain:
            sys.stdout.flush()
            listings = script_listings(request.sources, request.path, findings.notes)
            print(Explanation(findings._replace(listings=listings)), file=sys.stderr)


@contextlib.contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """As on Ctrl-C, so that the cluster is shut down and drafts are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


@contextlib.contextmanager
def _quiet_if_interrupted() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        logging.disable()  # Dask would complain of each request that it has to drop
        raise


@contextlib.contextmanager
def _recursing_deeply() -> Iterator[None]:
    """Each call of a script's function takes several of the interpreter's frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
