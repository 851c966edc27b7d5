"""The options of `fusile.jit`."""

import operator
from typing import NamedTuple

TARGETS = ("cpu", "reference")


class Options(NamedTuple):
    strict: bool = False
    target: str | None = None
    threads: int | None = None
    schedule: str | None = None
    reassociate: bool = True

    def check(self) -> None:
        if self.target is not None and self.target not in TARGETS:
            raise ValueError(f"target is {self.target!r}; choose from {', '.join(map(repr, TARGETS))}")
        if self.threads is not None and operator.index(self.threads) < 1:
            raise ValueError("threads must be at least 1")
        if self.schedule is not None and not isinstance(self.schedule, str):
            raise TypeError("schedule must be the text of a transform script")

    @property
    def code_key(self) -> str:
        """What the compiled code depends on."""
        return repr((self.strict, self.schedule, self.reassociate))
