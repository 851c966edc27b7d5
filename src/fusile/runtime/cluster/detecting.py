"""Tells Dask arrays from other objects, without importing Dask."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

_DEEPEST, _WIDEST = 2, 64  # of the containers that are looked into


def is_dask_array(thing: Any) -> bool:
    return type(thing) is getattr(sys.modules.get("dask.array"), "Array", None)


def holds_dask_array(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return "dask.array" in sys.modules and any(_holds(each, _DEEPEST) for each in (*args, *kwargs.values()))


def _holds(thing: Any, depth: int) -> bool:
    if is_dask_array(thing):
        return True
    members = thing.values() if type(thing) is dict else thing if isinstance(thing, tuple | list) else ()
    return depth > 0 and len(members) <= _WIDEST and any(_holds(each, depth - 1) for each in members)
