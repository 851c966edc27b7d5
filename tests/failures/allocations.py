"""A test mode that counts the blocks of compiled code, and fails any chosen allocation.

It changes the run time, so it needs a process of its own.
"""

import contextlib
import ctypes
import functools
from pathlib import Path

from fusile.lowlevel.code import I64, PTR, VOID, Code
from fusile.runtime import cache, loader
from fusile.runtime.heap import HEAP
from fusile.runtime.native import parts
from fusile.runtime.native.heap.routines import Heap
from fusile.runtime.native.records import as_pointer, atomically, global_memory, return_if

_SYMBOL = "allocation_counts"
_UNTIL_FAILURE, _LIVE, _IS_CLOSING, _WAS_CLOSING = range(4)


def _begin_with(module, name, result, parameters, write):
    body = list(module.globals[name].blocks)
    module.globals[name].blocks.clear()
    write(code := Code(module, name, result, parameters))
    code.jump(body[0])
    code.function.blocks.extend(body)


def _count(code, which):
    return global_memory(code, _SYMBOL, 32, exported=True).at(which, I64)


def _count_allocations(module):
    def add(code, which, step):
        return atomically("add", _count(code, which), step)

    def allocating(code):
        with code.when(add(code, _UNTIL_FAILURE, -1).eq(1)):
            _count(code, _WAS_CLOSING).store(_count(code, _IS_CLOSING).load(I64))
            code.ret(0)
        add(code, _LIVE, 1)

    def closed(code):
        _count(code, _IS_CLOSING).store(code.word(0))

    def allocating_zeros(code):
        _, size, least = code.arguments
        with code.when(size >= least):  # or else it calls `fusile_alloc`
            allocating(code)

    def freeing(code):
        return_if(code.arguments[0].eq(0))
        add(code, _LIVE, -1)

    _begin_with(module, "fusile_alloc", PTR, [PTR, I64], allocating)
    _begin_with(module, "fusile_alloc_zeros", PTR, [PTR, I64, I64], allocating_zeros)
    _begin_with(module, "fusile_free_scratch", VOID, [PTR], freeing)
    _begin_with(module, "fusile_free_blocks", VOID, [PTR], closed)
    code = Code(module, "note_closing", VOID, [])
    _count(code, _IS_CLOSING).store(code.word(1))
    code.ret()


def _let_objects_fail(module):
    """Small ones come from chunks, and any of them could be the one that needs a new chunk."""

    def allocating(code):
        h = Heap(HEAP, code.arguments[0])
        with code.when(h.tuples.ne(0)):  # the heap's own objects always fit the first
            code.call("fusile_free_scratch", VOID, as_pointer(h.must("block", 0)))

    _begin_with(module, "fusile_heap_allocate", I64, [PTR, I64, I64], allocating)
    _begin_with(module, "fusile_heap_close", I64, [PTR], lambda code: code.call("note_closing", VOID))


def install():
    assert not loader._core.cache_info().currsize, "the run time is loaded already"
    identity = cache._installation() + Path(__file__).read_bytes()
    cache._installation = lambda: identity  # so that this code never mixes with the ordinary in a cache
    parts.PARTS["core"] += (_count_allocations,)
    parts.PARTS["heap"] += (_let_objects_fail,)
    loader._CORE_EXPORTS += (_SYMBOL,)


def is_installed():
    return _SYMBOL in loader._CORE_EXPORTS


@functools.cache
def _counts():
    return (ctypes.c_int64 * 4).from_address(loader.core_address(_SYMBOL))


def live_blocks():
    return _counts()[_LIVE] if is_installed() else 0


def count_in(action):
    _counts()[_UNTIL_FAILURE] = 0
    action()
    return -_counts()[_UNTIL_FAILURE]


@contextlib.contextmanager
def failing(number):
    """The allocation of this number fails, counting from 1."""
    _counts()[_UNTIL_FAILURE], _counts()[_WAS_CLOSING] = number, 0
    try:
        yield
    finally:
        _counts()[_UNTIL_FAILURE] = 0


def has_failed():
    """Within `failing`."""
    return _counts()[_UNTIL_FAILURE] <= 0


def has_failed_while_closing():
    """As the heap wrote its containers back, at the end of a call."""
    return bool(_counts()[_WAS_CLOSING])
