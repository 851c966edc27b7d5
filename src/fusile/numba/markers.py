"""Names that mean something to the translator, and what they do outside a compiled function."""

import contextlib
import math
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def prange(*bounds: int) -> range:
    """A `range` whose trips are independent. With `parallel=True`, they run on several threads."""
    return range(*bounds)


def pndindex(*shape: Any) -> Any:
    """`np.ndindex`."""
    return np.ndindex(*shape)


def objmode(**types: Any) -> contextlib.nullcontext[None]:
    """The statements under it have Python's meaning."""
    return contextlib.nullcontext()


def literally(value: T) -> T:
    """The value, which compiled code takes for a constant."""
    return value


def literal_unroll(items: T) -> T:
    """The items. A loop over a tuple is unrolled where it has to be."""
    return items


def carray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """The array at a pointer that a `cfunc` was given."""
    items = pointer if dtype is None or pointer.dtype == dtype else pointer.view(dtype)
    return items[: math.prod(shape) if isinstance(shape, tuple) else shape].reshape(shape)


def farray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """The same in Fortran's order."""
    return carray(pointer, shape[::-1] if isinstance(shape, tuple) else shape, dtype).T


def get_thread_id() -> int:
    """Always 0: the loops of a function that asks run on one thread."""
    return 0
