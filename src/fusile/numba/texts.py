"""Finds the source of functions that `exec` has made. Numba needs none, so packages generate code freely.

Its text is often still in a variable when such a function is decorated. Once `watch` has been called, Python
also reports what it compiles. A candidate counts only if it compiles to the function's bytecode.
"""

import ast
import collections
import contextlib
import os
import sys
import types
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from fusile.frontends.python.source import FUTURE_FLAGS, Source, defines, source_of
from fusile.runtime.suspension import nested_code

_MOST_CALLERS = 12
_COMPILED: collections.deque[Any] = collections.deque(maxlen=128)  # the latest texts and trees
_FOUND: weakref.WeakKeyDictionary[types.CodeType, Source] = weakref.WeakKeyDictionary()


def watch() -> None:
    """Keeps the latest texts that Python compiles, for the rest of the process."""
    sys.addaudithook(_note)


def _note(event: str, args: tuple[Any, ...]) -> None:
    if event == "compile" and (args[1] is None or str(args[1]).startswith("<")):
        caller = sys._getframe().f_back
        if caller and not caller.f_globals.get("__name__", "").startswith(("fusile.", "dataclasses")):
            _COMPILED.append(args[0])


def _candidates(name: str) -> Iterator[Any]:
    yield from reversed(list(_COMPILED))
    frame = sys._getframe()
    for _ in range(_MOST_CALLERS):
        frame = frame.f_back or frame
        values = (*frame.f_locals.values(), *frame.f_globals.values(), *frame.f_code.co_consts)
        yield from (each for each in values if type(each) is str and name in each)


def look_for(function: types.FunctionType) -> None:
    """Finds and keeps the source of a function that is in no file. Call it soon after that is made."""
    code = function.__code__
    if code in _FOUND or os.path.exists(code.co_filename):
        return
    for each in _candidates(code.co_name.strip("<>")):
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.suppress(SyntaxError, TypeError, ValueError),
        ):
            tree: Any = each if isinstance(each, ast.AST) else compile(each, "", "exec", ast.PyCF_ONLY_AST)
            mode = "eval" if isinstance(tree, ast.Expression) else "exec"
            found: list[Any] = [node for node in ast.walk(tree) if defines(node, code)]
            flags = code.co_flags & FUTURE_FLAGS
            if found and code in nested_code(compile(tree, "", mode, flags, dont_inherit=True)):
                _FOUND[code] = Source(found[-1], code.co_filename)
                return


def source(function: types.FunctionType) -> Source:
    """What `look_for` has found, or else the function's usual source. Raises `NoSource`."""
    return _FOUND.get(function.__code__) or source_of(function)
