"""Prints where the time of each compilation goes, if `FUSILE_TIMES` is set."""

import collections
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The seconds of each step so far, and the name of the one under way.
_running: ContextVar[tuple[dict[str, float], str] | None] = ContextVar("stopwatch", default=None)


@contextmanager
def step(name: str) -> Iterator[None]:
    """A step's time leaves out that of the steps inside it. The outermost prints them all."""
    if os.environ.get("FUSILE_TIMES", "0") in ("", "0"):
        yield
        return
    seconds, outer = _running.get() or (collections.defaultdict(float), None)
    token, start = _running.set((seconds, "other" if outer is None else name)), time.perf_counter()
    try:
        yield
    finally:
        taken = time.perf_counter() - start
        _running.reset(token)
        if outer is None:
            _report(name, taken, seconds)
        else:
            seconds[name] += taken
            seconds[outer] -= taken


def _report(title: str, total: float, seconds: dict[str, float]) -> None:
    lines, rest = [f"fusile: {total * 1e3:.1f} ms for {title}"], total + seconds.pop("other", 0)
    if seconds:
        lines += [f"{each * 1e3:10.1f} ms  {name}" for name, each in (seconds | {"other": rest}).items()]
    print("\n".join(lines), file=sys.stderr)
