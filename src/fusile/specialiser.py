"""Keeps the programs for one function or region, and finds or compiles one when none fits a call."""

import pickle
import threading
import types
from collections.abc import Callable
from typing import Any

from fusile.errors import CompileError
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import cache, dispatch, loader, matching, system
from fusile.runtime import signature as sig
from fusile.runtime.program import Declined, Program

MOST_VARIANTS = 32

_compiling = threading.RLock()


def _new_lock() -> None:
    global _compiling
    _compiling = threading.RLock()


system.around_fork(after_in_child=_new_lock)


class Specialiser:
    """`plain` runs the code in Python. `on_decline` gives what to call where it does not compile."""

    def __init__(
        self, function: types.FunctionType, options: Options, plain: Callable[..., Any], on_decline: Callable[[Declined], Callable[..., Any]],
        site: Site | None = None, on_program: Callable[[], None] = lambda: None,
    ) -> None:
        self.function, self.options, self.site = function, options, site
        self.records: list[Program | Declined] = []
        self._plain, self._on_decline, self._on_program = plain, on_decline, on_program
        self._variants: list[dispatch.Variant] = []
        self._stored: dict[str, list[Program | Declined]] = {}
        self._surprises = 0
        self._dispatcher = dispatch.Dispatcher(function, self._miss, plain)
        self.entry = self._dispatcher.entry

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        tried = 0
        while True:
            while tried < len(self._variants):  # another thread may just have added the one that fits
                result = self._dispatcher.attempt(self._variants[tried], args, kwargs)
                if result is not dispatch.MISSED:
                    return result
                tried += 1
            with _compiling:
                if tried < len(self._variants) or self._load_stored(args, kwargs):
                    continue
                variant = self._compile(args, kwargs)
            if not isinstance(variant, dispatch.Variant):
                return variant(*args, **kwargs)
            result = self._dispatcher.attempt(variant, args, kwargs)
            return self._plain(*args, **kwargs) if result is dispatch.MISSED else result  # another thread changed an input

    def _key(self) -> str:
        where = "" if self.site is None else self.site.identity
        return cache.key("program", matching.code_fingerprint(self.function.__code__), where, self.options.code_key)

    def _load_stored(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if (key := self._key()) not in self._stored:
            self._stored[key] = [pickle.loads(entry) for entry in cache.read_all(key)]
        for place, record in enumerate(self._stored[key]):
            if (objects := matching.match(record.signature, self.function, args, kwargs)) is not None:
                self._add(self._stored[key].pop(place), objects)
                return True
        return False

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dispatch.Variant | Callable[..., Any]:
        """A new variant, or else what to call this once."""
        from fusile import compiler

        if len(self._variants) >= MOST_VARIANTS and not self.options.strict:
            everything = sig.Signature(len(args), tuple(kwargs), ())
            return self._dispatcher.add(everything, [], fallback=self._plain)
        earlier = [record.shapes for record in self.records if isinstance(record, Program)]
        record: Program | Declined
        try:
            record, objects = compiler.compile_call(self.function, self.site, args, kwargs, earlier, self.options)
        except compiler.Outcome as outcome:
            record, objects = outcome.declined, outcome.objects
            if outcome.raises:
                return self._expecting_error(record, objects)
            if self.options.strict:
                raise _compile_error(record) from outcome.__cause__
            if outcome.__cause__ is not None:  # a later version may not fail, so this is not stored
                return self._dispatcher.add(record.signature, objects, fallback=self._plain)
        cache.append(self._key(), pickle.dumps(record))
        return self._add(record, objects)

    def _expecting_error(self, record: Declined, objects: list[Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            result = self._plain(*args, **kwargs)
            if self.site is None:  # it did not raise after all
                if self.options.strict:
                    raise _compile_error(record._replace(reason="Fusile does not compile this use of an operation"))
                self._dispatcher.add(record.signature, objects, fallback=self._plain)
            else:
                self._surprises += 1
                if self._surprises > 2:
                    self._add(record, objects)
            return result

        return run

    def _add(self, record: Program | Declined, objects: list[Any]) -> dispatch.Variant:
        if isinstance(record, Declined):
            variant = self._dispatcher.add(record.signature, objects, fallback=self._on_decline(record))
        else:
            library = loader.load(record.objects, ["main"])
            loaded = dispatch.Loaded(library, library["main"], record.exits, record.callbacks, self.options.threads or 0)
            variant = self._dispatcher.add(record.signature, objects, program=loaded)
            record = record._replace(objects=())
            self._on_program()
        self.records.append(record)
        self._variants.append(variant)
        return variant


def _compile_error(record: Declined) -> CompileError:
    return CompileError(f"{record.place[0]}:{record.place[1]}: {record.reason}")
