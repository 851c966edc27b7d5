"""LAPACK routines that programs call directly, through the pointers that SciPy exports for Cython.

Every argument goes by reference, as in Fortran. A small integer's word also serves as an `int` or a `char`.
"""

import ctypes
import functools
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

PREFIX = "lapack."

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def address_of(routine: str) -> int:
    capsule = importlib.import_module("scipy.linalg.cython_lapack").__pyx_capi__[routine.removeprefix(PREFIX)]
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


@dataclass(frozen=True)
class Lookup:
    """The callback that fills a program's pointer on first use, because importing `scipy.linalg` is slow."""

    routine: str

    def __call__(self, pointer: int) -> None:
        ctypes.c_void_p.from_address(pointer).value = address_of(self.routine)


def run(routine: str, operands: Sequence[Any]) -> None:
    """The same call, on real arrays that are laid out as the routine expects."""
    arrays = [np.asarray(each) for each in operands]
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address_of(routine))
    function(*(each.ctypes.data for each in arrays))
