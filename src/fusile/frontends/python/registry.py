"""Maps NumPy's, SciPy's and Python's functions to the rules that compile them.

A rule either builds IR itself (`rules/`), or is written in the NumPy that we already compile and is
inlined like a user's helper (`prelude/`).
"""

import functools
import importlib
import inspect
import pkgutil
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fusile.frontends.python.objects import Closure, LiveFunction, Marker, Method, Preexisting
from fusile.frontends.python.source import is_model_operator
from fusile.frontends.shared.values import Value
from fusile.runtime.matching import SUBSCRIPTED

Function = TypeVar("Function", bound=Callable[..., Any])

ABSENT = Marker()  # the default of an argument for which None means something
NEUTRAL = Marker()  # as a reduction's `initial`: whatever changes nothing


@dataclass(frozen=True, eq=False)
class Rule(Preexisting):
    build: Callable[..., Value]  # takes the tracer, then the call's arguments
    lazy: bool = False  # it handles selections itself
    splits: int | None = None  # only so many arguments are split by type for it, and not their items

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.build)


CALLABLES = (Rule, LiveFunction, Closure, Method, np.ufunc)

# Names are "numpy.sum" for a function, ".sum" for a method of arrays, "@T" for an attribute of arrays,
# "numpy.mgrid[]" for a subscript, and a bare name for a part of the prelude that the front end uses.
# `sparse/dispatch.py` has more.
_RULES: dict[str, Rule | LiveFunction] = {}
COLLECTING: set[Rule | types.FunctionType] = set()  # they are given a list in place of a generator


def rule(
    *names: str, lazy: bool = False, splits: int | None = None, collects: bool = False
) -> Callable[[Function], Function]:
    def register(build: Function) -> Function:
        _RULES.update(dict.fromkeys(names, made := Rule(build, lazy, splits)))
        COLLECTING.update([made] * collects)
        return build

    return register


def _for_families(families: str | Sequence[str], operation: str) -> list[str]:
    return [f"{each} {operation}" for each in ([families] if isinstance(families, str) else families)]


def method(
    families: str | Sequence[str], operation: str, *, collects: bool = False
) -> Callable[[Function], Function]:
    """A rule for an operation on such values as `heap.values.family_of` names."""
    return rule(*_for_families(families, operation), splits=1, collects=collects)


def helper(build: Callable[..., Value], splits: int = 2) -> Any:
    """A rule that the functions `in_python` call by its own name."""
    return Rule(build, splits=splits)


def in_python(
    name: str | Sequence[str], operation: str = "", *, collects: bool = False
) -> Callable[[Function], Function]:
    """`written_in_numpy` for the heap's algorithms, by a name or as a `method`."""

    def register(function: Function) -> Function:
        assert isinstance(function, types.FunctionType)
        COLLECTING.update([function] * collects)
        return written_in_numpy(*_for_families(name, operation) if operation else [str(name)])(function)

    return register


def written_in_numpy(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        assert isinstance(function, types.FunctionType)
        _RULES.update(dict.fromkeys(names, LiveFunction(function, None)))
        return function

    return register


@functools.cache
def all_rules() -> dict[str, Rule | LiveFunction]:
    for name in ("rules", "prelude", "heap", "sparse", "encoded", "randomness"):
        package = importlib.import_module(f"{__package__}.{name}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    return _RULES


@functools.lru_cache(maxsize=1)
def _by_identity(loaded_modules: int) -> dict[int, Rule | LiveFunction]:
    found = {}
    for name, each in all_rules().items():
        module, _, leaf = name.rpartition(".")
        if module in sys.modules and (function := vars(sys.modules[module]).get(leaf)) is not None:
            found[id(function)] = each
    return found


def function_rule(function: Any) -> Rule | LiveFunction | None:
    found = _by_identity(len(sys.modules)).get(id(function))
    is_operator = isinstance(function, types.FunctionType) and is_model_operator(function)
    return LiveFunction(function, None) if found is None and is_operator else found


def method_rule(name: str) -> Rule | LiveFunction | None:
    return all_rules().get(f".{name}")


def class_rule(kind: type, name: str) -> Rule | LiveFunction | None:
    """For such as `dict.fromkeys`."""
    return (
        all_rules().get(f"{kind.__name__}.{name}") if kind.__module__ in ("builtins", "itertools") else None
    )


def builtin_rule(method: Any) -> Rule | LiveFunction | None:
    """For a library's method, by such a name as "Random.random"."""
    return all_rules().get(" .".join(method.__qualname__.split(".")))


def attribute_rule(name: str) -> Rule | LiveFunction | None:
    return all_rules().get(f"@{name}")


def subscript_rule(thing: Any) -> Rule | LiveFunction | None:
    name = next((name for name in SUBSCRIPTED if getattr(np, name) is thing), None)
    return all_rules().get(f"numpy.{name}[]")


def prelude_function(name: str) -> Rule | LiveFunction:
    return all_rules()[name]
