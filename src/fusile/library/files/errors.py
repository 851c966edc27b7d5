"""What is wrong with a file."""

import contextlib
from collections.abc import Iterator

from fusile.errors import ScriptError

_LONGEST_QUOTE = 40


class FileError(ScriptError):
    """Lines and columns count from 1. A table's columns are its fields."""

    def __init__(self, path: str, cause: str, line: int | None = None, column: int | None = None) -> None:
        place = [f", {name} {number}" for name, number in (("line", line), ("column", column)) if number]
        super().__init__(f"{path}{''.join(place)}: {cause}")


@contextlib.contextmanager
def reporting(path: str, action: str) -> Iterator[None]:
    """Words the failures of the operating system."""
    if "\0" in path:
        raise FileError(ascii(path), "a file's name cannot hold a NUL")
    try:
        yield
    except OSError as error:
        raise FileError(path, f"cannot {action} the file: {error.strerror or error}") from None
    except MemoryError:
        raise FileError(path, f"there is not enough memory to {action} the file") from None


def shown(text: str) -> str:
    """Part of a file, fit for a message."""
    short = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return '"' + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in short) + '"'
