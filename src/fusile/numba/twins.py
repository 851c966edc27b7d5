"""Lets compiled code inline a function that Numba itself has decorated, as a twin with the same meaning.

Where the twin could differ, as when it draws from Numba's own random streams, there is none. Numba's function
is then called as any other that does not compile.
"""

import ast
import sys
import types
import weakref
from typing import Any

import numpy as np

from fusile.frontends.python.source import NoSource, is_library_function, outer_values
from fusile.library.numba.calls import ANY_TYPES
from fusile.numba import markers, substitutes, translating
from fusile.numba import types as numba_types
from fusile.numba.decorators import settings_from
from fusile.numba.functions import Dispatcher
from fusile.numba.types import Signature, Type

_TWINS: "weakref.WeakKeyDictionary[Any, Dispatcher | None]" = weakref.WeakKeyDictionary()
_UNORDERED = ("argsort", "argpartition", "partition", "set")
_OPTIONS = ("parallel", "error_model", "fastmath")


class _NoTwin(Exception):
    pass


def entry_of(original: Any, name: str) -> Any:
    """The plain function that does what calling the original does, or None."""
    twin = _twin_of(original)
    return twin and twin.__wrapped__


def _twin_of(original: Any) -> Dispatcher | None:
    if original not in _TWINS:
        before = set(_TWINS)
        try:
            _TWINS[original] = twin = _made_like(original)  # before its body, which may refer to it
            vars(twin.body)[ANY_TYPES] = translating.translated(twin.py_func, twin.body.settings)
        except (_NoTwin, NoSource):
            _TWINS.update(dict.fromkeys({original, *_TWINS} - before))  # they may have called this one
    return _TWINS[original]


def _made_like(original: Any) -> Dispatcher:
    given = original.targetoptions
    if given.get("forceobj") or _has_free_order(original.py_func) or _may_be_stale(original):
        raise _NoTwin
    options = {name: given[name] for name in _OPTIONS if isinstance(given.get(name), bool | str | set)}
    options["locals"] = {name: _type_like(kind) for name, kind in original.locals.items()}
    declared = [] if original._can_compile else original.nopython_signatures
    signatures = [
        Signature(_type_like(each.return_type), tuple(map(_type_like, each.args))) for each in declared
    ]
    return Dispatcher(original.py_func, settings_from(options)._replace(adopted=_adopted), signatures)


def _has_free_order(function: types.FunctionType) -> bool:
    """Whether it may depend on Numba's order of ties, or of a set's members."""
    return any(
        isinstance(node, ast.Set | ast.SetComp)
        or getattr(node, "attr", getattr(node, "id", "")) in _UNORDERED
        for node in ast.walk(translating.definition_of(function))
    )


def _may_be_stale(original: Any) -> bool:
    """Whether Numba may have compiled it with other values of its globals than today's."""
    now = {k: v for k, v in outer_values(original.py_func).items() if translating.is_data(v)}
    if not (now and original.overloads):
        return False
    if any(isinstance(each, np.ndarray) and each.flags.writeable for each in now.values()):
        return True
    ir = sys.modules["numba"].core.ir
    for compiled in original.overloads.values():
        if not hasattr(compiled.type_annotation, "blocks"):  # it came from Numba's cache
            return True
        values = (getattr(s, "value", None) for b in compiled.type_annotation.blocks.values() for s in b.body)
        read = (each for each in values if isinstance(each, ir.Global | ir.FreeVar))
        if any(now.get(each.name, each.value) is not each.value for each in read):
            return True
    return False


def _type_like(kind: Any) -> Type:
    theirs = sys.modules["numba"].types
    if isinstance(kind, theirs.Array):
        return numba_types.Array(_type_like(kind.dtype), kind.ndim, kind.layout)
    if isinstance(kind, theirs.BaseAnonymousTuple):
        return numba_types.Tuple(map(_type_like, kind))
    if not isinstance(kind, theirs.Number | theirs.Boolean | theirs.NoneType):
        raise _NoTwin
    return numba_types.of_kind("NoneType" if isinstance(kind, theirs.NoneType) else kind.name)


def _adopted(thing: Any) -> Any:
    """What a twin uses in place of one of the original's globals. Raises `_NoTwin` if nothing will do."""
    numba = sys.modules["numba"]
    if isinstance(thing, numba.core.registry.CPUDispatcher) and (twin := _twin_of(thing)) is not None:
        return twin
    if type(thing) is np.ndarray:
        return thing.copy("K")
    if thing is numba.prange:
        return markers.prange
    if isinstance(thing, numba.types.Type):
        return _type_like(thing)
    is_overloaded = isinstance(thing, types.FunctionType) and not is_library_function(thing)
    home = str((thing if isinstance(thing, type) else type(thing)).__module__)
    is_drawn = substitutes.random_method(thing) or substitutes.as_value(thing) is not thing
    if is_overloaded or is_drawn or home.startswith("numba."):
        raise _NoTwin
    return thing
