"""Arrays that end, or start, at a guard page."""

import ctypes
import mmap

import numpy as np

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(count, dtype, at_end=True):
    """A flat array with a page that faults just past one of its ends."""
    page, size = mmap.PAGESIZE, count * np.dtype(dtype).itemsize
    inner = -(-size // page) * page
    mapping = mmap.mmap(-1, inner + 2 * page, mmap.MAP_PRIVATE)
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    for offset in (0, page + inner):
        assert _mprotect(address + offset, page, 0) == 0
    return np.frombuffer(mapping, dtype, count, page + (inner - size if at_end else 0))


def guarded_copy(array, at_end=True):
    duplicate = guarded(array.size, array.dtype, at_end).reshape(array.shape)
    duplicate[...] = array
    return duplicate
