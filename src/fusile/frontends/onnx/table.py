"""The table of operators. A row is a function, whose signature says how a node becomes a call.

Positional parameters are the node's inputs, or attributes of the same name in earlier opsets. Keyword-only
ones are attributes, but for `outputs`, which counts the results that are wanted. A row does not apply to a
node with any other attribute, so a function also lists those that it may ignore. The annotations below say
in which form an argument arrives.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

Tensor: TypeAlias = Any  # an array, or a NumPy scalar in place of a 0-d one
Numbers: TypeAlias = Annotated[Any, "numbers"]  # a tuple of Python numbers
Number: TypeAlias = Annotated[Any, "number"]
Axes: TypeAlias = Annotated[Any, "axes"]  # a tuple of ints, which are constants of the compiled code
Axis: TypeAlias = Annotated[Any, "axis"]
ZeroPoint: TypeAlias = Annotated[Any, "zero point"]  # a tensor, or None if it is known to be zero
ElementType: TypeAlias = Annotated[Any, "element type"]  # a NumPy scalar type

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Row:
    function: Callable[..., Any]
    since: int  # the first opset
    applies: Callable[[dict[str, Any]], bool]  # given the attributes, and counts `inputs` and `outputs`

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict((_SIGNATURES.get(self.function) or inspect.signature(self.function)).parameters)


_ROWS: dict[str, list[Row]] = {}
_SIGNATURES: dict[Callable[..., Any], inspect.Signature] = {}


def operator(
    name: str, *, since: int = 1, applies: Callable[[dict[str, Any]], bool] = lambda _: True
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _ROWS.setdefault(name, []).append(Row(function, since, applies))
        return function

    return register


def passing_on(callee: Callable[..., Any]) -> Callable[[Function], Function]:
    """For a function whose last parameter, with `**`, takes the attributes that `callee` does."""

    def declare(function: Function) -> Function:
        *own, _ = inspect.signature(function).parameters.values()
        theirs = [
            each for each in inspect.signature(callee).parameters.values() if each.kind is each.KEYWORD_ONLY
        ]
        _SIGNATURES[function] = inspect.Signature([*own, *theirs])
        return function

    return declare


@functools.cache
def rows() -> dict[str, list[Row]]:
    package = importlib.import_module(f"{__package__}.operators")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _ROWS


def row_for(name: str, opset: int) -> Row | None:
    earlier = (row for row in rows().get(name, ()) if row.since <= opset)
    return max(earlier, key=lambda row: row.since, default=None)
