"""`target="reference"`: runs the IR in Python, so that a wrong result can be pinned on a stage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.linalg import ops as linalg

from fusile import pipeline
from fusile.analysis.structure import host_function
from fusile.dialects.array import UNREACHABLE
from fusile.dialects.walking import walk
from fusile.driver.backends.hosted import Hosted, Runner, finished, number_words
from fusile.frontends.python.regions import Trace
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.program import Program
from fusile.targets.cpu.entry_points import native_kernels
from fusile.targets.python_host import Host, load_host
from fusile.targets.reference.kernels import interpreted_kernels
from fusile.targets.reference.memory import Buffer, InvalidAccess


class Reference(Hosted):
    def __init__(self, *arguments: Any, stages: Sequence[str] = pipeline.REFERENCE) -> None:
        super().__init__(*arguments)
        self._stages = stages

    def lower(self, trace: Trace) -> Host:
        module, settings = trace.module, pipeline.settings_for(trace.options)
        pipeline.run(module, settings, self._stages)
        if any(isinstance(op, linalg.GenericOp) for op in walk(module)):
            kernels = interpreted_kernels(module)
        else:
            kernels = native_kernels(module, settings.machine, trace.options.threads or 0)
        return load_host(host_function(module), kernels)

    def runner(self, program: Program) -> Runner:
        def run(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            if (objects := self.match(program, args, kwargs)) is None:
                return sig.Status.MISS
            guarded = zip(program.signature.slots, objects)
            with np.errstate(all="ignore"):
                status, results = program.code(
                    [word for slot, each in guarded for word in _words(slot.guard, each)]
                )
            if status == UNREACHABLE:
                raise InvalidAccess("control reached a place that the compiler took to be unreachable")
            return (
                sig.Status(status)
                if status < 0
                else finished(program.exits[status], results, objects, _array)
            )

        return run


def _words(guard: sig.Guard, thing: Any) -> list[Any]:
    if isinstance(guard, sig.Array):
        return [Buffer.of(thing), *thing.shape, *(matching.checked_strides(guard, thing) or ())]
    return number_words(guard, thing)


def _array(leaf: sig.ArrayResult, buffer: Buffer, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    if buffer.memory is None:
        return None
    view, owner = buffer.view(0, shape, strides), buffer.memory.owner
    dtype = matching.live_dtype(leaf)
    if leaf.bfloat16:
        view = view.view(dtype)
    if buffer.whole and (owner.shape, owner.dtype) == (shape, dtype):
        if buffer.memory.counted:  # the program's own, not an argument
            owner.flags.writeable = leaf.writeable
        return owner
    view.flags.writeable = leaf.writeable and owner.flags.writeable
    return view
