"""Has this Linux process compile as for macOS, and link the Mach-O objects that come of it."""

import ctypes
import struct
import types

import llvmlite.binding as llvm

from fusile.lowlevel import code
from fusile.lowlevel.machines import Machine
from fusile.runtime import system

TRIPLES = {"x86_64": "x86_64-apple-darwin23.0.0", "aarch64": "arm64-apple-darwin23.0.0"}

# What the run time may need of macOS's libSystem, beside CPython's functions and our own.
_C_LIBRARY = "__bzero bzero calloc free log madvise malloc memcpy memmove memset sched_yield sleep"
_THREADS = "attr_destroy attr_init attr_setstacksize create detach"
LIBSYSTEM = {*_C_LIBRARY.split(), *(f"pthread_{name}" for name in _THREADS.split())}
# None of these needs more of the loader than memory: no thread-local storage, initialisers or unwinding.
PLAIN_SECTIONS = {"__text", "__const", "__data", "__bss", "__common", *(f"__literal{n}" for n in (4, 8, 16))}

_MAGIC, _SEGMENT, _SYMBOL_TABLE, _EXTERNAL_AND_UNDEFINED = 0xFEEDFACF, 0x19, 0x2, 0x1


def _commands(image, wanted):
    magic, count = struct.unpack_from("<I12xI", image)
    assert magic == _MAGIC
    place = 32
    for _ in range(count):
        kind, size = struct.unpack_from("<II", image, place)
        if kind == wanted:
            yield image[place : place + size]
        place += size


def sections(image):
    listed = b"".join(each[72:] for each in _commands(image, _SEGMENT))
    return {name.rstrip(b"\0").decode() for (name,) in struct.iter_unpack("16s64x", listed)}


def imports(image):
    """By their names in C."""
    (table,) = _commands(image, _SYMBOL_TABLE)
    start, count, texts = struct.unpack_from("<8xIII", table)
    return {
        image[texts + name : image.index(0, texts + name)].decode().removeprefix("_")
        for name, kind in struct.iter_unpack("<IB11x", image[start : start + 16 * count])
        if kind == _EXTERNAL_AND_UNDEFINED
    }


class Mac(Machine):
    @property
    def triple(self):
        return TRIPLES[self.architecture]


def write_for_macos(patch):
    """`patch` is like `setattr`."""
    patch(system, "current", lambda: system.SYSTEMS["darwin"])
    patch(code, "sys", types.SimpleNamespace(platform="darwin"))


class _Builder(llvm.JITLibraryBuilder):
    """On a Mac, LLVM adds the underscores itself."""

    def add_object_img(self, image):
        assert sections(image) <= PLAIN_SECTIONS, sections(image)
        for name in imports(image):
            if name in LIBSYSTEM or name.startswith(("Py", "_Py")):
                self.import_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
        return super().add_object_img(image)

    def import_symbol(self, name, address):
        return super().import_symbol(f"_{name}", address)

    def export_symbol(self, name):
        return super().export_symbol(f"_{name}")

    def link(self, jit, name):
        return _Tracker(super().link(jit, name))


class _Tracker:
    def __init__(self, linked):
        self._linked = linked

    def __getitem__(self, name):
        return self._linked[f"_{name}"]


def run_as_on_macos():
    write_for_macos(setattr)
    Machine.triple = Mac.triple
    llvm.JITLibraryBuilder = _Builder
