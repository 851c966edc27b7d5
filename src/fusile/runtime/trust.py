"""Whether machine code may run in this process. Where it cannot, trying would abort the interpreter."""

import ctypes
import functools
import mmap
import os
import sys
import sysconfig
import warnings

from fusile.errors import PlatformWarning
from fusile.lowlevel.machines import host_architecture
from fusile.runtime import cache, system

_PROVEN = {("linux", "x86_64")}  # all the tests run there
_UNDER_TEST = "FUSILE_UNDER_SELF_TEST"
_PATIENCE = 300  # seconds
_SELF_TEST = """
import numpy as np, fusile

def sample(a, n):
    total = 0.0
    for k in range(n):
        total += a[k, k]
    return total, np.exp(a).sum(axis=1), a @ a, [k * k for k in range(n)]

a = np.random.default_rng(0).random((300, 300))
for got, want in zip(fusile.jit(sample, strict=True, threads=2)(a, 300), sample(a, 300)):
    np.testing.assert_allclose(got, want, rtol=1e-12)
"""


@functools.cache
def can_run() -> bool:
    """Whether machine code may run here. If not, it warns once."""
    if (reason := _obstacle()) is not None:
        warnings.warn(f"Fusile lets NumPy run everything, because {reason}", PlatformWarning, stacklevel=4)
    return reason is None


def _obstacle() -> str | None:
    if not system.supported():
        is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
        return f"it does not support {'free-threaded Python' if is_free_threaded else 'this platform'}"
    if not _may_make_memory_executable():
        return "this process may not make memory executable"
    if (sys.platform, host_architecture()) in _PROVEN or _UNDER_TEST in os.environ:
        return None
    return cache.remember(cache.key("self-test", sys.executable), _self_test).decode() or None


def _may_make_memory_executable() -> bool:
    """Each process has its own policy, such as `PR_SET_MDWE`, so the answer is not stored."""
    if sys.platform == "win32":
        from fusile.runtime import windows

        return windows.may_make_memory_executable()
    with mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        status: int = ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC)
    return status == 0


def _self_test() -> bytes:
    """What went wrong in another process, if anything did."""
    import subprocess

    if not sys.executable or getattr(sys, "frozen", False):  # it would start the user's application
        return b""
    environment = os.environ | {_UNDER_TEST: "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    for name in ("FUSILE_CPU", "FUSILE_DISABLE"):
        environment.pop(name, None)
    try:
        done = subprocess.run(
            [sys.executable, "-c", _SELF_TEST], env=environment, capture_output=True, timeout=_PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        failure = type(error).__name__
    else:
        if not done.returncode:
            return b""
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        failure = f"status {done.returncode}: {last}"
    return f"its self-test failed here ({failure}); `fusile cache clear` has it tried again".encode()
