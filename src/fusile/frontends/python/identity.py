"""Finds code that can tell a tuple or a NaN from its copy.

Compiled code holds both by value, and makes new objects when Python needs them. That shows where Python then
runs an `is`, so such a function's regions must be planned for it before the first of them runs.
"""

import ast
import contextlib
import inspect
import math
import types
from collections.abc import Iterator
from typing import Any

from fusile.frontends.python.source import NoSource, is_users_helper, names_in, outer_values, source_of
from fusile.options import Options

_UNKNOWN = object()
_SEARCHES = ("count", "index", "remove")


def is_nan(thing: Any) -> bool:
    return type(thing) is float and math.isnan(thing)


def options_for_regions(function: types.FunctionType, options: Options) -> Options | None:
    """None if there must be no regions, because the code looks for one NaN in particular."""
    for each in _reached_from(function):
        with contextlib.suppress(NoSource):
            for operands, is_search in _identity_tests(each):
                if any(map(is_nan, operands)):
                    return None
                if not is_search and all(one is _UNKNOWN or isinstance(one, tuple) for one in operands):
                    options = options._replace(keeps_tuples=True)
    return options


def _reached_from(root: types.FunctionType) -> list[types.FunctionType]:
    """The function, the helpers that it names, the methods of the classes that it names, and so on."""
    found = [root]
    for function in found:
        names, things = names_in(function.__code__), list(outer_values(function).values())
        for module in [each for each in things if isinstance(each, types.ModuleType)]:
            things += [vars(module).get(name) for name in names]
        for kind in [each for each in things if isinstance(each, type)]:
            things += [member for base in kind.__mro__ for member in vars(base).values()]
        for thing in things:
            if is_users_helper(thing, root) and thing not in found:
                found.append(thing)
    return found


def _identity_tests(function: types.FunctionType) -> Iterator[tuple[list[Any], bool]]:
    """The operands of each `is`, and of each search of a container, which tries `is` first."""
    source = source_of(function)

    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Call(ast.Name("type")):
                return type
            case ast.Name(name) if name not in source.locals:
                return function.__globals__.get(name, _UNKNOWN)
            case ast.Attribute(owner, name) if isinstance(found := value_of(owner), types.ModuleType | type):
                return inspect.getattr_static(found, name, _UNKNOWN)
        return _UNKNOWN

    for node in source.nodes:
        match node:
            case ast.Compare(left, tests, others):
                for test, pair in zip(tests, zip([left, *others], others)):
                    if isinstance(test, ast.Is | ast.IsNot | ast.In | ast.NotIn):
                        yield [value_of(each) for each in pair], isinstance(test, ast.In | ast.NotIn)
            case ast.Call(ast.Attribute(_, name), [sought, *_]) if name in _SEARCHES:
                yield [value_of(sought)], True
            case ast.Call(ast.Name("id"), [thing]):
                yield [value_of(thing)], False
