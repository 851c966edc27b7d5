"""`target="cuda"` and `target="opencl"`. Only a call that misses the code cache imports the compiler."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fusile.driver.backends.cpu import Cpu
from fusile.driver.backends.hosted import Hosted, Runner, finished, number_words
from fusile.driver.backends.interface import Entry
from fusile.driver.variants import Variants
from fusile.lowlevel.gpus import CUDA
from fusile.runtime import signature as sig
from fusile.runtime.devices import discovery, foreign
from fusile.runtime.devices.calls import Call
from fusile.runtime.devices.guards import Guards
from fusile.runtime.devices.kernels import DeviceCode
from fusile.runtime.program import Declined, Program
from fusile.targets.gpu.programs import DeviceProgram

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace

# Schedules and placement follow the sizes, so an extent that changes by more than this gets a new program.
_LEEWAY, _SMALL_EXTENT, _MOST_SIZED_PROGRAMS = 4, 16, 8


class _Compiled(NamedTuple):
    code: DeviceCode | None  # None where the CPU does it all
    extents: tuple[int, ...]  # of the arrays that it was compiled for
    on_device: frozenset[int]  # the slots of those that were on the device already


def _extents(signature: sig.Signature, seen: Sequence[Any]) -> tuple[int, ...]:
    arrays = (thing for slot, thing in zip(signature.slots, seen) if isinstance(slot.guard, sig.Array))
    return tuple(max(extent, _SMALL_EXTENT) for array in arrays for extent in array.shape)


class Device(Hosted):
    @property
    def _target(self) -> str:
        return self.code.options.target or CUDA

    @functools.cached_property
    def identity(self) -> str:
        discovery.open_device(self._target)
        return discovery.gpu_for(self._target).identity

    def seeing(self) -> contextlib.AbstractContextManager[object]:
        return foreign.seen_as_ndarrays(self._target.startswith(CUDA))

    def _guards(self, record: Program | Declined) -> Guards:
        def suits(seen: Sequence[Any], on_device: frozenset[int]) -> bool:
            if isinstance(record, Declined):
                return True
            pairs = zip(record.code.extents, _extents(record.signature, seen))
            is_near = all(max(each) <= _LEEWAY * min(each) for each in pairs)
            return on_device == record.code.on_device and (
                is_near or len(self.variants) >= _MOST_SIZED_PROGRAMS
            )

        return Guards(record.signature, self.code.function, self._target, suits)

    def match(
        self, record: Program | Declined, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> list[Any] | None:
        found = self._guards(record).match(args, kwargs)
        return None if found is None else found[0]

    def lower(self, trace: Trace) -> _Compiled:
        from fusile import pipeline
        from fusile.driver.backends.device_arguments import note_device_arrays

        on_device = note_device_arrays(trace)
        code = pipeline.device_code(trace.module, pipeline.settings_for(trace.options))
        return _Compiled(code, _extents(trace.signature, trace.objects), on_device)

    @functools.cached_property
    def _on_the_cpu(self) -> Entry:
        code = self.code._replace(options=self.code.options._replace(target="cpu"))
        return Variants(code, self.fallbacks._replace(declined=lambda _: self.fallbacks.plain), Cpu).entry

    def runner(self, program: Program) -> Runner:
        guards, code = self._guards(program), program.code.code
        loaded = code and DeviceProgram(code, self.code.options.threads or 0)

        def run(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            if (found := guards.match(args, kwargs)) is None:
                return sig.Status.MISS
            if loaded is None:
                return self._on_the_cpu(*args, **kwargs)
            objects, arrangement = found
            with arrangement.queue(objects) as queue:
                call, inputs = Call(queue, arrangement, objects), list[Any]()
                for slot, guard in guards.with_words:
                    inputs += call.words.get(slot) or number_words(guard, objects[slot])
                try:
                    status, results = loaded(inputs, queue)
                finally:
                    call.write_back()
                if status < 0:
                    return sig.Status(status)
                passed = [each.array if type(each) is foreign.Foreign else each for each in objects]
                return finished(program.exits[status], results, passed, call.result)

        return run
