"""Names that mean something to the translator, and what they do outside a compiled function."""

import contextlib
import math
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def prange(*bounds: int) -> range:
    """A `range` whose iterations are independent. Under `njit(parallel=True)`, they run on several threads.

    A number may accumulate over them by `+`, `-`, `*`, `/`, `min` or `max`. The loop runs on one thread if it
    carries anything else, uses lists or instances, draws random numbers, or has a `raise`.
    """
    return range(*bounds)


def pndindex(*shape: Any) -> Any:
    """Every index of an array of this shape, as `np.ndindex` gives them."""
    return np.ndindex(*shape)


def objmode(**types: Any) -> contextlib.nullcontext[None]:
    """Under `njit`, the statements in `with objmode():` keep Python's meaning. The types are ignored."""
    return contextlib.nullcontext()


def literally(value: T) -> T:
    """Return the value. An `njit` function is compiled for that very value, as a constant."""
    return value


def literal_unroll(items: T) -> T:
    """Return the items. Fusile unrolls a loop over a tuple of mixed types without being asked."""
    return items


def carray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """In a `cfunc`, view the memory at a pointer as a C-ordered array. A `voidptr` needs a `dtype`."""
    items = pointer if dtype is None or pointer.dtype == dtype else pointer.view(dtype)
    return items[: math.prod(shape) if isinstance(shape, tuple) else shape].reshape(shape)


def farray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """In a `cfunc`, view the memory at a pointer as a Fortran-ordered array. A `voidptr` needs a `dtype`."""
    return carray(pointer, shape[::-1] if isinstance(shape, tuple) else shape, dtype).T


def get_thread_id() -> int:
    """Always 0, since the loops of a function that calls this run on one thread."""
    return 0
