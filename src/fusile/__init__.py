"""Fusile compiles NumPy functions, ONNX models and DaphneDSL scripts to multi-threaded machine code.

fusile.jit        Decorates a function, which then compiles when it is called.
fusile.constant   Makes an array that never changes, such as a weight, so that it is prepared only once.
fusile.export     Compiles functions and models ahead of time, to a C library and a Python package.
fusile.run        Runs a DaphneDSL script.
fusile.errors     The exceptions and warnings.
fusile.numba      Numba's decorators, for programs that were written for it. Import it by itself.
fusile.onnx       Runs ONNX models, with ONNX Runtime's interface. Import it by itself.
"""

from typing import TYPE_CHECKING, Any

from fusile.errors import CompileError, ScriptError
from fusile.jit import jit
from fusile.runtime.constants import constant
from fusile.version import __version__

__all__ = ["CompileError", "ScriptError", "__version__", "constant", "export", "jit", "run"]

if TYPE_CHECKING:
    from fusile.exporting.api import export
    from fusile.scripts.api import run
else:

    def __getattr__(name: str) -> Any:
        """Those who only use `jit` do not pay for importing `run` and `export`."""
        if name == "export":
            from fusile.exporting.api import export

            return export
        if name != "run":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fusile.scripts.api import run

        return run
