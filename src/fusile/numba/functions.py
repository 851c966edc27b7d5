"""The functions that `njit` makes, and the plain Python functions behind them."""

from __future__ import annotations

import ast
import functools
import inspect
import types
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusile.driver import pickling
from fusile.errors import CompileError
from fusile.frontends.python.source import NoSource, outer_values
from fusile.jit import Jitted
from fusile.library.numba.calls import ANY_TYPES, Generic
from fusile.numba import generating, translating
from fusile.numba import types as numba_types
from fusile.numba.substitutes import as_argument
from fusile.numba.translating import Settings
from fusile.numba.types import Array, BaseTuple, Opaque, Signature, Type
from fusile.options import Options
from fusile.runtime.matching import code_fingerprint

_UNSAFE = 100  # the cost of a conversion that may lose something, against 1 for any other


class Specialising(Generic):
    """A function with one plain Python function for each mix of argument types, made when first needed."""

    @abstractmethod
    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        """The plain function for arguments of these types. Both are empty unless `goes_by_types` is set."""

    def specialised(self, key: str) -> Any:
        if key == ANY_TYPES and self.goes_by_types:  # the program that asks was made for another function
            return None
        if key not in vars(self):
            kinds, keywords = ((), ()) if key == ANY_TYPES else ast.literal_eval(key)
            found, count = list(map(numba_types.of_kind, kinds)), len(kinds) - len(keywords)
            vars(self).setdefault(key, self.make(found[:count], dict(zip(keywords, found[count:]))))
        return vars(self)[key]

    def compiled(self, key: str) -> Callable[..., Any]:
        if key not in self._compiled:
            self._compiled[key] = Entry(self.specialised(key), Options())
        return self._compiled[key]

    @functools.cached_property
    def _compiled(self) -> dict[str, Entry]:
        return {}


class Entry(Jitted[..., Any]):
    """A jitted function that first converts its arguments as Numba does; see `as_argument`."""

    def _entry_elsewhere(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        if all(as_argument(each) is each for each in (*args, *kwargs.values())):
            return super()._entry_elsewhere(args, kwargs)
        return lambda *args, **kwargs: self(
            *map(as_argument, args), **{k: as_argument(v) for k, v in kwargs.items()}
        )


class Body(Specialising):
    """A function with Numba's meaning, for arguments of any types."""

    def __init__(self, function: types.FunctionType, settings: Settings) -> None:
        self.function, self.settings = function, settings
        self._frozen: dict[str, Any] | None = None

    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        return translated(self.function, self.settings._replace(frozen=self._frozen or {}))

    def freeze(self) -> None:
        """Reads its globals and its callees' now, as Numba does by compiling at once if it has signatures."""
        if self._frozen is not None:
            return
        self._frozen = outer_values(self.function)
        for each in self._frozen.values():
            if isinstance(each, Dispatcher):
                each.body.freeze()


def translated(function: types.FunctionType, settings: Settings) -> types.FunctionType:
    try:
        return translating.translated(function, settings)
    except NoSource as reason:
        code = function.__code__
        message = f"`{function.__name__}` runs in Python, with Python's arithmetic, since {reason}"
        warnings.warn_explicit(message, RuntimeWarning, code.co_filename, code.co_firstlineno)
        return function


def result_dtype(body: Body, kinds: Sequence[Type], before: str = "", extent: int = 1) -> np.dtype[Any]:
    """The dtype that the function returns for these types, found by compiling a call that never runs."""
    samples = [
        np.broadcast_to(np.ones((), numba_types.dtype_of(kind.dtype)), (extent,) * kind.ndim)
        if isinstance(kind, Array)
        else np.ones(1, numba_types.dtype_of(kind))
        for kind in kinds
    ]
    items = ", ".join(f"samples[{n}]" + "[0]" * (not isinstance(kind, Array)) for n, kind in enumerate(kinds))
    lines = [
        "result = mark = False",
        f"if never[0]: result, mark = $call($body, {before}{items}), 0.5",
        "return $numpy.array([$unified(result)]), $numpy.array([$unified(mark)])",
    ]
    probe = generating.defined(body.function, "never, *samples", lines, body=body)
    unknown = "needs a signature or `out`, since its result's type is not known"
    try:
        result, mark = Jitted(probe, Options(strict=True))(np.zeros(1, bool), *samples)
    except CompileError as error:
        raise TypeError(f"{unknown}: {error}") from None
    if mark.dtype == bool:
        raise TypeError(f"{unknown}: it always raises")
    return result.dtype  # type: ignore[no-any-return]


class Decorated(Entry, Specialising):
    """What a decorator returns. It jits a generated function, which calls the version for the types."""

    def __init__(self, function: types.FunctionType, parameters: str, line: str) -> None:
        # The fingerprint keeps the stored programs of an edited function apart from the old ones.
        entry = generating.defined(
            function, parameters, [f"{code_fingerprint(function.__code__)!r}; {line}"], own=self
        )
        super().__init__(entry, Options())
        functools.update_wrapper(self, function)
        self.__wrapped__, self.py_func = entry, function

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickles it by name where that finds it, or else by its `ingredients`."""
        is_named = (
            pickling.named(self.__module__, self.__qualname__) is self and self.__module__ != "__main__"
        )
        return self.__qualname__ if is_named else (type(self), self.ingredients)

    @property
    @abstractmethod
    def ingredients(self) -> tuple[Any, ...]:
        """The constructor's arguments for an equal function. Pickling keeps nothing else."""


class Dispatcher(Decorated):
    """A function that compiles itself for the types that it is called with, or those of its signatures."""

    def __init__(
        self,
        function: types.FunctionType,
        settings: Settings,
        declared: list[Signature],
        targetoptions: dict[str, Any] | None = None,
    ) -> None:
        self._parameters = generating.parameters_of(function)
        passed = ", ".join(map(generating.passed_on, self._parameters))
        line = f"return $boxed($call($own, {passed}))"
        super().__init__(function, generating.header(self._parameters), line)
        generating.with_defaults_of(function, self.__wrapped__)
        self.__signature__ = inspect.signature(function)
        self.body, self._declared = Body(function, settings), declared
        self.goes_by_types = bool(declared)
        if declared:
            self.body.freeze()
        self.targetoptions = {"nopython": True, **(targetoptions or {})}  # only for packages to read

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return self.py_func, self.body.settings, self._declared, self.targetoptions

    @property
    def signatures(self) -> list[tuple[Type, ...]]:
        """The arguments' types in each declared signature."""
        return [each.args for each in self._declared]

    @property
    def nopython_signatures(self) -> list[Signature]:
        return list(self._declared)

    def compile(self, signature: Any) -> Dispatcher:
        """Only checks the signature, since compiling waits for the first call."""
        numba_types.signature_of(signature)
        return self

    def recompile(self) -> None:
        """Forgets the compiled code, so that the next call reads the globals again."""
        ingredients = self.ingredients
        vars(self).clear()
        Dispatcher.__init__(self, *ingredients)

    def enable_caching(self) -> None:
        """Does nothing, since code is always cached."""

    def disable_compile(self, val: bool = True) -> None:
        """Does nothing, since only declared signatures restrict the types."""

    def make(self, given: list[Type], named: dict[str, Type]) -> types.FunctionType:
        if not self._declared:
            return self.body.specialised(ANY_TYPES)  # type: ignore[no-any-return]
        defaults = {each.name: numba_types.typeof(each.default) for each in self._parameters}
        actual = list((defaults | dict(zip(defaults, given)) | named).values())
        costs = {
            each: cost for each in self._declared if (cost := _cost_of_all(actual, each.args)) is not None
        }
        if not costs:
            message = f"No matching definition for argument type(s) {', '.join(map(str, actual))}"
            lines = [f"raise TypeError({message!r})"]
        else:
            result, wanted = min(costs, key=costs.__getitem__)
            passed = (
                generating.passed_on(p, converted(p.name, kind)) for p, kind in zip(self._parameters, wanted)
            )
            lines = [f"$result = $call($body, {', '.join(passed)}); return {converted('$result', result)}"]
        made = generating.defined(self.py_func, generating.header(self._parameters), lines, body=self.body)
        return generating.with_defaults_of(self.py_func, made)

    def __repr__(self) -> str:
        return f"<fusile.numba.njit of {self.py_func!r}>"


def converted(text: str, kind: Type | None) -> str:
    """The source of an expression that casts the expression `text` to this type."""
    if isinstance(kind, BaseTuple):
        return f"({''.join(converted(f'{text}[{n}]', each) + ', ' for n, each in enumerate(kind.types))})"
    dtype = numba_types.dtype_of(kind)
    return text if dtype is None else f"$cast($numpy.{dtype.name}, {text})"


def _cost_of_all(actual: Sequence[Type], wanted: Sequence[Type]) -> int | None:
    costs = list(map(_cost, actual, wanted))
    return None if len(actual) != len(wanted) or None in costs else sum(filter(None, costs))


def _cost(actual: Type, wanted: Type) -> int | None:
    """The cost of passing the `actual` type for the `wanted` one; None if that cannot be done."""
    source, target = numba_types.dtype_of(actual), numba_types.dtype_of(wanted)
    if source is not None and target is not None:
        if source.kind == "c" != target.kind:
            return None
        return (source != target) + (source.kind != target.kind) + _UNSAFE * (not np.can_cast(source, target))
    if isinstance(actual, Array) and isinstance(wanted, Array):
        is_alike = actual.ndim == wanted.ndim and _cost(actual.dtype, wanted.dtype) == 0
        return int(actual.layout != wanted.layout) if is_alike else None
    if isinstance(actual, BaseTuple) and isinstance(wanted, BaseTuple):
        return _cost_of_all(actual.types, wanted.types)
    takes_anything = type(wanted) in (Opaque, numba_types.Optional, numba_types.Omitted)
    return 0 if type(actual) is type(wanted) else _UNSAFE if takes_anything else None
