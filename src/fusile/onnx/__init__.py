"""Runs ONNX models, behind ONNX Runtime's interface. It needs the extra `onnx`."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ImportError('models need the package `onnx`: pip install "fusile[onnx]"')

from fusile.onnx.session import InferenceSession

__all__ = ["InferenceSession"]
