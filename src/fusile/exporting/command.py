"""`fusile export`."""

import os
import runpy
import sys
from collections.abc import Sequence
from typing import Any

from fusile.exporting.api import export


def export_file(source: str, folder: str, inputs: Sequence[str], cpus: str | None) -> str:
    functions = _model(source, inputs) if source.lower().endswith(".onnx") else _script(source, inputs)
    try:
        export(functions, folder, cpus=None if cpus is None else cpus.split(","))
    except (TypeError, ImportError) as error:
        raise ValueError(str(error)) from None
    return f"exported to {folder}"


def _model(path: str, inputs: Sequence[str]) -> Any:
    try:
        from fusile.onnx.command import read_feed
    except ImportError as error:
        raise ValueError(str(error)) from None
    return {path: [read_feed(inputs)]}


def _script(path: str, inputs: Sequence[str]) -> Any:
    if inputs:
        raise ValueError("only a model takes inputs on the command line")
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(path)))  # as `python FILE` does
    try:
        variables = runpy.run_path(path)
    finally:
        sys.path.remove(folder)
    if "EXPORTS" not in variables:
        raise ValueError(f"{path} must define EXPORTS, as {{function: [example_args, ...]}}")
    return variables["EXPORTS"]
