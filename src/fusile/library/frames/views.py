"""The views that the compiler could not tie to one registration, as when that is in a loop or a branch."""

from __future__ import annotations

import threading

from fusile.errors import ScriptError
from fusile.library.frames.tables import Frame


class _Registry(threading.local):
    def __init__(self) -> None:
        self.views: dict[str, Frame] = {}


_REGISTRY = _Registry()


def forget() -> None:
    _REGISTRY.views.clear()


def register(frame: Frame, *, name: str) -> None:
    _REGISTRY.views[name] = frame


def names() -> list[str]:
    return list(_REGISTRY.views)


def find(*, name: str) -> Frame:
    if name not in _REGISTRY.views:
        raise ScriptError(f"the view `{name}` has not been registered")
    return _REGISTRY.views[name]
