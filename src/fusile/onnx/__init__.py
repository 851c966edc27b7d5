"""Compiles and runs ONNX models, with ONNX Runtime's interface. It needs the package `onnx`.

    from fusile.onnx import InferenceSession  # in place of: from onnxruntime import InferenceSession

    outputs = InferenceSession("model.onnx").run(None, {"x": x})

The other names are there so that `import fusile.onnx as ort` works. `fusile.onnx.backend` has ONNX's own
back-end interface.
"""

import importlib.util

from fusile.errors import install_command

if importlib.util.find_spec("onnx") is None:
    raise ImportError(f"models need the package `onnx`: run {install_command('onnx')}")

from fusile.onnx.session import InferenceSession
from fusile.onnx.settings import (
    ExecutionMode,
    GraphOptimizationLevel,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
