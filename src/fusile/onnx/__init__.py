"""Runs ONNX models, behind ONNX Runtime's interface. It needs the extra `onnx`."""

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
