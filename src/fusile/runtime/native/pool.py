"""The thread pool.

Every thread has a seat, which holds its share of the tiles; the caller's is seat 0. The caller fills
in the shares, offers the job to each worker, works, and withdraws the offers that nobody took. So it
waits only for workers that are running, and others steal the share of one that is slow to wake.
"""

from typing import Any

from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.runtime.layouts import POINTER, WORD, Layout, padding
from fusile.runtime.native import host
from fusile.runtime.native.records import (
    Record,
    acquire_load,
    as_pointer,
    as_word,
    atomically,
    function_address,
    global_memory,
    leave_if,
    release_store,
    return_if,
    try_change,
)
from fusile.runtime.native.structs import CALL, settings
from fusile.runtime.signature import Status
from fusile.runtime.threads import MAX_THREADS

_SPIN_NANOSECONDS = 50_000
_PAUSES_PER_CLOCK_READING = 32
_PAUSES_BEFORE_YIELDING = 512
_SMALLEST_CHUNK_SHIFT = 4  # a share goes in chunks of 1/2, 1/4, 1/8, 1/16 and 1/16

# Only the caller offers and withdraws; only the worker makes the other moves.
_IDLE, _OFFERED, _WORKING, _ASLEEP = range(4)

# Padding keeps what one thread writes off the cache lines that others are reading.
_SEAT = Layout(
    next=WORD,
    end=WORD,
    smallest_chunk=WORD,
    task=POINTER,
    env=POINTER,
    threads=WORD,
    waker_cpu=WORD,
    gap=padding(8),
    state=WORD,
    alarm=POINTER,  # a lock that the worker blocks on, and the caller releases
    tail=padding(48),
)
_POOL = Layout(
    busy=WORD,
    workers=WORD,
    gap=padding(112),
    failure=WORD,
    polled_call=WORD,  # see `report_poll`
)


def define(module: Any) -> None:
    for step in (_thread_count, _work, _worker, _start_workers, _join, _parallel_for):
        step(module)


def after_fork(code: Code) -> None:
    pool = _pool(code)
    pool.busy = pool.workers = 0


def report_poll(code: Code, call: Value) -> None:
    """Workers cannot check for signals, so they ask the caller to poll while it waits for them."""
    address = _pool(code).address("polled_call")
    with code.when(acquire_load(address).eq(0)):
        release_store(address, as_word(call))


def _pool(code: Code) -> Record:
    return Record(_POOL, global_memory(code, "thread_pool", _POOL.size))


def _seat(code: Code, index: Value) -> Record:
    return Record(_SEAT, global_memory(code, "seats", _SEAT.size * MAX_THREADS), index)


def _thread_count(module: Any) -> None:
    code = Code(module, "fusile_thread_count", I64, [I64])
    (threads,) = code.arguments
    code.ret((threads > 0).select(threads.min(MAX_THREADS), settings(code).default_threads))


def _work(module: Any) -> None:
    """Runs what is left of this seat's share, and then of every other."""
    code = Code(module, "work", VOID, [I64], exported=False)
    (index,) = code.arguments
    own, failure = _seat(code, index), _pool(code).address("failure")
    task, env, threads = own.task, own.env, own.threads
    with code.range(index, index + threads) as position:
        share = _seat(code, (position < threads).select(position, position - threads))
        end = share.end
        with code.forever() as exhausted:
            remaining = end - acquire_load(share.address("next"))
            leave_if(remaining <= 0, exhausted)
            return_if(acquire_load(failure).ne(0))
            size = (remaining >> 1).max(share.smallest_chunk)
            first = atomically("add", share.address("next"), size)
            leave_if(first >= end, exhausted)
            status = code.call_pointer(task, I32, env, first, (first + size).min(end))
            with code.when(status.ne(0)):
                release_store(failure, status.cast("sext", I64))
    code.ret()


def _worker(module: Any) -> None:
    code = Code(module, "worker", PTR, [PTR], exported=False)
    index = as_word(code.arguments[0])
    seat = _seat(code, index)
    state = seat.address("state")
    host.reset_floating_point_mode(code)
    with code.forever(), code.forever() as restart_spinning:
        bedtime = host.nanoseconds(code) + _SPIN_NANOSECONDS
        with code.forever() as tired:
            with code.range(0, _PAUSES_PER_CLOCK_READING):
                with code.when(acquire_load(state).eq(_OFFERED)):
                    with code.when(try_change(state, _OFFERED, _WORKING)):
                        code.call("work", VOID, index)
                        release_store(state, _IDLE)
                    code.jump(restart_spinning)
                host.pause(code)
            leave_if(host.nanoseconds(code) > bedtime, tired)
        with code.when(try_change(state, _IDLE, _ASLEEP)):
            host.wait_for_alarm(code, seat.alarm)
            # With no idle CPU, as while OpenBLAS spins, a thread wakes on its waker's and stays there.
            host.leave_cpu(code, seat.waker_cpu)
    code.ret(0)


def _start_workers(module: Any) -> None:
    """Starts any workers that are missing.

    Gives the job's threads: fewer than asked if the system refuses.
    """
    code = Code(module, "start_workers", I64, [I64], exported=False)
    (threads,), pool = code.arguments, _pool(code)
    with code.range(pool.workers + 1, threads) as index:
        seat = _seat(code, index)
        alarm = host.new_alarm(code)
        return_if(alarm.eq(0), index)
        seat.state, seat.alarm = _IDLE, alarm
        with code.when(~host.start_thread(code, function_address(code, "worker"), as_pointer(index))):
            host.free_alarm(code, alarm)
            code.ret(index)
        pool.workers = index
    code.ret(threads)


def _join(module: Any) -> None:
    code = Code(module, "join", VOID, [PTR], exported=False)
    (state,) = code.arguments
    with code.when(acquire_load(state).eq(_OFFERED)):
        return_if(try_change(state, _OFFERED, _IDLE))
    with code.forever():
        with code.range(0, _PAUSES_BEFORE_YIELDING):
            return_if(acquire_load(state).ne(_WORKING))
            host.pause(code)
        host.yield_cpu(code)  # the worker may be waiting for this very CPU
        code.call("fusile_poll", I32, as_pointer(acquire_load(_pool(code).address("polled_call"))))
    code.ret()


def _parallel_for(module: Any) -> None:
    code = Code(module, "fusile_parallel_for", I32, [PTR, PTR, I64, I64])
    task, env, tiles, requested = code.arguments
    pool, inline = _pool(code), code.block()
    return_if(tiles <= 0, 0)
    wanted = code.call("fusile_thread_count", I64, requested).min((tiles / settings(code).grain).max(1))
    leave_if(wanted.eq(1), inline)
    leave_if(~try_change(pool.address("busy"), 0, 1), inline)
    threads = code.call("start_workers", I64, wanted)
    with code.when((pool.failure | pool.polled_call).ne(0)):
        pool.failure = pool.polled_call = 0

    share = tiles / threads
    extra = tiles - share * threads
    with code.range(0, threads) as index:
        seat = _seat(code, index)
        first = index * share + index.min(extra)
        seat.next, seat.end = first, first + share + (index < extra).cast("zext", I64)
        seat.smallest_chunk = ((share >> _SMALLEST_CHUNK_SHIFT) + 1).max(settings(code).grain)
        seat.task, seat.env, seat.threads = task, env, threads
    with code.range(1, threads) as index:
        seat = _seat(code, index)
        with code.when(atomically("xchg", seat.address("state"), _OFFERED).eq(_ASLEEP)):
            seat.waker_cpu = host.current_cpu(code)
            host.ring_alarm(code, seat.alarm)
    code.call("work", VOID, code.word(0))
    with code.range(1, threads) as index:
        code.call("join", VOID, _seat(code, index).address("state"))
    # The caller may have polled while it waited, too late for any task to see what came of that.
    polled = Record(CALL, as_pointer(pool.polled_call))
    with code.when(polled.pointer.ne(0)), code.when(polled.raised.ne(0)):
        pool.failure = int(Status.RAISED)
    failure = pool.failure
    release_store(pool.address("busy"), 0)
    code.ret(failure.cast("trunc", I32))

    code.continue_at(inline)
    code.ret(code.call_pointer(task, I32, env, code.word(0), tiles))
