"""How far recursion in machine code may go down a thread's stack."""

import ctypes
import sys

ALWAYS_FREE = 128 << 10  # bytes; a thread may have as little as four times that
RESERVE = 512 << 10  # for the kernels, library calls and Python code that the deepest call may run
ATTRIBUTE_BYTES = 256  # more than any `pthread_attr_t` takes


def lower_floor(address: int) -> None:
    """Lowers the stack floor at this address to near the stack's end.

    Asking the system for that is slow, so only a program that goes deep does it.
    """
    if (end := _end_of_stack()) is not None:
        floor = ctypes.c_int64.from_address(address)
        floor.value = min(floor.value, end + RESERVE)


def _end_of_stack() -> int | None:
    if sys.platform == "win32":
        from fusile.runtime import windows

        return windows.end_of_stack()
    if sys.platform != "linux":
        return None
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(ATTRIBUTE_BYTES)
    libc.pthread_self.restype = ctypes.c_void_p
    if libc.pthread_getattr_np(ctypes.c_void_p(libc.pthread_self()), attributes):
        return None
    end, size = ctypes.c_void_p(), ctypes.c_size_t()
    libc.pthread_attr_getstack(attributes, ctypes.byref(end), ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return end.value
