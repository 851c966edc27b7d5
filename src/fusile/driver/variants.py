"""Keeps the programs for one function or region, and finds or compiles one when none fits a call."""

import dataclasses
import pickle
import sys
from collections.abc import Callable
from typing import Any

from fusile.driver.allowance import NOT_REPAID, Allowance, trips_left
from fusile.driver.backends.interface import BackendMaker, Code, Entry, Fallbacks, Listener
from fusile.driver.hooks import is_deeper_than
from fusile.driver.recompiles import why_none_fits
from fusile.errors import CompileError
from fusile.frontends.python.sites import RECIPE, START
from fusile.runtime import cache, matching, stopwatch
from fusile.runtime import signature as sig
from fusile.runtime.compiling import collect_traces, compiling
from fusile.runtime.dispatch import MISSED
from fusile.runtime.heap import LARGEST_INT
from fusile.runtime.program import Counts, Declined, Program

MOST_VARIANTS = 32
_MOST_VARIANTS_IN_A_LOOP = 8
_MOST_HUGE_VALUES = 4  # a sum or a hash that has outgrown a word has another value in every call
_MOST_TRACED_ERRORS = 3  # tracing a call that raises costs far more than running it
_MOST_NARROW_REFUSALS = 2
_FRAMES_TO_COMPILE = 300
_WORTH_ANOTHER_LOOK = 8  # times the size at which the code was too small to compile


class Variants:
    def __init__(
        self,
        code: Code,
        fallbacks: Fallbacks,
        make_backend: BackendMaker,
        on_program: Listener = lambda: None,
        allowance: Allowance | None = None,
    ) -> None:
        self.code, self._fallbacks, self._on_program = code, fallbacks, on_program
        self.records: list[Program | Declined] = []
        self.reasons: list[str] = []  # for each record, why none before it fitted
        self._reason = ""
        self._variants: list[object] = []
        self._stored: dict[str, list[Program | Declined]] = {}
        self._errors = 0
        self._allowance = allowance or Allowance()
        # Gives another entry for calls whose arrays are for another back end.
        self.divert: Callable[[Any, Any], Entry | None] = lambda args, kwargs: None
        self._backend = make_backend(code, fallbacks, self._miss)
        self.entry = self._backend.entry

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        if (other := self.divert(args, kwargs)) is not None:
            return other(*args, **kwargs)
        if is_deeper_than(sys.getrecursionlimit() - _FRAMES_TO_COMPILE) and not self.code.options.strict:
            return self._fallbacks.plain(*args, **kwargs)
        tried = 0
        while True:
            while tried < len(self._variants):  # another thread may just have added the one that fits
                if (result := self._backend.attempt(self._variants[tried], args, kwargs)) is not MISSED:
                    return result
                tried += 1
            with compiling(deep=not self._backend.is_native):
                if tried < len(self._variants):
                    continue
                if self.records and self._backend.is_native:
                    self._reason = why_none_fits(self.code, self.records, args, kwargs)
                if (site := self.code.site) is not None and site.watched is not None:
                    self._allowance.note_trips(site, trips_left(args[RECIPE], args[START]))
                if self._load_stored(args, kwargs):
                    continue
                with stopwatch.step(
                    "{} ({}:{})".format(self.code.function.__code__.co_name, *self.code.place)
                ):
                    this_once = self._compile(args, kwargs)
                if site is not None:
                    collect_traces()
                newest = self._variants[-1:]
            if this_once is not None:
                return this_once(*args, **kwargs)
            result = self._backend.attempt(newest[0], args, kwargs)
            # It misses only if another thread has changed an input.
            return self._fallbacks.plain(*args, **kwargs) if result is MISSED else result

    def counts(self) -> list[tuple[Program, Counts]]:
        pairs = zip(self.records, self._variants)
        return [(each, self._backend.counts(variant)) for each, variant in pairs if isinstance(each, Program)]

    def _key(self) -> str | None:
        function, site, options, *role = self.code
        if self._backend.identity is None:
            return None
        where = f"whole {role}" if site is None else site.identity
        fingerprint = matching.code_fingerprint(function.__code__)
        return cache.key("program", fingerprint, where, options.code_key, self._backend.identity)

    def _store(self, record: Program | Declined) -> None:
        if (key := self._key()) is not None:
            cache.append(key, pickle.dumps(record))

    def _load_stored(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if (key := self._key()) is None:
            return False
        if key not in self._stored:
            records = map(pickle.loads, cache.read_all(key))
            self._stored[key] = sorted(records, key=lambda record: isinstance(record, Declined))
        for place, record in enumerate(self._stored[key]):
            objects = self._backend.match(record, args, kwargs)
            if objects is not None and not _is_outgrown(record, objects):
                self._add(self._stored[key].pop(place), objects)
                return True
        return False

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry | None:
        """Adds a variant, or else gives what to call this once."""
        site, strict, plain = self.code.site, self.code.options.strict, self._fallbacks.plain
        if not strict and self._has_too_many():
            every_call = sig.Signature(len(args), tuple(kwargs), ())
            self._add(Declined(every_call, "it has too many variants", self.code.place), [], plain)
            return None
        if site is not None and not self._allowance.permits(site):
            declined = Declined(sig.Signature(len(args), tuple(kwargs), ()), NOT_REPAID, self.code.place)
            if site.watched is not None:
                return self._fallbacks.declined(declined)  # a longer run of the loop may yet repay it
            self._add(declined, [])
            return None
        with stopwatch.step("import"):
            from fusile.driver.compiler import NoProgram, Scope, compile_call, finish_importing

            finish_importing()

        programs = (record for record in self.records if isinstance(record, Program))
        earlier = [
            None if self._backend.match(each, args, kwargs) is None else each.shapes for each in programs
        ]
        record: Program | Declined
        try:
            record, objects = compile_call(self._backend, args, kwargs, earlier)
        except NoProgram as outcome:
            record, objects = outcome.declined, outcome.objects
            if outcome.scope is Scope.FOR_NOW:
                return plain
            if outcome.scope is Scope.THIS_ERROR:
                return self._expecting_error(record, objects)
            if strict:
                raise _compile_error(record) from outcome.__cause__
            if outcome.scope is Scope.THIS_PROCESS:
                self._add(record, objects, plain)
                return None
            if outcome.scope is Scope.THIS_HOST:
                self._add(record, objects)
                return None
            if site is None and len(self.records) - len(earlier) >= _MOST_NARROW_REFUSALS:
                record, objects = self._by_types(record, [*args, *kwargs.values()])
        self._store(record)
        with stopwatch.step("load"):
            self._add(record, objects)
        return None

    def _has_too_many(self) -> bool:
        site = self.code.site
        most = _MOST_VARIANTS_IN_A_LOOP if site and (site.repeated or site.watched) else MOST_VARIANTS
        huge = {_huge_constants(record.signature) for record in self.records}
        return len(self._variants) >= most or len(huge - {()}) >= _MOST_HUGE_VALUES

    def _by_types(self, record: Declined, arguments: list[Any]) -> tuple[Declined, list[Any]]:
        """Widens a refusal to all arguments of these types, so that each new string is not traced in vain."""
        slots = [
            sig.Slot(sig.Argument(position), matching.type_guard(each))
            for position, each in enumerate(arguments)
        ]
        callee = record.signature.slots[0]
        function = arguments[0] if self.code.takes_callee else self.code.function
        signature = dataclasses.replace(record.signature, slots=(callee, *slots))
        return record._replace(signature=signature), [function, *arguments]

    def _expecting_error(self, record: Declined, objects: list[Any]) -> Entry:
        """What to run for a call that is bound to raise: Python, which words the error.

        If the error keeps coming, or does not come after all, such calls are left to Python from then on.
        """
        plain, strict = self._fallbacks.plain, self.code.options.strict
        self._errors += 1
        if self._errors >= _MOST_TRACED_ERRORS and not strict:
            self._add(record, objects)
            return plain
        if self.code.site is not None:
            return plain

        def run(*args: Any, **kwargs: Any) -> Any:
            result = plain(*args, **kwargs)
            declined = record._replace(reason="Fusile does not compile this use of an operation")
            if strict:
                raise _compile_error(declined)
            self._store(declined)
            self._add(declined, objects)
            return result

        return run

    def _add(self, record: Program | Declined, objects: list[Any], fallback: Entry | None = None) -> None:
        if isinstance(record, Declined):
            variant = self._backend.add(record, objects, fallback or self._fallbacks.declined(record))
        else:
            variant = self._backend.add(record, objects)
            self._on_program()
            if self.code.site is not None:
                self._allowance.charge(self.code.site, record)
            if self._backend.is_native:
                record = record._replace(code=None)  # it is loaded
        self.records.append(record)
        self.reasons.append(self._reason)
        self._variants.append(variant)


def _huge_constants(signature: sig.Signature) -> tuple[int, ...]:
    """The inputs that are too large for a word, and so are constants of the code."""
    values = (slot.guard.value for slot in signature.slots if isinstance(slot.guard, sig.Equal))
    return tuple(each for each in values if type(each) is int and abs(each) >= LARGEST_INT)


def _is_outgrown(record: Program | Declined, objects: list[Any]) -> bool:
    """Whether code that was too small to compile now has arrays large enough for another look."""
    if isinstance(record, Program) or record.elements is None:
        return False
    return matching.element_count(objects) > _WORTH_ANOTHER_LOOK * record.elements


def _compile_error(record: Declined) -> CompileError:
    return CompileError(f"{record.place[0]}:{record.place[1]}: {record.reason}")
