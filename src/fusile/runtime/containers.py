"""Finds arrays of other libraries among a call's arguments, where the compiler would meet them."""

from collections.abc import Callable, Iterable
from typing import Any

_DEEPEST, _WIDEST = 2, 64  # of the containers that are looked into


def holds_any(things: Iterable[Any], is_sought: Callable[[Any], bool], depth: int = _DEEPEST) -> bool:
    for thing in things:
        members = thing.values() if type(thing) is dict else thing if isinstance(thing, tuple | list) else ()
        if is_sought(thing) or (
            depth and 0 < len(members) <= _WIDEST and holds_any(members, is_sought, depth - 1)
        ):
            return True
    return False
