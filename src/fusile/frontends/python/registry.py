"""Maps NumPy's, SciPy's and Python's functions to the rules that compile them.

A rule either builds IR itself (`rules/`), or is written in the NumPy that we already compile and is
inlined like a user's helper (`prelude/`).
"""

import functools
import importlib
import inspect
import json
import pkgutil
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fusile.frontends.python.objects import Closure, LiveFunction, Marker, Method, Preexisting
from fusile.frontends.python.source import is_model_operator
from fusile.frontends.shared.values import Value
from fusile.runtime import stopwatch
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


class Entry(NamedTuple):
    rule: Rule | LiveFunction
    names: Sequence[str]
    module: str  # whose import registers it


INDEX_FILE = "rule_index.json"  # written by tools/list_operations.py
CALLABLES = (Rule, LiveFunction, Closure, Method, np.ufunc)

# Names are "numpy.sum" for a function, ".sum" for a method of arrays, "@T" for an attribute of arrays,
# "numpy.mgrid[]" for a subscript, and a bare name for a part of the prelude that the front end uses.
# `sparse/dispatch.py` has more.
_RULES: dict[str, Rule | LiveFunction] = {}
_ENTRIES: dict[int, Entry] = {}  # by the identity of a rule
COLLECTING: set[Rule | types.FunctionType] = set()  # the rules that get a generator's items as a list


def _enter(names: Sequence[str], made: Rule | LiveFunction) -> None:
    _RULES.update(dict.fromkeys(names, made))
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    _ENTRIES[id(made)] = Entry(made, names, frame.f_globals.get("__name__", ""))


def rule(
    *names: str, lazy: bool = False, splits: int | None = None, collects: bool = False
) -> Callable[[Function], Function]:
    def register(build: Function) -> Function:
        _enter(names, made := Rule(build, lazy, splits))
        COLLECTING.update([made] * collects)
        return build

    return register


def _for_families(families: str | Sequence[str], operation: str) -> list[str]:
    return [f"{each} {operation}" for each in ([families] if isinstance(families, str) else families)]


def method(
    families: str | Sequence[str], operation: str, *, collects: bool = False
) -> Callable[[Function], Function]:
    """A rule for an operation on containers, strings or instances, named as by `heap.values.family_of`."""
    return rule(*_for_families(families, operation), splits=1, collects=collects)


def helper(build: Callable[..., Value], splits: int = 2) -> Any:
    """An unregistered rule, which `in_python` functions call as a global of their module."""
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
        _enter(names, LiveFunction(function, None))
        return function

    return register


@functools.cache
def _index() -> dict[str, str]:
    """The module that holds each rule. Importing them all would add a tenth to a first call."""
    listed = json.loads(pkgutil.get_data(__package__, INDEX_FILE) or b"")
    return {name: module for module, names in listed.items() for name in names}


def find(name: str) -> Rule | LiveFunction | None:
    if name not in _RULES and name in _index():
        with stopwatch.step("import"):
            importlib.import_module(f"{__package__}.{_index()[name]}")
    return _RULES.get(name)


def prelude_function(name: str) -> Rule | LiveFunction:
    found = find(name)
    assert found is not None, f"{INDEX_FILE} lacks {name!r}; run tools/list_operations.py"
    return found


def names_of(known: Value) -> Sequence[str]:
    return _ENTRIES[id(known)].names if id(known) in _ENTRIES else ()


def entries() -> list[Entry]:
    all_rules()
    return list(_ENTRIES.values())


def is_rule(known: Value, *names: str) -> bool:
    return any(name in names for name in names_of(known))


@functools.cache
def import_package(name: str) -> None:
    package = importlib.import_module(f"{__package__}.{name}")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def all_rules() -> dict[str, Rule | LiveFunction]:
    for name in ("rules", "prelude", "heap", "sparse", "encoded", "randomness"):
        import_package(name)
    return _RULES


@functools.lru_cache(maxsize=1)
def _library_names(loaded_modules: int, registered: int) -> dict[int, str]:
    """The rules' names, by the id of the library function. The arguments only invalidate the cache."""
    found = {}
    for name in _index() | _RULES:
        module, _, leaf = name.rpartition(".")
        if module in sys.modules and (function := vars(sys.modules[module]).get(leaf)) is not None:
            found[id(function)] = name
    return found


def function_rule(function: Any) -> Rule | LiveFunction | None:
    if name := _library_names(len(sys.modules), len(_RULES)).get(id(function)):
        return find(name)
    is_operator = isinstance(function, types.FunctionType) and is_model_operator(function)
    return LiveFunction(function, None) if is_operator else None


def method_rule(name: str) -> Rule | LiveFunction | None:
    return find(f".{name}")


def class_rule(kind: type, name: str) -> Rule | LiveFunction | None:
    """The rule for a class method, such as `dict.fromkeys`."""
    return find(f"{kind.__name__}.{name}") if kind.__module__ in ("builtins", "itertools") else None


def builtin_rule(method: Any) -> Rule | LiveFunction | None:
    """The rule for a library's method, found by its qualified name, such as `Random.random`."""
    return find(" .".join(method.__qualname__.split(".")))


def attribute_rule(name: str) -> Rule | LiveFunction | None:
    return find(f"@{name}")


def subscript_rule(thing: Any) -> Rule | LiveFunction | None:
    name = next((name for name in SUBSCRIPTED if getattr(np, name) is thing), None)
    return find(f"numpy.{name}[]")
