"""`f.ir` and `f.explain`, for a call with Dask arrays."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fusile import pipeline
from fusile.cluster.connection import Cluster
from fusile.cluster.inputs import Bound, Inputs
from fusile.cluster.session import Session
from fusile.dialects import snapshot
from fusile.driver import compiler
from fusile.driver.backends import cluster
from fusile.driver.backends.interface import Code
from fusile.errors import CompileError
from fusile.explain import rehearsal
from fusile.explain.inspection import unbound
from fusile.explain.notes import place_name
from fusile.explain.pages.explanation import Explanation
from fusile.explain.pages.findings import Findings
from fusile.explain.pages.listings import listings_of
from fusile.frontends.python.regions import Refusal, Trace, WillRaise
from fusile.options import Options

if TYPE_CHECKING:
    from fusile.explain.pages.study import Study


def _traced(code: Code, inputs: Inputs, args: Sequence[Any], kwargs: dict[str, Any]) -> Trace:
    with cluster.seeing(inputs):
        return compiler.trace(code, args, kwargs, [], native=False)


def ir(function: Any, args: Sequence[Any], kwargs: dict[str, Any], options: Options, stage: str) -> str:
    """The program's text after a stage, as for arrays of the whole size on one machine."""
    function, args = unbound(function, args)
    try:
        trace = _traced(Code(function, None, options), Inputs(), args, kwargs)
    except Refusal as refusal:
        raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
    return pipeline.text_after(trace.module, pipeline.settings_for(trace.options), stage)


def explain(function: Any, args: Sequence[Any], kwargs: dict[str, Any], options: Options) -> Explanation:
    function, args = unbound(function, args)
    findings = _findings(Code(function, None, options), args, kwargs)
    return Explanation(findings._replace(listings=listings_of(function, findings.notes)))


def _findings(code: Code, args: Sequence[Any], kwargs: dict[str, Any]) -> Findings:
    name = code.function.__qualname__
    try:
        trace = _traced(code, inputs := Inputs(), args, kwargs)
    except Refusal as refusal:
        why = f"{place_name(refusal.place)}: {refusal}"
        if isinstance(refusal, WillRaise):
            return Findings(name, f"Python runs it for these arguments ({why})")
        return Findings(
            name, f"does not compile whole ({why}); dask.array runs what lies between its pipelines"
        )
    session, traced = Session(None, logs=True), snapshot.dumps_with_names(trace.module)
    interpreter, bound = rehearsal.Rehearsal(cluster.lowered(trace), session), Bound(inputs, session)
    with contextlib.suppress(rehearsal.Enough):
        left = cluster.run_to_exit(interpreter, trace.signature, trace.objects, bound)
        session.build(rehearsal.values_among(left.words, bound.changed()))
    lines, options = trace.lines, Options(reassociate=trace.options.reassociate)

    def studies() -> list["Study"]:
        """The page too shows the program for one machine."""
        from fusile.explain.pages.study import studied

        return [studied(lines, traced, options)]

    return rehearsal.findings(name, interpreter, Cluster().workers)._replace(studies=studies)
