"""`target="reference"`: traces a function as usual, but runs the IR in Python instead of as machine code."""

import types
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.linalg import ops as linalg

from fusile import pipeline
from fusile.analysis.structure import host_function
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
from fusile.frontends.python.regions import Trace
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.targets.cpu.entry_points import native_kernels
from fusile.targets.python_host import Host, load_host
from fusile.targets.reference.kernels import interpreted_kernels
from fusile.targets.reference.memory import Buffer, InvalidAccess


def interpreted(function: types.FunctionType, options: Options, stage: str = "fuse") -> Entry:
    """Runs the IR as it is after `stage`. From `schedule` on, the kernels themselves are machine code."""
    if stage not in pipeline.STAGES:
        raise ValueError(f"there is no IR to run after {stage!r}; choose from {', '.join(pipeline.STAGES)}")
    return entry_with_regions(function, lambda code: _Interpreter(code, options, stage))


class _Interpreter(Variants):
    def __init__(self, code: Code, options: Options, stage: str) -> None:
        super().__init__(code, options)
        self._stage = stage

    def compiled(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Record | None:
        earlier = [record.shapes for record in self.records if record.shapes is not None]
        return self.traced(args, kwargs, earlier, self._lower)

    def _lower(self, traced: Trace) -> Host:
        module, settings = traced.module, pipeline.settings_for(self.options)
        pipeline.run(module, settings, self._stage)
        if any(isinstance(op, linalg.GenericOp) for op in module.walk()):
            kernels = interpreted_kernels(module)
        else:
            kernels = native_kernels(module, settings.machine, self.options.threads or 0)
        return load_host(host_function(module), kernels)

    def attempt(self, record: Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if (objects := matching.match(record.signature, self.code.function, args, kwargs)) is None:
            return MISSED
        if record.shapes is None:
            return self.code.refused(*args, **kwargs)
        guarded = [(slot.guard, thing) for slot, thing in zip(record.signature.slots, objects)]
        saved = [
            (thing, thing.copy()) for guard, thing in guarded if isinstance(guard, sig.Array) and guard.undo
        ]
        with np.errstate(all="ignore"):
            status, results = record.program([word for pair in guarded for word in _words(*pair)])
        if status == sig.Status.MISS:
            return MISSED
        if status == sig.Status.RESTART:
            for thing, copy in saved:
                thing[...] = copy
            return self.code.plain(*args, **kwargs)
        if status < 0:
            raise InvalidAccess("control reached a place that the compiler took to be unreachable")
        return finished(record.exits[status], results, objects, _array)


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
