"""What the run time asks of Windows."""

import ctypes
import functools
import mmap
import os
import sys
import weakref
from collections import ChainMap
from collections.abc import Mapping, Sequence
from ctypes import c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from fusile.runtime.linker import Block

assert sys.platform == "win32"

_COMMIT, _RESERVE, _RELEASE = 0x1000, 0x2000, 0x8000
_READ_WRITE, _EXECUTE_READ = 0x4, 0x20
_THIS_PROCESS, _LONGEST_PATH = -1, 1 << 15

_kernel = ctypes.CDLL("kernel32")
# Several libraries in a process have a `malloc` or a `pow`. These are the ones that CPython and NumPy use.
_LIBRARIES = ctypes.pythonapi, ctypes.CDLL("ucrtbase"), _kernel, ctypes.CDLL("ntdll")


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, _kernel))


_allocate = _function("VirtualAlloc", c_void_p, c_void_p, c_size_t, c_uint32, c_uint32)
_protect = _function("VirtualProtect", c_int, c_void_p, c_size_t, c_uint32, c_void_p)
_free = _function("VirtualFree", c_int, c_void_p, c_size_t, c_uint32)
_find = _function("GetProcAddress", c_void_p, c_void_p, ctypes.c_char_p)

_by_name: weakref.WeakValueDictionary[str, "Linked"] = weakref.WeakValueDictionary()


class Pages:
    def __init__(self, size: int, *, commits: bool = True) -> None:
        self.address: int = _allocate(None, size, _RESERVE | _COMMIT * commits, _READ_WRITE)
        if not self.address:
            raise MemoryError(f"cannot map {size} bytes")
        weakref.finalize(self, _free, self.address, 0, _RELEASE).atexit = False  # threads may still run it

    def make_executable(self, size: int) -> bool:
        return bool(_protect(self.address, size, _EXECUTE_READ, ctypes.byref(c_uint32())))


class Linked:
    """Machine code, which is in memory for as long as this object is."""

    def __init__(
        self, name: str, objects: Sequence[bytes], libraries: Sequence[str], imports: Mapping[str, int]
    ) -> None:
        self._libraries, block = [_by_name[each] for each in libraries], Block(objects)
        self._pages = pages = Pages(block.size)
        self._addresses: dict[str, int] = {each: pages.address + at for each, at in block.offsets.items()}
        known = ChainMap(dict(imports), *(each._addresses for each in self._libraries))
        contents = block.contents(pages.address, lambda symbol: known.get(symbol) or _in_process(symbol))
        ctypes.memmove(pages.address, contents, block.size)
        if not pages.make_executable(block.code_bytes):
            raise RuntimeError("the system refuses to make memory executable")
        _by_name[name] = self

    def __getitem__(self, symbol: str) -> int:
        if symbol not in self._addresses:
            raise RuntimeError(f"the symbol {symbol} is missing")
        return self._addresses[symbol]


@functools.cache
def _in_process(symbol: str) -> int:
    for library in _LIBRARIES:
        if address := _find(library._handle, symbol.encode()):
            return int(address)
    raise RuntimeError(f"the symbol {symbol} is missing")


def may_make_memory_executable() -> bool:
    """Not under the policy that prohibits dynamic code."""
    return Pages(mmap.PAGESIZE).make_executable(mmap.PAGESIZE)


def mapped_file(address: int) -> tuple[int, int] | str:
    """The identity of the file that is mapped there, or else its name. Shared memory has an empty one."""
    name = ctypes.create_unicode_buffer(_LONGEST_PATH)
    ask = _function("K32GetMappedFileNameW", c_uint32, c_void_p, c_void_p, c_void_p, c_uint32)
    ask(_THIS_PROCESS, address, name, len(name))
    try:
        status = os.stat(name.value if name.value.startswith("\\??") else rf"\\?\GLOBALROOT{name.value}")
    except OSError:
        return name.value
    return (status.st_dev, status.st_ino) if status.st_ino else name.value


def end_of_stack() -> int:
    low, high = c_size_t(), c_size_t()
    _function("GetCurrentThreadStackLimits", None, c_void_p, c_void_p)(ctypes.byref(low), ctypes.byref(high))
    return low.value


def memory_bytes() -> int | None:
    status = (c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its own size, and then the physical memory's
    return int(status[1]) if _function("GlobalMemoryStatusEx", c_int, c_void_p)(status) else None
