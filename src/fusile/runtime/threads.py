"""How many threads a program uses."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fusile.runtime import system

MAX_THREADS = 512

_CHOSEN: ContextVar[int | None] = ContextVar("threads", default=None)
_for_process: int | None = None


def set_default(threads: int) -> None:
    global _for_process
    _for_process = threads


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Sets `library_threads` while a script runs."""
    token = _CHOSEN.set(min(threads, MAX_THREADS))
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def default_threads() -> int:
    """What has been set, `FUSILE_NUM_THREADS`, or else the number of CPUs that this process may run on."""
    if _for_process is not None:
        return _for_process
    text = os.environ.get("FUSILE_NUM_THREADS", "").strip()
    if text.isdecimal() and int(text) > 0:
        return min(int(text), MAX_THREADS)
    if text:
        warnings.warn(f"ignoring FUSILE_NUM_THREADS={text!r}: not a positive integer", stacklevel=2)
    return min(system.usable_cpus(), MAX_THREADS)


def grain() -> int:
    """`FUSILE_GRAIN_SIZE`: the fewest tiles that a thread takes at once."""
    text = os.environ.get("FUSILE_GRAIN_SIZE", "").strip()
    return min(max(int(text), 1), 2**31) if text.isdecimal() else 1


def library_threads() -> int:
    """The most threads for the libraries that a script calls."""
    return _CHOSEN.get() or default_threads()
