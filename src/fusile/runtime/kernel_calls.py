"""Calls a CPU's kernels from Python, through the C entry point that each one has."""

import ctypes
import functools
from collections.abc import Callable, Sequence

import numpy as np

from fusile.runtime import loader

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_int64, ctypes.c_void_p)


def load_kernels(
    objects: Sequence[bytes], names: Sequence[str], threads: int
) -> dict[str, Callable[..., None]]:
    """A function for each named kernel. Each takes NumPy scalars, and a pointer as a uint64."""
    if not names:
        return {}
    library = loader.load(objects, names)
    return {name: functools.partial(_call, library, name, threads) for name in names}


def _call(library: loader.Library, name: str, threads: int, *arguments: np.generic) -> None:
    words = b"".join(each.tobytes().ljust(8, b"\0") for each in arguments)
    if _ENTRY(library[name])(words, threads, None):
        raise MemoryError(f"{name} has no memory for its scratch")
