"""Where a script's time goes, by phase. Only the command line reads and resets this."""

import collections
import contextlib
import time
from collections.abc import Iterator


class Stopwatch:
    """Charges each moment to one account."""

    def __init__(self) -> None:
        self.seconds: collections.defaultdict[object, float] = collections.defaultdict(float)
        self.account: object = None
        self._since = time.perf_counter()

    def switch(self, account: object) -> object:
        """Gives the account that was being charged."""
        previous, self.account = self.account, account
        self.seconds[previous] += time.perf_counter() - self._since
        self._since = time.perf_counter()
        return previous

    def reset(self) -> None:
        self.switch(None)
        self.seconds.clear()


PHASES = Stopwatch()


@contextlib.contextmanager
def spending(phase: str) -> Iterator[None]:
    outer = PHASES.switch(phase)
    try:
        yield
    finally:
        PHASES.switch(outer)
