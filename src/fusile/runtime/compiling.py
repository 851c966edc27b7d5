"""The conditions under which the compiler runs."""

import contextlib
import gc
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

from fusile.runtime import system

_RECURSION_LIMIT = 12_000  # passes recurse a few times for each level of nesting
_WORTH_COLLECTING = 20_000  # new objects


class _Earlier(NamedTuple):
    """The process's own settings, while the compiler has changed them."""

    collects: bool
    recursion_limit: int

    def restore(self) -> None:
        if sys.getrecursionlimit() == _RECURSION_LIMIT:  # or else another thread has chosen one since
            sys.setrecursionlimit(self.recursion_limit)
        if self.collects:
            gc.enable()


_lock = threading.RLock()
_earlier: list[_Earlier] = []  # one for each compilation under way, the outermost first


def _after_fork() -> None:
    """The thread that was compiling may not exist in the child."""
    global _lock, _earlier
    if _earlier:
        _earlier[0].restore()
    _lock, _earlier = threading.RLock(), []


system.around_fork(after_in_child=_after_fork)


def spare_from_collection() -> None:
    """Moves what importing the compiler has made to the oldest generation, unscanned, since it lasts."""
    if _earlier and _earlier[0].collects and not gc.get_freeze_count():  # or it would undo a user's `freeze`
        gc.freeze()
        gc.unfreeze()


def collect_garbage() -> None:
    """Collects the youngest generation, between steps of a compilation.

    IR is full of cycles, and in this way each object is scanned only once.
    """
    if _earlier and _earlier[0].collects and gc.get_count()[0] > _WORTH_COLLECTING:
        gc.collect(0)


def collect_traces() -> None:
    """Frees finished traces. They are cycles that hold the user's objects, and would keep a file open."""
    if _earlier and _earlier[0].collects:
        gc.collect(1)


@contextlib.contextmanager
def compiling(*, deep: bool = True) -> Iterator[None]:
    """Lets one thread compile at a time, without the cycle collector, which would keep scanning the IR.

    If `deep`, the recursion limit is raised meanwhile, for the whole process.
    """
    with _lock:
        under_way, earlier = _earlier, _Earlier(gc.isenabled(), sys.getrecursionlimit())
        under_way.append(earlier)
        try:
            gc.disable()
            if deep:
                sys.setrecursionlimit(max(earlier.recursion_limit, _RECURSION_LIMIT))
            yield
        finally:
            earlier.restore()
            under_way.pop()
