"""Pickles a decorated function as a plain one would be: by name, or by value where cloudpickle sees fit.

`__reduce_ex__` cannot tell which pickler asks. So two plain functions travel in the decorated one's place. If
they go by name, the *herald* leads to the decorated function of the process that loads it. If they go by
value, it gives a blank one, and the *courier* brings the contents, which may refer to that blank.
"""

import sys
import types
from typing import Any

from fusile.runtime.carried_sources import Parcel

_DOTTED_NAMES = 4  # earlier protocols would pickle the decorated function to get at its attributes


class Envoys:
    """The attribute `_envoys` of a decorated function."""

    def __init__(self, decorated: Any) -> None:
        self.herald, self.courier = (_envoy(decorated, name) for name in ("herald", "courier"))


def _envoy(decorated: Any, name: str) -> types.FunctionType:
    envoy = types.FunctionType((lambda: None).__code__, {})
    envoy.__module__, envoy.__qualname__ = decorated.__module__, f"{decorated.__qualname__}._envoys.{name}"
    return envoy


def reduced(decorated: Any, contents: tuple[Any, ...], protocol: int) -> Any:
    """The result of `__reduce_ex__`.

    `__setstate__` then gets an object that has the attribute `contents`, unless the function went by name.
    """
    parts = {"contents": contents, "sources": Parcel(decorated.__wrapped__)}
    if named(decorated.__module__, getattr(decorated, "__qualname__", "")) is not decorated:
        return _found_or_blank, (type(decorated), None), types.SimpleNamespace(**parts)
    if protocol < _DOTTED_NAMES:
        return decorated.__qualname__
    envoys = decorated._envoys
    vars(envoys.courier).update(parts)
    return _found_or_blank, (type(decorated), envoys.herald), envoys.courier


def named(module: str, qualified_name: str) -> Any:
    found = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _found_or_blank(kind: type, herald: types.FunctionType | None) -> Any:
    """The decorated function that the herald leads to, or else a blank one.

    Users' stored pickles name this function and the envoys, so they must not be renamed.
    """
    if herald and named(herald.__module__, herald.__qualname__) is herald:
        return named(herald.__module__, herald.__qualname__.removesuffix("._envoys.herald"))
    return object.__new__(kind)
