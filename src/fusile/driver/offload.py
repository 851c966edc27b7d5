"""`target="cuda"` and `target="opencl"`. Only a call that misses the code cache imports the compiler."""

from __future__ import annotations

import functools
import pickle
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fusile.driver.hosted import (
    MISSED,
    Code,
    Entry,
    Record,
    Variants,
    entry_with_regions,
    finished,
    number_words,
)
from fusile.driver.specialiser import Specialiser
from fusile.errors import CompileError, DeviceError, ScheduleError
from fusile.lowlevel.gpus import CUDA, Gpu
from fusile.options import Options
from fusile.runtime import cache, matching
from fusile.runtime import signature as sig
from fusile.runtime.devices import discovery, foreign
from fusile.runtime.devices.calls import Call
from fusile.runtime.devices.guards import Guards
from fusile.runtime.devices.kernels import DeviceCode
from fusile.targets.gpu.programs import DeviceProgram

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace

# Schedules and placement follow the sizes, so an extent that changes by more than this gets a new program.
_LEEWAY, _SMALL_EXTENT, _MOST_SIZED_PROGRAMS = 4, 16, 8


def offloaded(function: types.FunctionType, options: Options) -> Entry:
    return entry_with_regions(function, lambda code: _Offloader(code, options))


class _Compiled(NamedTuple):
    code: DeviceCode | None  # None where the CPU does it all
    extents: tuple[int, ...]  # of the arrays that it was compiled for
    on_device: frozenset[int]  # their slots


def _extents(signature: sig.Signature, seen: Sequence[Any]) -> tuple[int, ...]:
    arrays = (thing for slot, thing in zip(signature.slots, seen) if isinstance(slot.guard, sig.Array))
    return tuple(max(extent, _SMALL_EXTENT) for array in arrays for extent in array.shape)


class _Offloader(Variants):
    def __init__(self, code: Code, options: Options) -> None:
        super().__init__(code, options)
        self._target = options.target or CUDA
        self._loaded: dict[int, tuple[Guards, DeviceProgram | None]] = {}  # by the identity of a record

    @functools.cached_property
    def _gpu(self) -> Gpu:
        discovery.open_device(self._target)
        return discovery.gpu_for(self._target)

    @functools.cached_property
    def _on_the_cpu(self) -> Entry:
        function, site, plain = self.code[:3]
        return Specialiser(function, self.options._replace(target="cpu"), plain, lambda _: plain, site).entry

    # Finding and compiling

    @functools.cached_property
    def _key(self) -> str:
        code, site = matching.code_fingerprint(self.code.function.__code__), self.code.site
        return cache.key(
            "device program", code, site.identity if site else "", self.options.code_key, self._gpu.identity
        )

    @functools.cached_property
    def _stored(self) -> list[Record]:
        return [pickle.loads(data) for data in cache.read_all(self._key)]

    def _guards(self, record: Record) -> Guards:
        def suits(seen: Sequence[Any], on_device: frozenset[int]) -> bool:
            if record.shapes is None:
                return True
            pairs = zip(record.program.extents, _extents(record.signature, seen))
            is_near = all(max(each) <= _LEEWAY * min(each) for each in pairs)
            return on_device == record.program.on_device and (
                is_near or len(self.records) >= _MOST_SIZED_PROGRAMS
            )

        return Guards(record.signature, self.code.function, self._target, suits)

    def add(self, record: Record) -> None:
        code = record.program and record.program.code
        self._loaded[id(record)] = (
            self._guards(record),
            code and DeviceProgram(code, self.options.threads or 0),
        )
        super().add(record)
        if record.shapes is None:
            self.code.on_decline()

    def missed(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        for record in list(self._stored):
            if self._guards(record).match(args, kwargs) is not None:
                self._stored[:] = [other for other in self._stored if other is not record]
                self.add(record)
                if (result := self.attempt(record, args, kwargs)) is not MISSED:
                    return result
        return super().missed(args, kwargs)

    def compiled(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Record | None:
        from fusile import pipeline
        from fusile.driver import device_compiler

        earlier = [
            None if self._guards(record).match(args, kwargs) is None else record.shapes
            for record in self.records
            if record.shapes is not None
        ]
        function, site = self.code[:2]

        def lower(trace: Trace) -> _Compiled:
            on_device = device_compiler.note_device_arrays(trace)
            code = pipeline.device_code(trace.module, pipeline.settings_for(self.options))
            return _Compiled(code, _extents(trace.signature, trace.objects), on_device)

        with foreign.seen_as_ndarrays(self._target.startswith(CUDA)):
            try:
                record = self.traced(args, kwargs, earlier, lower)
            except Exception as error:
                is_ours = isinstance(error, ScheduleError) and self.options.schedule is None
                if isinstance(error, CompileError | DeviceError | MemoryError) and not is_ours:
                    raise
                # A later version may not fail, so this is not stored.
                device_compiler.report_failure(error, function, site, args, kwargs, self.options)
                return Record(sig.Signature(len(args), tuple(kwargs), ()))
        if record is not None:
            cache.append(self._key, pickle.dumps(record))
        return record

    # Running

    def attempt(self, record: Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        guards, program = self._loaded[id(record)]
        if (found := guards.match(args, kwargs)) is None:
            return MISSED
        if program is None:
            return (self.code.refused if record.shapes is None else self._on_the_cpu)(*args, **kwargs)
        objects, arrangement = found
        with arrangement.queue(objects) as queue:
            call, inputs = Call(queue, arrangement, objects), list[Any]()
            for slot, guard in guards.with_words:
                inputs += call.words.get(slot) or number_words(guard, objects[slot])
            try:
                status, results = program(inputs, queue)
                if status == sig.Status.RESTART:
                    call.undo()
            finally:
                call.write_back()
            if status >= 0:
                passed = [each.array if type(each) is foreign.Foreign else each for each in objects]
                return finished(record.exits[status], results, passed, call.result)
        assert status in (sig.Status.MISS, sig.Status.RESTART), "the compiler took this to be unreachable"
        return MISSED if status == sig.Status.MISS else self.code.plain(*args, **kwargs)
