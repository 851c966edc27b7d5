"""Numba's decorators and types, for running a program that was written for Numba on Fusile.

    from fusile.numba import njit, prange  # in place of: from numba import njit, prange

For a package that you do not want to edit, call `install()` before importing it.

Where Numba's meaning differs from Python's, these follow Numba: integers wrap, and globals are read
once. Code that does not compile is no error, since Python runs it. Names that Fusile lacks, such as `cuda`,
can be imported, and raise `NotImplementedError` when they are called. docs/numba.md has the details.
"""

import types as _types
from typing import Any

import numpy as _np

from fusile.numba import errors, experimental, extending, typed, types
from fusile.numba.decorators import cfunc, guvectorize, jit, stencil, vectorize
from fusile.numba.experimental import jitclass
from fusile.numba.functions import Dispatcher
from fusile.numba.installing import install
from fusile.numba.lacking import missing_from
from fusile.numba.markers import (
    carray,
    farray,
    get_thread_id,
    literal_unroll,
    literally,
    objmode,
    pndindex,
    prange,
)
from fusile.numba.types import deferred_type, from_dtype, optional, typeof
from fusile.numba.ufuncs import GeneralisedUfunc, Ufunc
from fusile.runtime import threads as _threads

__version__ = "0.68.0"  # the release of Numba that this follows; packages test it
version_info = _types.SimpleNamespace(major=0, minor=68, patch=0, short=(0, 68), full=(0, 68, 0))
njit = jit
config = _types.SimpleNamespace(
    NUMBA_NUM_THREADS=_threads.default_threads(),
    NUMBA_DEFAULT_NUM_THREADS=_threads.default_threads(),
    DISABLE_JIT=False,
    THREADING_LAYER="default",
    THREADING_LAYER_PRIORITY=["tbb", "omp", "workqueue"],
    CACHE_DIR="",
    **dict.fromkeys(("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")),
    **dict.fromkeys(("DEBUG", "ENABLE_CUDASIM", "USING_SVML", "IS_32BITS"), False),
)


def get_num_threads() -> int:
    """How many threads a parallel loop may use."""
    return _threads.default_threads()


def set_num_threads(n: int) -> None:
    """Let parallel loops use at most `n` threads, in all of Fusile's code in this process.

    Raises `ValueError` unless `n` is from 1 to `config.NUMBA_NUM_THREADS`.
    """
    from fusile.runtime import loader

    if not 1 <= n <= config.NUMBA_NUM_THREADS:
        raise ValueError(f"The number of threads must be between 1 and {config.NUMBA_NUM_THREADS}")
    loader.use_threads(n)


def set_parallel_chunksize(n: int) -> int:
    """Has no effect, and returns 0, which is Numba's size for letting the compiler divide a loop."""
    return 0


def threading_layer() -> str:
    """Always "workqueue", the closest of Numba's layers to Fusile's one pool of threads."""
    return "workqueue"


_TYPE_NAMES = {name: each for name, each in vars(types).items() if isinstance(each, types.Type)}
globals().update(_TYPE_NAMES)
__all__ = [
    "carray", "cfunc", "config", "deferred_type", "errors", "experimental", "extending", "farray",
    "from_dtype", "get_num_threads", "get_thread_id", "guvectorize", "install", "jit", "jitclass",
    "literal_unroll", "literally", "njit", "objmode", "optional", "pndindex", "prange", "set_num_threads",
    "set_parallel_chunksize", "stencil", "threading_layer", "typed", "typeof", "types", "vectorize",
]  # fmt: skip
__all__ += list(_TYPE_NAMES)

# What packages import from Numba's inner modules.
ELSEWHERE: dict[str, dict[str, Any]] = {
    "numba.core.registry": {"CPUDispatcher": Dispatcher},
    "numba.core.dispatcher": {"Dispatcher": Dispatcher},
    "numba.core.config": vars(config),
    "numba.np.numpy_support": {"as_dtype": _np.dtype, "from_dtype": from_dtype},
    "numba.np.ufunc.dufunc": {"DUFunc": Ufunc},
    "numba.np.ufunc.gufunc": {"GUFunc": GeneralisedUfunc},
    "numba.np.ufunc.parallel": {"get_num_threads": get_num_threads, "set_num_threads": set_num_threads},
    "numba.misc.special": {"prange": prange, "literally": literally, "literal_unroll": literal_unroll},
}


def __getattr__(name: str) -> Any:
    return (
        vars(errors)[name]
        if name.endswith(("Error", "Warning")) and name in vars(errors)
        else missing_from("numba")(name)
    )
