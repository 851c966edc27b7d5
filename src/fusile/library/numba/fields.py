"""Attributes as Numba has them: a record's fields are among them, and a `jitclass` declares their types."""

from typing import Any

import numpy as np

from fusile.library.numba.numbers import boxed, cast

TYPE_OF = "_numba_type_of_"  # before a field's name, for the attribute of a class that holds NumPy's class


def is_of_record(dtype: np.dtype[Any], name: str, *, is_array: bool) -> bool:
    return name in (dtype.names or ()) and not (is_array and hasattr(np.ndarray, name))


def _is_item(owner: Any, name: str) -> bool:
    is_array = isinstance(owner, np.ndarray)
    return (is_array or isinstance(owner, np.void)) and is_of_record(owner.dtype, name, is_array=is_array)


def field(owner: Any, name: str) -> Any:
    if _is_item(owner, name):
        return owner[name]
    kind, value = getattr(type(owner), TYPE_OF + name, None), getattr(owner, name)
    return value if kind is None else cast(kind, value)


def set_field(owner: Any, name: str, value: Any) -> None:
    """Assigns a field, cast to its type. An instance holds Python's numbers, since Python reads them too."""
    if _is_item(owner, name):
        dtype = owner.dtype[name]
        owner[name] = cast(dtype.type, value) if dtype.kind in "iu" else value
    else:
        kind = getattr(type(owner), TYPE_OF + name, None)
        setattr(owner, name, value if kind is None else boxed(cast(kind, value)))
