"""Keeps the programs for one function or region, and finds or compiles one when none fits a call."""

import dataclasses
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

from fusile.errors import CompileError
from fusile.frontends.python.hooks import is_deeper_than
from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import cache, dispatch, loader, matching
from fusile.runtime import signature as sig
from fusile.runtime.compiling import compiling
from fusile.runtime.program import Declined, Program

MOST_VARIANTS = 32
_MOST_VARIANTS_IN_A_LOOP = 8
_MOST_TRACED_ERRORS = 3  # tracing a call that raises costs far more than running it
_MOST_NARROW_REFUSALS = 2
_FRAMES_TO_COMPILE = 300
_WORTH_ANOTHER_LOOK = 8  # times the size at which the code was too small to compile


class Specialiser:
    """`plain` runs the code in Python. `on_decline` gives what to call where it does not compile."""

    def __init__(
        self,
        function: types.FunctionType,
        options: Options,
        plain: Callable[..., Any],
        on_decline: Callable[[Declined], Callable[..., Any]],
        site: Site | None = None,
        on_program: Callable[[], None] = lambda: None,
        *,
        helper: bool = False,  # nobody asked for it to be compiled, so it must pay for itself
    ) -> None:
        self._helper = helper
        self.function, self.options, self.site = function, options, site
        self.records: list[Program | Declined] = []
        self._plain, self._on_decline, self._on_program = plain, on_decline, on_program
        self._variants: list[dispatch.Variant] = []
        self._stored: dict[str, list[Program | Declined]] = {}
        self._errors = 0
        # Gives another entry for calls that are not for the CPU.
        self.divert: Callable[[Any, Any], Callable[..., Any] | None] = lambda args, kwargs: None
        self._dispatcher = dispatch.Dispatcher(function, self._miss, plain)
        self.entry = self._dispatcher.entry

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        if (other := self.divert(args, kwargs)) is not None:
            return other(*args, **kwargs)
        if is_deeper_than(sys.getrecursionlimit() - _FRAMES_TO_COMPILE) and not self.options.strict:
            return self._plain(*args, **kwargs)
        tried = 0
        while True:
            while tried < len(self._variants):  # another thread may just have added the one that fits
                result = self._dispatcher.attempt(self._variants[tried], args, kwargs)
                if result is not dispatch.MISSED:
                    return result
                tried += 1
            with compiling(deep=False):
                if tried < len(self._variants) or self._load_stored(args, kwargs):
                    continue
                variant = self._compile(args, kwargs)
            if not isinstance(variant, dispatch.Variant):
                return variant(*args, **kwargs)
            result = self._dispatcher.attempt(variant, args, kwargs)
            # It misses only if another thread has changed an input.
            return self._plain(*args, **kwargs) if result is dispatch.MISSED else result

    def _key(self) -> str:
        where = f"helper={self._helper}" if self.site is None else self.site.identity
        return cache.key(
            "program", matching.code_fingerprint(self.function.__code__), where, self.options.code_key
        )

    def _load_stored(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if (key := self._key()) not in self._stored:
            records = map(pickle.loads, cache.read_all(key))
            self._stored[key] = sorted(records, key=lambda record: isinstance(record, Declined))
        for place, record in enumerate(self._stored[key]):
            objects = matching.match(record.signature, self.function, args, kwargs)
            if objects is not None and not _is_outgrown(record, objects):
                self._add(self._stored[key].pop(place), objects)
                return True
        return False

    def _compile(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dispatch.Variant | Callable[..., Any]:
        """A new variant, or else what to call this once."""
        most = _MOST_VARIANTS_IN_A_LOOP if self.site and self.site.repeated else MOST_VARIANTS
        if len(self._variants) >= most and not self.options.strict:
            everything = sig.Signature(len(args), tuple(kwargs), ())
            return self._dispatcher.add(everything, [], fallback=self._plain)
        from fusile.driver import compiler

        earlier = [
            None if matching.match(record.signature, self.function, args, kwargs) is None else record.shapes
            for record in self.records
            if isinstance(record, Program)
        ]
        record: Program | Declined
        try:
            record, objects = compiler.compile_call(
                self.function, self.site, args, kwargs, earlier, self.options, helper=self._helper
            )
        except compiler.Outcome as outcome:
            record, objects = outcome.declined, outcome.objects
            if outcome.raises:
                return self._expecting_error(record, objects)
            if self.options.strict:
                raise _compile_error(record) from outcome.__cause__
            if outcome.__cause__ is not None:  # a later version may not fail, so this is not stored
                return self._dispatcher.add(record.signature, objects, fallback=self._plain)
            if self.site is None and len(self.records) - len(earlier) >= _MOST_NARROW_REFUSALS:
                record, objects = self._by_types(record, [*args, *kwargs.values()])
        cache.append(self._key(), pickle.dumps(record))
        return self._add(record, objects)

    def _by_types(self, record: Declined, arguments: list[Any]) -> tuple[Declined, list[Any]]:
        """The refusal for any arguments of these types, so that each new label is not traced."""
        slots = [
            sig.Slot(sig.Argument(position), matching.type_guard(each))
            for position, each in enumerate(arguments)
        ]
        callee = record.signature.slots[0]
        signature = dataclasses.replace(record.signature, slots=(callee, *slots))
        return record._replace(signature=signature), [self.function, *arguments]

    def _expecting_error(self, record: Declined, objects: list[Any]) -> Callable[..., Any]:
        """Python words the error. If it keeps coming, or does not come, such calls are left to Python."""
        self._errors += 1
        if self._errors >= _MOST_TRACED_ERRORS and not self.options.strict:
            self._add(record, objects)
            return self._plain
        if self.site is not None:
            return self._plain

        def run(*args: Any, **kwargs: Any) -> Any:
            result = self._plain(*args, **kwargs)
            declined = record._replace(reason="Fusile does not compile this use of an operation")
            if self.options.strict:
                raise _compile_error(declined)
            cache.append(self._key(), pickle.dumps(declined))
            self._add(declined, objects)
            return result

        return run

    def _add(self, record: Program | Declined, objects: list[Any]) -> dispatch.Variant:
        if isinstance(record, Declined):
            variant = self._dispatcher.add(record.signature, objects, fallback=self._on_decline(record))
        else:
            library = loader.load(record.objects, ["main"])
            loaded = dispatch.Loaded(
                library, library["main"], record.exits, record.callbacks, self.options.threads or 0
            )
            variant = self._dispatcher.add(record.signature, objects, program=loaded)
            record = record._replace(objects=())
            self._on_program()
        self.records.append(record)
        self._variants.append(variant)
        return variant


def _is_outgrown(record: Program | Declined, objects: list[Any]) -> bool:
    if isinstance(record, Program) or record.elements is None:
        return False
    return matching.element_count(objects) > _WORTH_ANOTHER_LOOK * record.elements


def _compile_error(record: Declined) -> CompileError:
    return CompileError(f"{record.place[0]}:{record.place[1]}: {record.reason}")
