"""Emits the calls and instructions that depend on the operating system, the CPU or CPython."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.lowlevel.machines import host_architecture
from fusile.runtime import system
from fusile.runtime.native.records import as_word, leave_if, null

_STACK_BYTES = 8 << 20
_LARGEST_PAGE = 64 << 10
_MASK_WORDS = 16  # of a cpu_set_t
_DEFAULT_MXCSR = 0x1F80
_RESERVE_STACK_ONLY = 0x10000
_CLOCK_MONOTONIC = 1
_SEMAPHORE_BYTES = 32

_STANDALONE: ContextVar[str | None] = ContextVar("standalone", default=None)


@contextmanager
def standalone(architecture: str) -> Iterator[None]:
    """Within this, code is for an exported library: for Linux on this architecture, with no CPython."""
    token = _STANDALONE.set(architecture)
    try:
        yield
    finally:
        _STANDALONE.reset(token)


def has_python() -> bool:
    return _STANDALONE.get() is None


def architecture() -> str:
    return _STANDALONE.get() or host_architecture()


def new_alarm(code: Code) -> Value:
    """What one thread waits for until another rings it. Null if there is no memory."""
    alarm = (
        code.call("PyThread_allocate_lock", PTR)
        if has_python()
        else code.call("malloc", PTR, code.word(_SEMAPHORE_BYTES))
    )
    with code.when(alarm.ne(0)):
        if has_python():
            wait_for_alarm(code, alarm)
        else:
            code.call("sem_init", I32, alarm, code.const(I32, 0), code.const(I32, 0))
    return alarm


def wait_for_alarm(code: Code, alarm: Value) -> None:
    if has_python():
        code.call("PyThread_acquire_lock", I32, alarm, code.const(I32, 1))
        return
    with code.forever() as rung:  # a signal ends the wait too
        leave_if(code.call("sem_wait", I32, alarm).eq(0), rung)


def ring_alarm(code: Code, alarm: Value) -> None:
    code.call("PyThread_release_lock" if has_python() else "sem_post", VOID, alarm)


def free_alarm(code: Code, alarm: Value) -> None:
    code.call("PyThread_free_lock" if has_python() else "free", VOID, alarm)


def nanoseconds(code: Code) -> Value:
    if not has_python():
        time = code.stack(I64, 2)
        code.call("clock_gettime", I32, code.const(I32, _CLOCK_MONOTONIC), time)
        return time.load(I64) * 10**9 + time.at(1, I64).load(I64)
    if not system.CLOCK_TAKES_POINTER:
        return code.call(system.CLOCK_FUNCTION, I64)
    reading = code.stack(I64)
    code.call(system.CLOCK_FUNCTION, I32, reading)
    return reading.load(I64)


def thread_identity(code: Code) -> Value:
    if system.current().posix_threads:
        return code.call("PyThread_get_thread_ident", I64)
    return code.call("PyThread_get_thread_ident", I32).cast("zext", I64)


def start_thread(code: Code, function: Value, argument: Value) -> Value:
    """Whether it started.

    PyThread_start_new_thread will not do: in Python 3.11 it reads the state of whichever thread holds
    the GIL, and it uses the stack size that the user chose for Python's threads.
    """
    stack_bytes = code.word(_STACK_BYTES)
    if not system.current().posix_threads:
        flags = code.const(I32, _RESERVE_STACK_ONLY)
        handle = code.call(
            "CreateThread", PTR, null(code), stack_bytes, function, argument, flags, null(code)
        )
        with code.when(handle.ne(0)):
            code.call("CloseHandle", I32, handle)
        return handle.ne(0)
    attributes, thread = code.stack(I64, 16), code.stack(I64)
    code.call("pthread_attr_init", I32, attributes)
    code.call("pthread_attr_setstacksize", I32, attributes, stack_bytes)
    error = code.call("pthread_create", I32, thread, attributes, function, argument)
    code.call("pthread_attr_destroy", I32, attributes)
    with code.when(error.eq(0)):
        code.call("pthread_detach", I32, thread.load(I64))
    return error.eq(0)


def sleep(code: Code, seconds: int) -> None:
    if system.current().posix_threads:
        code.call("sleep", I32, code.const(I32, seconds))
    else:
        code.call("Sleep", VOID, code.const(I32, 1000 * seconds))


def yield_cpu(code: Code) -> None:
    code.call(system.current().yield_function, I32)


def current_cpu(code: Code) -> Value:
    """Negative where the system does not say."""
    return (
        code.call("sched_getcpu", I32).cast("sext", I64) if system.current().has_affinity else code.word(-1)
    )


def leave_cpu(code: Code, cpu: Value) -> None:
    """If this thread is on that CPU, move to another that it may use. Its affinity is left as it was."""
    if not system.current().has_affinity:
        return
    with code.when(cpu.compare("<", 64 * _MASK_WORDS, unsigned=True) & current_cpu(code).eq(cpu)):
        mask = code.stack(I64, _MASK_WORDS)
        arguments = code.const(I32, 0), code.word(8 * _MASK_WORDS), mask
        with code.when(code.call("sched_getaffinity", I32, *arguments).eq(0)):
            word = mask.at(cpu >> 6, I64)
            allowed = word.load(I64)
            for bits in (allowed & ~(code.word(1) << (cpu & 63)), allowed):
                word.store(bits)
                code.call("sched_setaffinity", I32, *arguments)


def pause(code: Code) -> None:
    """One step of a spin loop."""
    if architecture() == "x86_64":
        code.call("llvm.x86.sse2.pause", VOID)
    else:
        code.call("llvm.aarch64.isb", VOID, code.const(I32, 15))


def reset_floating_point_mode(code: Code) -> None:
    """A new thread inherits its creator's rounding mode and flush-to-zero setting."""
    if architecture() == "x86_64":
        mode = code.variable(code.const(I32, _DEFAULT_MXCSR))
        code.call("llvm.x86.sse.ldmxcsr", VOID, mode.address)
    else:
        code.call("llvm.aarch64.set.fpcr", VOID, code.word(0))


def advise(code: Code, start: Value, size: Value, advice: int | None) -> None:
    """About the whole pages in this range, if the system takes such advice."""
    if advice is not None:
        skipped = -as_word(start) & (_LARGEST_PAGE - 1)
        length = (size - skipped) & -_LARGEST_PAGE
        with code.when(length > 0):
            code.call("madvise", I32, start.at(skipped), length, code.const(I32, advice))


def address_space(code: Code) -> Value:
    """The most bytes that this process may map now, as an unsigned number."""
    least, limits = code.word(-1), code.stack(I64, 2)
    for resource in system.current().address_limits:
        code.call("getrlimit", I32, code.const(I32, resource), limits)
        least = least.intrinsic("umin", limits.load(I64))
    return least
