"""The conditions under which the compiler runs."""

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator

from fusile.runtime import system

_RECURSION_LIMIT = 12_000  # passes recurse a few times for each level of nesting

_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


system.around_fork(after_in_child=_new_lock)


@contextlib.contextmanager
def compiling(*, deep: bool = True) -> Iterator[None]:
    """One thread at a time, and without the cycle collector, which would only scan the IR again and again.

    If `deep`, the recursion limit is raised meanwhile, for the whole process.
    """
    with _lock:
        collects, limit = gc.isenabled(), sys.getrecursionlimit()
        gc.disable()
        if deep:
            sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            yield
        finally:
            if deep:
                sys.setrecursionlimit(limit)
            if collects:
                gc.enable()
