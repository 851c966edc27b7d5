"""Tells a clean error from a fault of Fusile's own."""

import collections
import contextlib
import os
import signal
import traceback
import warnings

from daphne import run_in

from fusile import ScriptError
from fusile.scripts.stored import CODE_NAME

_TICK, _MOST_TICKS = 0.25, 60  # CPU seconds; imports count too
_PLAIN = ScriptError, MemoryError, OSError


class _Stopped(BaseException):
    """With whether the script was running a loop of its own."""


@contextlib.contextmanager
def _watched(may_loop):
    def tick(_, frame):
        names = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
        is_busy = any("importlib" in name or name.endswith("tiers.py") for name in names)
        if (is_loop := may_loop and CODE_NAME in names and not is_busy) or next(ticks, None) is None:
            raise _Stopped(is_loop)

    ticks, before = iter(range(_MOST_TICKS)), signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, _TICK, _TICK)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def _origin(error):
    frames = [each for each in traceback.extract_tb(error.__traceback__) if "fusile" in each.filename]
    return f"{type(error).__name__} in {os.path.basename(frames[-1].filename)}:{frames[-1].name}"


def verdict(source, mode="python", **options):
    """One of "ran", "looped" and "refused", or else where the fault is; and the error."""
    try:
        with _watched(any(word in source for word in ("for", "while", "def"))), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", SyntaxWarning)
            run_in(mode, source, outputs=[], **options)
    except _Stopped as stop:
        return "looped" if stop.args[0] else _origin(stop), None
    except ScriptError as error:
        if error.__cause__ is not None and not isinstance(error.__cause__, _PLAIN):
            return _origin(error.__cause__), error
        return "refused" if error.position and error.message.strip() else "an error without a place", error
    return "ran", None


def assert_clean(cases, judge, least_run):
    """Gives the shortest case of each kind of fault. So many must run that the rest is likely to get far."""
    counts, faults = collections.Counter(), {}
    for case in cases:
        kind, error = judge(case)
        counts[kind] += 1
        if kind not in ("ran", "looped", "refused"):
            faults[kind] = min(filter(None, [faults.get(kind), f"{case}\n=> {error}"]), key=len)
    print(dict(counts))
    assert not faults, "\n\n".join(f"{kind}, {counts[kind]} times:\n{case}" for kind, case in faults.items())
    assert counts["ran"] >= least_run * counts.total() and counts["refused"]
