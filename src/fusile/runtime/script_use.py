"""Warns of a script in `schedule=` that applies to no kernel.

One compilation cannot tell, since a function may have several regions. So this judges its first call.
What that compiled is kept in the cache, because the next process may compile nothing.
"""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fusile.errors import ScheduleWarning
from fusile.runtime import cache, matching

_NOTES: ContextVar[tuple[str, list[bytes]] | None] = ContextVar("script use", default=None)


def note(text: str, scripts: Iterable[str], kernels: Iterable[str]) -> None:
    """Records that a schedule, with scripts of these names, was applied to a program with these kernels."""
    if (watch := _NOTES.get()) and watch[0] == text:
        watch[1].append(json.dumps([sorted(scripts), sorted(kernels)]).encode())


@contextmanager
def checked(function: Any, text: str) -> Iterator[None]:
    notes: list[bytes] = []
    token = _NOTES.set((text, notes))
    try:
        yield
    finally:
        _NOTES.reset(token)
    if code := getattr(function, "__code__", None):
        key = cache.key("script use", matching.code_fingerprint(code), text)
        for each in notes:
            cache.append(key, each)
        _warn(function.__qualname__, [json.loads(each) for each in notes + cache.read_all(key)])


def _warn(title: str, notes: list[list[list[str]]]) -> None:
    scripts, kernels = ({name for each in notes for name in each[side]} for side in (0, 1))
    # If every kernel has its script, those that are left over are taken to be for other arguments.
    if (unused := scripts - kernels) and (not kernels or kernels - scripts):
        found = f"Its kernels are {', '.join(sorted(kernels))}" if kernels else "It has no kernels"
        warnings.warn(
            f"the schedule of `{title}` has scripts that match no kernel: {', '.join(sorted(unused))}. "
            f"{found}, for these arguments.",
            ScheduleWarning,
            stacklevel=5,
        )
