"""A compiled script as plain data, and how it is found again. This does not import the compiler."""

import logging
import pickle
from dataclasses import replace
from typing import Any, NamedTuple

from fusile.errors import Position, ScriptError
from fusile.library.scripts import timing
from fusile.library.scripts.numbers import numbers_in
from fusile.library.scripts.request import Request
from fusile.library.scripts.sources import Question
from fusile.runtime import cache, stopwatch
from fusile.runtime.compiling import compiling
from fusile.scripts.settings import Settings
from fusile.scripts.tiers import Plan

CODE_NAME = "<fusile script>"

_log = logging.getLogger("fusile.compiler")


class Routine(NamedTuple):
    """Among the constants, it stands for a function of `fusile.library`."""

    name: str
    options: str


class StoredScript(NamedTuple):
    identity: str
    seen: dict[Question, bytes]
    fixed: dict[str, str]  # the script arguments whose very values it depends on
    warnings: tuple[tuple[str, Position | None], ...]
    code: bytes  # marshalled
    positions: tuple[Position | None, ...]  # of each line of the code
    constants: dict[str, Any]
    failures: tuple[Any, ...]  # the `finish` of each exit
    plans: tuple[Plan, ...]
    build_time: int  # by the model
    snapshot: bytes  # of the IR, from which parts are compiled
    live: Any = None  # what that holds, in the process that has built it

    def serves(self, request: Request) -> bool:
        """Whether it fits a request that has its key: the fixed arguments and the files are as they were."""
        return self.fixed.items() <= request.arguments.items() and request.sources.still_answer(self.seen)


def key_of(request: Request, settings: Settings) -> str:
    try:
        text = request.sources.text(request.path)
    except OSError as error:
        raise ScriptError(f"cannot read {request.path}: {error.strerror}", ScriptError.PARSING) from None
    device = ""
    if settings.options.is_for_device:
        from fusile.scripts import devices

        device = devices.identity(settings.options)
    numbers = numbers_in(request.arguments)
    general = replace(request, arguments={n: v for n, v in request.arguments.items() if n not in numbers})
    types = sorted((name, number.dtype.name) for name, number in numbers.items())
    return cache.portable_key("script", text, repr((general, types)), settings.code_key, device)


def stored_script(key: str, request: Request, settings: Settings) -> StoredScript:
    """The request's script: from the cache, or else newly compiled."""
    for data in () if settings.is_watched else reversed(cache.read_all(key)):
        script: StoredScript = pickle.loads(data)
        if script.serves(request):
            _log.info("found %s in the cache", request.path)
            return script
    _log.info("compiling %s", request.path)
    with compiling(), timing.spending("compilation"), stopwatch.step("the script"):
        from fusile.scripts.building import build

        script = build(key, request, settings)
        cache.append(key, pickle.dumps(script._replace(live=None)))
    return script
