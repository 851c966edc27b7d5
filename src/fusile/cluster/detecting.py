"""Tells Dask arrays from other objects, without importing Dask."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fusile.runtime.containers import holds_any


def is_dask_array(thing: Any) -> bool:
    return type(thing) is getattr(sys.modules.get("dask.array"), "Array", None)


def holds_dask_array(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return "dask.array" in sys.modules and holds_any((*args, *kwargs.values()), is_dask_array)
