"""A test mode that counts the blocks of compiled code, and fails any chosen allocation.

It changes the run time, so it needs a process of its own.
"""

import contextlib
import ctypes
import functools
from pathlib import Path

from fusile.lowlevel.code import I64, PTR, VOID, Code
from fusile.runtime import cache, loader
from fusile.runtime.native import parts
from fusile.runtime.native.heap import memory as heap_memory
from fusile.runtime.native.records import atomically, global_memory, return_if

_SYMBOL = "allocation_counts"
_UNTIL_FAILURE, _LIVE = range(2)


def _count_allocations(module):
    def prologue(name, result, parameters, write):
        body = list(module.globals[name].blocks)
        module.globals[name].blocks.clear()
        code = Code(module, name, result, parameters)
        counts = global_memory(code, _SYMBOL, 16, exported=True)
        write(code, lambda which, step: atomically("add", counts.at(which, I64), step))
        code.jump(body[0])
        code.function.blocks.extend(body)

    def allocating(code, add):
        return_if(add(_UNTIL_FAILURE, -1).eq(1), 0)
        add(_LIVE, 1)

    def allocating_zeros(code, add):
        _, size, least = code.arguments
        with code.when(size >= least):  # or else it calls `fusile_alloc`
            allocating(code, add)

    def freeing(code, add):
        return_if(code.arguments[0].eq(0))
        add(_LIVE, -1)

    prologue("fusile_alloc", PTR, [PTR, I64], allocating)
    prologue("fusile_alloc_zeros", PTR, [PTR, I64, I64], allocating_zeros)
    prologue("fusile_free_scratch", VOID, [PTR], freeing)


def install():
    assert not loader._core.cache_info().currsize, "the run time is loaded already"
    identity = cache._installation() + Path(__file__).read_bytes()
    cache._installation = lambda: identity  # so that this code never mixes with the ordinary in a cache
    parts.PARTS["core"] += (_count_allocations,)
    loader._CORE_EXPORTS += (_SYMBOL,)
    heap_memory.SIZES = 0  # each object is then a block, which can fail by itself


def is_installed():
    return _SYMBOL in loader._CORE_EXPORTS


@functools.cache
def _counts():
    return (ctypes.c_int64 * 2).from_address(loader.core_address(_SYMBOL))


def live_blocks():
    return _counts()[_LIVE] if is_installed() else 0


def count_in(action):
    _counts()[_UNTIL_FAILURE] = 0
    action()
    return -_counts()[_UNTIL_FAILURE]


@contextlib.contextmanager
def failing(number):
    """The allocation of this number fails, counting from 1."""
    _counts()[_UNTIL_FAILURE] = number
    try:
        yield
    finally:
        _counts()[_UNTIL_FAILURE] = 0


def has_failed():
    """Within `failing`."""
    return _counts()[_UNTIL_FAILURE] <= 0
