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
    """Numba's typed list. `List(items)` and `List.empty_list(item_type)` give a plain `list`.

    Items are cast to `item_type` only by the compiled function that made the list.
    """

    actual = list

    def __new__(cls, items: Iterable[Any] = (), /, **options: Any) -> Any:
        return list(items)

    @staticmethod
    def empty_list(item_type: Any, allocated: int = 0) -> list[Any]:
        return []


class Dict(metaclass=_Alias):
    """Numba's typed dict. `Dict()` and `Dict.empty(key_type, value_type)` give a plain `dict`.

    Values are cast to `value_type` only by the compiled function that made the dict.
    """

    actual = dict

    def __new__(cls, entries: Any = (), /, **options: Any) -> Any:
        return dict(entries)

    @staticmethod
    def empty(key_type: Any, value_type: Any, n_keys: int = 0) -> dict[Any, Any]:
        return {}


__getattr__ = missing_from("numba.typed")
