"""Where a script's time goes: by phase, and by kernel. Only the command line reads and resets these."""

import collections
import contextlib
import time
from collections.abc import Iterator
from typing import TypeAlias

Timed: TypeAlias = tuple[str, tuple[tuple[str, int], ...]]  # a kernel's name, and its files and lines


class Stopwatch:
    """Charges each moment to one account."""

    def __init__(self) -> None:
        self.seconds: collections.defaultdict[object, float] = collections.defaultdict(float)
        self.counts: collections.Counter[object] = collections.Counter()
        self.account: object = None
        self._since = time.perf_counter()

    def switch(self, account: object) -> object:
        """Gives the account that was being charged."""
        previous, self.account = self.account, account
        self.seconds[previous] += time.perf_counter() - self._since
        self.counts[account] += 1
        self._since = time.perf_counter()
        return previous

    def reset(self) -> None:
        self.switch(None)
        self.seconds.clear()
        self.counts.clear()


PHASES, KERNELS = Stopwatch(), Stopwatch()


@contextlib.contextmanager
def spending(phase: str) -> Iterator[None]:
    outer = PHASES.switch(phase)
    try:
        yield
    finally:
        PHASES.switch(outer)


def enter_kernel(*, timed: Timed | None) -> None:
    KERNELS.switch(timed)
