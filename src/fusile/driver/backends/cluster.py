"""Runs a function that is called with Dask arrays."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fusile import pipeline
from fusile.analysis.structure import argument_note, host_function
from fusile.cluster import outputs
from fusile.cluster.connection import Cluster
from fusile.cluster.inputs import Bound, Inputs
from fusile.cluster.interpreting import HostProgram, Interpreter
from fusile.cluster.session import Session
from fusile.cluster.trips import Left
from fusile.driver.backends.hosted import Hosted, Runner
from fusile.driver.backends.interface import Entry
from fusile.frontends.python.regions import Trace
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import Failure
from fusile.runtime.program import Program


@contextlib.contextmanager
def seeing(inputs: Inputs) -> Iterator[None]:
    seen, on_cluster = matching.SEEN_AS.set(inputs.seen_as), matching.ON_CLUSTER.set(True)
    try:
        yield
    finally:
        matching.SEEN_AS.reset(seen)
        matching.ON_CLUSTER.reset(on_cluster)


def lowered(trace: Trace) -> HostProgram:
    pipeline.run(trace.module, pipeline.settings_for(trace.options), pipeline.CLUSTER)
    return HostProgram(trace.module, trace.exits)


def _arguments(
    program: HostProgram, signature: sig.Signature, objects: Sequence[Any], bound: Bound
) -> list[Any]:
    main = host_function(program.module)
    names = {argument_note(each, "slot"): each.name_hint for each in main.args}
    words: list[Any] = []
    for number, (slot, thing) in enumerate(zip(signature.slots, objects)):
        if isinstance(guard := slot.guard, sig.Array):
            layout = *thing.shape, *(matching.checked_strides(guard, thing) or ())
            words += [bound.pointer(thing, guard.dtype, names.get(number)), *map(np.int64, layout)]
        elif isinstance(guard, sig.Number):
            words += [guard.dtype.type(thing)] * sig.word_count(guard)
    return [words[argument_note(each, "word") or 0] for each in main.args]


def run_to_exit(
    interpreter: Interpreter, signature: sig.Signature, objects: Sequence[Any], bound: Bound
) -> Left:
    try:
        interpreter.call("main", _arguments(interpreter.program, signature, objects, bound))
    except Left as left:
        return left.with_traceback(None)
    raise SystemError("a program ended without an exit")


class OnCluster(Hosted):
    def seeing(self) -> contextlib.AbstractContextManager[object]:
        return seeing(Inputs())

    def lower(self, trace: Trace) -> HostProgram:
        return lowered(trace)

    def runner(self, program: Program) -> Runner:
        def run(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
            with seeing(inputs := Inputs()):
                objects = matching.match(program.signature, self.code.function, args, kwargs)
            if objects is None:
                return sig.Status.MISS
            session = Session(Cluster(), self.code.options.threads)
            interpreter, bound = Interpreter(program.code, session), Bound(inputs, session)
            try:
                left = run_to_exit(interpreter, program.signature, objects, bound)
            except Exception:
                outputs.write_back(session, bound)
                raise
            if left.way_out < 0:
                return sig.Status(left.way_out)
            way_out, originals = program.exits[left.way_out], [*map(inputs.original, objects)]
            lazy = self.code.site is None and not (isinstance(way_out.finish, Failure) or way_out.suspends)
            leaves = outputs.leaves_of(interpreter.frame, bound, way_out, left.words, originals, lazy=lazy)
            return outputs.finished(session, way_out, leaves)

        return run


def giving_dask_arrays(entry: Entry) -> Entry:
    def call(*args: Any, **kwargs: Any) -> Any:
        Cluster().check()
        return outputs.as_dask(entry(*args, **kwargs), [*args, *kwargs.values()])

    return call
