"""Keeps the threads of NumPy's OpenBLAS from taking CPUs that compiled code needs.

After each call they spin for a tenth of a second, and whatever runs next gets half of their CPUs.
"""

import ctypes
import os
import sys

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from fusile.runtime.threads import default_threads

_VARIABLE = "OPENBLAS_THREAD_TIMEOUT"
_SPIN = "22"  # 2^22 cycles, under 2 ms: long enough that waking them again is a small part of any pause
_OWN_THREADS = 1  # as opposed to OpenMP's, or none

_is_settled = False


def shorten_spin() -> None:
    """OpenBLAS reads the variable when it starts its threads. So stop them, as it does before a fork."""
    global _is_settled
    # Another thread could be inside OpenBLAS; a later attempt may find it gone.
    if _is_settled or len(sys._current_frames()) > 1:
        return
    _is_settled = True
    if _VARIABLE in os.environ or default_threads() == 1:
        return
    try:
        numpy = ctypes.PyDLL(_multiarray_umath.__file__)
        # Only the copy in NumPy's wheels has this name. Threads that Python cannot see may use a shared one.
        threading = numpy.scipy_openblas_get_parallel64_()
        read_environment, stop_threads = numpy.openblas_read_env, numpy.blas_thread_shutdown_
    except (AttributeError, OSError):
        return
    if threading == _OWN_THREADS:
        os.putenv(_VARIABLE, _SPIN)
        read_environment()
        os.unsetenv(_VARIABLE)
        stop_threads()
