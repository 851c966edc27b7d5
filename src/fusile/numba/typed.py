"""Numba's typed containers. Fusile compiles Python's own, so those are what these make."""

from collections.abc import Iterable
from typing import Any

from fusile.numba.lacking import missing_from


class _Alias(type):
    actual: type

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.actual)

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


class List(metaclass=_Alias):
    """Makes a `list`."""

    actual = list

    def __new__(cls, items: Iterable[Any] = (), /, **options: Any) -> Any:
        return list(items)

    @staticmethod
    def empty_list(item_type: Any, allocated: int = 0) -> list[Any]:
        return []


class Dict(metaclass=_Alias):
    """Makes a `dict`."""

    actual = dict

    def __new__(cls, entries: Any = (), /, **options: Any) -> Any:
        return dict(entries)

    @staticmethod
    def empty(key_type: Any, value_type: Any, n_keys: int = 0) -> dict[Any, Any]:
        return {}


__getattr__ = missing_from("numba.typed")
