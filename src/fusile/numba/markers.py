"""Names that mean something to the translator, and what they do outside a compiled function."""

import contextlib
from typing import Any, TypeVar

T = TypeVar("T")


def prange(*bounds: int) -> range:
    """A `range` whose trips are independent. With `parallel=True`, they run on several threads."""
    return range(*bounds)


def objmode(**types: Any) -> contextlib.nullcontext[None]:
    """The statements under it have Python's meaning."""
    return contextlib.nullcontext()


def literally(value: T) -> T:
    """The value. Fusile finds out by itself what has to be a constant."""
    return value


def get_thread_id() -> int:
    """Always 0: the loops of a function that asks run on one thread."""
    return 0
