"""Calls compiled kernels from Python, through the C entry point that each one has."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fusile.dialects.kernel import kernels_of
from fusile.lowlevel.machines import Machine
from fusile.runtime import loader
from fusile.targets.cpu import linking
from fusile.targets.reference.memory import Buffer

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_int64)


def native_kernels(module: ModuleOp, machine: Machine, threads: int = 0) -> dict[str, Callable[..., None]]:
    """The scheduled kernels of a module. Each takes a `Buffer` for a pointer, and NumPy scalars."""
    names = [kernel.sym_name.data for kernel in kernels_of(module)]
    if not names:
        return {}
    # The whole text stands for the schedule: a kernel that was read from a file may be named anything.
    library = loader.load(linking.kernel_objects(module, machine, str(module)), names)
    return {name: functools.partial(_call, library, name, threads) for name in names}


def _call(library: loader.Library, name: str, threads: int, *arguments: Any) -> None:
    items = (np.uint64(each.address % 2**64) if isinstance(each, Buffer) else each for each in arguments)
    words = b"".join(item.tobytes().ljust(8, b"\0") for item in items)
    if _ENTRY(library[name])(words, threads):
        raise MemoryError(f"{name} has no memory for its scratch")
