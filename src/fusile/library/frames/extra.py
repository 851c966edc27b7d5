"""Frames need packages that Fusile does not install by default."""

import functools
import importlib.util

from fusile.errors import ScriptError, install_command


@functools.cache
def require() -> None:
    for package in ("pyarrow", "duckdb", "chardet"):
        if importlib.util.find_spec(package) is None:
            raise ScriptError(f"frames and SQL need {package}: run {install_command('data')}")
