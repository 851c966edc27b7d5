"""Fusile compiles NumPy functions to fused, vectorised, multi-threaded machine code."""

from fusile.errors import CompileError
from fusile.jit import jit
from fusile.version import __version__

__all__ = ["CompileError", "__version__", "jit"]
