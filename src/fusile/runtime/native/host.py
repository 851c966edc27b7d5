"""Emits the calls and instructions that depend on the operating system or the CPU."""

from fusile.lowlevel.code import I32, I64, PTR, VOID, Code, Value
from fusile.lowlevel.machines import host_architecture
from fusile.runtime import system
from fusile.runtime.native.records import as_word, null

_STACK_BYTES = 8 << 20
_LARGEST_PAGE = 64 << 10
_MASK_WORDS = 16  # of a cpu_set_t
_DEFAULT_MXCSR = 0x1F80
_RESERVE_STACK_ONLY = 0x10000


def nanoseconds(code: Code) -> Value:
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
    if host_architecture() == "x86_64":
        code.call("llvm.x86.sse2.pause", VOID)
    else:
        code.call("llvm.aarch64.isb", VOID, code.const(I32, 15))


def reset_floating_point_mode(code: Code) -> None:
    """A new thread inherits its creator's rounding mode and flush-to-zero setting."""
    if host_architecture() == "x86_64":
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
