"""Memory that a Python host passes by its address, and the result that a script saves for it."""

import ctypes
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.errors import ScriptError

_LOWEST_ADDRESS = 1 << 16  # no system maps the first pages
_run = threading.local()


def received(address: int, rows: int, columns: int, *, dtype: str) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    if address < _LOWEST_ADDRESS or address % size:
        raise ScriptError(f"{address} is not the address of a {dtype} array")
    memory = (ctypes.c_char * (rows * columns * size)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(rows, columns)


def save(value: Any) -> None:
    _run.saved = value


def saved() -> Any:
    return vars(_run).pop("saved", None)
