"""Frozen dataclasses that are cheap to define, for modules that every process imports.

`dataclass(frozen=True)` compiles six methods for each class. These classes compile only `__init__` and
share the rest, and it is the type checker that forbids assignment.
"""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _equal(self: Any, other: object) -> bool:
    return type(self) is type(other) and vars(self) == vars(other)


def _hash(self: Any) -> int:
    return hash(tuple(vars(self).values()))


def _text(self: Any) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
    return f"{type(self).__name__}({fields})"


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    for name, method in (("__eq__", _equal), ("__hash__", _hash), ("__repr__", _text)):
        setattr(cls, name, method)
    return dataclass(eq=False, repr=False)(cls)
