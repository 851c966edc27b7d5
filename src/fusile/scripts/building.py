"""From a request to a stored script: the front end, the whole-program stages and the Python code."""

import functools
import marshal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from fusile.analysis import costs
from fusile.analysis.saving import STATEMENTS, compile_time
from fusile.dialects import array, snapshot, sparse
from fusile.dialects.walking import walk
from fusile.frontends.daphne import script
from fusile.library.scripts import timing
from fusile.library.scripts.request import Request
from fusile.passes.split.estimates import python_time
from fusile.runtime import cache
from fusile.runtime import signature as sig
from fusile.scripts.emitting import ScriptEmitter
from fusile.scripts.explaining import explain
from fusile.scripts.settings import Settings
from fusile.scripts.stored import CODE_NAME, StoredScript
from fusile.scripts.tiers import Plan

_SMALL_STATEMENT = 30 * costs.MICROSECOND


def build(key: str, request: Request, settings: Settings) -> StoredScript:
    with timing.spending("parsing"):
        module, exits, left_open = script.build_open(request, functools.partial(_beside_sparse, request))
    seen = dict(request.sources.seen)
    warnings = tuple((warning.message, warning.position) for warning in request.warnings)
    fixed = {name: text for name, text in request.arguments.items() if name not in left_open}
    key += repr((sorted(seen.values()), sorted(fixed.items())))
    return compiled(module, exits, settings, key)._replace(seen=seen, warnings=warnings, fixed=fixed)


def _beside_sparse(request: Request, module: ModuleOp) -> Iterator[array.Scalar]:
    for function in module.ops:
        if isinstance(function, func.FuncOp) and any(
            sparse.SPARSITY in op.attributes for op in walk(function)
        ):
            from fusile.passes.sparse.properties import scalars_beside_sparse

            yield from scalars_beside_sparse(function, request.sparsity_threshold)


def compiled(module: ModuleOp, exits: Sequence[sig.Exit], settings: Settings, key: str) -> StoredScript:
    """Runs the whole-script stages and emits Python. `key` stands for all that the module was made from."""
    explain(settings, "parse", module)
    if settings.explain or settings.products_by_blas or any(map(_gains_from_whole_stages, walk(module))):
        run_whole_stages(module, settings)
    emitter = ScriptEmitter(module, settings)
    text, boundaries = emitter.text, emitter.boundaries
    explain(settings, "split", text)
    live = module, (boundaries, tuple(exits))
    return StoredScript(
        identity=cache.portable_key(key, text),
        seen={},
        fixed={},
        warnings=(),
        code=marshal.dumps(compile(text, CODE_NAME, "exec")),
        positions=tuple(line.position for line in emitter.lines),
        constants=emitter.constants,
        failures=tuple(way_out.finish for way_out in exits),
        plans=tuple(Plan(compile_time(each.ops), each.position) for each in boundaries),
        build_time=len(emitter.lines) * costs.BUILDING_LINE,
        snapshot=snapshot.dumps(*live) if boundaries else b"",
        live=live,
    )


def _gains_from_whole_stages(op: Operation) -> bool:
    """Whether an operation is worth running the passes on the whole script.

    Work on small matrices is not: if it proves hot, its part goes through them.
    """
    if op.dialect_name() not in ("array", "builtin", "func", "host"):
        return True
    time = python_time([op]).constant if isinstance(op, STATEMENTS) else 0
    return time is None or time > _SMALL_STATEMENT


def run_whole_stages(module: ModuleOp, settings: Settings) -> None:
    # Importing the passes takes longer than compiling a script that needs none.
    from fusile import pipeline
    from fusile.scripts.lowering import pipeline_settings, prepare_for_split

    for stage in pipeline.SCRIPT[1:]:
        for function in [op for op in module.ops if isinstance(op, func.FuncOp)]:
            with _as_main(function, module) as alone:
                pipeline.run(alone, pipeline_settings(settings), [stage])
                if stage == "represent":
                    prepare_for_split(alone, settings)
        explain(settings, stage, module)


@contextmanager
def _as_main(function: func.FuncOp, module: ModuleOp) -> Iterator[ModuleOp]:
    """A module in which this function is `main`, since that is what a pass works on."""
    name, function.sym_name = function.sym_name, StringAttr("main")
    function.detach()
    yield ModuleOp([function])
    function.detach()
    function.sym_name = name
    module.body.block.add_op(function)
