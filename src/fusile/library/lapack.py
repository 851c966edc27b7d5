"""LAPACK routines that programs call directly, through the pointers that SciPy exports for Cython.

Every argument goes by reference, as in Fortran. A small integer's word also serves as an `int` or a `char`.
"""

import ctypes
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusile.library import linalg_loops
from fusile.runtime import capsules

PREFIX = "lapack."


def address_of(routine: str) -> int | None:
    """A routine's address, or None if this release of SciPy lacks it or has it only for wider integers."""
    exported = getattr(importlib.import_module("scipy.linalg.cython_lapack"), "__pyx_capi__", {})
    capsule = exported.get(routine.removeprefix(PREFIX))
    if capsule is None or not capsules.name_of(capsule).endswith(" int *)"):
        return None
    return capsules.pointer_in(capsule)


@dataclass(frozen=True)
class Lookup:
    """The callback that fills a program's pointers on first use, because importing `scipy.linalg` is slow."""

    routine: str

    def __call__(self, pointers: int) -> None:
        is_scipys = self.routine.startswith(PREFIX)
        found = (address_of(self.routine),) if is_scipys else linalg_loops.addresses_of(self.routine)
        if not (found and found[0]):
            raise ImportError(f"the library has changed, and lacks {self.routine}; run `fusile cache clear`")
        for place, address in enumerate(found):
            ctypes.c_void_p.from_address(pointers + 8 * place).value = address


def run(routine: str, operands: Sequence[Any]) -> None:
    """Calls a routine from Python, on real arrays that are laid out as it expects."""
    arrays, address = [np.asarray(each) for each in operands], address_of(routine)
    assert address is not None
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)(*(each.ctypes.data for each in arrays))
