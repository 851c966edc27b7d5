"""Loads the heap's routines, for the first program that needs them."""

import collections
import functools
import types
from typing import Any

import numpy as np

from fusile.runtime import dispatch, loader, matching, randomness
from fusile.runtime.heap import NAMES, SCALARS, Tag

TYPES: dict[Tag, type] = {
    Tag.OPAQUE: object,
    Tag.COMPLEX: complex,
    Tag.COMPLEX128: np.complex128,
    Tag.ARRAY: np.ndarray,
    Tag.GENERATOR: np.random.Generator,
    Tag.RANDOM_STATE: np.random.RandomState,
    Tag.STR: str,
    Tag.BYTES: bytes,
    Tag.TUPLE: tuple,
    Tag.LIST: list,
    Tag.DEQUE: collections.deque,
    Tag.SET: set,
    Tag.DICT: dict,
    Tag.DEFAULTDICT: collections.defaultdict,
    Tag.COUNTER: collections.Counter,
}


def _blank(kind: type) -> object:
    return kind() if kind in (types.SimpleNamespace, types.CellType) else object.__new__(kind)


def _is_same(old: object, new: object) -> bool:
    """Whether an item is unchanged. Numbers are boxed anew, so those are compared by value."""
    if old is new or type(old) is not type(new) or not isinstance(old, int | float | complex | np.generic):
        return old is new
    return bool(old == new) and (bool(old) or repr(old) == repr(new))  # zeros have signs


def _refill(queue: collections.deque[Any], items: list[Any]) -> None:
    """Gives a deque these items.

    One that is unchanged is left alone, since an iterator over it would notice.
    """
    if len(queue) != len(items) or not all(map(_is_same, queue, items)):
        queue.clear()
        queue.extend(items)


def _by_number(table: dict[Any, Any]) -> tuple[Any, ...]:
    return tuple(map(table.get, range(max(table) + 1)))


@functools.cache
def name() -> str:
    """Loads the routines once, and gives the name of their library, for programs to link with."""
    dtypes = {**dict(enumerate(SCALARS, Tag.SCALAR)), Tag.COMPLEX128: np.dtype(complex)}
    objects = {
        "types": _by_number({tag: dtype.type for tag, dtype in dtypes.items()} | dict(TYPES.items())),
        "dtypes": _by_number(dtypes),
        "numbered_dtypes": _by_number({dtype.num: dtype for dtype in matching.DTYPES}),
        "exception": Exception,
        "no_memory": MemoryError,
        "blank": _blank,
        "refill": _refill,
        "namespace": matching.Namespace,
        "hold": randomness.hold,
        "let_go": randomness.let_go,
        "distributions": randomness.addresses(),
        **{each: each for each in ("insert", "append", "maxlen", "default_factory")},
    }
    library = loader.load([loader.native_object("heap")], ["environment", "heap_names"])
    loader.leak((library, objects))
    loader.store(library["environment"], dispatch.environment())
    loader.store(library["heap_names"], NAMES.pack(**{key: id(each) for key, each in objects.items()}))
    return library.name
