"""Finds NumPy's C routines for sorting and selecting, which need no GIL and give its own order of ties."""

import ctypes
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath as core  # type: ignore[attr-defined]

from fusile.operations import DType
from fusile.runtime.capsules import pointer_in

ROUTINES = "sort", "stable_sort", "argsort", "stable_argsort", "partition", "argpartition"
_PREFIX = "fusile_numpy_sorts_"
_SYMBOL = re.compile(f"{_PREFIX}([biuf][1248])".encode())

# Of NumPy's C API, which is the same in every release 2.x.
_GET_FUNCTIONS = 365  # `PyDataType_GetArrFuncs`
_SLOTS = {"sort": 33, "stable_sort": 35, "argsort": 36, "stable_argsort": 38}  # in `PyArray_ArrFuncs`

# The API has no selection, but builds for x86 export their vector code under its C++ name.
_CPP_TYPES = {
    "i2": "s",
    "u2": "t",
    "i4": "i",
    "u4": "j",
    "i8": "l",
    "u8": "m",
    "f2": "NS_4HalfE",
    "f4": "f",
    "f8": "d",
}
_CPP_FUNCTIONS = {"partition": ("QSelect", "PT_ll"), "argpartition": ("ArgQSelect", "PT_Plll")}
_TRIAL_LENGTH, _TRIAL_RANK = 700, 300  # long enough to pass through every stage of a routine

_tables: dict[str, ctypes.Array[ctypes.c_void_p]] = {}


def symbol(dtype: DType) -> str:
    """The symbol of this dtype's table, which has a pointer, or null, for each of `ROUTINES`."""
    return f"{_PREFIX}{dtype.kind}{dtype.itemsize}"


def has(dtype: DType, *routines: str) -> bool:
    table = _table(f"{dtype.kind}{dtype.itemsize}")
    return all(table[ROUTINES.index(each)] for each in routines)


def symbols_in(objects: Iterable[bytes]) -> dict[str, int]:
    """The address of each table that these object files name."""
    names = {name.decode() for each in objects for name in _SYMBOL.findall(each)}
    return {_PREFIX + name: ctypes.addressof(_table(name)) for name in names}


def _table(name: str) -> ctypes.Array[ctypes.c_void_p]:
    if name in _tables:
        return _tables[name]
    dtype, table = np.dtype(name), (ctypes.c_void_p * len(ROUTINES))()
    for place, routine in enumerate(ROUTINES):
        address = _from_api(dtype, routine) if routine in _SLOTS else _exported(name, routine)
        if address and _agrees(dtype, routine, address):
            table[place] = address
    return _tables.setdefault(name, table)  # code may already point at another thread's


def _from_api(dtype: DType, routine: str) -> int | None:
    api = ctypes.cast(pointer_in(core._ARRAY_API), ctypes.POINTER(ctypes.c_void_p))
    functions_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)(api[_GET_FUNCTIONS])
    address: int | None = functions_of(dtype)[_SLOTS[routine]]
    return address


def _exported(name: str, routine: str) -> int | None:
    """The address of the vector code that NumPy itself would choose on this CPU, if it exports that."""
    library, (function, parameters) = ctypes.CDLL(core.__file__), _CPP_FUNCTIONS[routine]
    for target in reversed(core.__cpu_dispatch__ if name in _CPP_TYPES else ()):
        variant = f"{function}_{target}"
        mangled = f"_ZN2np10qsort_simd{len(variant)}{variant}I{_CPP_TYPES[name]}EEv{parameters}"
        if core.__cpu_features__.get(target) and (found := getattr(library, mangled, None)):
            return ctypes.cast(found, ctypes.c_void_p).value
    return None


def _agrees(dtype: DType, routine: str, address: int) -> bool:
    """Whether the function arranges some numbers with many ties just as NumPy does."""
    numbers = (np.arange(_TRIAL_LENGTH) ** 2 % 1009 % 100 - 20).astype(dtype)
    values, order = numbers.copy(), np.arange(_TRIAL_LENGTH)
    arrays, selects = [values, order] if "arg" in routine else [values], routine in _CPP_FUNCTIONS
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (len(arrays) + 2))(address)
    function(*(each.ctypes.data for each in arrays), _TRIAL_LENGTH, _TRIAL_RANK if selects else None)
    original: Callable[..., Any] = getattr(np, routine.removeprefix("stable_"))
    wanted = original(numbers, _TRIAL_RANK) if selects else original(numbers, stable="stable" in routine)
    return np.array_equal(arrays[-1], wanted)
