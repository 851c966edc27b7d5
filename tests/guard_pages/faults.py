"""Turns a touch of a guard page into a failed assertion, so that the process lives on."""

import contextlib
import ctypes
import functools
import mmap
import platform
import signal
import struct

from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, new_module
from fusile.lowlevel.machines import host_machine
from fusile.runtime import loader
from fusile.runtime.native.records import as_pointer, atomically, global_memory

# Linux's `struct sigaction` and `siginfo_t`. Elsewhere, a touch ends the process.
_ACTION, _SA_SIGINFO, _SI_CODE, _SI_ADDR, _SEGV_ACCERR = struct.Struct("P128xi4xP"), 4, 8, 16, 2
_MOST_TOUCHES = 64


@functools.cache
def _handler():
    """It counts the touch, and opens the page so that the access can go on. Any other fault is fatal."""
    code = Code(module := new_module(), "on_fault", VOID, [I32, PTR, PTR])
    number, details, _ = code.arguments
    earlier = atomically("add", global_memory(code, "touches", 8, exported=True), 1)
    with code.when(details.at(_SI_CODE).load(I32).ne(_SEGV_ACCERR) | (earlier >= _MOST_TOUCHES)):
        code.call("signal", PTR, number, code.const(PTR, 0))
        code.ret()
    page = as_pointer(details.at(_SI_ADDR).load(I64) & -mmap.PAGESIZE)
    code.call(
        "mprotect", I32, page, code.word(mmap.PAGESIZE), code.const(I32, mmap.PROT_READ | mmap.PROT_WRITE)
    )
    code.ret()
    return loader.load([object_code(str(module), host_machine(), Effort.LEAST)], ["on_fault", "touches"])


@contextlib.contextmanager
def no_page_touched():
    if platform.system() != "Linux":
        yield
        return
    library, sigaction = _handler(), ctypes.CDLL(None).sigaction
    touches, before = (
        ctypes.c_int64.from_address(library["touches"]),
        ctypes.create_string_buffer(_ACTION.size),
    )
    touches.value = 0
    assert sigaction(signal.SIGSEGV, _ACTION.pack(library["on_fault"], _SA_SIGINFO, 0), before) == 0
    try:
        yield
    finally:
        sigaction(signal.SIGSEGV, before, None)
        assert not touches.value, "a guard page was touched"
