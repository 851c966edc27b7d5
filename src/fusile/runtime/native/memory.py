"""Array and scratch memory.

Small blocks come straight from malloc. Large ones wait in a bounded pool between uses, because
faulting in fresh pages can cost more than filling them. docs/runtime.md says when it gives them back.
"""

from typing import Any

from fusile.lowlevel.code import I1, I32, I64, PTR, VOID, Code, Value
from fusile.runtime import system
from fusile.runtime.layouts import FIRM_SHARE, INT, POINTER, WORD, Layout
from fusile.runtime.native import cpython as py
from fusile.runtime.native import host
from fusile.runtime.native.records import (
    Record,
    as_pointer,
    as_word,
    atomically,
    function_address,
    global_memory,
    leave_if,
    null,
    release_store,
    return_if,
    try_change,
)
from fusile.runtime.native.structs import (
    BLOCK,
    CALL,
    block_of,
    blocks_of,
    data_of,
    link_after,
    make_ring,
    settings,
    unlink,
)

_ALIGNMENT = 64
_LARGE_BYTES = 32 << 10
_HUGE_BYTES = 4 << 20  # where NumPy starts to ask for huge pages
_ABSURD_BYTES = 1 << 56
_POOL_BLOCKS = 64
_LOCK_ATTEMPTS = 2000
_WORTH_SWEEPING = 32 << 20  # malloc itself may keep as much
_SWEEP_SECONDS = 1

# A load stalls behind a store whose address is nearly the same modulo 4096. So large blocks start at
# different offsets, away from each other and from offset 16, where malloc puts NumPy's large arrays.
_ALIAS_PERIOD, _OFFSET_STEP, _OFFSETS = 4096, 512, 7

# Heads a ring of free blocks, the most recently used first.
_POOL = Layout(
    next=POINTER,
    previous=POINTER,
    lock=WORD,
    blocks=WORD,
    size=WORD,
    limit=WORD,
    fresh_blocks=WORD,
    has_sweeper=WORD,
    sweeps=INT,
)


def define(module: Any) -> None:
    pooling = _lock_pool, _trim_pool, _sweeper, _keep, _reuse, _large_block
    for step in (*pooling, _alloc, _free, _drop, _free_blocks, _owners):
        step(module)
    if host.has_python():
        _numpy_allocator(module)


def after_fork(code: Code) -> None:
    """Empties the pool in a child.

    Its blocks would fault on their next use anyway, and no thread sweeps them.
    """
    pool = _pool(code)
    with code.when(pool.lock.ne(0)):  # another thread was changing the pool, so it cannot be trusted
        pool.next = pool.lock = pool.blocks = pool.size = 0
    pool.has_sweeper = 0
    _empty_pool(code)


def _pool(code: Code) -> Record:
    return Record(_POOL, global_memory(code, "free_blocks", _POOL.size))


def _lock_pool(module: Any) -> None:
    """Locks the pool, or gives up if the holder has lost its CPU: malloc and free can always stand in."""
    code = Code(module, "lock_pool", I1, [], exported=False)
    pool = _pool(code)
    with code.range(0, _LOCK_ATTEMPTS):
        with code.when(try_change(pool.address("lock"), 0, 1)):
            with code.when(pool.next.eq(0)):
                make_ring(pool)
            code.ret(1)
        host.pause(code)
    code.ret(0)


def _leave_pool(pool: Record, block: Record) -> None:
    unlink(block)
    pool.blocks -= 1
    pool.size -= block.capacity


def _free_oldest(code: Code, pool: Record) -> None:
    oldest = Record(BLOCK, pool.previous)
    _leave_pool(pool, oldest)
    code.call("free", VOID, oldest.allocation)


def _empty_pool(code: Code) -> None:
    with code.when(code.call("lock_pool", I1)):
        code.call("trim_and_unlock_pool", VOID, code.word(0))


def _update_limit(code: Code) -> None:
    """Reads the limit on the address space again, since a process may change it at any time.

    That takes system calls, so only slow paths do it.
    """
    share = host.address_space(code).op("udiv", FIRM_SHARE)
    _pool(code).limit = share.min(settings(code).pool_limit)


def _trim_pool(module: Any) -> None:
    """Frees the oldest blocks until the pool is within a limit, and unlocks it."""
    code = Code(module, "trim_and_unlock_pool", VOID, [I64], exported=False)
    (limit,), pool = code.arguments, _pool(code)
    with code.forever() as done:
        leave_if((pool.size <= limit) & (pool.blocks <= _POOL_BLOCKS), done)
        _free_oldest(code, pool)
    release_store(pool.address("lock"), 0)
    code.ret()


def _sweeper(module: Any) -> None:
    """A thread that frees the blocks which nobody has used since its last sweep, until none is left."""
    code = Code(module, "sweeper", PTR, [PTR], exported=False)
    pool = _pool(code)
    with code.forever():
        host.sleep(code, _SWEEP_SECONDS)
        with code.when(code.call("lock_pool", I1)):
            with code.forever() as done:
                leave_if(pool.blocks.eq(0), done)
                leave_if(Record(BLOCK, pool.previous).freed_at.eq(pool.sweeps), done)
                _free_oldest(code, pool)
            pool.sweeps += 1
            pool.has_sweeper = goes_on = pool.blocks.min(1)
            release_store(pool.address("lock"), 0)
            return_if(goes_on.eq(0), 0)
    code.ret(0)


def _keep(module: Any) -> None:
    """Whether the pool has taken this large block."""
    code = Code(module, "keep_block", I1, [PTR], exported=False)
    block, pool = Record(BLOCK, code.arguments[0]), _pool(code)
    capacity = block.capacity
    with code.when(capacity >= _HUGE_BYTES):
        _update_limit(code)
    return_if(capacity > pool.limit, 0)
    # The next write to a small page that is marked so costs more, though far less than a fault.
    with code.when(pool.size + capacity > settings(code).firm_pool_limit):
        host.advise(code, data_of(block), capacity, system.current().disposable_advice)
    return_if(~code.call("lock_pool", I1), 0)
    link_after(pool, block)
    block.freed_at = pool.sweeps
    pool.blocks += 1
    pool.size += capacity
    with code.when((pool.size.min(pool.limit) > _WORTH_SWEEPING) & pool.has_sweeper.eq(0)):
        started = host.start_thread(code, function_address(code, "sweeper"), null(code))
        pool.has_sweeper = started.cast("zext", I64)
    code.call("trim_and_unlock_pool", VOID, pool.limit)
    code.ret(1)


def _reuse(module: Any) -> None:
    """The most recently used block that is at most a quarter too large, or null."""
    code = Code(module, "reuse_block", PTR, [I64], exported=False)
    (size,), pool = code.arguments, _pool(code)
    return_if(~code.call("lock_pool", I1), 0)
    cursor = code.variable(pool.next)
    with code.forever() as exhausted:
        block = Record(BLOCK, cursor.get())
        leave_if(block.pointer.eq(pool.pointer), exhausted)
        with code.when((block.capacity - size).compare("<=", size >> 2, unsigned=True)):
            _leave_pool(pool, block)
            release_store(pool.address("lock"), 0)
            code.ret(block.pointer)
        cursor.set(block.next)
    release_store(pool.address("lock"), 0)
    code.ret(0)


def _place_block(allocation: Value, capacity: Value, offset: Value | int, period: int) -> Record:
    """The first block in this allocation whose data starts at `offset` modulo `period`."""
    block = Record(BLOCK, allocation.at((offset - (as_word(allocation) + BLOCK.size)) & (period - 1)))
    block.allocation, block.capacity = allocation, capacity
    return block


def _large_block(module: Any) -> None:
    code = Code(module, "large_block", PTR, [I64], exported=False)
    (size,) = code.arguments
    return_if(size.compare(">", _ABSURD_BYTES, unsigned=True), 0)
    reused = code.call("reuse_block", PTR, size)
    return_if(reused.ne(0), reused)

    _update_limit(code)
    # Rounding up lets the block serve a slightly larger request next time.
    capacity = size + (size >> 5)
    total = capacity + (BLOCK.size + _ALIAS_PERIOD)
    allocation = code.variable(code.call("malloc", PTR, total))
    with code.when(allocation.get().eq(0)):
        _empty_pool(code)
        allocation.set(code.call("malloc", PTR, total))
        return_if(allocation.get().eq(0), 0)
    with code.when((size >= _HUGE_BYTES) & settings(code).use_huge_pages.ne(0)):
        host.advise(code, allocation.get(), total, system.current().huge_page_advice)
    turn = atomically("add", _pool(code).address("fresh_blocks"), 3).op("urem", _OFFSETS)
    code.ret(_place_block(allocation.get(), capacity, (turn + 1) * _OFFSET_STEP, _ALIAS_PERIOD).pointer)


def _handed_out(block: Record, call: Value, size: Value) -> Value:
    block.references, block.size, block.array = 1, size, 0
    make_ring(block)
    with call.code.when(call.ne(0)):
        link_after(blocks_of(Record(CALL, call)), block)
    return data_of(block)


def _alloc(module: Any) -> None:
    code = Code(module, "fusile_alloc", PTR, [PTR, I64])
    call, size = code.arguments
    found = code.variable(null(code))
    with code.either(size.compare("<", _LARGE_BYTES, unsigned=True)) as (small, large):
        with small:
            allocation = code.call("malloc", PTR, size + (BLOCK.size + _ALIGNMENT))
            return_if(allocation.eq(0), 0)
            found.set(_place_block(allocation, size, 0, _ALIGNMENT).pointer)
        with large:
            found.set(code.call("large_block", PTR, size))
            return_if(found.get().eq(0), 0)
    code.ret(_handed_out(Record(BLOCK, found.get()), call, size))

    # From a size on it gives fresh pages, with a capacity of zero: they need no filling, and skip the pool.
    code = Code(module, "fusile_alloc_zeros", PTR, [PTR, I64, I64])
    call, size, least = code.arguments
    total = size + (BLOCK.size + _ALIGNMENT)
    with code.when(size < least):
        code.ret(code.call("fusile_alloc", PTR, call, size))
    allocation = code.call("calloc", PTR, total, code.word(1))
    with code.when(allocation.eq(0)):
        code.ret(code.call("fusile_alloc", PTR, call, size))
    with code.when(settings(code).use_huge_pages.ne(0)):
        host.advise(code, allocation, total, system.current().huge_page_advice)
    code.ret(_handed_out(_place_block(allocation, code.word(0), 0, _ALIGNMENT), call, size))

    code = Code(module, "fusile_scratch", PTR, [I64])
    code.ret(code.call("fusile_alloc", PTR, null(code), *code.arguments))


def _free(module: Any) -> None:
    code = Code(module, "fusile_free_scratch", VOID, [PTR])
    (data,) = code.arguments
    return_if(data.eq(0))
    block = block_of(data)
    unlink(block)
    with code.when(block.capacity >= _LARGE_BYTES):
        return_if(code.call("keep_block", I1, block.pointer))
    code.call("free", VOID, block.allocation)
    code.ret()


def _owners(module: Any) -> None:
    def counted_block(owner: Value) -> Record:
        return_if(owner.eq(0) | (owner & 1).ne(0))
        return block_of(as_pointer(owner))

    code = Code(module, "fusile_retain", VOID, [I64])
    counted_block(code.arguments[0]).references += 1
    code.ret()

    code = Code(module, "fusile_release", VOID, [PTR, I64])
    block = counted_block(code.arguments[1])
    block.references = remaining = block.references - 1
    with code.when(remaining.eq(0)):
        code.call("fusile_drop", VOID, code.arguments[0], block.pointer)
    code.ret()


def _drop(module: Any) -> None:
    """Frees a block that the program is done with or, if Python has seen it, leaves that to its array."""
    code = Code(module, "fusile_drop", VOID, [PTR, PTR])
    call, block = code.arguments[0], Record(BLOCK, code.arguments[1])
    array = block.array
    with code.when(array.eq(0)):
        code.call("fusile_free_scratch", VOID, data_of(block))
        code.ret()
    if not host.has_python():
        code.unreachable()
        return
    code.call("fusile_lock", VOID, call)
    unlink(block)
    make_ring(block)
    block.references = 0
    with code.when(Record(py.ARRAY, array).data.ne(data_of(block))):  # its memory is elsewhere
        code.call("fusile_free_scratch", VOID, data_of(block))
    py.decref(array)
    code.ret()


def _free_blocks(module: Any) -> None:
    """Drops all that a call, or a task, still holds."""
    code = Code(module, "fusile_free_blocks", VOID, [PTR])
    (call,) = code.arguments
    head = blocks_of(Record(CALL, call))
    with code.forever() as done:
        block = Record(BLOCK, head.next)
        leave_if(block.pointer.eq(head.pointer), done)
        code.call("fusile_drop", VOID, call, block.pointer)
    code.ret()


def _numpy_allocator(module: Any) -> None:
    """The four functions of a NEP 49 handler. Each takes an unused context first."""
    code = Code(module, "fusile_numpy_malloc", PTR, [PTR, I64])
    code.ret(code.call("fusile_scratch", PTR, code.arguments[1]))

    code = Code(module, "fusile_numpy_calloc", PTR, [PTR, I64, I64])
    size = code.arguments[1] * code.arguments[2]  # NumPy has checked that an array's size fits
    data = code.call("fusile_scratch", PTR, size)
    with code.when(data.ne(0)):
        code.call("memset", PTR, data, code.const(I32, 0), size)
    code.ret(data)

    code = Code(module, "fusile_numpy_realloc", PTR, [PTR, PTR, I64])
    _, old, size = code.arguments
    new = code.call("fusile_scratch", PTR, size)
    with code.when(new.ne(0) & old.ne(0)):
        code.call("memcpy", PTR, new, old, size.min(block_of(old).size))
        with code.when(block_of(old).array.eq(0) | block_of(old).references.eq(0)):  # or a program uses it
            code.call("fusile_free_scratch", VOID, old)
    code.ret(new)

    code = Code(module, "fusile_numpy_free", VOID, [PTR, PTR, I64])
    code.call("fusile_free_scratch", VOID, code.arguments[1])
    code.ret()
