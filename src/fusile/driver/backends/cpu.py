"""Machine code throughout, behind the native dispatcher."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fusile.driver.backends.interface import Backend, Code, Entry, Fallbacks
from fusile.runtime import constants, dispatch, layouts, loader
from fusile.runtime.compiling import collect_garbage
from fusile.runtime.program import Counts, Declined, Program

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace


class Cpu(Backend):
    is_native = True
    identity = "cpu"

    def __init__(self, code: Code, fallbacks: Fallbacks, miss: Entry) -> None:
        super().__init__(code, fallbacks, miss)
        self._dispatcher = dispatch.Dispatcher(code.function, miss, fallbacks.plain, fallbacks.resume)
        self.entry = self._dispatcher.entry

    def lower(self, trace: Trace) -> Any:
        from fusile import pipeline
        from fusile.targets.cpu import linking

        function, site = self.code[:2]
        settings = pipeline.settings_for(trace.options)
        pipeline.run(trace.module, settings, pipeline.CPU, lambda *_: collect_garbage())
        title = function.__code__.co_name + ("" if site is None else f" {site.statement.lineno}")
        return (*linking.machine_code(trace.module, settings.machine, title), linking.recipes(trace.module))

    def add(self, record: Program | Declined, objects: list[Any], fallback: Entry | None = None) -> object:
        if isinstance(record, Declined):
            return self._dispatcher.add(record.signature, objects, fallback=fallback)
        images, callbacks, recipes = record.code
        signature, objects = constants.extended(record.signature, objects, recipes)
        library = loader.load(images, ["main"], [_heap()] if signature.uses_heap else [])
        threads = min(filter(None, (self.code.options.threads, record.threads)), default=0)
        loaded = dispatch.Loaded(library, library["main"], record.exits, callbacks, threads)
        return self._dispatcher.add(signature, objects, program=loaded)

    def attempt(self, variant: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return self._dispatcher.attempt(variant, args, kwargs)

    def counts(self, variant: Any) -> Counts:
        words = variant.tables.counts
        return Counts(words[layouts.RUNS], words[layouts.RESTARTS], words[layouts.CALLOUTS :])


def _heap() -> str:
    from fusile.runtime import heap_library

    return heap_library.name()
