"""Calls between the functions of `fusile.numba`, whose code may depend on the types of their arguments."""

import types
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fusile.library.numba.numbers import dtype_of
from fusile.runtime.bound_methods import BoundMethod

# A dtype's name for a number; ("array", that, rank, layout); ("tuple", *kinds); ("literal", value); or a
# class's name.
Kind: TypeAlias = str | tuple[Any, ...]
ANY_TYPES = "for any types"


class Generic:
    """A callee that has one plain Python function for each combination of types, or one for all."""

    __slots__ = ()

    goes_by_types = False

    @abstractmethod
    def specialised(self, key: str) -> types.FunctionType:
        """The function for the kinds that `key_of` has spelled. It is kept as the attribute of that name."""

    def needs_literals(self, key: str) -> bool:
        """Whether it has no function for these kinds unless it is told the values of constants."""
        return False

    @abstractmethod
    def compiled(self, key: str) -> Callable[..., Any]:
        """The same function, for Python to call."""


def specialised(owner: Generic, key: str) -> types.FunctionType:
    """Programs find their callees through this."""
    return owner.specialised(key)


def key_of(kinds: Sequence[Kind], keywords: Sequence[str]) -> str:
    """The name for a call's kinds of argument, of which the keywords' come last."""
    return repr((tuple(kinds), tuple(keywords)))


def kind_of(value: Any) -> Kind:
    if (dtype := dtype_of(value)) is not None:
        return dtype.name
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        return "array", value.dtype.name, value.ndim, layout
    return ("tuple", *map(kind_of, value)) if isinstance(value, tuple) else type(value).__name__


def as_literal(value: Any, kind: Kind) -> Kind:
    return ("literal", value) if type(value) in (int, bool, str) else kind


def literally(value: Any) -> Any:
    """In compiled code, an integer becomes a constant."""
    return value


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function for these arguments' types.

    Unlike a call from Python, it keeps the results' types.
    """
    if type(function) is BoundMethod:
        function, args = function.__func__, (function.__self__, *args)
    if not isinstance(function, Generic):
        return function(*args, **kwargs)
    if not function.goes_by_types:
        return function.compiled(ANY_TYPES)(*args, **kwargs)
    values = *args, *kwargs.values()
    kinds = list(map(kind_of, values))
    if function.needs_literals(key := key_of(kinds, list(kwargs))):
        key = key_of(list(map(as_literal, values, kinds)), list(kwargs))
    return function.compiled(key)(*args, **kwargs)
