"""A decorated function that is called with Dask arrays."""

import contextlib
import functools
import types
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fusile import pipeline
from fusile.analysis.structure import argument_note, host_function
from fusile.cluster import outputs
from fusile.cluster.connection import Cluster
from fusile.cluster.inputs import Bound, Inputs
from fusile.cluster.interpreting import HostProgram, Interpreter
from fusile.cluster.session import Session
from fusile.cluster.trips import Left
from fusile.dialects import snapshot
from fusile.driver import compiler, hosted
from fusile.errors import CompileError
from fusile.explain import rehearsal as rehearsing
from fusile.explain.pages.explanation import Explanation
from fusile.explain.pages.findings import Findings
from fusile.explain.pages.listings import listings_of
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import Failure

if TYPE_CHECKING:
    from fusile.explain.pages.study import Study


@contextlib.contextmanager
def _seeing(inputs: Inputs) -> Iterator[None]:
    seen, on_cluster = matching.SEEN_AS.set(inputs.seen_as), matching.ON_CLUSTER.set(True)
    try:
        yield
    finally:
        matching.SEEN_AS.reset(seen)
        matching.ON_CLUSTER.reset(on_cluster)


def _lowered(trace: Trace, options: Options) -> HostProgram:
    pipeline.run(trace.module, pipeline.settings_for(options), "represent")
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


def _run(interpreter: Interpreter, signature: sig.Signature, objects: Sequence[Any], bound: Bound) -> Left:
    try:
        interpreter.call("main", _arguments(interpreter.program, signature, objects, bound))
    except Left as left:
        return left.with_traceback(None)
    raise SystemError("a program ended without an exit")


class _Variants(hosted.Variants):
    def compiled(self, args: Sequence[Any], kwargs: dict[str, Any]) -> hosted.Record | None:
        with _seeing(Inputs()):
            earlier = [
                None
                if matching.match(each.signature, self.code.function, args, kwargs) is None
                else each.shapes
                for each in self.records
                if each.shapes is not None
            ]
            return self.traced(args, kwargs, earlier, lambda trace: _lowered(trace, self.options))

    def attempt(self, record: hosted.Record, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        with _seeing(inputs := Inputs()):
            objects = matching.match(record.signature, self.code.function, args, kwargs)
        if objects is None:
            return hosted.MISSED
        if record.program is None:
            return self.code.refused(*args, **kwargs)
        guards = (slot.guard for slot in record.signature.slots)
        undone = (
            thing for guard, thing in zip(guards, objects) if isinstance(guard, sig.Array) and guard.undo
        )
        saved = [(thing, thing.copy()) for thing in undone if inputs.original(thing) is thing]
        session = Session(Cluster(), self.options.threads)
        interpreter, bound = Interpreter(record.program, session), Bound(inputs, session)
        try:
            left = _run(interpreter, record.signature, objects, bound)
        except Exception:
            outputs.write_back(session, bound)
            raise
        if left.way_out == sig.Status.MISS:
            return hosted.MISSED
        if left.way_out == sig.Status.RESTART:
            for thing, copy in saved:
                thing[...] = copy
            return self.code.plain(*args, **kwargs)
        way_out, originals = record.exits[left.way_out], [*map(inputs.original, objects)]
        lazy = self.code.site is None and not isinstance(way_out.finish, Failure)
        leaves = outputs.leaves_of(interpreter.frame, bound, way_out, left.words, originals, lazy=lazy)
        return outputs.finished(session, way_out, leaves)


class ClusterFunction:
    def __init__(self, function: Any, options: Options) -> None:
        self._bound = (function.__self__,) if isinstance(function, types.MethodType) else ()
        self._function = function.__func__ if self._bound else function
        self._options = options
        self._entry = hosted.entry_with_regions(self._function, functools.partial(_Variants, options=options))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        Cluster().check()
        return outputs.as_dask(self._entry(*args, **kwargs), [*args, *kwargs.values()])

    def _traced(self, inputs: Inputs, args: Sequence[Any], kwargs: dict[str, Any]) -> Trace:
        with _seeing(inputs):
            return compiler.trace(self._function, None, [*self._bound, *args], kwargs, [], self._options)

    def ir(self, args: Sequence[Any], kwargs: dict[str, Any], stage: str) -> str:
        """As for arrays of the whole size, on one machine."""
        try:
            trace = self._traced(Inputs(), args, kwargs)
        except Refusal as refusal:
            raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
        return pipeline.text_after(trace.module, pipeline.settings_for(self._options), stage)

    def explain(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Explanation:
        findings = self._findings(args, kwargs)
        return Explanation(findings._replace(listings=listings_of(self._function, findings.notes)))

    def _findings(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Findings:
        name = self._function.__qualname__
        try:
            trace = self._traced(inputs := Inputs(), args, kwargs)
        except Refusal as refusal:
            why = f"{rehearsing.place_name(refusal.place)}: {refusal}"
            if isinstance(refusal, WillRaise):
                return Findings(name, f"Python runs this call, to raise its error ({why})")
            return Findings(
                name, f"does not compile whole ({why}); dask.array runs what lies between its pipelines"
            )
        session, traced = Session(None, logs=True), snapshot.dumps_with_names(trace.module)
        rehearsal, bound = (
            rehearsing.Rehearsal(_lowered(trace, self._options), session),
            Bound(inputs, session),
        )
        with contextlib.suppress(rehearsing.Enough):
            left = _run(rehearsal, trace.signature, trace.objects, bound)
            session.build(rehearsing.values_among(left.words, bound.changed()))
        lines, options = trace.lines, Options(reassociate=self._options.reassociate)

        def studies() -> list["Study"]:
            """As for `ir`."""
            from fusile.explain.pages.study import studied

            return [studied(lines, traced, options)]

        return rehearsing.findings(name, rehearsal, Cluster().workers)._replace(studies=studies)
