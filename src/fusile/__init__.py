"""Fusile compiles NumPy functions and DaphneDSL scripts to fused, vectorised, multi-threaded machine code."""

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
