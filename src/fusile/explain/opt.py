"""Runs chosen stages on IR text, for `fusile opt`."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg

from fusile import pipeline
from fusile.dialects import array
from fusile.dialects.text import parse_module
from fusile.dialects.walking import walk
from fusile.errors import CompileError
from fusile.lowlevel.machines import Machine
from fusile.options import Options

# What a stage replaces, and so what must be gone before code is emitted.
_LOWERED_BY = {
    "fuse": (array.MapOp, array.ReduceOp, array.ScatterOp),
    "schedule": (linalg.GenericOp, linalg.FillOp),
    "ukernels": (array.MatmulOp, array.MatmulReduceOp),
}


def run_passes(
    text: str, filename: str, passes: Sequence[str], machine: Machine, target: str | None = None
) -> str:
    """The text after these stages.

    Whatever is wrong with it, the error is a `CompileError` or `ValueError`.
    """
    settings = pipeline.Settings(machine, Options(target=target))
    settings.options.check()
    for name in passes:
        pipeline.check_stage(name)
    if early := [name for name in passes[:-1] if name in pipeline.EMITTERS]:
        raise ValueError(f"{early[0]!r} does not give IR, so it must be the last pass")
    module = parse_module(text, filename)
    for name in passes:
        _check_ready(module, name)
        try:
            if name in pipeline.EMITTERS:
                return pipeline.emit(module, settings, name)
            if name == "schedule" or _has_host(module):
                pipeline.run(module, settings, [name])
                module.verify()
        except CompileError:
            raise
        except Exception as error:
            raise CompileError(f"`{name}` failed on {filename} ({type(error).__name__}: {error})") from error
    return str(module)


def _has_host(module: ModuleOp) -> bool:
    return any(isinstance(op, func.FuncOp) and op.sym_name.data == "main" for op in module.ops)


def _check_ready(module: ModuleOp, name: str) -> None:
    def holds(kinds: tuple[type, ...]) -> bool:
        return any(isinstance(op, kinds) for op in walk(module))

    for stage, kinds in _LOWERED_BY.items():
        needed = name in pipeline.EMITTERS or (stage == "fuse" and name in ("place", "schedule", "buffers"))
        if needed and holds(kinds):
            raise ValueError(f"`{name}` needs IR that has been through `{stage}`")
    if name == "buffers" and holds((array.RetainOp, array.ReleaseOp)):
        raise ValueError("this IR has been through `buffers` already")
