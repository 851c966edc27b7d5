"""Makes plain functions callable from compiled ones."""

import types
from collections.abc import Callable
from typing import Any

from fusile.frontends.python.source import is_library_function
from fusile.library.numba.helpers import PREFIX
from fusile.numba import generating, substitutes, texts
from fusile.numba.decorators import settings_from
from fusile.numba.equivalents import EQUIVALENTS
from fusile.numba.functions import Body, Decorated, Specialising, translated
from fusile.numba.lacking import missing_from
from fusile.numba.translating import Settings
from fusile.numba.types import Type


class _Overloads(Specialising):
    goes_by_types = True

    def __init__(self, function: types.FunctionType) -> None:
        self.function = function
        self.choosers: list[tuple[Callable[..., Any], Settings]] = []

    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        failure: Exception = TypeError(f"no overload of `{self.function.__name__}` takes {given or named}")
        for choose, settings in self.choosers:
            try:
                if (chosen := choose(*given, **named)) is not None:
                    chosen = getattr(chosen, "py_func", chosen)
                    texts.look_for(chosen)
                    return translated(chosen, settings)
            except Exception as error:
                failure = error
        return generating.raising(self.function, failure)

    def needs_literals(self, key: str) -> bool:
        return f"{PREFIX}failure" in self.specialised(key).__globals__


def overload(
    function: Any, jit_options: dict[str, Any] | None = None, **options: Any
) -> Callable[[Any], Any]:
    """Give `function` an implementation for compiled code, which may depend on the arguments' types.

    What `@overload(function)` decorates takes the types of a call, and returns the function to compile for
    them, or None to decline. If all decline, the call raises `TypeError`. `jit_options` are those of `njit`.

    An overload of a library's function is ignored: Fusile compiles the original, or lets Python run it.
    """

    def register(choose: Any) -> Any:
        if isinstance(function, types.FunctionType) and not is_library_function(function):
            overloads = substitutes.REPLACED.setdefault(function, _Overloads(function))
            overloads.choosers.append((choose, settings_from(jit_options or {})))
        return choose

    return register


def register_jitable(function: Any = None, **options: Any) -> Any:
    """Give a function Numba's meaning, and these options of `njit`, when compiled code calls it.

    Returns the function itself, so Python still runs it as it is.
    """
    if function is None:
        return lambda function: register_jitable(function, **options)
    texts.look_for(function)
    substitutes.REPLACED[function] = Body(function, settings_from(options))
    return function


def is_jitted(function: Any) -> bool:
    """Whether a decorator of `fusile.numba`, such as `njit`, has made this function."""
    return isinstance(function, Decorated)


substitutes.REPLACED |= {original: Body(each, Settings()) for original, each in EQUIVALENTS.items()}

__getattr__ = missing_from("numba.extending")
