"""Fusile's exceptions and warnings.

An error in your own function is none of these: it has the type that Python or NumPy would raise.
"""

from typing import NamedTuple

_EXCERPT_WIDTH = 160


class CompileError(Exception):
    """Code does not compile where it has to: under `strict=True`, in `fusile.export`, or for `ir`.

    The message gives the reason, and the line or the model's node if there is one.
    """


class CompilerBugWarning(RuntimeWarning):
    """The compiler failed on a program that it should handle, so Python ran it instead.

    The message names a file that reproduces the failure. Please attach that to a bug report.
    """


class NoSourceWarning(UserWarning):
    """The source of a decorated function cannot be found, so Python runs it as it is. Put it in a file."""


class PlatformWarning(RuntimeWarning):
    """Machine code cannot run in this process, so NumPy runs everything."""


class ScheduleError(CompileError):
    """The `transform` script that was given as `jit(schedule=...)` cannot be read or applied."""


class ScheduleWarning(UserWarning):
    """A script in `jit(schedule=...)` names a kernel that the function does not have, so it has no effect."""


class ModelError(ValueError):
    """An ONNX model is invalid, or cannot run on its inputs. The message names the node, tensor or input."""


class DeviceError(RuntimeError):
    """A GPU or an OpenCL device is missing, cannot run the program, or has failed."""


class DeviceMemoryError(DeviceError, MemoryError):
    """A GPU or an OpenCL device has no memory left."""


class ClusterError(RuntimeError):
    """A Dask cluster cannot be started or reached, or cannot run this version of Fusile."""


class Position(NamedTuple):
    """A place in a source file. Lines count from 1."""

    filename: str
    line: int
    column: int = 0  # from 1; 0 if it is not known


class ScriptError(Exception):
    """An error in a DaphneDSL script, its inputs or its configuration, as `fusile.run` raises it.

    message: what is wrong.
    status: the exit status of `fusile run`. 1 if the script cannot be read, 2 if it cannot be compiled, and 3
        if it fails while it runs.
    position: the `filename`, `line` and `column` of the error, or None.
    source_line: the text of that line, or None.
    """

    PARSING, COMPILATION, EXECUTION = 1, 2, 3

    def __init__(self, message: str, status: int = EXECUTION, position: Position | None = None) -> None:
        super().__init__(message)
        self.message, self.status, self.position = message, status, position
        self.source_line: str | None = None

    def __str__(self) -> str:
        if self.position is None:
            return self.message
        filename, line, column = self.position
        lines = [
            f"{filename}:{line}:{column}: {self.message}" if column else f"{filename}:{line}: {self.message}"
        ]
        if self.source_line is not None:
            lines += _excerpt(self.source_line, column)
        return "\n".join(lines)


def _excerpt(line: str, column: int) -> list[str]:
    """The line, or the part of a long one that is near the column, above a caret."""
    start = max(0, column - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
    shown = "".join(
        each if each.isprintable() or each == "\t" else " " for each in line[start:][:_EXCERPT_WIDTH]
    )
    margin = "".join(each if each == "\t" else " " for each in shown[: column - 1 - start])
    return [f"    {shown}", f"    {margin.ljust(column - 1 - start)}^"] if column else [f"    {shown}"]


def install_command(extra: str) -> str:
    """For the error about a missing extra. It names the packages, since Fusile may come from a git URL."""
    from importlib import metadata

    try:
        lines = (line.partition(";") for line in metadata.requires("fusile") or ())
    except metadata.PackageNotFoundError:  # it is imported from a clone
        return f'`pip install ".[{extra}]"`'
    wanted = (name for name, _, marker in lines if marker.replace("'", '"').strip() == f'extra == "{extra}"')
    return "`pip install {}`".format(" ".join(f'"{name.strip()}"' for name in wanted))
