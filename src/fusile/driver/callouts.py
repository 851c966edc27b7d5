"""The fragments that a compiled loop calls for what only Python can do."""

from __future__ import annotations

import ast
import itertools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fusile.driver.templates import Signal, statements
from fusile.runtime.suspension import HELD

if TYPE_CHECKING:
    from fusile.driver.rewriting import Rewriter


class Held(dict[int, Any]):
    """The iterators and context managers that are in use, by the number of their `for` or `with`."""

    def iterate(self, number: int, items: Iterable[Any]) -> None:
        """Holds an iterator for a `for` statement.

        Each trip calls `iter` on it again. Only a built-in iterator cannot notice that, so others are
        wrapped.
        """
        is_plain = type(items).__module__ == "builtins"
        self[number] = iter(items) if is_plain else itertools.chain(items)

    def enter(self, number: int, manager: Any) -> Any:
        kind = type(manager)
        if not (hasattr(kind, "__enter__") and hasattr(kind, "__exit__")):
            raise TypeError(f"{kind.__name__!r} object does not support the context manager protocol")
        leave = kind.__exit__.__get__(manager, kind)
        value = kind.__enter__.__get__(manager, kind)()
        self[number] = _Entered(leave)
        return value


class _Entered:
    """Lets a continuation be inside a `with` that it has not begun."""

    __slots__ = ("__exit__",)

    def __init__(self, leave: Callable[..., Any]) -> None:
        self.__exit__ = leave

    def __enter__(self) -> None:
        pass


class Callouts(dict[str, Any]):
    """The callouts of one run of a loop, each made when it is first needed.

    A key is words: the kind, a statement's number, a count of statements, and the variables that are passed.
    """

    def __init__(self, rewriter: Rewriter, function: types.FunctionType, cells: tuple[Any, ...]) -> None:
        self._frame = rewriter, function, cells
        self[HELD] = self.held = Held()

    def __missing__(self, key: str) -> Callable[..., Any]:
        rewriter, function, cells = self._frame
        fragment = rewriter.fragment(key, lambda: _written(rewriter, *key.split()))
        self[key] = bound = rewriter.bind(fragment, function, cells, self.held)
        return bound


def _written(
    rewriter: Rewriter, kind: str, number: str, count: str, *given: str
) -> tuple[list[str], list[ast.stmt]]:
    """The parameters and the body of the fragment for one callout."""
    outline = rewriter.split.source.outline
    node = outline.statements[int(number)]
    parameters = [f"_fusile_given{place}" for place in range(len(given))]
    body = statements("\n".join(map("{} = {}".format, given, parameters)), node)
    match kind, node:
        case "test", ast.If(test) | ast.While(test):
            body.append(Signal.of("True if TEST else False", test, TEST=test))
        case "iterate", ast.For(_, items):
            body += statements(f"{HELD}.iterate({number}, ITEMS)", node, ITEMS=items)
        case "next", ast.For(target):
            found: list[ast.stmt] = [Signal.of(True, node)]
            body += statements(f"for TARGET in {HELD}[{number}]:\n FOUND", target, TARGET=target, FOUND=found)
        case "drop", ast.For():
            body += statements(f"del {HELD}[{number}]", node)
        case "enter", ast.With([ast.withitem(manager, target)]):
            text = "TARGET = " * bool(target) + f"{HELD}.enter({number}, MANAGER)"
            body += statements(text, node, TARGET=target or manager, MANAGER=manager)
        case "leave", ast.With():
            body += statements(f"{HELD}.pop({number}).__exit__(None, None, None)", node)
        case _:
            block, place, _ = outline.positions[node]
            body += block[place : place + int(count)]
    return parameters, body


def raise_as_in_a_frame(error: NameError, variables: Sequence[str]) -> None:
    """Turns a fragment's `NameError` into the `UnboundLocalError` that the function itself would raise.

    The two differ because, to a fragment, the function's variables are free ones.
    """
    if type(error) is NameError and error.name in variables and "free variable" in str(error):
        message = f"cannot access local variable {error.name!r} where it is not associated with a value"
        raise UnboundLocalError(message).with_traceback(error.__traceback__) from None
