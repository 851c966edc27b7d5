"""`f.ir` and `f.explain`."""

import types
from collections.abc import Sequence
from typing import Any

from fusile import compiler, pipeline
from fusile.errors import CompileError
from fusile.frontends.python.regions import Refusal
from fusile.options import Options


def ir(function: types.FunctionType, args: Sequence[Any], kwargs: dict[str, Any], options: Options, stage: str) -> str:
    pipeline.check_stage(stage)
    try:
        traced = compiler.trace(function, None, args, kwargs, [], options)
    except Refusal as refusal:
        raise CompileError(f"{refusal.place[0]}:{refusal.place[1]}: {refusal}") from None
    return pipeline.text_after(traced.module, compiler.settings_for(options), stage)
