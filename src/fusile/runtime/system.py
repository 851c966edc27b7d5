"""Everything that differs between operating systems and between versions of CPython.

Generated code blocks on CPython's own locks and reads CPython's own clock. The C library and libm
are the ones that the interpreter has loaded.
"""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fusile.lowlevel.machines import host_architecture, host_machine


class System(NamedTuple):
    cache_variable: str | None  # names the user's folder for caches
    cache_default: str
    posix_threads: bool  # or else Windows threads
    yield_function: str
    huge_page_advice: int | None  # for madvise
    has_affinity: bool = False  # sched_getcpu and sched_setaffinity
    disposable_advice: int | None = None  # MADV_FREE
    address_limits: tuple[int, ...] = ()  # for getrlimit: those that count pages which are not in use


SYSTEMS = {
    "linux": System(
        *("XDG_CACHE_HOME", "~/.cache", True, "sched_yield", 14),
        has_affinity=True,
        disposable_advice=8,
        address_limits=(2, 9),  # RLIMIT_DATA, RLIMIT_AS
    ),
    "darwin": System(None, "~/Library/Caches", True, "sched_yield", None, disposable_advice=5),
    "win32": System("LOCALAPPDATA", "~/AppData/Local", False, "SwitchToThread", None),
}

# Nanosecond clocks that need no GIL. The newer one returns its reading through a pointer.
CLOCK_TAKES_POINTER = sys.version_info >= (3, 13)
CLOCK_FUNCTION = "PyTime_PerfCounterRaw" if CLOCK_TAKES_POINTER else "_PyTime_GetPerfCounter"


def current() -> System:
    return SYSTEMS[sys.platform]


@functools.cache
def supported() -> bool:
    """Whether generated code can run in this process. If not, NumPy runs."""
    return (
        sys.platform in SYSTEMS
        and sys.implementation.name == "cpython"
        and sys.maxsize == 2**63 - 1
        and sys.byteorder == "little"
        and object.__basicsize__ == 16  # free-threaded and reference-tracing builds have larger headers
        and _functions_start_with_their_namespaces()
        and host_machine() is not None
        and (sys.platform != "win32" or host_architecture() == "x86_64")  # all that `linker` knows
    )


def _functions_start_with_their_namespaces() -> bool:
    """The one layout that generated code reads and CPython does not promise to keep."""
    function: Any = _functions_start_with_their_namespaces
    fields = (ctypes.c_void_p.from_address(id(function) + offset).value for offset in (16, 24))
    return tuple(fields) == (id(function.__globals__), id(function.__builtins__))


def usable_cpus() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_bytes() -> int | None:
    """How much memory this process may use, where that is known."""
    if sys.platform == "win32":
        from fusile.runtime import windows

        return windows.memory_bytes()
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *control_group_limits()])


def unused_pages(size: int) -> tuple[object, int]:
    """Addresses that take no memory, since nothing will write there: what holds them, and the first."""
    if sys.platform == "win32":
        from fusile.runtime import windows

        return (reserved := windows.Pages(size, commits=False)), reserved.address
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return pages, np.frombuffer(pages, np.uint8).ctypes.data


def control_group_limits(root: str = "/") -> Iterator[int]:
    """The memory limits of this process's groups and of those around them, in both of Linux's versions."""
    for line in _setting(root, "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name, steps = "memory.limit_in_bytes" if controllers else "memory.max", group.split("/")
            for depth in range(1, len(steps) + 1):
                if (limit := _setting(root, "sys/fs/cgroup", controllers, *steps[:depth], name)).isdecimal():
                    yield int(limit)


def memory_map() -> list[str]:
    """The lines of Linux's /proc/self/maps. Other systems give none."""
    return [line for line in _setting("/proc/self/maps").split("\n") if line]


def refuses_overcommit() -> bool:
    return _setting("/proc/sys/vm/overcommit_memory") == "2"


def _setting(*path: str) -> str:
    """Empty if the system has no such file."""
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.read().strip())
    except OSError:
        return ""


def cache_folder() -> str:
    system = SYSTEMS.get(sys.platform, SYSTEMS["linux"])
    named = os.environ.get(system.cache_variable, "") if system.cache_variable else ""
    return os.path.join(named if os.path.isabs(named) else os.path.expanduser(system.cache_default), "fusile")


def is_private(status: os.stat_result) -> bool:
    """Whether only this user can write there. Windows relies on the access lists of the user's profile."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def around_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there is a fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)
