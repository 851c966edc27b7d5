"""Runs a stored script, and turns whatever goes wrong into a `ScriptError` at the script's own line."""

import logging
import marshal
import traceback
import types
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from fusile.errors import CompileError, DeviceError, Position, ScriptError
from fusile.library import catalog
from fusile.library.daphne import strings
from fusile.library.scripts import timing
from fusile.library.scripts.numbers import input_name, numbers_in
from fusile.library.scripts.request import Request
from fusile.runtime import buffers, failures
from fusile.scripts.settings import Settings
from fusile.scripts.stored import CODE_NAME, Routine, StoredScript, key_of, stored_script
from fusile.scripts.tiers import Tiers
from fusile.targets.reference.namespace import NAMES

DEEPEST_RECURSION = 100_000
_MOST_LOADED = 16
_EXPECTED = (ArithmeticError, CompileError, DeviceError, ImportError, LookupError, OSError, ValueError)

_log = logging.getLogger("fusile.runtime")
_loaded: dict[tuple[str, int | None], "Script"] = {}  # the least recently used comes first


class Script:
    def __init__(self, stored: StoredScript, settings: Settings) -> None:
        self.stored = stored
        self._tiers = Tiers(stored.plans, stored.identity, stored.live or stored.snapshot, settings)
        names = {
            **NAMES,
            **{f"p{number}": part for number, part in enumerate(self._tiers.parts)},
            **{
                name: catalog.own_routine(*value) if isinstance(value, Routine) else value
                for name, value in stored.constants.items()
            },
            "memory": _memory(settings),
            "fail": self._fail,
            "POSITIONS": stored.positions,
        }
        exec(marshal.loads(stored.code), names)
        self._main: Callable[..., Any] = names["main"]

    def _fail(self, way_out: int, words: tuple[Any, ...]) -> NoReturn:
        if way_out < 0:
            raise SystemError("control reached a place that the compiler took to be unreachable")
        failures.fail(self.stored.failures[way_out], words)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        self._tiers.renew_allowance(self.stored.build_time)
        with np.errstate(all="ignore"), timing.spending("execution"):
            results = _completed(self._main(*[inputs] * self._main.__code__.co_argcount))
        variables: dict[str, Any] = results[0] if results else {}
        return variables


def _memory(settings: Settings) -> object:
    if not settings.options.is_for_device:
        return buffers
    from fusile.scripts import devices

    return devices.Memory(settings.options)


def _completed(call: Any) -> Any:
    """What a function of the script returns. `call` is that tuple already, or a generator to run for it."""
    callers: list[Generator[Any, Any, Any]] = []
    while callers or type(call) is not tuple:
        if type(call) is not tuple:
            if len(callers) > DEEPEST_RECURSION:
                callers[-1].throw(ScriptError(f"the recursion is more than {DEEPEST_RECURSION:,} calls deep"))
            callers.append(call)
            call = None
        try:
            call = callers[-1].send(call)
        except StopIteration as end:
            call = end.value
            callers.pop()
    return call


def run_script(
    request: Request, settings: Settings, inputs: Mapping[str, Any], warn: Callable[[ScriptError], None]
) -> dict[str, Any]:
    """Runs a script, and gives the variables that the request names.

    A caller that has encoded any strings holds a `strings.session()`.
    """
    with as_script_error(request, ScriptError.COMPILATION):
        script = _script(request, settings)
    for message, position in script.stored.warnings:
        warn(with_source(ScriptError(message, position=position), request))
    _log.info("running %s", request.path)
    numbers = {input_name(name): number for name, number in numbers_in(request.arguments).items()}
    with as_script_error(request, ScriptError.EXECUTION), strings.session(), request.catalog.in_use():
        return script({**inputs, **numbers})


def _script(request: Request, settings: Settings) -> Script:
    key = key_of(request, settings)
    script = _loaded.pop((key, settings.options.threads), None)
    if script is None or settings.is_watched or not script.stored.serves(request):
        with timing.spending("compilation"):
            script = Script(stored_script(key, request, settings), settings)
    _loaded[key, settings.options.threads] = script
    for stale in list(_loaded)[:-_MOST_LOADED]:
        _loaded.pop(stale, None)
    return script


# Errors


def position_in(frames: Iterable[tuple[types.FrameType, int]]) -> Position | None:
    """The script's position in the first of these frames that runs one."""
    for frame, line in frames:
        if frame.f_code.co_filename == CODE_NAME and line:
            position: Position | None = frame.f_globals["POSITIONS"][line - 1]
            return position
    return None


@contextmanager
def as_script_error(request: Request, status: int) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as cause:
        error = cause if isinstance(cause, ScriptError) else ScriptError(_described(cause), status)
        frames = reversed(list(traceback.walk_tb(cause.__traceback__)))
        error.position = error.position or failures.noted_position(cause) or position_in(frames)
        traceback.clear_frames(cause.__traceback__)  # they hold the script's matrices
        if error is cause:
            raise with_source(error, request) from error.__cause__
        raise with_source(error, request) from cause


def with_source(error: ScriptError, request: Request) -> ScriptError:
    error.source_line = error.source_line or (error.position and request.sources.line(error.position))
    return error


def _described(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory ({error})" if str(error) else "out of memory"
    if isinstance(error, RecursionError):
        return "the script is nested too deeply"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, _EXPECTED) and not isinstance(error, KeyError):
        return str(error)
    return f"internal error ({type(error).__name__}: {error})"
