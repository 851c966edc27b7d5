"""The options of `fusile.jit`."""

import operator
import re
from typing import NamedTuple

TARGETS = ("cpu", "reference", "cuda", "opencl", "opencl:gpu", "opencl:accelerator", "opencl:cpu")
_ARCHITECTURE = re.compile(r"cuda:sm_([7-9]|[1-9][0-9])[0-9]")


class Options(NamedTuple):
    strict: bool = False
    target: str | None = None
    threads: int | None = None
    schedule: str | None = None
    reassociate: bool = True
    profile: bool = False

    def check(self) -> None:
        if self.target not in (None, *TARGETS) and not _ARCHITECTURE.fullmatch(str(self.target)):
            choices = ", ".join(map(repr, TARGETS))
            raise ValueError(f"target is {self.target!r}; choose from {choices}, or one like 'cuda:sm_90'")
        if self.threads is not None and operator.index(self.threads) < 1:
            raise ValueError("threads must be at least 1")
        if self.schedule is not None and not isinstance(self.schedule, str):
            raise TypeError("schedule must be the text of a transform script")

    @property
    def is_for_device(self) -> bool:
        return self.target is not None and self.target.startswith(("cuda", "opencl"))

    @property
    def code_key(self) -> str:
        """What the compiled code depends on."""
        return repr((self.strict, self.schedule, self.reassociate, self.profile))
