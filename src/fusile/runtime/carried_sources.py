"""Source text that travels with a function which is pickled by value.

cloudpickle drops the names of files, and a notebook's cells are in no file anyway.
"""

import ast
import functools
import linecache
import types
from collections.abc import Iterable, Iterator
from typing import Any

from fusile.runtime.recovered_sources import candidates, parsed

_MOST_TEXTS = 1024
_NEEDED = ast.FunctionDef | ast.Lambda | ast.Import | ast.ImportFrom

_received: dict[str, None] = {}  # the latest comes last


class Parcel:
    """Pickles as the definitions beside a function, among which are its helpers. It loads as None."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __reduce__(self) -> Any:
        namespace = getattr(self._function, "__globals__", {})
        neighbours = _functions([self._function, *namespace.values()], namespace.get("__name__"))
        texts = sorted({_text(each.__code__, namespace) for each in neighbours})
        return _receive, ([*_received, *filter(None, map(_definitions, texts))],)


def _text(code: types.CodeType, namespace: dict[str, Any]) -> str:
    return "".join(linecache.getlines(code.co_filename, namespace)) or next(candidates(code), "")


def received() -> list[str]:
    """The texts that have arrived with unpickled functions, the latest first."""
    return list(_received)[::-1]


def _receive(texts: list[str]) -> None:
    """Keeps the texts of a `Parcel`. Users' stored pickles name this function, so it must not be renamed."""
    for text in texts:
        _received[text] = _received.pop(text, None)
    for stale in received()[_MOST_TEXTS:]:
        _received.pop(stale, None)


def _functions(things: Iterable[Any], module: str | None, *, in_class: bool = False) -> Iterator[Any]:
    """The functions and methods of this module among the things.

    It looks at types alone, since any other question could run the user's code.
    """
    for thing in things:
        if type(thing) in (staticmethod, classmethod) or type(thing).__module__ == "fusile.jit":
            thing = thing.__wrapped__
        if type(thing) is types.FunctionType and thing.__module__ == module:
            yield thing
        elif issubclass(type(thing), type) and not in_class and vars(thing).get("__module__") == module:
            yield from _functions(vars(thing).values(), module, in_class=True)


@functools.lru_cache(maxsize=_MOST_TEXTS)
def _definitions(text: str) -> str:
    """The text's imports and definitions. Other statements, which may hold secrets, become blank lines."""
    if (tree := parsed(text)) is None:
        return ""
    kept: set[int] = set()
    for top in tree.body:
        if any(isinstance(node, _NEEDED) for node in ast.walk(top)):
            first = min(node.lineno for node in (top, *getattr(top, "decorator_list", [])))
            kept.update(range(first, (top.end_lineno or first) + 1))
    return "\n".join(line if number in kept else "" for number, line in enumerate(text.split("\n"), 1))
