"""Links object code into this process."""

import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
from numpy._core import multiarray

from fusile.lowlevel.machines import MACHINES, host_architecture
from fusile.runtime import cache, foreign_loops, numpy_sorts, system
from fusile.runtime.layouts import FIRM_SHARE, MAX_POOL_BYTES, SETTINGS
from fusile.runtime.threads import default_threads, grain, set_default

_CORE = "core"
ALLOCATOR = tuple(f"fusile_numpy_{name}" for name in ("malloc", "calloc", "realloc", "free"))
_CORE_EXPORTS = "fusile_settings", "fusile_after_fork", "fusile_drop_capsule", *ALLOCATOR


# llvmlite holds this re-entrant lock around every call into LLVM. Holding it across a fork keeps the
# child from inheriting another thread's half-finished compilation.
_lock = llvm.ffi.lib._lock._lock
system.around_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

_library_numbers = itertools.count()  # ORC never takes a name twice

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
leak = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class Library:
    """Linked machine code, which is unmapped when this object is freed."""

    def __init__(self, name: str, tracker: Any, exports: Sequence[str]) -> None:
        self.name = name
        self._addresses = {name: int(tracker[name]) for name in exports}
        # The garbage collector runs the finalizers of a cycle in any order, and one of them may still
        # call this code. It cannot see into a capsule, so the tracker lasts until this object is gone.
        leak(tracker)
        self._tracker = new_capsule(id(tracker), None, _core()["fusile_drop_capsule"])

    def __getitem__(self, name: str) -> int:
        return self._addresses[name]


def load(objects: Sequence[bytes], exports: Sequence[str], libraries: Sequence[str] = ()) -> Library:
    """Link objects with each other, the native run time, other `libraries`, CPython and the C library.

    Raises RuntimeError if a symbol is missing. The error names it, or else LLVM does on standard error.
    """
    with _lock:
        _core()
        name = f"library{next(_library_numbers)}"
        return Library(name, _link(name, objects, exports, [_CORE, *libraries]), exports)


def native_object(part: str) -> bytes:
    """The object code of one part of the native run time."""
    machine = MACHINES[{"x86_64": "sse2", "aarch64": "neon"}[host_architecture()]]

    def build() -> bytes:
        from fusile.runtime.native import parts

        return parts.compile_part(part, machine)

    return cache.remember(cache.key("native", part, machine.identity), build)


def core_address(name: str) -> int:
    with _lock:
        return int(_core()[name])


def store(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))


@functools.cache
def _shows_symbols() -> bool:
    return os.environ.get("FUSILE_SYMBOLS", "0") not in ("", "0")


@functools.cache
def _jit() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # LLVM's older linker maps each section by itself, and aborts if two of them land 2 GB apart.
    jit = llvm.create_lljit_compiler(use_jit_link=True)
    leak(jit)
    return jit


def _link(name: str, objects: Sequence[bytes], exports: Sequence[str], libraries: Sequence[str]) -> Any:
    folder = os.environ.get("FUSILE_DUMP_DIR")
    if not (folder or _shows_symbols()):
        return _linked(name, objects, exports, libraries)
    from fusile.runtime import symbols

    if folder:
        symbols.dump(objects, os.path.expanduser(folder))
    tracker = _linked(name, objects, [*exports, *symbols.global_functions(objects)], libraries)
    if _shows_symbols():
        leak(tracker)  # a map cannot say that an address has been reused
        symbols.announce(objects, tracker)
    return tracker


def _linked(name: str, objects: Sequence[bytes], exports: Sequence[str], libraries: Sequence[str]) -> Any:
    """What gives the address of each export, and keeps the code in memory."""
    imports = foreign_loops.symbols_in(objects) | numpy_sorts.symbols_in(objects)
    if sys.platform == "win32":  # where llvmlite has only the older linker
        from fusile.runtime import windows

        return windows.Linked(name, objects, libraries, imports)
    builder = llvm.JITLibraryBuilder()
    for library in libraries:
        builder.add_jit_library(library)
    for symbol, address in imports.items():
        builder.import_symbol(symbol, address)
    for image in objects:
        builder.add_object_img(image)
    for symbol in exports:
        builder.export_symbol(symbol)
    return builder.add_current_process().link(_jit(), name)


@functools.cache
def _core() -> Any:
    """Threads and memory. Never unloaded: workers run its code, and so do arrays when they are freed."""
    settings = _settings()
    core = _link(_CORE, [native_object(_CORE)], _CORE_EXPORTS, [])
    leak(core)
    store(core["fusile_settings"], settings)

    def restart() -> None:
        ctypes.PYFUNCTYPE(None)(core["fusile_after_fork"])()
        store(core["fusile_settings"], _settings())

    system.around_fork(after_in_child=restart)
    return core


def use_threads(count: int) -> None:
    """For all programs that do not choose their own number."""
    set_default(count)
    store(_core()["fusile_settings"], _settings())


def _settings() -> bytes:
    memory = system.memory_bytes() or 8 * MAX_POOL_BYTES
    firm = min(memory // FIRM_SHARE, MAX_POOL_BYTES)
    return SETTINGS.pack(
        default_threads=default_threads(),
        grain=grain(),
        pool_limit=firm if system.refuses_overcommit() else min(memory // 8, MAX_POOL_BYTES),
        firm_pool_limit=firm,
        use_huge_pages=multiarray._get_madvise_hugepage(),  # type: ignore[attr-defined]
    )
