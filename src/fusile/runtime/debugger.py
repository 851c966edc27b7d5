"""Hands linked objects to GDB's JIT interface, which llvmlite connects only to LLVM's older linker."""

import ctypes
import functools
import mmap
from collections.abc import Callable
from typing import cast

import llvmlite.binding as llvm

from fusile.runtime import elf

_DESCRIPTOR, _BREAKPOINT = "__jit_debug_descriptor", "__jit_debug_register_code"
_LANDMARK = "LLVMPY_DisposeString"  # any function that the library exports
_REGISTER = 1


class _Entry(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("previous", ctypes.c_void_p),
        ("image", ctypes.c_char_p),
        ("size", ctypes.c_uint64),
    )


class _Descriptor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("action", ctypes.c_uint32),
        ("relevant", ctypes.c_void_p),
        ("first", ctypes.c_void_p),
    )


def register(image: bytes) -> None:
    """Tells GDB of an object file, for good.

    The caller holds llvmlite's lock, as does whoever else changes GDB's list.
    """
    if (interface := _interface()) is None:
        return
    descriptor, notify = interface
    entry = _Entry(descriptor.first, None, image, len(image))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(entry))
    if descriptor.first:
        _Entry.from_address(descriptor.first).previous = ctypes.addressof(entry)
    descriptor.first = descriptor.relevant = ctypes.addressof(entry)
    descriptor.action = _REGISTER
    notify()


@functools.cache
def _interface() -> tuple[_Descriptor, Callable[[], None]] | None:
    """The descriptor and the function of GDB's JIT interface.

    LLVM has them but does not export them, so they are found as GDB finds them: in the library's symbol
    table.
    """
    library, names = llvm.ffi.lib._lib, (_DESCRIPTOR, _BREAKPOINT, _LANDMARK)
    with open(library._name, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        symbols = elf.Image(cast(bytes, data)).symbols() if data[:4] == elf.MAGIC else ()
        offsets = {each.name: each.offset for each in symbols if each.name in names and each.section}
    if len(offsets) < len(names):
        return None
    base = (ctypes.cast(library[_LANDMARK], ctypes.c_void_p).value or 0) - offsets[_LANDMARK]
    notify = ctypes.PYFUNCTYPE(None)(base + offsets[_BREAKPOINT])
    return _Descriptor.from_address(base + offsets[_DESCRIPTOR]), notify
