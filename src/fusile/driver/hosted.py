"""An entry for a function whose host program is Python, as with `target="reference"` and with devices."""

from __future__ import annotations

import abc
import functools
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fusile.driver.specialiser import MOST_VARIANTS
from fusile.errors import CompileError
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import signature as sig
from fusile.runtime.compiling import compiling
from fusile.runtime.program import Earlier

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace

MISSED: Any = object()
Entry = Callable[..., Any]


class Code(NamedTuple):
    """What is compiled: a function, or a region of it."""

    function: types.FunctionType
    site: Site | None
    plain: Entry  # runs it in Python
    refused: Entry  # where it does not compile
    on_program: Callable[[], None] = lambda: None
    on_decline: Callable[[], None] = lambda: None


class Record(NamedTuple):
    signature: sig.Signature
    exits: tuple[sig.Exit, ...] = ()
    shapes: dict[str, Any] | None = None  # None where the code was refused
    program: Any = None


def entry_with_regions(function: types.FunctionType, make: Callable[[Code], Entry]) -> Entry:
    def region(site: Site, on_compile: Callable[[], None], on_decline: Callable[[], None]) -> Entry:
        def stay(cells: Any) -> int:
            return site.position

        return make(Code(function, site, stay, stay, on_compile, on_decline))

    @functools.cache
    def driver() -> types.FunctionType:
        from fusile.frontends.python.driver import make_driver
        from fusile.frontends.python.source import NoSource, source_of

        try:
            return make_driver(function, source_of(function), region)
        except (NoSource, SyntaxError, RecursionError):
            return function

    def in_regions(*args: Any, **kwargs: Any) -> Any:
        driver().__defaults__, driver().__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return driver()(*args, **kwargs)

    return make(Code(function, None, function, in_regions))


class Variants(abc.ABC):
    """Keeps the programs for some code, and finds or compiles one for each call."""

    def __init__(self, code: Code, options: Options) -> None:
        self.code, self.options = code, options
        self.records: list[Record] = []

    @abc.abstractmethod
    def attempt(self, record: Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result, or MISSED."""

    @abc.abstractmethod
    def compiled(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Record | None:
        """A new record for this call; None if it is going to raise."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        code, strict = self.code, self.options.strict
        if not set(np.geterr().values()) <= {"ignore", "warn"}:
            return code.plain(*args, **kwargs)
        for record in self.records:
            if (result := self.attempt(record, args, kwargs)) is not MISSED:
                return result
        return (
            self.missed(args, kwargs)
            if strict or len(self.records) < MOST_VARIANTS
            else code.plain(*args, **kwargs)
        )

    def missed(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        code = self.code
        with compiling():
            fresh = self.compiled(args, kwargs)
        if fresh is None:
            result = code.plain(*args, **kwargs)
            if self.options.strict:
                raise CompileError(
                    f"Fusile does not compile a use of an operation in {code.function.__qualname__}"
                )
            return result
        self.add(fresh)
        result = self.attempt(fresh, args, kwargs)
        return code.plain(*args, **kwargs) if result is MISSED else result

    def add(self, record: Record) -> None:
        self.records.append(record)
        if record.shapes is not None:
            self.code.on_program()

    def traced(
        self, args: Sequence[Any], kwargs: dict[str, Any], earlier: Earlier, lower: Callable[[Trace], Any]
    ) -> Record | None:
        from fusile.driver import compiler
        from fusile.frontends.python.regions import Refusal, WillRaise

        try:
            trace = compiler.trace(*self.code[:2], args, kwargs, earlier, self.options)
        except WillRaise:
            return None
        except Refusal as refusal:
            if self.options.strict:
                raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
            return Record(refusal.signature)
        return Record(trace.signature, trace.exits, trace.shapes, lower(trace))


def number_words(guard: sig.Guard, thing: Any) -> list[Any]:
    if not isinstance(guard, sig.Number):
        return []
    return [int(thing) if guard.dtype == np.int64 else guard.dtype.type(thing)] * sig.word_count(guard)


def finished(
    way_out: sig.Exit, results: tuple[Any, ...], objects: Sequence[Any], array: Callable[..., Any]
) -> Any:
    """`array` takes a leaf, its buffer, its shape and its strides."""

    leaves, place = list[Any](), 0
    for leaf in way_out.leaves:
        if isinstance(leaf, sig.ArrayResult):
            middle, end = place + 1 + leaf.rank, place + 1 + 2 * leaf.rank
            leaves.append(array(leaf, results[place], results[place + 1 : middle], results[middle:end]))
            place = end
        elif isinstance(leaf, sig.Number):
            number, place = leaf.dtype.type(results[place]), place + 1
            leaves.append(number.item() if leaf.python else number)
        else:
            leaves.append(objects[leaf.slot] if isinstance(leaf, sig.Passed) else leaf.value)
    if way_out.finish is not None:
        return way_out.finish(*leaves)
    return tuple(leaves) if way_out.as_tuple else leaves[0]
