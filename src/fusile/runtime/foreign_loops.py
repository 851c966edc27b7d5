"""Finds the inner loops of SciPy's ufuncs, so that machine code calls them with no return to Python."""

import ctypes
import functools
import re
import sys
from collections.abc import Iterable

import numpy as np

from fusile.operations import FOREIGN, Foreign

PREFIX = "fusile_"
_SYMBOL = re.compile(f"{PREFIX}({FOREIGN}\\w+)".encode())
Loop = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class _Ufunc(ctypes.Structure):
    _fields_ = (
        ("header", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("loop_count", ctypes.c_int),
    )


def inner_loop(ufunc: np.ufunc, types: str) -> tuple[int, int | None] | None:
    """The address of a ufunc's loop for these types, and the data pointer that it takes last.

    None if it has none.
    """
    inside = _Ufunc.from_address(id(ufunc))
    if types not in ufunc.types or (inside.counts[0], inside.loop_count) != (ufunc.nin, ufunc.ntypes):
        return None
    place = ufunc.types.index(types)
    loop, data = inside.functions[place], inside.data[place] if inside.data else None
    return (loop, data) if loop else None


@functools.cache
def binding(foreign: Foreign) -> ctypes.Array[ctypes.c_void_p] | None:
    """The `inner_loop` in memory. None if there is none, or if it does not give what the ufunc does."""
    found = inner_loop(foreign.ufunc, f"{foreign.inputs}->{foreign.outputs}")
    return (ctypes.c_void_p * 2)(*found) if found and _agrees(foreign, *found) else None


def _agrees(foreign: Foreign, loop: int, data: int | None) -> bool:
    inputs = [np.array([1, 2, 3], letter) for letter in foreign.inputs]
    outputs = [np.zeros(3, letter) for letter in foreign.outputs]
    pointers = np.array([each.ctypes.data for each in inputs + outputs], np.uintp)
    steps, count = np.array([each.itemsize for each in inputs + outputs], np.intp), np.array([3], np.intp)
    Loop(loop)(pointers.ctypes.data, count.ctypes.data, steps.ctypes.data, data)
    with np.errstate(all="ignore"):
        wanted = foreign.ufunc(*inputs, *map(np.empty_like, outputs))
    return np.array_equal(np.reshape(wanted, (-1, 3)), outputs, equal_nan=True)


def symbols_in(objects: Iterable[bytes]) -> dict[str, int]:
    """The address of each binding that these object files name."""
    names = {name.decode() for each in objects for name in _SYMBOL.findall(each)}
    bindings = {name: binding(foreign) for name in names if (foreign := Foreign.named(name))}
    return {PREFIX + name: ctypes.addressof(each) for name, each in bindings.items() if each is not None}


def reports_errors() -> bool:
    """Whether `scipy.special.errstate` asks for a warning or an exception, which only SciPy gives."""
    if (special := sys.modules.get("scipy.special")) is None:
        return False
    actions = special.geterr()
    actions.pop("memory", None)  # which raises by default
    return set(actions.values()) != {"ignore"}
